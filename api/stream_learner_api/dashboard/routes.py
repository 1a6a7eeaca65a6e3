"""The dashboard's authenticated routes."""

from collections.abc import AsyncIterator

from fastapi import APIRouter, Depends

from stream_learner.errors import ArchiveUnavailable, Unavailable
from stream_learner.redis_store.outages import DiagnosedOutage
from stream_learner_api.dashboard import panels
from stream_learner_api.dashboard.workbench import history, lists, payment, review, rules, search


async def _reword_redis_errors() -> AsyncIterator[None]:
    try:
        yield
    except ArchiveUnavailable, DiagnosedOutage:  # their messages have the cause
        raise
    except Unavailable:
        raise Unavailable("The service cannot reach Redis. Check that Redis is running") from None


router = APIRouter(prefix="/dashboard", include_in_schema=False, dependencies=[Depends(_reword_redis_errors)])
router.include_router(panels.router, prefix="/panels")
for module in (review, payment, search, lists, rules, history):
    router.include_router(module.router, prefix="/workbench/{name}")
