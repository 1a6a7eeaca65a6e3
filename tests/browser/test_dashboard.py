import csv

import pytest
from playwright.sync_api import expect

from stream_learner import Client
from tests.browser.locators import HTML_MARKUP, count_injected_elements, get_button
from tests.support.redis_servers import RedisServer
from tests.support.services import run_api, run_worker
from tests.support.specs import ALL_LEARNERS, ALWAYS_FALSE, ALWAYS_TRUE, make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until_drained


@pytest.fixture
def stream_metrics(client, service):
    """Create the stream `s`, with markup in a rule, an id and a feature value, and return its metrics."""
    learner = {"name": "markup", "kind": "weighted_majority", "rules": [f"d == '{HTML_MARKUP}'", "a > 5"]}
    client.put_spec("s", make_spec([learner, *ALL_LEARNERS]))
    client.send(
        "s", [*generate_delayed_labels(0, 300), {"id": HTML_MARKUP, "x": {"d": HTML_MARKUP}, "y": True}]
    )
    client.send("s", {"id": HTML_MARKUP, "y": False})
    return wait_until_drained(client, "s")


def get_axis_ranges(chart):
    return chart.evaluate("chart => ({ x: chart.layout.xaxis.range, y: chart.layout.yaxis.range })")


def look_up_event(page, event_id):
    page.keyboard.press("Escape")
    page.get_by_label("Event id").fill(event_id)
    page.keyboard.press("Enter")
    return page.locator("#event")


def test_zoom_is_preserved_when_data_changes(page, client, service):
    def send_events(ids):
        """The baseline grows far above the bound, so each update has a new default y range."""
        client.send("s", [{"id": id, "x": {"a": 9 * (id % 2)}, "y": id % 2 or id % 50 == 0} for id in ids])
        expect(page.locator("#health")).to_contain_text(f"{ids.stop} labelled")
        page.wait_for_function(
            "([chart, lastX]) => chart.data?.[0].x.at(-1) == lastX", arg=[handle, ids.stop]
        )

    client.put_spec("s", make_spec([ALWAYS_TRUE | {"rules": ["a > 5", "False"]}]))
    page.goto(f"{service}/dashboard#s")
    chart = page.locator("#bound-chart")
    handle = chart.element_handle()
    send_events(range(200))
    expected_legend = ["classical bound", "learning which is best", "best expert"]
    expect(chart.locator(".legendtext")).to_contain_text(expected_legend)
    initial_ranges, plot_box = get_axis_ranges(chart), chart.locator(".nsewdrag").bounding_box()
    page.mouse.move(plot_box["x"] + 300, plot_box["y"] + 40)
    expect(chart.locator(".hoverlayer")).to_contain_text("best expert")
    assert chart.evaluate("chart => chart.layout.xaxis.hoverformat") == ",.0f"
    page.mouse.down()
    page.mouse.move(plot_box["x"] + 600, plot_box["y"] + 160, steps=5)
    page.mouse.up()
    zoomed_ranges = get_axis_ranges(chart)
    assert all(zoomed_ranges[axis][1] < initial_ranges[axis][1] for axis in ("x", "y"))
    page.evaluate("scrollTo(0, 60)")
    send_events(range(200, 400))
    assert (get_axis_ranges(chart), page.evaluate("scrollY")) == (zoomed_ranges, 60)

    chart.locator(".nsewdrag").dblclick(force=True, delay=20)
    page.wait_for_function("chart => chart.layout.yaxis.autorange", arg=handle)
    send_events(range(400, 600))
    assert get_axis_ranges(chart)["y"][1] > 300
    get_button(page, "Reset").press("Enter")
    assert get_axis_ranges(chart)["y"][1] < 50
    get_button(page, "Zoom in").press("Enter")
    assert get_axis_ranges(chart)["x"] == pytest.approx([300, 600], abs=2)
    assert all(url.startswith(service) for url in page.requested_urls)


def test_view_parameters_persist_after_reload(stream_metrics, page, service):
    page.goto(f"{service}/dashboard")
    page.get_by_role("link", name="s", exact=True).click()
    expect(page.locator("#performance")).to_contain_text(f"{stream_metrics['served']['mistakes']} mistakes")
    page.locator("#learner").select_option("halving")
    page.get_by_label("By").first.select_option("time")
    get_button(page, "Logs").click()
    page.get_by_label("Made by").select_option("winnow")
    page.get_by_label("Error type").select_option("false_negative")
    page.reload()
    expect(page.locator("#mistakes tbody td:nth-child(2)")).to_have_text(["false negative"] * 15)
    expect(page.locator("#mistakes tbody td:nth-child(3)")).to_have_text(["winnow"] * 15)
    get_button(page, "Summary").click()
    expect(page.locator("#bound-chart .legendtext")).to_contain_text(
        ["restarts", "bound without label delay"]
    )
    expect(page.locator("#bound-chart .xtitle")).to_have_text("time (UTC)")


