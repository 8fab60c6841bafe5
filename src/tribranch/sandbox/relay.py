"""Runs inside a sandbox, on any Python from 3.6: a loopback port whose connections travel on stdin and stdout.

A frame is a connection's number, a length and that many bytes. An empty frame closes the connection.
The first frame has the number 0, and holds the port.
"""

import itertools
import os
import socket
import struct
import sys
import threading
from contextlib import suppress

HEADER = struct.Struct(">II")
_writing = threading.Lock()


def _emit(number: int, data: bytes) -> None:
    with _writing:
        sys.stdout.buffer.write(HEADER.pack(number, len(data)) + data)
        sys.stdout.buffer.flush()


def _carry(number: int, connection: socket.socket) -> None:
    with suppress(OSError):
        for data in iter(lambda: connection.recv(1 << 16), b""):
            _emit(number, data)
    _emit(number, b"")


def main() -> None:
    listener = socket.socket()
    connections = {}
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", int(sys.argv[1])))
    listener.listen(128)

    def accept() -> None:
        for number in itertools.count(1):
            connections[number] = listener.accept()[0]
            threading.Thread(target=_carry, args=(number, connections[number])).start()

    _emit(0, b"%d" % listener.getsockname()[1])
    threading.Thread(target=accept).start()
    for header in iter(lambda: sys.stdin.buffer.read(HEADER.size), b""):
        number, size = HEADER.unpack(header)
        with suppress(OSError, KeyError):
            if size:
                data = sys.stdin.buffer.read(size)
                connections[number].sendall(data)
            else:
                with connections.pop(number) as connection:
                    connection.shutdown(socket.SHUT_RDWR)
    os._exit(0)


if __name__ == "__main__":
    main()
