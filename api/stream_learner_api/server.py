"""The HTTP server. It speaks HTTP/1.1 only, and ignores `Upgrade`, as RFC 9110 section 7.8 allows."""

import asyncio

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stream_learner_api.peer_credentials import CONNECTION_CACHE_KEY


def create_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=NoUpgradeProtocol,
        log_config=None,
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=3,
    )
    return uvicorn.Server(config)


class NoUpgradeProtocol(HttpToolsProtocol):
    """httptools skips the body of a request with `Upgrade`, so this parses it again without that header.

    It overrides private methods of the pinned uvicorn.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {CONNECTION_CACHE_KEY: {}}  # each request gets a shallow copy

    def data_received(self, data: bytes | memoryview) -> None:
        while True:
            try:
                return super().data_received(data)
            except httptools.HttpParserUpgrade as upgrade:
                body_offset = upgrade.args[0]
                data = self._encode_head_without_upgrade() + data[body_offset:]
                self.parser = httptools.HttpRequestParser(self)  # the old one may have ended the connection
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does

    def _should_upgrade(self) -> bool:
        """If True, uvicorn calls `handle_websocket_upgrade` in place of the application."""
        return self.parser.get_method() != b"CONNECT"  # which httptools treats as an upgrade with no header

    def handle_websocket_upgrade(self) -> None:
        raise  # the HttpParserUpgrade that uvicorn is handling

    def _encode_head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        request_line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
        headers = [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([request_line, *headers, b"", b""])
