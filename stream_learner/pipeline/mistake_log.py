"""Builds the lines of the mistake log."""

import functools

import numpy as np

from stream_learner.messages.outputs import Mistake
from stream_learner.pipeline.steps import StepBatch
from stream_learner.state.records import DecisionDetails
from stream_learner.state.spec_versions import SpecVersions


def build_mistakes(
    steps: StepBatch,
    headers: np.ndarray,
    details: dict[int, DecisionDetails],
    versions: SpecVersions,
    line_count: int,
) -> list[Mistake]:
    """Return a line for each wrong vote of the learner that served, and of the learners still in the spec.

    If a rule overrode the learner and was wrong, the served line names the rule, as `rule:NAME`. `headers`
    has an item for each label update, and `line_count` is the number of earlier lines.
    """

    @functools.cache
    def find_wrong_learners(version_number: int, votes: int, label: bool) -> list[tuple[str, bool]]:
        version, current_uids = versions[version_number], versions.current.learner_uids
        return [
            (name, name == version.served_learner)
            for name, vote in version.decode_votes(votes).items()
            if vote != label
            and (name == version.served_learner or current_uids.get(name) == version.learner_uids[name])
        ]

    indices, labels, _ = steps.label_updates
    selected = np.flatnonzero(labels | (headers["votes"] != 0) | headers["prediction"])
    columns = [
        *(headers[name][selected] for name in ("spec_version", "votes", "event_time")),
        *(steps.updates[name][indices[selected]] for name in ("record_index", "labelled_at", "is_assumed")),
        *(column[selected] for column in steps.label_updates),
    ]
    lines: list[Mistake] = []
    for row in zip(*(column.tolist() for column in columns), strict=True):
        version_number, votes, predicted_at, record_index, labelled_at, is_assumed, step, label, sign = row
        wrong = find_wrong_learners(version_number, votes, label)
        if (event_details := details.get(record_index)) and event_details.is_override:
            wrong = [(name, False) for name, _ in wrong]
            if event_details.learner_flagged == label:
                wrong.append((f"rule:{event_details.reasons[0]}", True))
        for name, was_served in wrong:
            mistake = Mistake(
                line=line_count + len(lines) + 1,
                id=steps.inputs.ids[step],
                learner=name,
                error="false_negative" if label else "false_positive",
                prediction=not label,
                label=label,
                served=was_served,
                predicted_at=predicted_at,
                labelled_at=labelled_at,
                taken_back=sign < 0,
                assumed=is_assumed,
            )
            lines.append(mistake)
    return lines
