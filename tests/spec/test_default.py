import itertools
import random
import tomllib

import pytest

from stream_learner import replay
from stream_learner.errors import InvalidInput
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.default import SAMPLE_ROWS, build_default_spec
from stream_learner.spec.model import load_spec
from stream_learner_cli.demo import payments, specs
from stream_learner_cli.spec_writer import format_spec
from tests.support.engine import EngineHarness
from tests.support.traffic import make_entry

COUNTRIES = ["US", "GB", "FR", "DE", "BR"]


def generate_payments(count, card_count=500):
    rng, rows = random.Random(0), []
    for number in range(count):
        billing = rng.choice(COUNTRIES)
        rows.append(
            {
                "order_id": f"o{rng.random()}",
                "number": number,
                "CardID": rng.randrange(card_count),
                "shop": f"s{rng.randrange(80)}",
                "card": rng.choice(["visa", "amex"]),
                "score": rng.random(),
                "paid": round(rng.lognormvariate(3, 1), 2),
                "billing": billing,
                "shipping": billing if rng.random() < 0.9 else rng.choice(COUNTRIES),
                "issuer": rng.choice(COUNTRIES),
            }
        )
    return rows


def build_valid_spec(rows, **options):
    document, exclusions = build_default_spec(rows, unlabelled="drop", **options)
    assert tomllib.loads(format_spec(document, [])) == document
    LearnerSet(load_spec(document))
    return document, exclusions


def test_keys_amount_and_matching_columns_are_inferred():
    document, exclusions = build_valid_spec(generate_payments(1000), has_timestamps=True)
    assert {profile["name"]: (profile["by"], profile["numbers"]) for profile in document["profiles"]} == {
        "card": (["CardID"], ["paid"]),
        "shop": (["shop"], ["paid"]),
    }
    assert document["amount"] == "paid"
    assert set(exclusions) - {"some pairs of tests"} == {"order_id", "number"}
    learners = {learner["name"]: learner for learner in document["learners"]}
    assert learners["boosted"]["same"] == [["billing", "shipping"]]
    assert "billing != shipping" in learners["halving"]["rules"]
    assert "river" not in {learner["kind"] for learner in learners.values()}
    rescaled, _ = build_valid_spec(
        [x | {"paid": 100 * x["paid"] + 0.5} for x in generate_payments(300)], has_timestamps=True
    )
    for name in ("card.count_1h", "card.paid_ratio_30d", "time.hour"):
        assert document["features"][name]["cuts"] == rescaled["features"][name]["cuts"]


def generate_card_payments(count):
    rng, rows = random.Random(0), []
    for _ in range(count):
        card, category = rng.randrange(100), rng.choice(["fuel", "food", "travel"])
        rows.append(
            {
                "card_id": f"c{card}",
                "merchant_id": f"m{rng.randrange(300)}",
                "town": f"town{card % 90}",
                "zip": 10_001 + 37 * card,
                "category": category,
                "channel": rng.choice(["web", "shop"]),
                "country": rng.choice(COUNTRIES),
                "amount": round(rng.lognormvariate(5 if category == "travel" else 3, 1), 2),
                "lat": 30 + card / 10,
                "long": -90.5 + card / 10,
                "merchLat": rng.uniform(30, 40),
                "merchLng": rng.uniform(-90, -80),
                "signup": f"2020-01-{1 + card % 28:02}T10:00:00",
                "created_at": 1_600_000_000 + rng.randrange(10**7),
                "updated_at": "2021-01-01",
                "verified_on": rng.choice([None, None, None, "2021-01-01"]),
            }
        )
    return rows


def test_dates_locations_distinct_columns_and_amount_categories_are_inferred():
    document, exclusions = build_valid_spec(generate_card_payments(1000), has_timestamps=True)
    profiles = {profile["name"]: profile for profile in document["profiles"]}
    assert list(profiles) == ["card", "merchant", "category"]
    assert profiles["card"]["distinct"] == ["merchant_id", "country"]
    assert profiles["card"]["location"] == ["merchLat", "merchLng"]
    assert "location" not in profiles["merchant"]
    assert profiles["category"]["features"] == ["amount_ratio_30d", "amount_zscore"]
    assert document["distances"] == {"lat_to_merchLat_km": ["lat", "long", "merchLat", "merchLng"]}
    assert {name for name in document["features"] if name.endswith(".age")} == {
        "signup.age",
        "created_at.age",
    }
    assert exclusions["town"] == exclusions["zip"] == "it almost identifies 'card_id'"
    assert not document["features"].keys() & {"town", "zip", "lat", "created_at"}


def test_one_row_with_explicit_keys_gives_a_valid_spec():
    costs = {"false_negative": "amount", "false_positive": 5}
    document, _ = build_valid_spec(
        generate_card_payments(1), keys=["card_id"], has_timestamps=True, costs=costs
    )
    assert (document["costs"], document["profiles"][0]["numbers"]) == (costs, ["amount"])


def test_key_without_repeats_is_inferred_from_its_name():
    rows = [
        {"order_id": f"o{index}", "card_hash": f"h{index}", "amount": index % 7}
        for index in range(SAMPLE_ROWS)
    ]
    assert [profile["by"] for profile in build_valid_spec(rows, has_timestamps=True)[0]["profiles"]] == [
        ["card_hash"]
    ]


def test_without_timestamps_only_explicit_keys_get_a_profile():
    document, exclusions = build_valid_spec(generate_payments(1000))
    assert "profiles" not in document and "would get a profile" in exclusions["CardID"]
    assert document["amount"] == "paid"
    assert "30 more" in exclusions["rare values of shop"]
    document, _ = build_valid_spec(generate_payments(1000), keys=["issuer"])
    assert [profile["by"] for profile in document["profiles"]] == [["issuer"]]
    with pytest.raises(InvalidInput, match="'user'"):
        build_valid_spec(generate_payments(30), keys=["user"])


def test_rules_only_has_seven_learners_and_no_model():
    document, _ = build_valid_spec(generate_payments(300), rules_only=True, settle="14d")
    names = ["find_s", "halving", "weighted_majority", "fixed_share", "winnow", "tracker", "overall"]
    assert [learner["name"] for learner in document["learners"]] == names
    assert (document["settle"], document["mature"]) == ("14d", "auto")


def test_profiles_detect_a_compromised_merchant():
    rows = generate_payments(6000)
    examples = [
        (x | {"timestamp": 600 * index}, x["shop"] in (f"s{index // 1500}", f"s{10 + index // 1500}"))
        for index, x in enumerate(rows)
    ]
    metrics = replay(examples, time="timestamp", delay=20).metrics
    assert metrics["served"]["mistakes"] < 0.4 * metrics["positives"]


@pytest.mark.parametrize(
    ("document", "simulator"),
    [
        (specs.REALISTIC, payments.simulate_delayed_labels),
        (specs.CHARGEBACKS_ONLY, payments.simulate_chargebacks),
    ],
)
def test_profiles_reduce_mistakes_on_demo_traffic(document, simulator):
    ticks = simulator(1)
    entries = [
        make_entry(200 * index, *itertools.chain(*itertools.islice(ticks, 80))) for index in range(1, 140)
    ]
    metrics = EngineHarness(document).process_entries(entries).metrics
    baseline = EngineHarness(document | {"profiles": []}).process_entries(entries).metrics
    assert metrics["learners"]["boosted"]["mistakes"] < 0.9 * baseline["learners"]["boosted"]["mistakes"]
    assert metrics["rejected"] == 0
    assert bool(metrics["corrected"]) == (document["unlabelled"] == "negative")
