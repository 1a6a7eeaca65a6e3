"""The methods of `Client` for the lists that decision rules read, as in `card_id in lists.stolen`."""

from collections.abc import Iterable
from typing import Any

from stream_learner.client.base import ClientBase
from stream_learner.messages.outputs import Document
from stream_learner.redis_store import list_store


class ListMethods(ClientBase):
    def update_list(
        self,
        name: str,
        list_name: str,
        add: Iterable[Any] = (),
        remove: Iterable[Any] = (),
        ttl: str | None = None,
        *,
        author: str | None = None,
    ) -> Document:
        """Create or change a list, in order with the events. Added values expire after `ttl`, such as 30d.

        `applied` is false if the change is stored, but no worker has applied it yet.
        """
        listener = self._request_context.listener
        return list_store.change_list(
            self._connection, listener, name, list_name, add=add, remove=remove, ttl=ttl, author=author
        )

    def delete_list(self, name: str, list_name: str) -> None:
        """Delete a list. Raise Conflict if the spec names it."""
        list_store.delete_list(self._connection, self._request_context.listener, name, list_name)

    def get_lists(self, name: str) -> Document:
        """Return `lists`: each one's name and size, and the rules that read it."""
        return list_store.read_lists(self._connection, name)

    def get_list(
        self,
        name: str,
        list_name: str,
        *,
        search: str | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> Document:
        """Return a page of a list's `values`, newest first. Pass its `next` as `before` until it is None."""
        return list_store.read_list(
            self._connection, name, list_name, search=search, before=before, limit=limit
        )

    def find_lists(self, name: str, value: Any) -> list[str]:
        """Return the names of the lists that hold `value`."""
        return list_store.find_lists(self._connection, name, value)
