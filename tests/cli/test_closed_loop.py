import pytest

from stream_learner_cli.demo.closed_loop import ClosedLoopSimulator


def run_simulator(simulator, should_block):
    """Return the decisions by id, and the ids that got a chargeback."""
    decisions, reported_ids = {}, []
    for _ in range(60):
        messages = simulator.generate_messages(100)
        reported_ids += [message["id"] for message in messages if "y" in message]
        batch = {
            item["id"]: "block" if should_block(item["x"]) else "allow" for item in messages if "x" in item
        }
        simulator.apply_predictions({"id": id, "decision": decision} for id, decision in batch.items())
        decisions |= batch
    return decisions, reported_ids


@pytest.mark.parametrize("seed", [1, 2])
def test_only_payments_that_went_through_get_chargebacks(seed):
    shadow, enforcing = ClosedLoopSimulator(seed, enforces_blocks=False), ClosedLoopSimulator(seed)
    decisions, all_ids = run_simulator(shadow, lambda x: x["amount"] > 200)
    _, reported_ids = run_simulator(enforcing, lambda x: x["amount"] > 200)
    assert reported_ids == [id for id in all_ids if decisions[id] == "allow"]
    assert 0 < len(reported_ids) < len(all_ids) <= shadow.fraud_count == enforcing.fraud_count
    caught_count = enforcing.fraud_count - enforcing.missed_fraud_count
    assert caught_count + enforcing.false_block_count == list(decisions.values()).count("block")
