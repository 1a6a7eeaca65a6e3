"""The money that the default spec and a hand-built peer lose, with labels that are 7 days late."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks import cost_peer
from benchmarks.reporting import print_header, print_row
from stream_learner.backtest.replay import replay_dataset
from stream_learner.messages.outputs import Prediction
from stream_learner.sources.dataset import ReadOptions, open_dataset
from stream_learner.sources.options import DataOptions
from stream_learner.spec.model import load_spec


def benchmark_costs(data_directory: Path, name_prefix: str = "") -> None:
    headings = ("Never blocking", "Peer", "stream-learner", "Its bound", "AP of the peer", "AP of the risk")
    print_header("Data", *headings, "Frauds", "Sum of the risks")
    for name, payment_set in cost_peer.PAYMENT_SETS.items():
        for path in data_directory.rglob(payment_set.file_name) if name.startswith(name_prefix) else ():
            frame = pl.read_parquet(path)
            labels, amounts = frame[payment_set.label].to_numpy(), frame[payment_set.amount].to_numpy()
            peer_risks = cost_peer.compute_peer_risks(frame, payment_set)
            is_blocked, risks, bound = replay_with_costs(path, payment_set)
            decisions = np.zeros(len(frame), bool), cost_peer.decide_by_cost(peer_risks, amounts), is_blocked
            print_row(
                name,
                *(f"{cost_peer.compute_total_cost(blocks, labels, amounts):,.0f}" for blocks in decisions),
                f"{bound:,.0f}",
                *(f"{average_precision_score(labels, scores):.3f}" for scores in (peer_risks, risks)),
                f"{labels.sum():,}",
                f"{risks.sum():,.0f}",
            )


def replay_with_costs(path: Path, payment_set: cost_peer.PaymentSet) -> tuple[np.ndarray, np.ndarray, float]:
    """Return whether the default spec blocks each payment, each payment's risk, and the served bound."""
    options = DataOptions(
        payment_set.label,
        id=payment_set.id,
        time=payment_set.time,
        false_negative_cost=payment_set.amount,
        false_positive_cost=f"max(5, 0.1 * {payment_set.amount})",
    )
    predictions: list[Prediction] = []
    with open_dataset(path, options, ReadOptions(delay="7d", for_replay=True)) as dataset:
        spec = load_spec(dataset.spec)
        result = replay_dataset(
            "costs", spec, dataset, lambda changes: predictions.extend(changes.predictions)
        )
    is_blocked = np.array([prediction.prediction for prediction in predictions])
    risks = np.array([prediction.risk for prediction in predictions])
    return is_blocked, risks, result.metrics["served"]["bound"]
