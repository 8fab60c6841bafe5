"""A Python package index on loopback, which records what it is asked and can be told to fail.

    with package_index() as index:
        index.add("tidy-words", "def tidy(text): return text.strip()")
        project.cli("tribranch", "mine", **index.variables)
        index.fail(503, after=2)    # or HANG_UP
        index.recover()

It also serves the pytest of this Python, so a repository that is no package needs no other index.
"""

import base64
import contextlib
import functools
import http.server
import io
import json
import threading
import zipfile
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

HANG_UP = "hang up"


def wheel(name, version, files, requires=()):
    """The file name and the bytes of a wheel."""
    stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Dist: {line}" for line in requires]
    files = files | {
        f"{stem}.dist-info/METADATA": "\n".join([*headers, ""]),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return f"{stem}-py3-none-any.whl", data.getvalue()


@functools.cache
def _installed(name):
    """The wheels of an installed package and of all that it needs, by their names."""
    package = metadata.distribution(name)
    needs = [r for r in map(Requirement, package.requires or ()) if not r.marker or r.marker.evaluate()]
    files = {}
    for file in package.files:
        if ".." not in file.parts and file.suffix != ".pyc" and not file.parts[0].endswith(".dist-info"):
            files[str(file)] = file.read_binary()
    wheels = {canonicalize_name(name): wheel(name, package.version, files, needs)}
    for need in needs:
        wheels |= _installed(need.name)
    return wheels


class PackageIndex(http.server.ThreadingHTTPServer):
    def __init__(self, login, uploaded):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.variables = {
            "UV_DEFAULT_INDEX": self.url,
            "UV_HTTP_RETRIES": "0",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        """Make this the default index, whose failures are not waited for."""
        self.login = login
        self.uploaded = uploaded
        self.packages = {}
        self.requests = []
        """Each path that was asked for."""
        self.recover()

    def add(self, name, source="", *, version="1.0", module=None, requires=()):
        """Serve a package of one module, which is named after it unless `module` is given."""
        files = {f"{module or name.replace('-', '_')}.py": source}
        file, data = wheel(name, version, files, requires)
        self.packages.setdefault(canonicalize_name(name), {})[file] = data

    def fail(self, how=503, *, after=0):
        """Answer so many more requests, and then all with this status, or HANG_UP."""
        self.failure = how
        self.answers_left = after

    def recover(self):
        self.failure = None
        self.answers_left = 0

    @property
    def asked(self):
        """The names of the packages that were looked up or downloaded."""
        return {path.split("/")[2] for path in self.requests if path.count("/") > 1}

    def handle_error(self, request, client_address):
        """An installer hangs up on what it no longer needs."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        index = self.server
        index.requests.append(self.path)
        index.answers_left -= 1
        failure = index.failure if index.answers_left < 0 else None
        if failure == HANG_UP:
            return
        status, body = (failure, b"") if failure else self._answer()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if self.path.startswith("/simple/"):
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self):
        index = self.server
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if index.login and given != index.login:
            return 401, b""
        _, kind, name, file, *_ = f"{self.path}///".split("/")
        files = index.packages.get(name, {})
        if kind == "files" and file in files:
            return 200, files[file]
        if kind != "simple" or not files:
            return 404, b""
        dated = {"upload-time": index.uploaded} if index.uploaded else {}
        listed = [{"filename": file, "url": f"/files/{name}/{file}", "hashes": {}, **dated} for file in files]
        return 200, json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": listed}).encode()


@contextlib.contextmanager
def package_index(*, with_pytest=True, login=None, uploaded="2020-01-01T00:00:00Z"):
    """`login` is the "user:password" that it demands. Many private indexes do not say when a file was `uploaded`."""
    with PackageIndex(login, uploaded) as index:
        for name, (file, data) in _installed("pytest").items() if with_pytest else ():
            index.packages[name] = {file: data}
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield index
        finally:
            index.shutdown()
