"""What Docker's backend must get right when the engine is another machine."""

import os
import socket
import ssl
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support import sh
from tribranch.sandbox.backends import attaching, container, engine
from tribranch.sandbox.backends.attaching import as_socket
from tribranch.sandbox.base import Layout
from tribranch.settings import Settings
from tribranch.task.runtime import Limits, Runtime


def test_a_process_is_reached_through_tls_both_ways_and_past_the_end_of_its_input(tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    new_key = ("-newkey", "ed25519", "-nodes", "-keyout", key)
    sh("openssl", "req", "-x509", *new_key, "-subj", "/CN=engine", "-out", certificate)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(certificate, key)
    serving.options |= ssl.OP_IGNORE_UNEXPECTED_EOF  # As Go's TLS does, between two records.
    near, far = socket.socketpair()

    def echo():
        with serving.wrap_socket(far, server_side=True) as connection:
            while chunk := connection.recv(1 << 16):
                connection.sendall(chunk)
            connection.sendall(b"the end")

    def send():
        plain.sendall(data)
        plain.shutdown(socket.SHUT_WR)

    data, closed = os.urandom(3 << 20), threading.Event()
    with ThreadPoolExecutor() as threads:
        threads.submit(echo)
        stream = ssl.create_default_context(cafile=certificate).wrap_socket(near, server_hostname="engine")
        stream._response = SimpleNamespace(close=closed.set)
        with as_socket(stream) as plain, plain.makefile("rb") as output:
            plain.settimeout(60)
            threads.submit(send)
            assert output.read() == data + b"the end"
    assert closed.wait(60)


@pytest.mark.parametrize(("sent", "status"), [(b"whole", b"0"), (b"cut", b"")])
def test_output_that_breaks_off_has_no_status(monkeypatch, sent, status):
    monkeypatch.setattr(attaching, "_exit_status", lambda _: 0)
    near, far = socket.socketpair()
    with far:
        far.sendall(struct.pack(">BxxxI", 1, 5) + sent)
    reading, writing = os.pipe()
    attaching._receive(near, None, *(os.open(os.devnull, os.O_WRONLY) for _ in range(2)), writing)
    with open(reading, "rb") as pipe:
        assert pipe.read() == status


def test_processors_are_counted_on_the_engines_machine(monkeypatch):
    asked = {}
    client = SimpleNamespace(create_host_config=asked.update, create_container=lambda *_, **__: {"Id": "a"})
    monkeypatch.setattr(engine, "connect", lambda: client)
    monkeypatch.setattr(engine, "_about", lambda: {"NCPU": 1000})
    backend = container.Containers(Settings(), {"Id": "sha256:0", "RootFS": {}, "Config": {}})
    backend._create(Layout("/work", Runtime(), Limits.of(Settings(max_processors=999))), [])
    assert asked["nano_cpus"] == 999 * 10**9
