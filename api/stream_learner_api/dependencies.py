"""Route dependencies: the client, ids in paths, and the request body within its size and time limits."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import Depends, HTTPException, Request
from starlette.convertors import PathConvertor, register_url_convertor

from stream_learner.client.sync_client import Client
from stream_learner.errors import Backlogged, InvalidInput

MAX_REQUEST_BYTES = 32_000_000
MAX_BUFFERED_BYTES = 256_000_000  # the total of all request bodies in one process
SMALL_BODY_BYTES = 64_000  # exempt from MAX_BUFFERED_BYTES, so that uploads cannot block predictions
UPLOAD_TIMEOUT_SECONDS = 60


class TextConvertor(PathConvertor):
    """Matches any text. Starlette's `path` convertor stops at a line break, which an event id may contain."""

    regex = "(?s:.*)"


register_url_convertor("text", TextConvertor())


@dataclasses.dataclass
class UploadUsage:
    buffered_bytes: int = 0


@contextlib.asynccontextmanager
async def buffer_body(request: Request) -> AsyncIterator[bytes]:
    """Read the request body, which counts towards `MAX_BUFFERED_BYTES` until the context exits."""
    usage: UploadUsage = request.app.state.upload_usage
    _check_body_size(int(request.headers.get("content-length", 0)))
    chunks, byte_count = [], 0
    try:
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    byte_count += len(chunk)
                    usage.buffered_bytes += len(chunk)
                    _check_body_size(byte_count)
                    if usage.buffered_bytes > MAX_BUFFERED_BYTES and byte_count > SMALL_BODY_BYTES:
                        raise Backlogged("too many large uploads are in progress: retry shortly")
        except TimeoutError:
            detail = f"the request body did not arrive in {UPLOAD_TIMEOUT_SECONDS:g} s: send smaller batches"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        chunks[:] = [b"".join(chunks)]
        yield chunks[0]
    finally:
        usage.buffered_bytes -= byte_count
        chunks.clear()  # an exception's traceback would keep the chunks in memory


def decode_body[Body](body: bytes, body_type: type[Body]) -> Body:
    """Decode JSON, whatever the Content-Type, so that `curl -d` needs no header."""
    try:
        return msgspec.json.decode(body, type=body_type)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"invalid request body: {error!s:.300}") from None


def _check_body_size(byte_count: int) -> None:
    if byte_count > MAX_REQUEST_BYTES:
        raise HTTPException(413, f"the body exceeds {MAX_REQUEST_BYTES:,} bytes: send smaller batches")


async def _get_client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


async def _get_body(request: Request) -> AsyncIterator[bytes]:
    async with buffer_body(request) as body:
        yield body


StreamClient = Annotated[Client, Depends(_get_client)]
RequestBody = Annotated[bytes, Depends(_get_body)]
