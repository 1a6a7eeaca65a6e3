"""Authentication and authorization for the whole application. A route is private unless listed as public."""

import hmac
import os
from collections.abc import Sequence

from fastapi.routing import iter_route_contexts
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_learner.errors import InvalidInput
from stream_learner.settings import Settings
from stream_learner_api import peer_credentials
from stream_learner_api.cross_site import find_local_violation, is_cross_origin, is_loopback
from stream_learner_api.permissions import READ_METHODS, ROLE_SCOPE_KEY, Role, get_required_role
from stream_learner_api.schemas import make_error_response

_TOKEN_VARIABLES = {
    Role.ADMIN: "STREAM_LEARNER_TOKEN",
    Role.REVIEW: "STREAM_LEARNER_REVIEW_TOKEN",
    Role.READ: "STREAM_LEARNER_READ_TOKEN",
}
_RESTRICTIONS = {
    Role.READ: "the token is read-only",
    Role.REVIEW: "the token can only read, give verdicts and change lists",
}
_CROSS_ORIGIN_DETAIL = (
    "cross-origin writes are rejected. If a proxy serves this page, it must keep the Host header or set "
    "X-Forwarded-Host"
)


def check_auth_settings(settings: Settings) -> None:
    """Raise `InvalidInput` if `settings` would let unauthenticated users call the API."""
    if settings.token is None and not is_loopback(settings.host):
        raise InvalidInput(f"listening on {settings.host} needs a token: set STREAM_LEARNER_TOKEN")
    if settings.token is None and not peer_credentials.can_identify_peers():
        raise InvalidInput(
            "this system cannot identify the user of a local connection, so the API needs a token: set "
            "STREAM_LEARNER_TOKEN to the output of `openssl rand -hex 32`"
        )
    roles_by_token: dict[bytes, Role] = {}
    for role, token in _get_tokens(settings).items():
        other_role = roles_by_token.setdefault(token, role) if settings.token else Role.ADMIN
        if other_role is not role:
            variable, other_variable = _TOKEN_VARIABLES[role], _TOKEN_VARIABLES[other_role]
            raise InvalidInput(f"{variable} needs {other_variable} set to a different value")


class AuthMiddleware:
    """Requires a bearer token or, if none is configured, a local connection from the service's own user."""

    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        routes: Sequence[BaseRoute],
        public_routes: Sequence[BaseRoute],
    ) -> None:
        self._app, self._tokens, self._public_routes = app, _get_tokens(settings), public_routes
        self._routes = list(iter_route_contexts(routes))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = None
        if scope["type"] == "http":
            check_request = self._check_token if self._tokens else self._check_local_user
            error_response = check_request(scope, Headers(scope=scope))
        await (error_response or self._app)(scope, receive, send)

    def _is_public(self, scope: Scope) -> bool:
        return any(route.matches(scope)[0] == Match.FULL for route in self._public_routes)

    def _check_local_user(self, scope: Scope, headers: Headers) -> Response | None:
        if violation := find_local_violation(headers, is_read=scope["method"] in READ_METHODS):
            return _reject_without_token(violation)
        # A proxy connects on behalf of any user, and uvicorn replaces the client address with this header.
        is_direct = "x-forwarded-for" not in headers
        peer_uid = peer_credentials.get_request_uid(scope) if is_direct else None
        if peer_uid == os.geteuid():
            scope[ROLE_SCOPE_KEY] = Role.ADMIN
        elif not self._is_public(scope):
            return _reject_without_token(
                "only the user who started the service may call it, and not by proxy"
            )
        return None

    def _check_token(self, scope: Scope, headers: Headers) -> Response | None:
        # No page of another site has the token, but a single sign-on proxy may add it to any request.
        if scope["method"] not in READ_METHODS and is_cross_origin(headers):
            return make_error_response(403, _CROSS_ORIGIN_DETAIL)
        if (role := self._find_role(headers)) is None:
            if self._is_public(scope):
                return None
            detail = "a valid token is required: send it as `Authorization: Bearer TOKEN`"
            return make_error_response(401, detail, {"WWW-Authenticate": "Bearer"})
        if role is not Role.ADMIN and role < (required_role := self._find_required_role(scope)):
            detail = f"{_RESTRICTIONS[role]}: this {scope['method']} needs {_TOKEN_VARIABLES[required_role]}"
            return make_error_response(403, detail)
        scope[ROLE_SCOPE_KEY] = role
        return None

    def _find_role(self, headers: Headers) -> Role | None:
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        token = credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        return next(
            (role for role, secret in self._tokens.items() if hmac.compare_digest(token, secret)), None
        )

    def _find_required_role(self, scope: Scope) -> Role:
        endpoints = (route.endpoint for route in self._routes if route.matches(scope)[0] == Match.FULL)
        return get_required_role(next(endpoints, None), scope["method"])


def _get_tokens(settings: Settings) -> dict[Role, bytes]:
    secrets = {Role.ADMIN: settings.token, Role.REVIEW: settings.review_token, Role.READ: settings.read_token}
    return {role: secret.get_secret_value().encode() for role, secret in secrets.items() if secret}


def _reject_without_token(restriction: str) -> Response:
    return make_error_response(403, f"without a token, {restriction}: set STREAM_LEARNER_TOKEN")
