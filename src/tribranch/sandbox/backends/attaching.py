"""A process's streams, which Docker sends over one connection: as a plain socket of our own, and then as pipes."""

import os
import select
import socket
import ssl
import struct
import threading
import time
from contextlib import closing, suppress
from typing import Any

from tribranch.base.command import Exit
from tribranch.errors import SandboxError
from tribranch.sandbox.backends.engine import talking
from tribranch.sandbox.process import CHUNK, Process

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
        outward = b""
        inward = b""
        has_input = True
        while True:
            poll = select.poll()
            _await(poll, engine, reading=not inward, writing=bool(outward))
            _await(poll, near, reading=has_input and not outward, writing=bool(inward))
            poll.poll(0 if engine.pending() and not inward else None)
            with suppress(*_NOT_NOW):
                if has_input and not outward:
                    outward = near.recv(CHUNK)
                    if not outward:
                        has_input = False
                        # SSLSocket's own `shutdown` would end the reading too.
                        socket.socket.shutdown(engine, socket.SHUT_WR)
            if outward:
                outward = _unsent(engine, outward)
            with suppress(*_NOT_NOW):
                inward = inward or engine.recv(CHUNK)
                if not inward:
                    return
                inward = inward[near.send(inward) :]


def _unsent(engine: socket.socket, data: bytes) -> bytes:
    """Send what can be sent now, and return the rest."""
    try:
        return data[engine.send(data) :]
    except _NOT_NOW:
        return data
    except OSError:  # The process takes no more input, but its output may still be on the way.
        return b""


def _await(poll: "select.poll", end: socket.socket, *, reading: bool, writing: bool) -> None:
    if events := (select.POLLIN if reading else 0) | (select.POLLOUT if writing else 0):
        poll.register(end, events)


def as_process(stream: socket.socket, execution: Any, stop: threading.Event) -> Process:
    stdin, stdout, stderr, status = (os.pipe() for _ in range(4))
    threading.Thread(target=_send, args=(stdin[0], stream.dup()), daemon=True).start()
    threading.Thread(
        target=_receive, args=(stream, execution, stdout[1], stderr[1], status[1]), daemon=True
    ).start()
    return Process(stdin[1], stdout[0], stderr[0], status[0], stop)


def _send(pipe: int, stream: socket.socket) -> None:
    with open(pipe, "rb", buffering=0) as source, stream, suppress(OSError):
        while chunk := source.read(CHUNK):
            stream.sendall(chunk)
        stream.shutdown(socket.SHUT_WR)


def _receive(stream: socket.socket, execution: Any, stdout: int, stderr: int, status: int) -> None:
    """Docker sends both streams on one socket, each piece under a header of its stream and length.

    Output that breaks off gets no status.
    """
    with (
        open(stdout, "wb", 0) as out,
        open(stderr, "wb", 0) as err,
        open(status, "wb", 0) as done,
        suppress(OSError),
    ):
        with stream, stream.makefile("rb", CHUNK) as frames:
            while len(header := frames.read(8)) == 8:
                number, size = struct.unpack(">BxxxI", header)
                if len(piece := frames.read(size)) < size:
                    return
                (err if number == 2 else out).write(piece)
        done.write(b"%d" % _exit_status(execution))


def _exit_status(execution: Any) -> int:
    with suppress(SandboxError), talking("read an exit status") as engine:
        for _ in range(200):
            if (state := engine.exec_inspect(execution))["ExitCode"] is not None and not state["Running"]:
                return int(state["ExitCode"])
            time.sleep(0.01)
    return Exit.KILLED
