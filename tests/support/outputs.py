"""Reads everything that a live stream has output."""

from tests.support.waiting import wait_until_drained


def read_log(client, name, log_name, page_size=10_000):
    """Return the whole log "mistakes" or "rejected", oldest first."""
    lines, page = [], {"next": 2**62}
    while page["next"]:
        page = getattr(client, log_name)(name, before=page["next"], limit=page_size)
        lines += page[log_name]
    return lines[::-1]


def read_outputs(client, name):
    """Wait until the stream is drained, and return the equivalent of `EngineHarness.get_outputs`."""
    metrics = wait_until_drained(client, name)
    predictions = list(client.follow(name, wait=False))
    for prediction in predictions:
        del prediction["entry"]
    logs = {log_name: read_log(client, name, log_name) for log_name in ("mistakes", "rejected")}
    return logs | {"predictions": predictions, "metrics": metrics, "history": client.history(name)}
