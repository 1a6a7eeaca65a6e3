"""What each token is offered, and how the workbench behaves on a phone and when it cannot load."""

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import open_page
from tests.browser.locators import HTML_MARKUP, get_button
from tests.support.services import run_api
from tests.support.specs import make_spec

PAGES = [
    *("review", "payment?id=q900&reviewing=1", "search", "segments?by=country&period=week", "lists"),
    *("list?list=stolen", "rules", "rule?edit=large", "history", "rollback?version=1", "suggestions"),
]
READ_ROUTES = {"rule/check", "rule/backtest"}
REVIEW_ROUTES = READ_ROUTES | {
    *("review/next", "review/claim", "review/release", "review/verdict"),
    *("payment/list", "list/change", "list/remove", "list/delete"),
}
ADMIN_ROUTES = REVIEW_ROUTES | {"rule/save", "rule/mode", "rule/retire", "rollback/confirm"}


@pytest.fixture
def populated_client(shop_client):
    shop_client.update_list("s", "stolen", add=["x" * 200])
    shop_client.add_rule("s", {"name": "n" * 64, "when": f"country == '{'x' * 200}'", "then": "block"})
    return shop_client


def load_page(page, url):
    page.goto(url)
    page.wait_for_function(
        "() => document.querySelector('#content:not([inert]) > div') && !document.querySelector('.loading')"
    )
    expect(page.locator("#request-error")).to_be_hidden()


def test_each_token_is_offered_exactly_the_writes_that_it_can_make(page, populated_client, archived_service):
    tokens = {"token": "admin", "review_token": "review", "read_token": "read"}
    with run_api(archived_service.redis_url, **archived_service.settings, **tokens) as base_url:
        page.goto(f"{base_url}/workbench#s/lists")
        for token, expected_routes in {
            "read": READ_ROUTES,
            "review": REVIEW_ROUTES,
            "admin": ADMIN_ROUTES,
        }.items():
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            expect(get_button(page, "Sign out")).to_be_visible()
            urls = []
            for name in PAGES:
                load_page(page, f"{base_url}/workbench#s/{name}")
                urls += page.locator("[hx-post]").evaluate_all(
                    "all => all.map(item => item.getAttribute('hx-post'))"
                )
            assert {url.partition("/s/")[2].partition("?")[0] for url in urls} == expected_routes
            get_button(page, "Sign out").click()
            expect(page.get_by_label("token")).to_be_visible()
            expect(page.locator("#content")).to_be_empty()
    assert all(url.startswith((base_url, "data:")) for url in page.requested_urls)


def test_every_page_fits_phone_and_verdict_is_in_viewport(browser, populated_client, workbench_url):
    options = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "color_scheme": "dark"}
    with open_page(browser, **options) as page:
        for name in PAGES:
            load_page(page, f"{workbench_url}{name}")
            assert page.evaluate("document.documentElement.scrollWidth") == 360, name
        load_page(page, f"{workbench_url}payment?id=q900&reviewing=1")
        expect(get_button(page, "Fraud")).to_be_in_viewport(ratio=1)
        get_button(page, "Fraud").tap()
        expect(page.locator("#payment-id")).to_have_text("q800")


def test_fragment_cannot_load_another_route(page, workbench_url):
    page.goto(f"{workbench_url}../../../v1/streams/s/events")
    expect(page.locator("#streams")).to_be_visible()
    assert not [url for url in page.requested_urls if "/v1/" in url.partition("#")[0]]


def test_rules_work_without_archive_and_other_pages_name_the_setting(page, client, service):
    client.put_spec("s", make_spec())
    page.goto(f"{service}/workbench#s/review")
    expect(page.locator("#request-error")).to_contain_text("STREAM_LEARNER_ARCHIVE_URL")
    page.goto(f"{service}/workbench#s/rule?rule=markup&when=d=='{HTML_MARKUP}'")
    expect(page.locator("#rule-check")).to_have_text("The condition is valid.")
    get_button(page, "Save").click()
    expect(page.locator("#rules code")).to_have_text(f"d=='{HTML_MARKUP}'")
