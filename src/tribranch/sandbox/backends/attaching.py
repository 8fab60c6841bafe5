"""The connection that Docker's client takes over for a process's streams, as a plain socket of our own."""

import os
import select
import socket
import ssl
import threading
from contextlib import closing, suppress
from typing import Any

from tribranch.errors import SandboxError
from tribranch.sandbox.process import CHUNK

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def as_socket(stream: Any) -> socket.socket:
    """A plain connection's descriptor can be shared. That of TLS cannot, so a thread carries its bytes."""
    if isinstance(stream, ssl.SSLSocket):
        ours, theirs = socket.socketpair()
        threading.Thread(target=_relay, args=(stream, theirs), name="tls", daemon=True).start()
        return ours
    with closing(stream._response):
        if not isinstance(stream, socket.SocketIO):
            raise SandboxError(
                "Docker must be reached by a socket or by TCP. For ssh, forward its socket: ssh -L"
            )
        plain = socket.socket(fileno=os.dup(stream.fileno()))
    plain.settimeout(None)
    return plain


def _relay(engine: Any, near: socket.socket) -> None:
    """One thread serves both ways, since OpenSSL lets only one use a connection."""
    with closing(engine._response), engine, near, suppress(OSError):
        engine.setblocking(False)
        near.setblocking(False)
        outward = inward = b""
        has_input = True
        while True:
            poll = select.poll()
            _await(poll, engine, reading=not inward, writing=bool(outward))
            _await(poll, near, reading=has_input and not outward, writing=bool(inward))
            poll.poll(0 if engine.pending() and not inward else None)
            with suppress(*_NOT_NOW):
                if has_input and not outward and not (outward := near.recv(CHUNK)):
                    has_input = False
                    # SSLSocket's own `shutdown` would end the reading too.
                    socket.socket.shutdown(engine, socket.SHUT_WR)
            try:
                outward = outward and outward[engine.send(outward) :]
            except _NOT_NOW:
                pass
            except OSError:  # The process takes no more input, but its output may still be on the way.
                outward = b""
            with suppress(*_NOT_NOW):
                if not inward and not (inward := engine.recv(CHUNK)):
                    return
                inward = inward[near.send(inward) :]


def _await(poll: "select.poll", end: socket.socket, *, reading: bool, writing: bool) -> None:
    if events := (select.POLLIN if reading else 0) | (select.POLLOUT if writing else 0):
        poll.register(end, events)
