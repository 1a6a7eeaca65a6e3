import pytest
from playwright.sync_api import expect

from tests.browser.locators import get_button
from tests.support.specs import ALWAYS_FALSE, make_spec
from tests.support.waiting import wait_until_drained


@pytest.fixture
def dashboard_url(client, service):
    """The dashboard of a stream with 40 false negatives."""
    client.put_spec("s", make_spec([ALWAYS_FALSE], mature=False))
    client.send("s", [{"id": f"t{index}", "x": {}, "y": True} for index in range(40)])
    wait_until_drained(client, "s")
    return f"{service}/dashboard#s"


def test_log_page_filter_and_event_are_kept_in_url(page, dashboard_url):
    page.goto(f"{dashboard_url}?tab=logs&error=false_negative")
    first_row, dialog = page.locator("#mistakes tbody th").first, page.locator("#event-dialog")
    expect(first_row).to_have_text("t39")
    get_button(page, "Older").click()
    get_button(page, "t24").click()
    expect(dialog).to_be_visible()
    page.reload()
    expect(page.locator("#event h2")).to_have_text("Event t24")
    page.go_back()
    expect(dialog).to_be_hidden()
    expect(first_row).to_have_text("t24")
    expect(page.get_by_label("Error type")).to_have_value("false_negative")
    page.get_by_label("Error type").select_option("any")
    expect(first_row).to_have_text("t39")


def test_unresponsive_api_shows_visible_banner_within_five_seconds(phone_page, dashboard_url):
    phone_page.clock.install()
    phone_page.goto(f"{dashboard_url}?tab=logs")
    expect(phone_page.locator("#mistakes tbody tr")).to_have_count(15)
    with phone_page.expect_request("**/panels/stream*"):
        phone_page.evaluate(
            "() => { const send = fetch; fetch = (url) => (send(url), new Promise(() => {})); }"
        )
    phone_page.clock.pause_at(phone_page.evaluate("Date.now()") / 1000 + 3)
    assert phone_page.locator("#connection-status").text_content() == "Stale"
    phone_page.evaluate("scrollTo(0, 900)")
    banner, tabs = (phone_page.locator(selector).bounding_box() for selector in ("#request-error", "#tabs"))
    assert tabs["y"] == 0 and tabs["height"] <= banner["y"] < 100
