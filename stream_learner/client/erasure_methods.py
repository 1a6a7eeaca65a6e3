"""The method of `Client` that erases a value."""

import contextlib
import difflib
import time
from typing import Any

from stream_learner.client.base import ClientBase
from stream_learner.errors import ArchiveNotConfigured, ArchiveUnavailable, InvalidInput, LimitExceeded
from stream_learner.messages.commands import MAX_ERASED_EVENTS, Erasure
from stream_learner.messages.outputs import Document
from stream_learner.privacy.erased_value import build_erasure
from stream_learner.redis_store.aof_rewrites import is_aof_rewrite_pending, request_aof_rewrite
from stream_learner.redis_store.commands import send_command
from stream_learner.redis_store.input_progress import wait_for_input
from stream_learner.redis_store.outbox import is_archive_current

MAX_BACKLOG_WAIT_SECONDS = 10
POLL_SECONDS = 0.02


class ErasureMethods(ClientBase):
    def erase_value(self, name: str, feature: str, value: Any, *, timeout: float = 60) -> Document:
        """Erase the events whose `feature` is `value`, and every other trace of it. Return `erased`, a count.

        If that takes over `timeout` seconds, `applied` is false. The erasure is then stored, and will finish.
        """
        if not 0 <= timeout <= 86_400:
            raise InvalidInput(f"`timeout` must be from 0 to 86,400 seconds, got {timeout!r}")
        connection, deadline = self._connection, time.monotonic() + timeout
        erasure = build_erasure(feature, value, connection.masker.mask_value)
        erasure.events = self._find_archived_events(name, erasure, timeout)
        listener = self._request_context.listener
        if not (result := send_command(connection, listener, name, erasure, deadline - time.monotonic())):
            return {"erased": None, "applied": False}
        if not is_archive_current(connection, name, deadline - time.monotonic()):
            return result | {"applied": False}
        request_aof_rewrite(connection)
        while (is_pending := is_aof_rewrite_pending(connection)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        if not result["erased"]:
            self._require_known_feature(name, erasure.feature)
        return result | {"applied": not is_pending}

    def _require_known_feature(self, name: str, feature: str) -> None:
        """With a misspelt `feature`, a count of 0 would pass for a complete erasure."""
        with contextlib.suppress(ArchiveUnavailable, ArchiveNotConfigured):
            names = self._archive.open_stream(name, wait=False).get_summary()["features"]
            if names and feature not in names:
                closest = difflib.get_close_matches(feature, names, cutoff=0)
                raise InvalidInput(
                    f"no event was erased, because none has a feature named {feature[:200]!r}. "
                    f"The closest names are {closest}"
                )

    def _find_archived_events(self, name: str, erasure: Erasure, timeout: float) -> list[tuple[str, int]]:
        """Redis discards most features of a closed event, so only the archive knows that it had the value."""
        events = []
        if self._archive.is_stream_archived(name):
            wait_for_input(self._connection, name, min(timeout, MAX_BACKLOG_WAIT_SECONDS))
            with contextlib.suppress(ArchiveUnavailable, ArchiveNotConfigured):
                events = self._archive.open_stream(name).find_events(erasure.feature, erasure.value)
        if len(events) > MAX_ERASED_EVENTS:
            raise LimitExceeded(
                f"{len(events):,} events have this {erasure.feature!r}, and one erasure takes at most "
                f"{MAX_ERASED_EVENTS:,}: erase by a feature that identifies one person"
            )
        return events
