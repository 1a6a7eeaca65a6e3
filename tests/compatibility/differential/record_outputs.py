"""Records simulated traffic, and the outputs of release 2d76cef for it.

python -m tests.compatibility.differential.record_outputs
"""

import json
import tempfile
from pathlib import Path

from tests.compatibility import traffic
from tests.compatibility.recording_tools import describe_environment, open_server, read_final_outputs
from tests.compatibility.recordings import save_recording
from tests.compatibility.replays import replay_file, replay_frame
from tests.compatibility.streams import append_lines, start_worker

DECISIONS = {"rules": traffic.DECISION_RULES, "review": 0.05, "amount": "amount"}
EVERY_KIND = [*traffic.POOL_LEARNERS, traffic.RIVER, *traffic.COLUMN_MODELS]
POOLS = traffic.make_spec(traffic.POOL_LEARNERS, **DECISIONS)
PROFILED = traffic.make_spec(traffic.POOL_LEARNERS, traffic.PROFILE_RULES, profiles=traffic.PROFILES)
MODELS = traffic.make_spec(EVERY_KIND, traffic.PROFILE_RULES, profiles=traffic.PROFILES, **DECISIONS)
CHARGEBACKS = MODELS | {"unlabelled": "negative", "settle": "1h", "enforced": True, "holdout": 0.2}


def record_service(specs, messages, arrival_ms=None):
    """Send an equal part of `messages` under each spec."""
    lines, phases = traffic.encode_lines(messages), []
    for index, spec in enumerate(specs):
        start, stop = (len(lines) * bound // len(specs) for bound in (index, index + 1))
        phases.append({"spec": spec, "lines": lines[start:stop]})
    with open_server() as (url, client, redis_connection):
        for phase in phases:
            client.put_spec("s", phase["spec"])
            append_lines(redis_connection, "s", phase["lines"], 50, arrival_ms)
        with start_worker(url):
            outputs = read_final_outputs(client, redis_connection, "s")
    return {"phases": phases, "arrival_ms": arrival_ms, "outputs": outputs}


def record_stable_services():
    gated = POOLS | {"mature": "auto"}
    maturing = PROFILED | {"mature": True, "settle": "30m"}
    scenarios = {
        "immediate": ([POOLS], traffic.generate_messages(11, 300)),
        "label_gate": ([gated], traffic.generate_messages(12, 600, ordered_count=220, sparse_from=450)),
        "spec_change": (
            [maturing, traffic.edit_spec(maturing, "second")],
            traffic.generate_messages(13, 300),
        ),
        "chargebacks": ([CHARGEBACKS], traffic.generate_messages(14, 350, negative_rate=0.2)),
    }
    return {name: record_service(*arguments) for name, arguments in scenarios.items()}


def format_toml(value):
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{json.dumps(key)} = {format_toml(item)}" for key, item in value.items()) + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(format_toml, value)) + "]"
    return json.dumps(value)


def record_replay(columns, spec, **options):
    spec_toml = "".join(f"{key} = {format_toml(value)}\n" for key, value in (spec or {}).items())
    scenario = {"spec": spec, "spec_toml": spec_toml, "options": {"id": "id"} | options}
    with tempfile.TemporaryDirectory() as directory:
        command_outputs = replay_file(columns, scenario, Path(directory))
    return scenario | {"python_outputs": replay_frame(columns, scenario), "command_outputs": command_outputs}


def main():
    rows = traffic.generate_rows(30, 400)
    columns = traffic.flatten_rows(rows)
    stable = {
        "environment": describe_environment(),
        "service": record_stable_services(),
        "columns": columns,
        "frames": record_service([MODELS], rows),
        "replay": {
            "row_delay": record_replay(columns, POOLS, ignore="t", delay=20),
            "time_delay": record_replay(columns, PROFILED, time="t", delay="20m"),
            "chargebacks": record_replay(columns, CHARGEBACKS, time="t", delay="30m"),
        },
    }
    save_recording("differential/stable.msgpack.gz", stable)


if __name__ == "__main__":
    main()
