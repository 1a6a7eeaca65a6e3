"""The role of each token, and the role that each route requires."""

import enum
from collections.abc import Callable

from starlette.requests import Request

READ_METHODS = ("GET", "HEAD")
ROLE_SCOPE_KEY = "stream_learner.role"


class Role(enum.IntEnum):
    """Each role includes the lower ones."""

    READ = 1
    REVIEW = 2
    ADMIN = 3


_roles_by_endpoint: dict[object, Role] = {}


def require_role[Endpoint](role: Role) -> Callable[[Endpoint], Endpoint]:
    """Return a decorator that overrides a route's default role. Put it directly under the router's."""

    def register_endpoint(endpoint: Endpoint) -> Endpoint:
        _roles_by_endpoint[endpoint] = role
        return endpoint

    return register_endpoint


def get_required_role(endpoint: object, method: str) -> Role:
    """By default, every method that can write requires ADMIN, so a new route is closed to other tokens."""
    return _roles_by_endpoint.get(endpoint, Role.READ if method in READ_METHODS else Role.ADMIN)


def get_role(request: Request) -> Role:
    """Return the caller's role on a private route. With no tokens configured, it is ADMIN."""
    return Role(request.scope[ROLE_SCOPE_KEY])
