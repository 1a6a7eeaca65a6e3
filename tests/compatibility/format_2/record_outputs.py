"""Records how release 2d76cef continues from the format 2 fixtures.

python -m tests.compatibility.format_2.record_outputs
"""

import pickle

from tests.compatibility.estimators import collect_outputs
from tests.compatibility.recording_tools import describe_environment, record_continuation
from tests.compatibility.recordings import load_recording, save_recording


def main():
    estimators = load_recording("format_2/estimators.msgpack.gz")
    streams = load_recording("format_2/streams.msgpack.gz")["streams"]
    instances = {name: pickle.loads(data) for name, data in estimators["pickles"].items()}
    clones = {name: instance.clone() for name, instance in instances.items() if hasattr(instance, "clone")}
    examples = estimators["examples"]
    recording = {
        "environment": describe_environment(),
        "estimators": {name: collect_outputs(instance, examples) for name, instance in instances.items()},
        "clones": {name: collect_outputs(clone, examples) for name, clone in clones.items()},
        "streams": {name: record_continuation(name, stream["dump"]) for name, stream in streams.items()},
    }
    save_recording("format_2/outputs.msgpack.gz", recording)


if __name__ == "__main__":
    main()
