"""Finds the user who owns the client socket of a loopback TCP connection, with Linux's sock_diag(7)."""

import os
import socket
import struct
import sys

from starlette.types import Scope

type Address = tuple[str, int]

CONNECTION_CACHE_KEY = "connection_cache"  # in a scope's `state`: a dict that one connection's requests share

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_ALL_STATES = _NO_COOKIE = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")  # nlmsghdr: length, type, flags, sequence, sender
_FILTER = struct.Struct("=BBxxI")  # the start of inet_diag_req_v2: family, protocol, states
_SOCKET_ID = struct.Struct("!HH16s16sIII")  # inet_diag_sockid: ports, addresses, interface, cookie
_REPLY = struct.Struct("=4xH10x xB2x48x12xII")  # nlmsghdr: type; inet_diag_msg: state, uid, inode


def get_request_uid(scope: Scope) -> int | None:
    """Return `get_peer_uid` for the request's connection, which is queried once."""
    cache = scope.get("state", {}).get(CONNECTION_CACHE_KEY, {})
    uid: int | None = cache.get("peer_uid")
    if uid is None:
        uid = cache["peer_uid"] = get_peer_uid(scope["client"], scope["server"])
    return uid


def get_peer_uid(client: Address, server: Address) -> int | None:
    """Return the uid that owns the socket connecting `client` to `server`, or None if it is unknown."""
    if sys.platform != "linux":
        return None
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
            netlink.send(_encode_request(client, server))
            reply_type, state, uid, inode = _REPLY.unpack_from(netlink.recv(1024, socket.MSG_DONTWAIT))
    except OSError, struct.error:  # the reply for an unknown socket has a different size
        return None
    # A closed socket has no inode and may report uid 0. If no connection matches, Linux returns a listener.
    is_connected = reply_type == _SOCK_DIAG_BY_FAMILY and inode and state != _TCP_LISTEN
    return int(uid) if is_connected else None


def can_identify_peers() -> bool:
    """Return whether `get_peer_uid` works on this system, by testing it on a connection from this process."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as connection,
    ):
        return get_peer_uid(connection.getsockname(), listener.getsockname()) == os.geteuid()


def _encode_request(client: Address, server: Address) -> bytes:
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    hosts = (socket.inet_pton(family, host) for host, _ in (client, server))
    body = _FILTER.pack(family, socket.IPPROTO_TCP, _ALL_STATES)
    body += _SOCKET_ID.pack(client[1], server[1], *hosts, 0, _NO_COOKIE, _NO_COOKIE)
    return _HEADER.pack(_HEADER.size + len(body), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + body
