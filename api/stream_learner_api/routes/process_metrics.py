"""The Prometheus metrics of this API process, which need no Redis."""

from collections.abc import Iterator
from typing import NamedTuple

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily

from stream_learner_api.dependencies import StreamClient

router = APIRouter(tags=["probes"])


class ProcessCollector(NamedTuple):
    fallback_count: int

    def collect(self) -> Iterator[Metric]:
        help_text = "Fallbacks returned by this API process."
        yield CounterMetricFamily("stream_learner_api_fallbacks", help_text, self.fallback_count)


@router.get("/metrics/api", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_process_metrics(client: StreamClient) -> Response:
    """Return this process's fallback count. Unlike `/metrics`, it is available while Redis is down."""
    collector = ProcessCollector(client.get_fallback_count())
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)
