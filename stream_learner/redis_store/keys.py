"""Every name used in Redis. A stream's keys share a hash tag, so that one script can access them all."""

from stream_learner.spec.model import validate_name
from stream_learner.state.store import Log, Table

STREAMS_KEY = "sl:streams"  # a set of stream names
WORKERS_KEY = "sl:workers"  # a sorted set of worker names, scored by the expiry time of their heartbeats
ARCHIVERS_KEY = "sl:archivers"  # as WORKERS_KEY, for archivers
AOF_REWRITES_KEY = "sl:aof"  # exists only on the private Redis: see aof_rewrites.py
WAKEUP_CHANNEL = "sl:wake"  # carries a sleeping stream's input key, or "" when streams or workers change
DELETED_ARCHIVES_KEY = "sl:deleted_archives"  # a set of "NAME ARCHIVE_ID", whose rows are not deleted yet
ARCHIVER_CHANNEL = "sl:archive"  # carries the name of a stream whose outbox a reader waits for
REPLY_CHANNEL_PREFIX = "sl:reply:"  # each client that waits for predictions has its own channel


class StreamKeys:
    def __init__(self, stream_name: str) -> None:
        self._prefix = f"sl:{{{validate_name(stream_name, 'stream')}}}:"
        self.state = self.get_table_key(Table.STATE)
        self.lease = self._prefix + "lease"
        self.input = self._prefix + "in"
        self.predictions = self.get_log_key(Log.PREDICTIONS)
        self.mistakes = self.get_log_key(Log.MISTAKES)
        self.rejected = self.get_log_key(Log.REJECTIONS)
        self.outbox = self._prefix + "outbox"
        self.archive = self._prefix + "archive"  # see outbox.py
        self.claims = self._prefix + "claims"  # see review_claims.py
        self.rejected_ids = [
            self._prefix + "rejected_ids",
            self._prefix + "rejected_ids:older",
        ]  # see rejected_ids.py
        self.log_rewrite = [self._prefix + "rewrite", self._prefix + "rewrite:log"]  # see log_rewriting.py
        self.change_log = self._prefix + "changes"  # exists only during a snapshot: see stream_copy.py

    def get_table_key(self, table: Table) -> str:
        return self._prefix + table

    def get_log_key(self, log: Log) -> str:
        return self._prefix + log

    @property
    def redis_types(self) -> dict[str, str]:
        """The Redis type of each key, in the order that the commit script expects."""
        hashes = [self.lease, *map(self.get_table_key, Table), self.archive]
        streams = [self.input, self.predictions, self.mistakes, self.rejected, self.outbox]
        return dict.fromkeys(hashes, "hash") | dict.fromkeys(streams, "stream")
