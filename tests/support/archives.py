"""Reads a live stream's archive."""

import contextlib

from stream_learner.redis_store.outbox import get_archive_id
lazy from stream_learner.archive.database import Archive
lazy from stream_learner.archive.filters import EventFilter

PREDICTION_FIELDS = ("id", "prediction", "score", "learners", "decision", "risk")


@contextlib.contextmanager
def open_stream_archive(archive_url, client, name, archive_id=None):
    with contextlib.closing(Archive(archive_url)) as archive:
        yield archive.open_stream(archive_id or get_archive_id(client._connection, name))


def read_archived_events(archive_url, client, name, archive_id=None):
    """Return every event, in the order of arrival."""
    with open_stream_archive(archive_url, client, name, archive_id) as stream:
        pages = [stream.search_events(EventFilter(), limit=1000)]
        while pages[-1]["next"]:
            pages.append(stream.search_events(EventFilter(), limit=1000, before=pages[-1]["next"]))
    return [event for page in pages for event in page["events"]][::-1]


def select_predictions(documents):
    """Return the fields that an archived event shares with its prediction."""
    return [{field: document[field] for field in PREDICTION_FIELDS} for document in documents]
