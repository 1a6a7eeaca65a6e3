"""The join's last part: counts records by status and spec version, once the batch's decisions are known."""

import numpy as np

from stream_learner.jit import compile_kernel
from stream_learner.messages.message import POSITIVE
from stream_learner.pipeline.enforcement import has_unknown_action
from stream_learner.state.join_state import JoinState
from stream_learner.state.records import RecordStatus
from stream_learner.state.spec_versions import SpecVersions
from stream_learner.state.store import TableChanges

# The items of the deltas. Those of the spec versions' record counts follow them.
_EARLY, _MATURING, _DELAYED, _POSITIVES, _FLAGGED_POSITIVES, _BLOCK_RISK, _BLOCK_POSITIVES, _VERSIONS = range(
    8
)


def count_statuses(
    old_headers: np.ndarray,
    new_headers: np.ndarray,
    state: JoinState,
    versions: SpecVersions,
    changes: TableChanges,
) -> None:
    counts = np.zeros(_VERSIONS + versions.current_number + 1, np.int64)
    _add_counts(new_headers, 1, state.migrated_events, counts)
    _add_counts(old_headers, -1, state.migrated_events, counts)
    deltas, counters = counts.tolist(), state.counters
    versions.add_record_counts(deltas[_VERSIONS:], changes)
    counters.early_labels += deltas[_EARLY]
    counters.maturing += deltas[_MATURING]
    counters.delayed += deltas[_DELAYED]
    counters.maturing_positives += deltas[_POSITIVES]
    counters.flagged_maturing_positives += deltas[_FLAGGED_POSITIVES]
    state.enforcement.open_block_risk += deltas[_BLOCK_RISK]
    state.enforcement.open_block_positives += deltas[_BLOCK_POSITIVES]


@compile_kernel(allocates=False)
def _add_counts(headers: np.ndarray, sign: int, migrated_events: int, counts: np.ndarray) -> None:
    for header in headers:
        is_maturing = header.status == RecordStatus.MATURING or header.status == RecordStatus.DELAYED
        is_positive = is_maturing and header.label == POSITIVE
        if header.status > RecordStatus.EARLY_LABEL:
            if header.spec_version >= len(counts) - _VERSIONS:
                raise ValueError("a record's spec version is later than the current one")
            counts[_VERSIONS + header.spec_version] += sign
        counts[_EARLY] += sign * (header.status == RecordStatus.EARLY_LABEL)
        counts[_MATURING] += sign * is_maturing
        counts[_DELAYED] += sign * (header.status == RecordStatus.DELAYED)
        counts[_POSITIVES] += sign * is_positive
        counts[_FLAGGED_POSITIVES] += sign * (is_positive and header.prediction)
        is_open = is_maturing or header.status == RecordStatus.PENDING
        if is_open and has_unknown_action(header) and header.sequence_number >= migrated_events:
            counts[_BLOCK_RISK] += sign * header.risk
            counts[_BLOCK_POSITIVES] += sign * is_positive
