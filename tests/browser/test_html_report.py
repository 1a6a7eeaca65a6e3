from playwright.sync_api import expect

from stream_learner import replay
from tests.browser.locators import HTML_MARKUP, count_injected_elements, get_button
from tests.reference.learners import generate_examples


def test_report_is_self_contained_and_embeds_each_panel_once(page, tmp_path):
    script_end = f"</script>{HTML_MARKUP}"
    rows = [(x | {script_end: script_end if y else "no"}, y) for x, y in generate_examples(0, 300)]
    report, path = replay(rows, delay=5).report(), tmp_path / "report.html"
    path.write_text(report, encoding="utf-8")
    assert report.count("Versus served") == report.count("scored for both") == 1
    page.goto(path.as_uri())
    page.locator("#learner").select_option("winnow")
    expect(page.locator("#bound-description")).to_contain_text("winnow has")
    expect(page.locator("#bound-chart .legendtext")).to_contain_text(
        ["label delay", "bound without label delay"]
    )
    get_button(page, "Decisions").click()
    expect(page.locator("#calibration-chart .legendtext")).to_contain_text(["observed"])
    get_button(page, "Learners").click()
    expect(page.locator("#models")).to_contain_text(script_end)
    assert (page.requested_urls, count_injected_elements(page)) == ([path.as_uri()], 0)
