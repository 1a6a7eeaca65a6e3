"""A worker's own health, for its log and for an orchestrator's probes."""

import logging
import socket
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

LIVENESS_TIMEOUT_SECONDS = 120  # far longer than a lease cycle in which Redis times out
logger = logging.getLogger(__name__)


class WorkerHealth:
    def __init__(self, worker_name: str) -> None:
        self.error: str | None = "the worker is starting"
        self._worker_name = worker_name
        self._last_cycle_time: float | None = None

    def record_cycle(self, error: str | None) -> None:
        if error and (not self.error or self._last_cycle_time is None):
            logger.warning("%s; retrying", error)
        elif self.error and not error:
            logger.info("worker %s is ready", self._worker_name)
        self.error, self._last_cycle_time = error, time.monotonic()

    def get_liveness_error(self) -> str | None:
        """Report only a failure that a restart could fix, which excludes an unavailable Redis."""
        if self._last_cycle_time and time.monotonic() > self._last_cycle_time + LIVENESS_TIMEOUT_SECONDS:
            return f"the worker has not completed a lease cycle for {LIVENESS_TIMEOUT_SECONDS} s"
        return None

    def get_readiness_error(self) -> str | None:
        return self.get_liveness_error() or self.error


def start_probe_server(health: WorkerHealth, listener: socket.socket) -> ThreadingHTTPServer:
    """Serve /healthz and /readyz in a background thread. `listener` must be bound."""
    probes = {"/healthz": health.get_liveness_error, "/readyz": health.get_readiness_error}

    class ProbeHandler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            if self.path not in probes:
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            error = probes[self.path]()
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if error else HTTPStatus.OK)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(msgspec.json.encode({"detail": error} if error else {"status": "ok"}))

        def log_message(self, *_: object) -> None:
            """Probes are too frequent to log."""

    server = ThreadingHTTPServer(listener.getsockname(), ProbeHandler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.server_activate()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
