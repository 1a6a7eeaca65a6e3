from playwright.sync_api import expect

from tests.browser.conftest import open_page
from tests.browser.locators import (
    HTML_MARKUP,
    count_injected_elements,
    get_button,
    get_link,
    get_statistics,
    set_analyst_name,
)
from tests.browser.shop import REVIEW_RULE, make_payment
from tests.support.waiting import wait_until_archived

WEEK_MS = 7 * 86_400_000


def get_decision(client, event_id, **features):
    payment = make_payment(event_id, 20, **features)
    return client.predict("s", payment["x"], event_id, timeout=60, t=payment["t"])["decision"]


def test_list_is_pasted_searched_and_used_by_rule(page, workbench_url, shop_client):
    page.goto(f"{workbench_url}lists")
    set_analyst_name(page, "first")
    page.get_by_label("List name").fill("stolen")
    values = [HTML_MARKUP, "007", "a,b", *(f"card-{index}" for index in range(50))]
    page.get_by_label("Values").fill("\n".join([*values, "", " 007 "]))
    page.get_by_label("Expire after").select_option("7 days")
    get_button(page, "Create").click()
    expect(page.locator("#message")).to_have_text("stolen has 53 values: 53 added, 0 removed.")
    expect(page.locator("#content")).to_contain_text("No rule reads this list")
    (entry,) = shop_client.get_list("s", "stolen", search="a,b")["values"]
    assert (entry["expires_at"] - entry["added_at"], entry["author"]) == (WEEK_MS, "first")
    page.get_by_label("Search the values").fill("BOLD")
    page.keyboard.press("Enter")
    expect(page.locator("#list-values tbody th")).to_have_text([HTML_MARKUP])
    get_button(page, f"Remove {HTML_MARKUP}").click()
    expect(page.locator("#content")).to_contain_text("No value matches.")
    assert count_injected_elements(page) == 0

    get_link(page, "Write a rule").click()
    page.get_by_label("Rule name").fill("stolen-card")
    page.get_by_label("Condition").fill("card_id in lists.stollen")
    expect(page.locator("#rule-check mark")).to_have_text("lists.stollen")
    get_button(page, "Save").click()
    expect(page.locator("#request-error")).to_contain_text("no list named 'stollen'")
    page.get_by_label("Condition").fill("card_id in sto")
    expect(page.locator("#rule-names button:visible")).to_have_text(["lists.stolen"])
    get_button(page, "lists.stolen").click()
    page.get_by_label("Mode").select_option("on")
    get_button(page, "Save").click()
    expect(page.locator("#rules code").last).to_have_text("card_id in lists.stolen")

    assert get_decision(shop_client, "before") == "allow"
    page.goto(f"{workbench_url}payment?id=q900")
    get_button(page, "Add card_id to list").click()
    expect(page.locator(".membership")).to_have_text("On stolen.")
    assert get_decision(shop_client, "after") == "block"


def test_rule_is_backtested_shadowed_enabled_retired_and_rolled_back(page, workbench_url, shop_client):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{workbench_url}rules")
    set_analyst_name(page, HTML_MARKUP)
    get_link(page, "New rule").click()
    page.get_by_label("Condition").fill("country == 'é' and amount > BR(1)")
    expect(page.locator("#rule-check mark")).to_have_text("BR(1)")
    page.get_by_label("Condition").fill("country == 'BR' or card_id == 'c3'")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#backtest dl")).to_be_visible()
    assert get_statistics(page.locator("#backtest")) == {
        "Matches": "70 20.6% of 340 payments",
        "Frauds matched": "42 worth 8,400",
        "Legitimate matched": "28 worth 560",
        "Newly blocked": "70 42 fraud, 28 legitimate",
        "Would have saved": "7,840 net, by amount",
    }
    page.get_by_label("Condition").fill("country == 'BR'")
    expect(page.locator("#backtest")).to_be_empty()
    page.get_by_label("Rule name").fill("brazil")
    get_button(page, "Save").click()
    expect(page.locator("#message")).to_contain_text("in shadow")
    assert get_decision(shop_client, "shadow", country="BR") == "allow"
    get_button(page, "Turn on: brazil").click()
    expect(get_button(page, "To shadow: brazil")).to_be_visible()
    assert get_decision(shop_client, "on", country="BR") == "block"
    get_button(page, "Retire: brazil").click()
    expect(page.locator("#retired-rules [data-label=fired]")).to_have_text("20 labelled")
    assert get_decision(shop_client, "retired", country="BR") == "allow"

    get_link(page, "History").click()
    expected_changes = [
        "Removed rules.brazil",
        "Changed rules.brazil.mode: shadow to on",
        "Added rules.brazil",
    ]
    expect(page.locator(".differences li")).to_contain_text(expected_changes)
    expect(page.locator("#versions > li").first).to_contain_text(f"Version 4 by {HTML_MARKUP}")
    get_link(page, "Roll back to version 3").click()
    expect(page.locator(".differences li")).to_have_text(["Added rules.brazil: country == 'BR' → block, on"])
    get_button(page, "Roll back").click()
    expect(page.locator("#versions > li").first).to_contain_text("Version 5")
    assert get_decision(shop_client, "restored", country="BR") == "block"
    assert count_injected_elements(page) == 0


def test_concurrent_edits_do_not_overwrite_each_other(browser, page, workbench_url, shop_client):
    with open_page(browser) as second_page:
        for editor, condition in ((page, "amount > 600"), (second_page, "amount > 700")):
            editor.goto(f"{workbench_url}rule?edit=large")
            editor.get_by_label("Condition").fill(condition)
        other_rule = {"name": "other", "when": "amount < 1", "then": "block", "mode": "on"}
        shop_client.add_rule("s", other_rule)
        get_button(page, "Save").click()
        expect(page.locator("#rules tbody th a")).to_have_text(["large", "other"])
        get_button(second_page, "Save").click()
        expect(second_page.locator("#request-error")).to_contain_text("large")
        expect(second_page.get_by_label("Condition")).to_have_value("amount > 700")
    assert shop_client.spec("s")["rules"] == [
        REVIEW_RULE | {"when": "amount > 600", "mode": "on"},
        other_rule,
    ]

    page.goto(f"{workbench_url}rollback?version=1")
    expect(get_button(page, "Roll back")).to_be_visible()
    shop_client.retire_rule("s", "other")
    get_button(page, "Roll back").click()
    expect(page.locator("#request-error")).to_contain_text("version")
    assert shop_client.get_versioned_spec("s")[1] == 4


def test_suggestion_is_added_in_shadow_in_one_step(page, workbench_url, shop_client):
    wait_until_archived(shop_client, "s")
    suggestion = shop_client.suggest_rules("s")["suggestions"][0]
    page.goto(f"{workbench_url}suggestions")
    card = page.locator(".suggestion").first
    expect(card.locator("code")).to_have_text(suggestion["when"])
    fraud_count = suggestion["backtest"]["positives"]
    assert get_statistics(card)["Would have saved"] == f"{200 * fraud_count:,} net, by amount"
    get_button(card, "Add in shadow").click()
    expect(page.locator("#rules tbody tr").last).to_contain_text(f"{suggestion['when']} block shadow")