def test_phone_layout_fits_viewport_and_zooms_only_by_button(stream_metrics, phone_page, service):
    phone_page.goto(f"{service}/dashboard")
    badge_box = phone_page.locator("#streams .badge").last.bounding_box()
    assert badge_box["x"] + badge_box["width"] <= 360
    phone_page.goto(f"{service}/dashboard#s?tab=learners")
    chart = phone_page.locator("#comparison-chart")
    expect(chart.locator(".legendtext")).to_have_count(9)
    phone_page.wait_for_function(
        "() => document.querySelector('#comparison-chart .nsewdrag').getBBox().height > 200"
    )
    initial_ranges = get_axis_ranges(chart)
    for _ in range(3):
        chart.tap()
        assert get_axis_ranges(chart) == initial_ranges
    get_button(phone_page, "Zoom in").tap()
    assert get_axis_ranges(chart)["x"][0] > 140
    phone_page.get_by_role("region", name="Learners").evaluate("region => region.scrollLeft = 400")
    assert phone_page.locator("#learners tbody th").first.bounding_box()["x"] > 0
    for tab in ("Summary", "Decisions", "Labels", "Logs"):
        with phone_page.expect_response(f"**/stream?*tab={tab.lower()}*"):
            get_button(phone_page, tab).tap()
        assert phone_page.evaluate("document.documentElement.scrollWidth") == 360


