"""Faults of the archivers and of their database, and the comparison of the archive with the predictions."""

import contextlib
import itertools
import os
import signal
import time
from pathlib import Path

from stream_learner.redis_store.keys import ARCHIVER_CHANNEL
from tests.support.archives import read_archived_events, select_predictions
from tests.support.waiting import wait_until, wait_until_archived


class ArchiveFaults:
    """`producer` sends to one of the streams, and `workers.processes` are the parents of the archivers."""

    def __init__(self, database, workers, client, producer):
        self.database, self.workers, self.client, self.producer = database, workers, client, producer
        self.faults, self._request_numbers = [self.kill_archivers, self.stop_database], itertools.count()

    def kill_archivers(self, seconds):
        pids = wait_until(self._list_archiver_pids)
        with self.producer.connection.use_client() as redis:
            redis.publish(ARCHIVER_CHANNEL, "")
        time.sleep(seconds / 10)  # so that the kill can occur at any point of a copy
        for pid in pids:
            os.kill(pid, signal.SIGKILL)

    def stop_database(self, _):
        """Check that predictions continue, and that the status names the cause."""
        name = self.producer.stream_name
        wait_until_archived(self.client, name)  # so that the archivers have started
        with self.database.cause_outage(wait_until(self._list_archiver_pids)) as expected_text:
            self.producer.request_prediction(
                {"id": f"request-outage-{next(self._request_numbers)}", "x": {"a": 1}}
            )
            assert self.producer.futures[-1].result(60)["decision"]
            wait_until(lambda: expected_text in (self.client.status(name)["archive_error"] or ""))
            assert self.client.status(name)["archive_lag"] > 0

    def _list_archiver_pids(self):
        """Return None unless each worker has its archiver."""
        pids = []
        with contextlib.suppress(OSError):  # a process or a thread has exited
            for process in self.workers.processes:
                for path in Path(f"/proc/{process.pid}/task").glob("*/children"):
                    children = map(int, path.read_text().split())
                    pids += [
                        pid for pid in children if "archiver" in Path(f"/proc/{pid}/cmdline").read_text()
                    ]
        return pids if len(pids) == len(self.workers.processes) else None


def compare_archive(database, client, name, predictions):
    """Check that the archive has each event once, in order. Return the number of events."""
    wait_until_archived(client, name)
    events = read_archived_events(database.url, client, name)
    assert select_predictions(events) == select_predictions(predictions), f"{name}: the archive differs"
    return len(events)
