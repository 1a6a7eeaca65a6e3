"""Injects seeded faults under live traffic, and compares every output with a run of the same input.

python -m tests.chaos.run FAULTS [managed | cluster] [postgres]
"""

import collections
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from stream_learner import Client
from stream_learner.errors import StoreError
from stream_learner.messages.entry import InputEntry
from stream_learner.redis_store.connection import RedisConnection, retry_until_timeout
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.redis_store.replies import ReplyListener
from stream_learner.settings import ENV_PREFIX
from stream_learner.state.timers import NEVER
from tests.chaos.archive_faults import ArchiveFaults, compare_archive
from tests.chaos.databases import PostgresDatabase, SqliteDatabase
from tests.chaos.deployments import ClusterDeployment, ManagedDeployment, SingleDeployment
from tests.chaos.recording_worker import get_tick_ids_key
from tests.chaos.traffic import generate_jumping_entries
from tests.reference.learners import generate_examples
from tests.support.engine import EngineHarness
from tests.support.outputs import read_outputs
from tests.support.specs import ALWAYS_TRUE, LOGISTIC, make_changed_spec, make_profiled_spec, make_spec
from tests.support.traffic import generate_irregular_entries, make_spec_entry
from tests.support.waiting import wait_until

LEASE_SECONDS = 2
TIMEOUT_SECONDS = 300
EVENTS_PER_FAULT = 400
SPECS = {
    "dropping": make_profiled_spec(label_window="300ms"),
    "maturing": make_profiled_spec(label_window="300ms", settle="100ms", unlabelled="negative"),
    "timed": make_profiled_spec(label_window="200ms", settle="50ms", unlabelled="negative"),
    "jumping": make_profiled_spec(label_window="10d", settle="3d", unlabelled="negative"),
}
WORKER_COMMAND = [sys.executable, "-m", "tests.chaos.recording_worker", "worker", "--child"]
# Redis assigns the ids of the entries, as it does for ticks. Recording those ids makes the script idempotent,
# and gives the reference run the same arrival times.
_SEND_SCRIPT = """
local input, sent_ids, sent_count = KEYS[1], KEYS[2], ARGV[1]
for index = 2 + 3 * (redis.call('LLEN', sent_ids) - sent_count), #ARGV, 3 do
    local reply = ARGV[index + 2] ~= '' and {'reply', ARGV[index + 2]} or {}
    redis.call('RPUSH', sent_ids, redis.call('XADD', input, '*', ARGV[index], ARGV[index + 1], unpack(reply)))
end
return redis.call('LRANGE', sent_ids, sent_count, -1)
"""


def call_with_retries(function, *arguments):
    return retry_until_timeout(partial(function, *arguments), TIMEOUT_SECONDS)


class WorkerProcesses(contextlib.ExitStack):
    def __init__(self, url, archive_url, rng):
        super().__init__()
        settings = {"REDIS_URL": url, "SIGNING_KEY": "key", "LEASE_SECONDS": str(LEASE_SECONDS)}
        settings["ARCHIVE_URL"] = archive_url
        self.environment = os.environ | {ENV_PREFIX + name: value for name, value in settings.items()}
        self.rng, self.processes = rng, []
        self.faults = [self.suspend_worker, self.kill_worker, self.terminate_worker]
        for _ in range(2):
            self._start_worker()

    def suspend_worker(self, seconds):
        process = self.rng.choice(self.processes)
        process.send_signal(signal.SIGSTOP)
        time.sleep(LEASE_SECONDS + seconds)
        process.send_signal(signal.SIGCONT)

    def kill_worker(self, _):
        self._replace_worker(signal.SIGKILL)

    def terminate_worker(self, _):
        self._replace_worker(signal.SIGTERM)

    def _replace_worker(self, signal_number):
        process = self.processes.pop(self.rng.randrange(2))
        process.send_signal(signal_number)
        process.wait()
        self._start_worker()

    def _start_worker(self):
        root, pipe = Path(__file__).parents[2], subprocess.PIPE
        process = self.enter_context(
            subprocess.Popen(WORKER_COMMAND, cwd=root, env=self.environment, stdin=pipe, stdout=pipe)
        )
        self.callback(process.kill)
        assert process.stdout.readline(), "the worker did not start"
        self.processes.append(process)


