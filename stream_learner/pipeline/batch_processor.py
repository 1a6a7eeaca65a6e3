"""Calls the pipeline's steps in order. The result depends only on the input, however it is batched."""

import functools
from collections.abc import Iterable

import msgspec
import numpy as np

from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.outputs import Prediction, Reply
from stream_learner.pipeline.costs import add_cost_features, compute_costs
from stream_learner.pipeline.decisions import Decider
from stream_learner.pipeline.enrichment import Enricher
from stream_learner.pipeline.join import LabelJoiner
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.pipeline.list_matching import match_new_events
from stream_learner.pipeline.monitoring import monitor_decisions, monitor_features, monitor_input
from stream_learner.pipeline.prediction import LearnerInputs, run_learners
from stream_learner.pipeline.record_storage import encode_changed_records, load_details
from stream_learner.pipeline.scoring import count_model_errors, plan_segments, score_labels
from stream_learner.pipeline.status_counts import count_statuses
from stream_learner.pipeline.steps import StepBatch, StepBuilder
from stream_learner.spec.builder import LearnerSet
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.predictions import Predictions, build_prediction
from stream_learner.state.processed_batch import ProcessedBatch
from stream_learner.state.records import DecisionDetails
from stream_learner.state.spec_versions import SpecVersions
from stream_learner.state.store import StateStore
from stream_learner.state.stream_state import StreamState


class BatchResult(msgspec.Struct):
    change_set: ChangeSet
    message_count: int  # the length of the batch's prefix that was processed
    inputs: LearnerInputs | None  # with the votes that were served, for the journal
    unchanged_fields: tuple[str, ...]  # large parts of the stream's state that the batch did not touch


class BatchProcessor:
    """Processes batches under one version of a spec. Commit each ChangeSet before the next batch."""

    def __init__(
        self,
        learner_set: LearnerSet,
        state: StreamState,
        versions: SpecVersions,
        store: StateStore,
        *,
        ids_repeat: bool,
    ) -> None:
        self.learner_set, self.state, self.versions = learner_set, state, versions
        self._store, self._ids_repeat = store, ids_repeat
        self._step_builder = StepBuilder(learner_set.schema, versions)
        self._decider = Decider(learner_set, versions, state.decisions, state.rules)
        self.last_step_count = 0  # of the latest batch, even if a learner failed on it

    # These two read the store, so after a spec change they must not be built before its commit.
    @functools.cached_property
    def joiner(self) -> LabelJoiner:
        spec, state = self.learner_set.spec, self.state
        return LabelJoiner(spec, state.spec.version, state.join, self._store, ids_repeat=self._ids_repeat)

    @functools.cached_property
    def _enricher(self) -> Enricher:
        return Enricher(self.learner_set, self._store)

    def process_batch(self, batch: MessageBatch, max_timers: int) -> BatchResult:
        """Process a prefix of `batch`, firing at most `max_timers` timers. The prefix can be empty."""
        learner_set, state, store, changes = self.learner_set, self.state, self._store, ChangeSet()
        joined = self.joiner.join_labels(batch, max_timers, state.max_record_bytes, changes)
        timer_time = state.join.watermark.time_ms + state.join.watermark.timer_offset_ms
        self._enricher.compute_features(joined, timer_time, changes)
        add_cost_features(joined, learner_set, state.decisions)
        list_matches = match_new_events(batch, joined, learner_set, store)
        requests = _find_prediction_requests(batch, joined)
        details = load_details(joined, list(requests.values()), store)
        store.finish_reads()

        steps = self._step_builder.build_steps(joined)
        self.last_step_count = len(steps.updates) if steps else 0
        inputs, has_new_scores = None, False
        if steps:
            inputs, has_new_scores = self._process_steps(steps, joined, details, list_matches, changes)
        changes.rejections, replies = monitor_input(
            batch, joined, learner_set.spec.label_window, state.monitoring
        )
        if addresses := batch.reply_addresses:
            for index in replies:
                requests.pop(index, None)
            replies |= self._build_replies(joined, requests, details, changes.predictions)
            changes.replies = [
                (addresses[index], replies[index]) for index in sorted(addresses.keys() & replies)
            ]

        count_statuses(joined.records.headers, joined.headers, state.join, self.versions, changes)
        encode_changed_records(joined, details, learner_set.retained_features, self._ids_repeat, changes)
        messages = joined.messages[: joined.message_count]
        changes.processed = ProcessedBatch(
            batch,
            messages["outcome"],
            messages["effects"],
            joined.messages["record_index"],
            joined.records.ids,
            joined.headers,
            joined.is_changed.nonzero()[0],
            joined.new_indices,
            joined.rows,
            joined.row_indices,
            details,
            self.versions.current,
        )
        unchanged_fields = ("spec_state",) if has_new_scores else ("spec_state", "score_state")
        return BatchResult(changes, joined.message_count, inputs, unchanged_fields)

    def _process_steps(
        self,
        steps: StepBatch,
        joined: JoinResult,
        details: dict[int, DecisionDetails],
        list_matches: np.ndarray | None,
        changes: ChangeSet,
    ) -> tuple[LearnerInputs | None, bool]:
        """Predict, decide and score. Add the decisions to `joined` and `details`, and outputs to `changes`.

        Return the learners' inputs if these had labels, and whether the scores have changed.
        """
        learner_set, state, versions = self.learner_set, self.state, self.versions
        costs = compute_costs(steps, learner_set, versions)
        segments = plan_segments(steps, state.scores)
        outputs = run_learners(steps.inputs, learner_set, segments.ends if segments else ())
        count_model_errors(outputs, state.scores)
        decisions = self._decider.make_decisions(steps, outputs, costs, details, list_matches)
        if len(decisions.headers):
            joined.headers.put(joined.new_indices, decisions.headers)
            details |= {joined.new_indices.item(event): item for event, item in decisions.details.items()}
            ids = joined.records.get_ids(joined.new_indices)
            changes.predictions = Predictions(ids, decisions.headers, versions.current, decisions.details)
            monitor_decisions(decisions.headers, state.decisions, state.monitoring, changes)
            monitor_features(steps, learner_set, state.monitoring)
        if not segments:
            return None, bool(outputs.errors)
        score_labels(
            steps, segments, outputs, costs, joined.headers, details, versions, state.scores, changes
        )
        return msgspec.structs.replace(steps.inputs, stored_votes=outputs.served_votes), True

    def _build_replies(
        self,
        joined: JoinResult,
        requests: dict[int, int],
        details: dict[int, DecisionDetails],
        new_predictions: Iterable[Prediction],
    ) -> dict[int, Reply]:
        """Return the reply to each of `requests`. A retry gets the stored prediction."""
        predictions = dict(zip(joined.new_indices.tolist(), new_predictions, strict=True))
        for index in requests.values():
            if index not in predictions:
                header = joined.headers[index : index + 1]
                version = self.versions[int(header["spec_version"][0])]
                predictions[index] = build_prediction(
                    joined.records.ids[index], header, version, details.get(index)
                )
        return {message_index: Reply(predictions[index]) for message_index, index in requests.items()}


def _find_prediction_requests(batch: MessageBatch, joined: JoinResult) -> dict[int, int]:
    """Return the record index of each processed event whose sender waits for a reply, by message index."""
    records = joined.messages["record_index"].tolist() if batch.reply_addresses else []
    return {
        index: records[index]
        for index in batch.reply_addresses
        if index < joined.message_count and batch.is_event[index]
    }
