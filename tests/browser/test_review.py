from playwright.sync_api import expect

from tests.browser.conftest import open_page
from tests.browser.firefox import open_firefox_page
from tests.browser.locators import (
    HTML_MARKUP,
    count_injected_elements,
    get_button,
    get_link,
    get_statistics,
    set_analyst_name,
)
from tests.browser.shop import QUEUE_IDS, SPECIAL_ID, make_payment
from tests.support.waiting import wait_until_archived

WEBDRIVER_ENTER_KEY = "\ue007"


def start_reviewing(page, workbench_url, analyst_name):
    page.goto(f"{workbench_url}review")
    expect(page.locator("#queue")).to_be_visible()
    set_analyst_name(page, analyst_name)
    page.keyboard.press("r")


def expect_payment(page, event_id):
    expect(page.locator("#content:not([inert]) #payment-id")).to_have_text(event_id)


def test_queue_is_worked_by_keyboard_and_verdict_is_changed(page, workbench_url, shop_client):
    page.goto(f"{workbench_url}review")
    expect(page.locator("#queue tbody th")).to_contain_text(QUEUE_IDS[:3])
    assert get_statistics(page)["Waiting"] == "4 for a verdict"
    start_reviewing(page, workbench_url, "Zoë")
    expect_payment(page, "q900")
    expect(page.locator("#reason-list")).to_have_text("The rule large matched.amount > 500")
    expected_features = ["account12345678901234567891", "amount900.125", "card_idc1", "countryUS"]
    expect(page.locator("#features > ul li")).to_have_text(expected_features)
    expect(page.locator(".key tbody th")).to_have_text(["q800", "q700", "p325", "p313", "p301"])

    page.keyboard.press("n")
    page.keyboard.type(f"fls {HTML_MARKUP}\n")  # neither the shortcut keys nor Enter give a verdict
    page.keyboard.press("f")
    expect_payment(page, "q800")
    (verdict,) = shop_client.event("s", "q900")["history"]
    assert (verdict["y"], verdict["reviewer"], verdict["note"]) == (True, "Zoë", f"fls {HTML_MARKUP}")
    page.keyboard.press("u")
    expect_payment(page, "q900")
    page.keyboard.press("l")
    expect(page.locator("#timeline li")).to_contain_text([HTML_MARKUP, "Verdict: negative"])
    assert count_injected_elements(page) == 0

    page.keyboard.press("2")
    expect(page.locator("#content:not([inert]) #queue")).to_be_visible()
    page.keyboard.press("r")
    for event_id, key in [("q800", "s"), ("q700", "l"), (SPECIAL_ID, "f")]:
        expect_payment(page, event_id)
        assert count_injected_elements(page) == 0
        page.keyboard.press(key)
    expect(page.locator("#queue tbody th")).to_have_text(["q800"])
    assert [shop_client.event("s", event_id)["label"] for event_id in QUEUE_IDS] == [False, None, False, True]

    shop_client.send("s", {"id": "q700", "y": True, "t": make_payment("", 0)["t"]})
    wait_until_archived(shop_client, "s")
    page.reload()
    expect(page.locator("#queue")).to_be_visible()
    assert get_statistics(page)["Overturned"].startswith("1 by a later label")
    page.goto(f"{workbench_url}payment?id=q700")
    expect(page.locator("#timeline li")).to_contain_text(["Verdict: negative", "Corrected to positive"])
    expect(page.locator("#verdict")).to_have_count(0)


def test_rows_and_help_open_by_keyboard(page, workbench_url):
    page.goto(f"{workbench_url}review")
    expect(page.locator("#queue")).to_be_visible()
    page.keyboard.press("?")
    expect(page.locator("#shortcuts")).to_be_visible()
    for key in ("Escape", "j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect_payment(page, "q800")


def test_held_key_gives_one_verdict(page, workbench_url, shop_client):
    start_reviewing(page, workbench_url, "first")
    expect_payment(page, "q900")
    page.keyboard.down("f")
    expect_payment(page, "q800")
    page.keyboard.down("f")  # a second call is an automatic repeat
    page.keyboard.press("s")
    expect_payment(page, "q700")
    assert shop_client.metrics("s")["review"]["verdicts"] == 1


def test_two_analysts_get_different_payments(browser, page, workbench_url):
    start_reviewing(page, workbench_url, "")
    expect_payment(page, "q900")
    expect(page.locator("#claim")).to_have_text("Reserved for you")
    with page.expect_response("**/review/claim?*"):
        set_analyst_name(page, "first")
    with open_page(browser) as second_page:
        start_reviewing(second_page, workbench_url, "second")
        expect_payment(second_page, "q800")
        get_button(second_page, "Stop").click()
        expect(second_page.locator("#queue tbody td:last-child")).to_have_text(["first", "", "", ""])
        get_link(second_page, "q900").click()
        expect(second_page.locator("#claim")).to_contain_text("claimed by 'first'")
        expect(get_button(second_page, "Fraud")).to_be_hidden()


def test_failed_verdict_keeps_payment_and_note(page, workbench_url, shop_client):
    start_reviewing(page, workbench_url, "first")
    expect_payment(page, "q900")
    page.get_by_label("Note").fill("called the customer")
    shop_client.send("s", {"id": "q900", "y": True, "t": make_payment("", 0)["t"]})
    wait_until_archived(shop_client, "s")
    get_button(page, "Legitimate").click()
    expect(page.locator("#request-error")).to_contain_text("outranks a verdict")
    expect(page.get_by_label("Note")).to_have_value("called the customer")
    get_button(page, "Skip").click()
    expect_payment(page, "q800")
    expect(page.locator("#request-error")).to_be_hidden()


def test_firefox_draws_charts_and_gives_verdict(workbench_url, shop_client, tmp_path_factory):
    with open_firefox_page(tmp_path_factory.mktemp("firefox")) as page:
        page.open_url(workbench_url.replace("workbench#s/", "dashboard#s"))
        page.wait_for_text("#bound-chart .legend", "best expert")
        page.open_url(f"{workbench_url}review")
        page.wait_for_text("#queue", "q900")
        page.type_text("r")
        page.wait_for_text(".key tbody", "q800")
        page.type_text(f"nconfirmed{WEBDRIVER_ENTER_KEY}f")
        page.wait_for_text("#content:not([inert]) #payment-id", "q800")
        page.open_url(f"{workbench_url}rule")
        page.wait_for_text("#content:not([inert]) #rule-names", "country")
        page.type_text("amount >> 5")
        page.wait_for_text("#rule-check mark", "amount >> 5")
        assert page.errors == []
    assert shop_client.event("s", "q900")["history"][0]["note"] == "confirmed"