class RecordingProducer:
    """Records each entry that it sends, with its arrival time, and the future of each prediction."""

    def __init__(self, connection, stream_name):
        self.connection, self.stream_name = connection, stream_name
        self.reply_listener, self.sent_entries, self.futures = ReplyListener(connection), [], []

    def send_entries(self, entries):
        arguments = [len(self.sent_entries)]
        for entry in entries:
            arguments += "spec" if entry.spec else "data", entry.spec or entry.data, entry.reply_address or ""
        keys = [StreamKeys(self.stream_name).input, f"sent:{{{self.stream_name}}}"]
        entry_ids = call_with_retries(self.connection.run_script, _SEND_SCRIPT, keys, *arguments)
        for entry, entry_id in zip(entries, entry_ids, strict=True):
            self.sent_entries.append(_make_recorded_entry(entry_id, entry.data, entry.spec))

    def request_prediction(self, message):
        address = call_with_retries(self.reply_listener.register_request, future := Future())
        self.futures.append(future)
        self.send_entries([InputEntry(b"", 0, json.dumps(message).encode(), reply_address=address)])


class DisruptiveStreams:
    """Other streams on the same workers: a slow one, one with a flood of invalid input, and a failing one."""

    def __init__(self, client, connection):
        self.client, self.connection = client, connection

    def disrupt_other_streams(self, _):
        call_with_retries(self._send_input)
        wait_until(lambda: call_with_retries(self.client.status, "broken")["error"])

    def _send_input(self):
        forest = {"class": "forest.ARFClassifier", "params": {"n_models": 100}}
        self.client.put_spec("slow", make_spec([LOGISTIC | {"steps": [forest]}]))
        for name in ("flooded", "broken"):
            self.client.put_spec(name, make_spec([ALWAYS_TRUE]))
        with self.connection.use_client() as redis:
            redis.set("sl:{broken}:events", "not a hash")
            redis.xadd("sl:{broken}:in", {"data": '{"id": 1, "x": {}}'})
            redis.xadd("sl:{flooded}:in", {"data": b"1\n" * 50_000})
        self.client.send("slow", [{"x": x, "y": y} for x, y in generate_examples(0, 100)])


