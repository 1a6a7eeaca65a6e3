"""Records the public names of release 2d76cef.

python -m tests.compatibility.differential.record_interface
"""

import inspect
import json

import typer

import stream_learner
from stream_learner import errors, theory
from stream_learner_cli.main import app
from tests.compatibility import interface
from tests.compatibility.recording_tools import open_server
from tests.compatibility.recordings import DIRECTORY, load_recording
from tests.compatibility.streams import restore_stream
from tests.compatibility.support import Settings, run_api

CLASSIFIER_MEMBERS = [
    *("predict_one", "predict_proba_one", "learn_one", "predict_many", "predict_proba_many", "learn_many"),
    *("clone", "mistakes", "bound", "classical_bound", "tight_bound", "dissent", "best_loss"),
]
DOCUMENTED_MEMBERS = {
    "FindS": [*CLASSIFIER_MEMBERS, "debug_one", "hypothesis", "contradiction", "pac"],
    "Halving": [*CLASSIFIER_MEMBERS, "debug_one", "survivors", "contradiction", "pac"],
    "WeightedMajority": [*CLASSIFIER_MEMBERS, "debug_one", "leaders", "best_expert", "inherit", "cost"],
    "FixedShare": [*CLASSIFIER_MEMBERS, "debug_one", "leaders", "best_expert", "inherit"],
    "Winnow": [*CLASSIFIER_MEMBERS, "debug_one", "leaders", "disjunction"],
    "Boosted": [*CLASSIFIER_MEMBERS, "explain", "reasons_one"],
    "Linear": [*CLASSIFIER_MEMBERS, "explain", "weights"],
    "Grid": ["conjunctions", "from_sample"],
    "Profiles": ["learn_one", "transform_one"],
    "Client": [
        *("put_spec", "apply", "send", "predict", "follow", "streams", "spec", "specs", "delete", "status"),
        *("metrics", "history", "experts", "mistakes", "rejected", "event", "close"),
    ],
}
UNDOCUMENTED_PARAMETERS = {"self", "patience", "kwargs", "params", "flags", "columns"}


def list_commands(group, prefix=""):
    for name, command in getattr(group, "commands", {}).items():
        yield prefix + name
        yield from list_commands(command, f"{prefix}{name} ")


def main():
    error_classes = {
        name: value
        for name, value in vars(errors).items()
        if inspect.isclass(value) and issubclass(value, Exception)
    }
    names = [*stream_learner.__all__, *(f"theory.{name}" for name in theory.__all__)]
    names += [f"{owner}.{member}" for owner, members in DOCUMENTED_MEMBERS.items() for member in members]
    parameters = {
        name: [item for item in interface.list_parameters(name) if item not in UNDOCUMENTED_PARAMETERS]
        if callable(interface.resolve_name(name)) and not (name.startswith("theory.") and name[7].isupper())
        else []
        for name in names
    }
    dump = load_recording("format_2/streams.msgpack.gz")["streams"]["chargebacks"]["dump"]
    with open_server() as (url, _, redis_connection), run_api(url) as base_url:
        restore_stream(redis_connection, "chargebacks", dump)
        routes, series = interface.list_routes(base_url), interface.list_prometheus_series(base_url)
    recording = {
        "library": parameters,
        "errors": {
            name: [base.__name__ for base in value.__mro__[1:-3]] for name, value in error_classes.items()
        },
        "commands": {name: interface.list_flags(name) for name in list_commands(typer.main.get_command(app))},
        "settings": [f"STREAM_LEARNER_{name.upper()}" for name in Settings.model_fields],
        "routes": routes,
        "prometheus": series,
    }
    (DIRECTORY / "differential/interface.json").write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    main()
