"""Times each page of the dashboard in Chromium, with a large archive and queue of simulated payments."""

import argparse
import os
import shutil
import statistics
import time
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import STREAM, Harness
from benchmarks.reporting import format_seconds, print_header, print_row
from stream_learner import Client
from tests.support.waiting import wait_until_archived

REVIEW_INTERVAL = 90  # one payment in this many has no label, and is sent to review unless it is blocked
BATCH_ROWS = 10_000
SPAN_SECONDS = 60 * 86_400
ROUND_COUNT = 5
SPEC: dict[str, Any] = {
    "unlabelled": "drop",
    "mature": False,
    "amount": "amount",
    "costs": {"false_negative": "amount + 15", "false_positive": "max(5, 0.1 * amount)"},
    "features": {"amount": {"cuts": [20, 100, 500]}, "country": {"values": ["US", "GB", "BR"]}},
    "profiles": [
        {"name": name, "by": [f"{name}_id"], "numbers": ["amount"], "half_lives": ["1d", "30d"]}
        for name in ("card", "device", "merchant")
    ],
    "learners": [
        {"name": "linear", "kind": "linear"},
        {"name": "vote", "kind": "weighted_majority", "conjunctions": 2},
    ],
    "lists": ["stolen"],
    "rules": [
        {"name": "manual", "when": "channel == 'phone'", "then": "review"},
        {"name": "stolen", "when": "card_id in lists.stolen", "then": "block", "mode": "shadow"},
    ],
}
PAGES = {
    "Monitor": "dashboard#s",
    "Review queue": "workbench#s/review",
    "Payment under review": "workbench#s/payment?id=p0&reviewing=1",
    "Search, no filter": "workbench#s/search",
    "Search by card": "workbench#s/search?feature=card_id&value=c7",
    "Search by rule": "workbench#s/search?where=amount > 500 and country == 'BR'",
    "Segments by country and week": "workbench#s/segments?by=country&period=week",
    "Lists": "workbench#s/lists",
    "One list": "workbench#s/list?list=stolen",
    "Rules": "workbench#s/rules",
    "Rule editor, with its backtest": "workbench#s/rule?when=amount > 500",
    "History": "workbench#s/history",
    "Suggestions": "workbench#s/suggestions",
}
# Records the milliseconds from the start of navigation until the page has its content, and all its parts.
TIMING_SCRIPT = """
window.timings = {};
new MutationObserver(() => {
  if (!document.querySelector("#content > div, #health .badge")) return;
  timings.opened ??= performance.now();
  const pendingParts = ".loading, #backtest:empty, #bound-chart:not(:has(.legend))";
  if (!document.querySelector(pendingParts)) timings.complete ??= performance.now();
}).observe(document, { childList: true, subtree: true });
"""


def make_payments(event_count: int) -> pl.DataFrame:
    rng, indices = np.random.default_rng(0), np.arange(event_count)
    is_reviewed = indices % REVIEW_INTERVAL == 0
    amounts, countries = (
        rng.lognormal(3.6, 1.15, event_count).round(2),
        rng.choice(["US", "GB", "BR"], event_count),
    )
    key_counts = {"card": event_count // 20, "device": event_count // 20, "merchant": 1000}
    frame = pl.DataFrame(
        {
            "id": indices,
            "t": time.time() - SPAN_SECONDS * (1 - indices / event_count),
            "amount": amounts,
            "country": countries,
            "channel": np.where(is_reviewed, "phone", "online"),
            "y": rng.random(event_count) < np.where((amounts > 300) & (countries == "BR"), 0.5, 0.002),
            **{f"{name}_id": rng.integers(count, size=event_count) for name, count in key_counts.items()},
        }
    )
    return frame.with_columns(
        pl.format("p{}", "id").alias("id"),
        pl.when(pl.col("channel") == "online").then("y"),
        *(pl.format(f"{name[0]}{{}}", f"{name}_id").alias(f"{name}_id") for name in key_counts),
    )


def time_page(page: Page, url: str) -> dict[str, float]:
    """Load `url` in a new document, as a reload does. Return seconds."""
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    timings = page.wait_for_function(
        "() => window.timings?.complete && timings", polling=100, timeout=120_000
    )
    assert page.locator("#request-error").is_hidden(), page.locator("#request-error").text_content()
    return {name: milliseconds / 1000 for name, milliseconds in timings.json_value().items()}


def benchmark_dashboard(event_count: int = 1_000_000) -> None:
    with Harness() as harness, sync_playwright() as playwright:
        archive_url = f"sqlite:///{harness.directory}/archive.sqlite3"
        harness.enter_context(mock.patch.dict(os.environ, STREAM_LEARNER_ARCHIVE_URL=archive_url))
        harness.enter_context(harness.run_worker())
        base_url = f"http://127.0.0.1:{harness.start_api()}"
        client = harness.enter_context(Client(harness.redis_url, archive_url=archive_url))
        client.put_spec(STREAM, SPEC)
        client.update_list(STREAM, "stolen", add=[f"stolen-{index}" for index in range(event_count // 100)])
        for batch in make_payments(event_count).iter_slices(BATCH_ROWS):
            client.send(STREAM, batch)
            harness.wait_until_drained()
        wait_until_archived(client, STREAM, timeout=600)
        archived_count = client.get_archive_summary(STREAM)["events"]
        print(f"{archived_count:,} archived events, {client.list_reviews(STREAM)['size']:,} open reviews.")

        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(TIMING_SCRIPT)
        print_header("Page", "Opens (median)", "All parts loaded (median)", "All parts loaded (first visit)")
        for name, path in PAGES.items():
            first, *rounds = (time_page(page, f"{base_url}/{path}") for _ in range(1 + ROUND_COUNT))
            medians = [
                statistics.median(timings[key] for timings in rounds) for key in ("opened", "complete")
            ]
            print_row(name, *map(format_seconds, [*medians, first["complete"]]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="about 1%% of them are open reviews")
    benchmark_dashboard(parser.parse_args().events)