def run_chaos(deployment, database, fault_count, fault_names=None, seed=0):
    """Inject `fault_names` in turn, by default all faults. Return the numbers of faults and of outputs."""
    rng, counts = random.Random(seed), collections.Counter()
    entries_by_stream = {
        name: _generate_entries(name, seed + index, fault_count * EVENTS_PER_FAULT)
        for index, name in enumerate(SPECS)
    }
    with Client(deployment.url) as client, WorkerProcesses(deployment.url, database.url, rng) as workers:
        connection = RedisConnection(deployment.url, 5)
        producers = {name: RecordingProducer(connection, name) for name in SPECS}
        faults = [
            *deployment.faults,
            DisruptiveStreams(client, connection).disrupt_other_streams,
            *workers.faults,
            *ArchiveFaults(database, workers, client, producers["dropping"]).faults,
        ]
        faults_by_name = {fault.__name__: fault for fault in faults}
        faults = [faults_by_name[name] for name in fault_names or faults_by_name]
        for name, document in SPECS.items():
            call_with_retries(client.put_spec, name, document)
        for index in range(fault_count):
            wait_until(partial(_are_streams_drained, client), TIMEOUT_SECONDS)
            for name, entries in entries_by_stream.items():
                event = {"x": {"a": 1}} | ({"t": 0} if name in ("timed", "jumping") else {})
                for request_index in (index, index - 1):  # the last fault may have lost the previous reply
                    producers[name].request_prediction({"id": f"request-{request_index}"} | event)
                start, stop = (len(entries) * position // fault_count for position in (index, index + 1))
                producers[name].send_entries(entries[start:stop])
            time.sleep(rng.uniform(0, 0.03))  # so that the fault can occur at any point of a batch
            inject_fault = faults[index % len(faults)]
            inject_fault(rng.uniform(0.1, 1.2))
            counts[inject_fault.__name__] += 1
        for name, producer in producers.items():
            reference = _run_reference(producer)
            wait_until(partial(_are_streams_drained, client), TIMEOUT_SECONDS)
            outputs = call_with_retries(read_outputs, client, name)
            _check_bounds(outputs["metrics"])
            counts += _compare_outputs(outputs, reference, producer)
            counts["archived"] += call_with_retries(
                compare_archive, database, client, name, outputs["predictions"]
            )
            producer.reply_listener.close()
    return counts


def _generate_entries(name, seed, event_count):
    """Return the stream's input, which includes a change of its spec."""
    if name == "jumping":
        entries, label_window = generate_jumping_entries(seed, event_count), "8d"
    else:
        entries = generate_irregular_entries(seed, event_count, with_times=name == "timed", with_cards=True)
        label_window = "250ms"
    entries[len(entries) // 3] = make_spec_entry(
        0, make_changed_spec(SPECS[name]) | {"label_window": label_window}
    )
    return entries


def _are_streams_drained(client):
    with contextlib.suppress(StoreError):
        return all(status["owner"] and not status["backlog"] for status in map(client.status, SPECS))


def _run_reference(producer):
    """Process the stream's recorded input without faults, until the workers have appended their last tick."""

    def process_new_entries():
        tick_ids = call_with_retries(read_tick_ids)
        entries = [*producer.sent_entries, *map(_make_recorded_entry, tick_ids)]
        entries.sort(key=lambda entry: list(map(int, entry.id.split(b"-"))))
        harness.process_entries(entries[harness.engine.state.position.entry_count :])
        return harness.engine.get_next_tick_time() >= NEVER

    def read_tick_ids():
        with producer.connection.use_client() as redis:
            return redis.lrange(get_tick_ids_key(producer.stream_name), 0, -1)

    harness = EngineHarness(SPECS[producer.stream_name], stream_name=producer.stream_name)
    wait_until(process_new_entries, TIMEOUT_SECONDS)
    return harness


def _make_recorded_entry(entry_id, data=None, spec=None):
    return InputEntry(entry_id, int(entry_id.split(b"-")[0]), data, spec)


def _check_bounds(metrics):
    for name, learner in [("served", metrics["served"]), *metrics["learners"].items()]:
        loss = learner[learner.get("bound_on", "mistakes")]
        assert learner["bound"] is None or loss <= learner["bound"], f"{name} exceeds its bound"


def _compare_outputs(actual, reference, producer):
    name, expected, state = producer.stream_name, reference.get_outputs(), reference.engine.state
    for output_name, value in expected.items():
        assert actual[output_name] == value, f"{name}: {output_name} differ"
    replies = [future.result() for future in producer.futures if future.done()]
    requested = [
        prediction for prediction in expected["predictions"] if prediction["id"].startswith("request")
    ]
    assert replies and all(reply in requested for reply in replies), f"{name}: the replies differ"
    line_counts = {
        output_name: len(value) for output_name, value in expected.items() if isinstance(value, list)
    }
    return collections.Counter(
        line_counts,
        replies=len(replies),
        corrected=expected["metrics"]["corrected"],
        late_events=expected["metrics"]["late_events"],
        verdicts=expected["metrics"]["review"]["verdicts"],
        ticks=state.position.entry_count - len(producer.sent_entries),
        rewound_streams=int(state.join.watermark.timer_offset_ms > 0),
    )


if __name__ == "__main__":
    classes = {"managed": ManagedDeployment, "cluster": ClusterDeployment}
    deployment_class = next((classes[name] for name in sys.argv[2:] if name in classes), SingleDeployment)
    database_class = PostgresDatabase if "postgres" in sys.argv else SqliteDatabase
    with (
        tempfile.TemporaryDirectory() as directory,
        deployment_class(Path(directory)) as deployment,
        database_class(Path(directory)) as database,
    ):
        print("Identical to a run without faults:", dict(run_chaos(deployment, database, int(sys.argv[1]))))
