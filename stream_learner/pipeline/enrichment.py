"""The enrichment step: adds the derived features to new events, and updates the profiles' states."""

import functools

import numpy as np

from stream_learner.features.aggregates.kernel import EVENT_UPDATE
from stream_learner.features.aggregates.locations import compute_distances_km
from stream_learner.features.dates import compute_ages
from stream_learner.features.profile_layouts import Layout
from stream_learner.features.profile_updater import ProfileUpdater
from stream_learner.features.time_features import TIME_FEATURES, compute_time_features
from stream_learner.jit import compile_kernel, inline_function
from stream_learner.pipeline.join_buffers import NO_INDEX
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.spec.builder import LearnerSet
from stream_learner.state.profile_expiries import ProfileExpiries
from stream_learner.state.store import StateStore, Table, TableChanges

_compute_time_features = inline_function(compute_time_features)


class Enricher:
    """Enriches the batches under one version of a spec."""

    def __init__(self, learner_set: LearnerSet, store: StateStore) -> None:
        self._derived, self._schema, self._store = learner_set.derived, learner_set.schema, store
        profiles, names = self._derived.profiles, self._schema.numbers
        self._updater = ProfileUpdater(profiles, names, names, self._load_layout)
        self._expiries, self._get_states = (
            ProfileExpiries(store),
            functools.partial(store.get_values, Table.PROFILES),
        )
        self._unsaved_layouts = {f"layout:{profile.tag}": profile.layout.encode() for profile in profiles}
        self._hour_column, self._weekday_column = [
            names.index(name) if name in self._derived.feature_names else NO_INDEX for name in TIME_FEATURES
        ]

    def compute_features(self, joined: JoinResult, now_ms: int, changes: TableChanges) -> None:
        """Write the new events' derived features to `joined.rows`, and the profiles' changes to `changes`."""
        derived, events = self._derived, np.empty(len(joined.updates), EVENT_UPDATE)
        event_count, has_stored_events = _collect_events(
            joined.updates,
            joined.headers,
            joined.row_indices,
            joined.rows.numeric_values,
            self._hour_column,
            self._weekday_column,
            events,
        )
        if (derived.date_names or derived.distances) and len(joined.new_indices):
            self._fill_ages_and_distances(joined)
        new_keys = {}
        if derived.profiles and event_count:
            events = events[:event_count]
            if has_stored_events:
                events["row_index"] = joined.load_rows(events["row_index"])
            else:
                events["row_index"] = joined.row_indices[events["row_index"]]
            result = self._updater.update_profiles(
                joined.rows, events, joined.rows.numeric_values, self._get_states
            )
            changes.writes[Table.PROFILES], new_keys = result.states, result.new_keys
            if self._unsaved_layouts:
                changes.writes[Table.STATE] |= self._unsaved_layouts
                self._unsaved_layouts = {}
        self._expiries.update_queues(new_keys, now_ms, event_count, changes)

    def _fill_ages_and_distances(self, joined: JoinResult) -> None:
        """A value that the producer sent is kept."""
        rows, indices = joined.rows, joined.row_indices[joined.new_indices]
        matrix, columns, features = rows.numeric_values, self._schema.column_indices, {}
        for name, date_name in self._derived.date_names.items():
            if date_name in rows.numeric_names:
                dates = matrix[indices, columns[date_name]].tolist()
            else:
                dates = rows.select_columns([]).take_rows(indices).get_column(date_name)
            features[name] = compute_ages(joined.headers["event_time"][joined.new_indices], dates)
        for name, coordinates in self._derived.distances.items():
            features[name] = compute_distances_km(rows.select_columns(coordinates).numeric_values[indices])
        for name, values in features.items():
            sent_values = matrix[indices, columns[name]]
            matrix[indices, columns[name]] = np.where(np.isnan(sent_values), values, sent_values)

    def _load_layout(self, tag: int) -> Layout:
        """Load the layout of a key whose profile has been edited since the key's last event."""
        return Layout.decode(self._store.get_values(Table.STATE, [f"layout:{tag}"])[0] or b"")


@compile_kernel(allocates=False)
def _collect_events(
    updates: np.ndarray,
    headers: np.ndarray,
    row_indices: np.ndarray,
    matrix: np.ndarray,
    hour_column: int,
    weekday_column: int,
    events: np.ndarray,
) -> tuple[int, bool]:
    """Fill `events` from the updates that concern profiles, with record indices in place of row indices.

    Also write the new events' time features, unless the producer sent them. Return the number of events, and
    whether any has no row yet.
    """
    event_count, has_stored_events = 0, False
    for index in range(len(updates)):
        update, event = updates[index], events[event_count]
        if not update.is_prediction and update.old_label == update.new_label:
            continue
        header, row = headers[update.record_index], row_indices[update.record_index]
        event.row_index, event.is_prediction = update.record_index, update.is_prediction
        event.time_ms, event.sequence_number = header.event_time, header.sequence_number
        event.old_label, event.new_label = update.old_label, update.new_label
        event.watermark_ms, event.timer_time_ms = update.time, update.timer_time
        event_count, has_stored_events = event_count + 1, has_stored_events or row == NO_INDEX
        if update.is_prediction:
            hour, weekday = _compute_time_features(header.event_time)
            if hour_column != NO_INDEX and np.isnan(matrix[row, hour_column]):
                matrix[row, hour_column] = hour
            if weekday_column != NO_INDEX and np.isnan(matrix[row, weekday_column]):
                matrix[row, weekday_column] = weekday
    return event_count, has_stored_events
