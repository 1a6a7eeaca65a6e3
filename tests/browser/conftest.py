import contextlib
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from stream_learner import Client
from tests.browser import shop
from tests.support.programs import require_program
from tests.support.services import run_api
from tests.support.waiting import wait_until_archived

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"))


@contextlib.contextmanager
def open_page(browser, **options):
    """Open a page that records `requested_urls`. A script error or a CSP violation fails the test."""
    with contextlib.closing(browser.new_page(**options)) as page:
        page.requested_urls, errors = [], []
        page.on("request", lambda request: page.requested_urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
        assert not errors


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


@pytest.fixture
def phone_page(browser):
    with open_page(browser, viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True) as page:
        yield page


@pytest.fixture
def redis_url():
    return f"memory://{uuid.uuid4().hex}"


@pytest.fixture
def shop_client(archived_service):
    """A client of the archived stream `s`, which has the history and the queue of `shop`."""
    with Client(archived_service.redis_url, archive_url=archived_service.archive_url, timeout=60) as client:
        client.put_spec("s", shop.make_shop_spec())
        client.send("s", [*shop.make_history(), *shop.make_queue()])
        wait_until_archived(client, "s")
        yield client


@pytest.fixture
def workbench_url(shop_client, archived_service):
    """The URL to which a page's name is appended."""
    with run_api(archived_service.redis_url, **archived_service.settings) as base_url:
        yield f"{base_url}/workbench#s/"
