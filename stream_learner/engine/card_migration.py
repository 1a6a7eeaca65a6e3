"""Masks the card data that an earlier release stored, before the stream's next input is processed.

Every part is idempotent and has its own commits, so a new owner can start again from the first.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from stream_learner.card_data.numbers import may_contain_card_number
from stream_learner.card_data.redaction import redact_malformed_input, redact_text
from stream_learner.engine.checkpoint import Checkpoint
from stream_learner.engine.value_replacement import replace_in_history, replace_in_learners
from stream_learner.features.aggregates.state import get_expiry_times
from stream_learner.features.conversion import align_columns
from stream_learner.features.profile_keys import join_key_parts, split_key_parts
from stream_learner.features.profiles import Profile
from stream_learner.features.rows import FeatureRows
from stream_learner.features.values import FeatureName
from stream_learner.learners.serialization import SavedState
from stream_learner.messages.outputs import Rejection
from stream_learner.migrations.streams import MARKER_FIELD
from stream_learner.pipeline.fingerprints import UNKNOWN_FINGERPRINT, compute_fingerprints
from stream_learner.privacy.masking import CardMasker
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.profile_expiries import ProfileExpiries
from stream_learner.state.records import FeatureRetention, RecordStatus, StoredRecords, encode_records
from stream_learner.state.store import Log, StateStore, Table

PROGRESS_FIELD = "card_migration"  # of Table.STATE
FOUND, DONE = b"found", b"done"
ITEMS_PER_COMMIT = 5000
SAMPLED_RECORDS = 50_000  # if neither these nor a profile key has card data, the other records are not read


def migrate_card_data(checkpoint: Checkpoint, store: StateStore) -> Iterator[ChangeSet]:
    """Yield nothing unless the stream is from an earlier release. Commit each ChangeSet before the next."""
    marker, progress = store.get_values(Table.STATE, [MARKER_FIELD, PROGRESS_FIELD])
    if not marker or progress == DONE:
        return
    yield from _mask_profile_keys(checkpoint.learner_set.derived.profiles, store)
    yield from _mask_records(checkpoint.learner_set.schema.numbers, store)
    editor, cursor = store.masker.make_literal_editor(), None
    while cursor != 0:
        cursor = replace_in_history(store, cursor or 0, editor, store.masker.mask_text)
    while not store.rewrite_log(Log.REJECTIONS, PROGRESS_FIELD, _redact_rejections):
        pass
    replace_in_learners(checkpoint, store, editor, lambda state: _mask_examples(state, store.masker))
    change_set = ChangeSet()
    change_set.writes[Table.STATE][PROGRESS_FIELD] = DONE
    checkpoint.save_changes(change_set, None, 0)
    yield change_set


def _mask_profile_keys(profiles: list[Profile], store: StateStore) -> Iterator[ChangeSet]:
    columns = {profile.key_prefix: profile.by for profile in profiles}

    def mask_key(prefix: str, key: str) -> str:
        text, names = key[len(prefix) :], columns.get(prefix)
        if not names:  # the profile has left the spec
            return prefix + store.masker.mask_text(text)
        if len(names) == 1:
            return prefix + str(store.masker.mask_value(names[0], text))
        return prefix + str(join_key_parts([*map(store.masker.mask_value, names, split_key_parts(text))]))

    def move_states(prefix: str, keys: list[str]) -> dict[str, str]:
        new_keys = {
            key: new_key
            for key in keys
            if may_contain_card_number(key[len(prefix) :]) and (new_key := mask_key(prefix, key)) != key
        }
        stored = store.get_values(Table.PROFILES, [*new_keys, *new_keys.values()])
        states = change_set.writes[Table.PROFILES]
        for new_key, state, other_state in zip(
            new_keys.values(), stored, stored[len(new_keys) :], strict=False
        ):
            # A card that was sent with and without spaces had two states. The more recent one is kept.
            if candidates := [*filter(None, [state, states.get(new_key, other_state)])]:
                states[new_key] = candidates[get_expiry_times(candidates).argmax()]
        if new_keys:
            change_set.deletes[Table.PROFILES] += new_keys
            change_set.writes[Table.STATE][PROGRESS_FIELD] = FOUND
        return new_keys

    cursor: list[int] | None = []
    while cursor is not None:
        change_set = ChangeSet()
        cursor = ProfileExpiries(store).edit_keys(cursor, ITEMS_PER_COMMIT, move_states, change_set)
        yield change_set


def _mask_records(numeric_names: list[FeatureName], store: StateStore) -> Iterator[ChangeSet]:
    cursor, record_count = None, 0
    is_found = store.get_values(Table.STATE, [PROGRESS_FIELD])[0] == FOUND
    while cursor != 0 and (is_found or record_count < SAMPLED_RECORDS):
        cursor, page = store.scan_page(Table.RECORDS, cursor or 0, ITEMS_PER_COMMIT)
        records, change_set = StoredRecords(list(page), list(page.values())), ChangeSet()
        indices = np.flatnonzero(records.headers["status"] > RecordStatus.EARLY_LABEL)
        rows, record_count = records.get_features(indices, numeric_names), record_count + len(page)
        masked_rows = store.masker.mask_rows(rows)
        if not is_found and masked_rows is not rows:  # earlier pages have records to mark
            cursor, is_found, change_set.writes[Table.STATE][PROGRESS_FIELD] = None, True, FOUND
        elif is_found:
            masked_rows = align_columns(masked_rows, numeric_names)[0]
            change_set.writes[Table.RECORDS] = _encode_masked_records(records, indices, rows, masked_rows)
        yield change_set


def _encode_masked_records(
    records: StoredRecords, indices: np.ndarray, rows: FeatureRows, masked_rows: FeatureRows
) -> dict[str, bytes]:
    """Also change the fingerprints, so that a retry still matches once it is masked.

    A fingerprint is a sum over features. That of format 1 is not, and discarded features cannot be summed.
    """
    headers = records.headers[indices]
    old_fingerprints = headers["fingerprint"].copy()
    differences = compute_fingerprints(masked_rows) - compute_fingerprints(rows)
    is_unknown = (headers["retention"] == FeatureRetention.DISCARDED) | (
        old_fingerprints == UNKNOWN_FINGERPRINT
    )
    is_unknown |= (headers["sequence_number"] < 0) & (differences != 0)
    headers["fingerprint"] = np.where(is_unknown, UNKNOWN_FINGERPRINT, old_fingerprints + differences)
    changed = np.flatnonzero((differences != 0) | (headers["fingerprint"] != old_fingerprints))
    values = encode_records(headers[changed], masked_rows.take_rows(changed))
    return dict(zip(records.get_ids(indices[changed]), values, strict=True))


def _redact_rejections(lines: bytes) -> bytes:
    rejections = msgspec.json.Decoder(Rejection).decode_lines(lines)
    for rejection in rejections:
        rejection.text, rejection.reason = (
            redact_malformed_input(rejection.text),
            redact_text(rejection.reason),
        )
    return msgspec.json.Encoder().encode_lines(rejections)


def _mask_examples(state: SavedState, masker: CardMasker) -> SavedState:
    if example := state.get("contradiction"):
        state = state | {"contradiction": example | {"x": masker.mask_dicts([example["x"]])[0]}}
    if required := state.get("equalities", {}).get("required"):
        masked = masker.mask_dicts([required])[0]
        free = state["equalities"]["free"] | dict.fromkeys(required.keys() - masked.keys())
        state = state | {"equalities": state["equalities"] | {"required": masked, "free": free}}
    return state