def test_mistake_log_supports_keyboard_and_escapes_markup(stream_metrics, page, client, service):
    page.goto(f"{service}/dashboard#s?tab=logs&by=*")
    get_button(page, HTML_MARKUP).press("Enter")
    expect(page.locator("#event h2")).to_have_text(f"Event {HTML_MARKUP}")
    expect(page.locator("#event")).to_contain_text(client.rejected("s")["rejected"][0]["reason"])
    expect(page.locator("#rejected")).to_contain_text(HTML_MARKUP)
    assert count_injected_elements(page) == 0
    page.keyboard.press("Escape")
    client.send("s", {"id": "newer", "x": {}, "y": True})
    expect(page.locator("#mistakes")).to_contain_text("newer")

    page.get_by_label("Made by").select_option("served predictions")
    expect(page.locator("#mistakes tbody td:nth-child(3)")).to_have_text(["overall served"] * 15)
    get_button(page, "Older").click()
    expect(get_button(page, "Newer")).to_be_enabled()
    with page.expect_download() as download:
        get_button(page, "Export CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert len({row["id"] for row in rows}) == len(rows) == client.metrics("s")["served"]["mistakes"]
    expect(look_up_event(page, "nobody")).to_contain_text("unknown")


def test_event_details_and_rejection_pagination(page, client, redis_client, service):
    client.put_spec("s", make_spec([ALWAYS_TRUE], unlabelled="negative", settle="1h", enforced=False))
    x = {"V10": -1.3598071336738, "V2": 2.5, "V1": 4000123412341235}
    event, label = (
        {"id": "t", "x": x, "t": "2024-03-01T10:00Z"},
        {"id": "t", "y": 1, "t": "2024-03-03T10:00Z"},
    )
    client.send("s", [event, label])
    invalid_lines = [f'{{"id": "bad{index}", "x": {{"a": "abc"}}}}' for index in range(6)]
    redis_client.xadd("sl:{s}:in", {"data": "\n".join(invalid_lines)})
    wait_until_drained(client, "s")
    client.put_spec("s", make_spec([ALWAYS_FALSE], unlabelled="negative", settle="1h"))
    page.goto(f"{service}/dashboard#s?tab=logs")
    expect(page.locator("#mistakes tbody tr")).to_contain_text(["retracted", "assumed negative"])
    expect(page.locator("#rejected li time")).to_have_count(5)
    page.locator("#rejected-older").click()
    expect(page.locator("#rejected li")).to_contain_text(["bad0"])
    details = look_up_event(page, "t")
    expected_history = ["2024-03-01 10:00:00", "Assumed negative", "Corrected to positive"]
    expect(details.locator("ol li")).to_contain_text(expected_history)
    expected_features = ["V14000123412341235", "V22.5", "V10-1.3598071336738"]
    expect(details.locator("ul").last.locator("li")).to_have_text(expected_features)
    expect(look_up_event(page, "bad3")).to_contain_text("abc")
    client.send("s", {"x": {}, "t": "2025-03-01T10:00Z"})
    wait_until_drained(client, "s")
    expect(look_up_event(page, "t").locator("li")).to_contain_text([", assumed negative", "retracted"])


def test_decisions_rule_stats_spec_changes_and_reasons(page, client, service):
    def make_payments(ids):
        return [{"id": id, "x": {"a": 100 * (id % 10 == 0)}, "y": id % 10 == 0} for id in ids]

    base_spec = make_spec([ALWAYS_FALSE], features={}, amount="a", review=0.1)
    client.put_spec("s", base_spec)
    client.send("s", make_payments(range(200)))
    rules = [
        {"name": "large", "when": "a > 50", "then": "block"},
        {"name": "typo", "when": f"aa == '{HTML_MARKUP}'", "then": "allow", "mode": "shadow"},
    ]
    client.put_spec("s", base_spec | {"rules": rules})
    client.send("s", make_payments(range(200, 500)))
    wait_until_drained(client, "s")
    page.goto(f"{service}/dashboard#s")
    expected_description = "on 30 labelled events: the served predictions have 20 mistakes"
    expect(page.locator("#bound-description")).to_contain_text(expected_description)
    expect(page.locator("#warnings")).to_contain_text("no recent event has: aa")
    chart = page.locator("#bound-chart")
    expect(chart.locator(".shape-label-text")).to_have_text("v2")
    final_values = dict(chart.evaluate("chart => chart.data.map(trace => [trace.name, trace.y.at(-1)])"))
    assert (
        final_values.items()
        >= {"rule overrides": 30, "mistakes": 20, "without rules": 50, "bound": 80}.items()
    )

    get_button(page, "Learners").click()
    expect(page.locator("#learners .baseline td:nth-child(2)")).to_have_text(["30 better", "equal", "equal"])
    get_button(page, "Decisions").click()
    expect(page.locator("#decisions div")).to_contain_text(
        ["Blocked30", "Money missed1,800", "Money reviewed200200 of it"]
    )
    expect(page.locator("#rule-stats tbody tr")).to_contain_text(["30 right, 0 wrong", HTML_MARKUP])
    expect(page.locator("#rate-chart .legendtext")).to_contain_text(["flagged", "reviewed"])
    expected_legend = ["served predictions", "by risk threshold"]
    expect(page.locator("#precision-recall-chart .legendtext")).to_contain_text(expected_legend)
    expect(page.locator("#spec-changes")).to_contain_text("added rules.large, added rules.typo")
    assert count_injected_elements(page) == 0

    client.put_spec("s", base_spec)
    wait_until_drained(client, "s")
    get_button(page, "Logs").click()
    expect(look_up_event(page, "490")).to_contain_text("Blocked")
    expect(page.locator("#reasons .tag")).to_have_text("large")


def test_sign_in_and_health_check_transitions(page, compiled_kernels, tmp_path):
    with (
        RedisServer(tmp_path) as server,
        run_api(server.url, token="write", read_token="s3cret") as base_url,
        Client(server.url) as client,
    ):
        assert "script-src 'self';" in page.goto(f"{base_url}/dashboard").headers["content-security-policy"]
        page.get_by_label("token").fill("s3cret")
        page.keyboard.press("Enter")
        expect(page.locator("#streams")).to_contain_text("no streams yet")
        client.put_spec("s", make_spec())
        page.get_by_role("link", name="s", exact=True).click()
        expect(page.locator("#health")).to_contain_text("No worker")
        expect(page.locator("#bound-description")).to_contain_text("No labels")
        expect(page.locator("#bound-chart")).to_be_hidden()
        with run_worker(server.url):
            client.send("s", [{"x": {}, "y": True}] * 30)
            expect(page.locator("#warnings")).to_contain_text('unlabelled = "negative"')
            client.send("s", generate_delayed_labels(0, 300))
            expect(page.locator("#health .ok")).to_contain_text("Working")
            server.kill()
            expect(page.locator("#health .error")).to_be_visible()
            expect(page.locator("#health p")).to_have_text(
                "The service cannot reach Redis. Check that Redis is running."
            )
            expect(page.locator("#request-error")).to_contain_text("stale")
            assert page.locator(".ok").count() == 0
        get_button(page, "Sign out").click()
        expect(page.get_by_label("token")).to_be_visible()
        expect(page.locator("#health")).to_be_empty()
    assert not any("s3cret" in url for url in page.requested_urls)
