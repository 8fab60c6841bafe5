"""The server runs in a process of its own, so nothing in it can reach the test runner."""

import json
import subprocess
import sys
from http.client import HTTPConnection

import pytest


@pytest.fixture(scope="module")
def get():
    with subprocess.Popen([sys.executable, "server.py", "0"], stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline().split()[-1])

        def request(path):
            connection = HTTPConnection("127.0.0.1", port, timeout=10)
            connection.request("GET", path)
            return connection.getresponse()

        yield request
        server.kill()


def test_announces_json(get):
    response = get("/health")
    assert (response.status, response.getheader("Content-Type")) == (200, "application/json")


def test_health(get):
    assert json.load(get("/health")) == {"ok": True}


def test_list(get):
    assert [item["note"] for item in json.load(get("/items"))] == [None, 'marked "fragile"']


def test_quotes_survive(get):
    assert json.load(get("/items/2"))["name"] == "baker's scale"


def test_errors_are_json(get):
    response = get("/nowhere")
    assert (response.status, json.load(response)) == (404, {"error": "not found"})
