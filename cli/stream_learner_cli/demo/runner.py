"""Runs the demo in one process, on a temporary Redis."""

import contextlib
import itertools
import json
import secrets
import shlex
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import SecretStr

from stream_learner.client.sync_client import Client
from stream_learner.errors import Backlogged, StoreError
from stream_learner.redis_store.connection import IN_MEMORY_SCHEME
from stream_learner.settings import Settings
from stream_learner_api.peer_credentials import can_identify_peers
from stream_learner_cli.demo import payments, shop, specs
from stream_learner_cli.demo.closed_loop import ClosedLoopSimulator
from stream_learner_cli.service.data_dir import DataDirectory
from stream_learner_cli.service.private_redis import find_redis_program, run_private_redis
from stream_learner_cli.service.roles import bind_api_socket, get_base_url, serve_http
lazy from stream_learner_workers.archiver import Archiver
lazy from stream_learner_workers.warm_up import warm_up
lazy from stream_learner_workers.worker import Worker

DEMO_NOTICE = "This is a demo: the payments are simulated, and the data is not kept."
SEND_INTERVAL_SECONDS = 0.2
KEEP_ARCHIVE = "2h"  # limits the disk space of a demo that is left running
# Each stream's spec, its simulator, and its number of payments in each interval.
STREAMS = {
    "cards": (specs.REALISTIC, payments.simulate_delayed_labels, 80),
    "chargebacks": (specs.CHARGEBACKS_ONLY, payments.simulate_chargebacks, 40),
    "noise-free": (specs.NOISE_FREE, payments.simulate_noise_free, 4),
}
CLOSED_LOOP_STREAM, CLOSED_LOOP_PAYMENT_COUNT = "checkout", 40
EXAMPLE_EVENT = {"id": "mine-1", "x": {"amount": 812.5, "channel": "online", "country": "FR"}}


def run_demo(settings: Settings) -> None:
    curl_command = "curl"
    if settings.token:
        curl_command += ' -H "Authorization: Bearer $STREAM_LEARNER_TOKEN"'
    elif not can_identify_peers():
        token = secrets.token_hex(16)
        settings = settings.model_copy(update={"token": SecretStr(token)})
        curl_command += f" -H 'Authorization: Bearer {token}'"
        print(f"The dashboard will ask for this token: {token}")
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(bind_api_socket(settings))
        print("Starting. The first run also compiles the learners.", flush=True)
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive_url = settings.model_copy(update={"data_dir": directory}).get_local_archive_url()
        settings = settings.model_copy(update={"archive_url": archive_url, "keep_archive": KEEP_ARCHIVE})
        redis_url = IN_MEMORY_SCHEME
        if find_redis_program():
            redis_url = stack.enter_context(run_private_redis(DataDirectory(directory), durable=False))
        warm_up()
        client, stop_event = stack.enter_context(Client(redis_url, retry_timeout=0)), threading.Event()
        for name, (spec, _, _) in STREAMS.items():
            client.put_spec(name, spec)
        client.put_spec(CLOSED_LOOP_STREAM, specs.CLOSED_LOOP)
        worker_settings = {"signing_key": SecretStr(secrets.token_hex()), "keep_predictions": "10m"}
        worker = Worker(redis_url, settings.model_copy(update=worker_settings))
        stack.enter_context(_run_in_thread(worker.run, worker.stop))
        archiver = Archiver(redis_url, settings)
        stack.enter_context(_run_in_thread(archiver.run, archiver.stop))
        stack.enter_context(_run_in_thread(lambda: _send_payments(client, stop_event), stop_event.set))
        print(f"Review queue, lists and rules: {get_base_url(listener)}/workbench#{shop.STREAM_NAME}/review")
        print(DEMO_NOTICE, "Press Ctrl-C to stop. To request a prediction, run:")
        predict_url = f"{get_base_url(listener)}/v1/streams/cards/predict"
        print(f"  {curl_command} {predict_url} -d {shlex.quote(json.dumps(EXAMPLE_EVENT))}")
        serve_http(listener, redis_url, settings)


@contextlib.contextmanager
def _run_in_thread(run: Callable[[], None], stop: Callable[[], None]) -> Iterator[None]:
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join()


def _send_payments(client: Client, stop_event: threading.Event) -> None:
    simulators = {name: (simulate(1), count) for name, (_, simulate, count) in STREAMS.items()}
    simulators[shop.STREAM_NAME] = (shop_simulator := shop.simulate_shop(seed=1)), 1
    shop.create_shop(client, shop_simulator, time.time())
    checkout, last_entry = ClosedLoopSimulator(seed=1), "0"
    while not stop_event.wait(SEND_INTERVAL_SECONDS):
        with contextlib.suppress(Backlogged, StoreError):
            if predictions := list(client.follow(CLOSED_LOOP_STREAM, last_entry, wait=False)):
                checkout.apply_predictions(predictions)
                last_entry = predictions[-1]["entry"]
            client.send(CLOSED_LOOP_STREAM, checkout.generate_messages(CLOSED_LOOP_PAYMENT_COUNT))
        for name, (simulator, payment_count) in simulators.items():
            with contextlib.suppress(Backlogged, StoreError):
                client.send(name, itertools.chain.from_iterable(itertools.islice(simulator, payment_count)))
