"""The methods of `Client` that list and claim the events of the review queue.

The queue is a query on the archive, which lags. So each row is checked against its record in Redis.
"""

import reprlib
from collections.abc import Collection, Iterator, Sequence

from stream_learner.client.verdict_methods import VerdictMethods
from stream_learner.errors import Conflict, InvalidInput
from stream_learner.messages.message import MAX_ID_LENGTH
from stream_learner.messages.outputs import Document
from stream_learner.redis_store.review_claims import ReviewClaims
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.state.records import RecordStatus

MIN_CANDIDATE_COUNT, MAX_CANDIDATE_COUNT = 8, 1000  # the sizes of the first and the largest pages for a claim
_OPEN_STATUSES = (RecordStatus.PENDING, RecordStatus.SETTLED)


class ReviewMethods(VerdictMethods):
    def list_reviews(self, name: str, *, before: str | None = None, limit: int = 50) -> Document:
        """Return a page of the events that were sent to review and have no label, most valuable first.

        Pass its `next` as `before`, until that is None.
        """
        stream = self._archive.open_stream(name, wait=not before)
        reviewers_by_id, pending_verdict_ids = ReviewClaims(self._connection, name).read_state()
        reviews, closed_count = list[Document](), 0
        while True:
            page = stream.list_reviews(limit=limit - len(reviews), before=before)
            event_ids = [event["id"] for event in page["reviews"]]
            open_ids = set(self._select_open_ids(name, event_ids)) - pending_verdict_ids
            reviews += [
                event | {"claimed_by": reviewers_by_id.get(event["id"])}
                for event in page["reviews"]
                if event["id"] in open_ids
            ]
            closed_count += len(event_ids) - len(open_ids)
            if len(reviews) == limit or not (before := page["next"]):
                break
        counters = StreamTables(self._connection, name).read_state().join.counters
        size = max(page["size"] - closed_count, len(reviews))
        return {
            "reviews": reviews,
            "next": page["next"],
            "size": size,
            "oldest_at": page["oldest_at"] if size else None,
            "verdicts": counters.verdicts,
            "overturned": counters.overturned,
        }

    def claim_review(
        self, name: str, reviewer: str, id: str | int | None = None, *, skip: Collection[str | int] = ()
    ) -> Document:
        """Reserve one event for `reviewer` for 10 minutes, and return it as `review` (None if none is free).

        With no `id`, renew the reviewer's claim, or take the most valuable event that is neither claimed nor
        in `skip`. With an `id`, raise Conflict if another reviewer holds it.
        """
        _validate_reviewer(reviewer)
        claims, skipped_ids = ReviewClaims(self._connection, name), set(map(str, skip))
        if id is not None:
            return self._claim_event(name, reviewer, str(id), claims)
        for candidate_ids in self._iterate_candidate_ids(name, reviewer, claims):
            event_ids = [event_id for event_id in candidate_ids if event_id not in skipped_ids]
            while claim := claims.acquire_first(
                reviewer, self._select_open_ids(name, event_ids), skip_pending=True
            ):
                # Another reviewer's verdict may have been applied between the check and the claim.
                if self._select_open_ids(name, [claim.event_id]):
                    return {"review": self.event(name, claim.event_id), "expires_at": claim.expires_at}
        claims.release_claim(reviewer)
        return {"review": None, "expires_at": None}

    def release_review(self, name: str, reviewer: str) -> None:
        """Return the reviewer's claimed event, if any, to the queue."""
        _validate_reviewer(reviewer)
        self._read_state_fields(name)
        ReviewClaims(self._connection, name).release_claim(reviewer)

    def _claim_event(self, name: str, reviewer: str, event_id: str, claims: ReviewClaims) -> Document:
        event = self.event(name, event_id)
        while not (claim := claims.acquire_first(reviewer, [event_id], skip_pending=False)):
            if holder := claims.read_state().reviewers_by_id.get(event_id):
                raise Conflict(f"event {event_id!r} is claimed by {holder!r}")
        return {"review": event, "expires_at": claim.expires_at}

    def _iterate_candidate_ids(self, name: str, reviewer: str, claims: ReviewClaims) -> Iterator[list[str]]:
        """Yield the id of the reviewer's own claim, and then the ids of each page of the queue."""
        yield [
            event_id for event_id, holder in claims.read_state().reviewers_by_id.items() if holder == reviewer
        ]
        stream, before, limit = self._archive.open_stream(name), None, MIN_CANDIDATE_COUNT
        while True:
            page = stream.list_reviews(limit=limit, before=before)
            yield [event["id"] for event in page["reviews"]]
            if not (before := page["next"]):
                return
            limit = min(4 * limit, MAX_CANDIDATE_COUNT)

    def _select_open_ids(self, name: str, event_ids: Sequence[str]) -> list[str]:
        """Return the ids whose events have no label, and can still receive one."""
        statuses = self._read_headers(name, event_ids)["status"].tolist()
        return [id for id, status in zip(event_ids, statuses, strict=True) if status in _OPEN_STATUSES]


def _validate_reviewer(reviewer: str) -> None:
    if not (isinstance(reviewer, str) and 0 < len(reviewer) <= MAX_ID_LENGTH):
        raise InvalidInput(
            f"`reviewer` must have 1 to {MAX_ID_LENGTH} characters, got {reprlib.repr(reviewer)}"
        )
