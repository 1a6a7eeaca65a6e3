"""Routes that receive events and labels."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import UNSET

from stream_learner.client.prediction_request import FallbackPrediction
from stream_learner.errors import MessageError
from stream_learner.messages.chunking import parse_until_invalid
from stream_learner.messages.message import InvalidMessage, Message, find_message_id
from stream_learner.messages.outputs import Action, Prediction
from stream_learner_api import schemas
from stream_learner_api.dependencies import SMALL_BODY_BYTES, RequestBody, StreamClient, buffer_body
from stream_learner_api.schemas import describe_request, describe_responses, make_json_response

router = APIRouter(prefix="/v1/streams/{name}", tags=["messages"])
_BATCH_REQUEST = describe_request(Message | list[Message], "application/x-ndjson")
_BATCH_RESPONSES = describe_responses(schemas.AcceptedResponse, 202)
_PREDICT_RESPONSES = schemas.describe_alternatives(Prediction, FallbackPrediction)
MAX_TIMEOUT_SECONDS = 600
PREDICT_PATH = "/predict"  # predict_shortcut.py calls this route
Timeout = Annotated[float | None, Query(ge=0, le=MAX_TIMEOUT_SECONDS, description="Seconds to wait.")]
Fallback = Annotated[Action | None, Query(description="The decision if no prediction arrives in time.")]


@router.post(PREDICT_PATH, responses=_PREDICT_RESPONSES, openapi_extra=describe_request(Message))
async def predict_event(
    name: str, request: Request, timeout: Timeout = None, fallback: Fallback = None
) -> Response:
    """Store one event and return its prediction. After a 504, the event is still processed."""
    # Resolving `StreamClient` and `RequestBody` would take as long as a round trip to Redis.
    state = request.app.state
    timeout = state.settings.predict_timeout if timeout is None else timeout
    async with buffer_body(request) as body:
        is_small = len(body) <= SMALL_BODY_BYTES
        messages = (
            parse_until_invalid(body) if is_small else await asyncio.to_thread(parse_until_invalid, body)
        )
        if len(messages) != 1:
            raise MessageError("the request must contain exactly one event: send batches to /events")
        try:
            prediction_request = state.client.create_request(name, messages[0], timeout, fallback)
        except MessageError as error:
            error.message_ids = list(filter(None, [find_message_id(messages[0])]))
            raise
        return make_json_response(await prediction_request.wait_async())


@router.post("/events", status_code=202, responses=_BATCH_RESPONSES, openapi_extra=_BATCH_REQUEST)
def send_events(name: str, body: RequestBody, client: StreamClient) -> Response:
    """Store events and labels, sent as one message, a JSON array or JSON Lines. All are stored, or none."""
    client.send_messages(name, messages := parse_until_invalid(body), require_stream=True)
    return make_json_response(schemas.AcceptedResponse(len(messages)), 202)


@router.post("/labels", status_code=202, responses=_BATCH_RESPONSES, openapi_extra=_BATCH_REQUEST)
def send_labels(name: str, body: RequestBody, client: StreamClient) -> Response:
    """Store labels and actions. The formats are those of `/events`, but a message needs `y` or `action`."""
    messages = [
        InvalidMessage(message.id, reason="`y` or `action` is required")
        if message.y is UNSET and not (message.action or isinstance(message, InvalidMessage))
        else message
        for message in parse_until_invalid(body)
    ]
    client.send_messages(name, messages, require_stream=True)
    return make_json_response(schemas.AcceptedResponse(len(messages)), 202)
