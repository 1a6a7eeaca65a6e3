"""Checks that each relative link in the manual refers to an existing file and heading."""

import re
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).parents[1]
README_PATH = PROJECT_DIRECTORY / "README.md"
PAGE_PATHS = [PROJECT_DIRECTORY / "CHANGELOG.md", *sorted(PROJECT_DIRECTORY.glob("docs/*.md"))]


def read_prose(page_path):
    """Return the page without its fenced code blocks, in which a comment would look like a heading."""
    return re.sub(r"^```.*?^```", "", page_path.read_text(), flags=re.MULTILINE | re.DOTALL)


def list_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", read_prose(page_path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_links(page_path):
    """Return the target path and the anchor, which may be empty, of each relative link."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page_path))
    return [(page_path.parent / path if path else page_path, anchor) for path, anchor in links]


@pytest.mark.parametrize("page_path", [README_PATH, *PAGE_PATHS], ids=lambda path: path.name)
def test_link_targets_exist(page_path):
    for target_path, anchor in list_links(page_path):
        assert target_path.exists()
        assert not anchor or anchor in list_anchors(target_path)


def test_readme_links_to_every_page():
    assert set(PAGE_PATHS) <= {target_path for target_path, _ in list_links(README_PATH)}
