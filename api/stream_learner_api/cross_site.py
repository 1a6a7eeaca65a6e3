"""Stops the pages of other sites from using a browser's access to the API."""

import functools
import ipaddress
import re

from starlette.datastructures import Headers


@functools.lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_cross_origin(headers: Headers) -> bool:
    """Whether a browser sent the request for a page of another origin. Other clients send neither header.

    Browsers send `Sec-Fetch-Site` only to HTTPS and loopback URLs. Elsewhere, `Origin` must match the host.
    """
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    if (origin := headers.get("origin")) is None:
        return False
    return origin.partition("://")[2] not in (headers.get("host"), headers.get("x-forwarded-host"))


def find_local_violation(headers: Headers, *, is_read: bool) -> str | None:
    """Return why a service with no token rejects the request, or None. Other sites may only link to it."""
    host = headers.get("host", "")
    if not is_loopback(re.sub(r":\d+$", "", host)):  # DNS rebinding
        return "the Host header must be localhost or a loopback address"
    has_other_origin = headers.get("origin") not in (None, f"http://{host}")
    if has_other_origin or (is_cross_origin(headers) and not (is_read and _is_navigation(headers))):
        return "cross-origin requests are rejected"
    return None


def _is_navigation(headers: Headers) -> bool:
    return headers.get("sec-fetch-dest") == "document"
