"""Cargo and npm against a registry on loopback, and inference for a task in several languages."""

import contextlib
import hashlib
import http.server
import io
import json
import shutil
import tarfile
import threading

import pytest

from support import need, repository, write_files
from tribranch.inference.joining import for_all
from tribranch.inference.search import runtime_for
from tribranch.inference.trying import NoRuntime
from tribranch.languages import NAMED, toolchains
from tribranch.runtime import install
from tribranch.runtime.catalog import Catalog
from tribranch.runtime.outages import Outage
from tribranch.sandbox.process import run
from tribranch.settings import Settings
from tribranch.task.runtime import Runtime
from tribranch.task.suite import Suite
from tribranch.workspace.workspaces import Workspaces

TOKEN = "a-token-for-the-team"


@contextlib.contextmanager
def registry(answers, token=None):
    """Serves `answers`, which holds for each path its bytes, or a status to fail with."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            is_refused = token and self.headers["Authorization"] != token
            answer = 401 if is_refused else answers.get(self.path, 404)
            status, body = (answer, b"") if isinstance(answer, int) else (200, answer)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def archive(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as packer:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            packer.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def workspaces_of(path, files, **runtime):
    repo = repository(path / "repo", files)
    return Workspaces(Settings(repo=str(repo), sandbox="bwrap")).of(None, Runtime(**runtime))


def offline(workspaces, script):
    (baseline,) = workspaces.mirror.pin("main")
    with workspaces.open(baseline, "agent", threading.Event()) as workspace:
        return run(workspace.sandbox, ["/bin/bash", "-c", f"exec 2>&1; {script}"], timeout=120).stdout


def serve_crate(answers, url):
    crate = archive(
        {
            "team-unit-1.0.0/Cargo.toml": '[package]\nname = "team-unit"\nversion = "1.0.0"\n',
            "team-unit-1.0.0/src/lib.rs": "",
        }
    )
    entry = {"name": "team-unit", "vers": "1.0.0", "deps": [], "features": {}}
    answers["/config.json"] = json.dumps({"dl": f"{url}/crates", "auth-required": True}).encode()
    answers["/te/am/team-unit"] = json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}).encode()
    answers["/crates/team-unit/1.0.0/download"] = crate


@pytest.fixture
def cargo_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    return tmp_path / "cargo"


def test_cargos_mirror_serves_the_offline_build_and_its_token_stays_secret(tmp_path, cargo_home):
    need(shutil.which("cargo"), "cargo is not installed")
    manifest = '[package]\nname = "shapes"\nversion = "0.1.0"\n[dependencies]\nteam-unit = "1"\n'
    answers = {}
    with registry(answers, TOKEN) as url:
        serve_crate(answers, url)
        config = f'[source.crates-io]\nreplace-with = "our-mirror"\n[registries.our-mirror]\nindex = "sparse+{url}/"'
        credentials = f'[registries.our-mirror]\ntoken = "{TOKEN}"'
        write_files(cargo_home, {"config.toml": config, "credentials.toml": credentials})
        # Should the mirror be passed over, this proxy keeps the name from the public registry.
        setup = f"CARGO_HTTP_PROXY={url} no_proxy=127.0.0.1 cargo fetch"
        workspaces = workspaces_of(tmp_path, {"Cargo.toml": manifest, "src/lib.rs": ""}, setup=setup)
        seen = offline(workspaces, f"cargo tree --offline -q; env | grep {TOKEN}; grep -rls {TOKEN} ~ /tmp")
    assert seen.splitlines()[1:] == ["└── team-unit v1.0.0"]


def test_cargos_addresses_are_not_kept_where_cargo_was_not_used(tmp_path, cargo_home):
    write_files(cargo_home, {"config.toml": '[registries.team]\nindex = "sparse+http://team/"'})
    workspaces = workspaces_of(tmp_path, {"a": ""}, setup="grep -c team/ ~/.cargo/config.toml > ~/lent")
    assert offline(workspaces, "cat ~/lent; ls -d ~/.cargo 2>/dev/null").split() == ["1"]


def test_only_cargos_sources_and_their_tokens_are_passed_on(cargo_home, monkeypatch):
    config = (
        '\ufeff[build]\r\nrustc-wrapper = "cacher"\r\n[registries.team]\r\nindex = "sparse+http://team/"\r\n'
    )
    credentials = f'[registry]\ntoken = "for-publishing"\n[registries.team]\ntoken = "{TOKEN}"'
    write_files(cargo_home, {"config.toml": config, "credentials.toml": credentials})
    monkeypatch.setenv("CARGO_REGISTRIES_OUR_OTHER_INDEX", "sparse+http://other/")
    machine = toolchains.registries()
    passed = "".join(machine.files.values())
    assert all(text in passed for text in ("http://team/", "registries.our-other", f"TEAM_TOKEN={TOKEN}"))
    assert not any(text in passed for text in ("cacher", "for-publishing"))
    assert machine.redacted(TOKEN) == "****"


def test_an_optional_package_that_npm_could_not_fetch_is_an_outage(tmp_path, monkeypatch):
    need(shutil.which("npm"), "npm is not installed")
    package = {"name": "fast-path", "version": "1.0.0"}
    manifest = json.dumps({"optionalDependencies": {"fast-path": "1"}})
    workspaces = workspaces_of(tmp_path, {"package.json": manifest}, setup="npm install --silent --no-audit")
    answers = {"/fast-path.tgz": 503}
    with registry(answers) as url:
        versions = {"1.0.0": package | {"dist": {"tarball": f"{url}/fast-path.tgz"}}}
        answers["/fast-path"] = json.dumps({"name": "fast-path", "versions": versions}).encode()
        monkeypatch.delenv("npm_config_registry", raising=False)
        monkeypatch.setenv("NPM_CONFIG_REGISTRY", url)
        monkeypatch.setenv("NPM_CONFIG_FETCH_RETRIES", "0")
        with pytest.raises(Outage, match=r"(?s)Nothing was decided.*fast-path.tgz \(503\)"):
            offline(workspaces, "true")
        answers["/fast-path.tgz"] = archive({"package/package.json": json.dumps(package)})
        assert offline(workspaces, "ls node_modules").split() == ["fast-path"]


@pytest.mark.parametrize(
    ("requests", "passed_over"),
    [
        (["http://a/b attempt 1 failed with ECONNRESET"], ["http://a/b (ECONNRESET)"]),
        (["http://a/b attempt 1 failed with 429", "429 http://a/b 3ms"], ["http://a/b (429)"]),
        (["http://a/b attempt 1 failed with 503", "200 http://a/b 3ms attempt #2"], []),
        (["404 http://a/b 3ms", "403 http://a/c 3ms"], []),
    ],
)
def test_only_the_last_answer_to_npm_counts(requests, passed_over):
    log = "".join(f"7 http fetch GET {request}\n" for request in requests)
    assert NAMED["javascript"].toolchain.passed_over(log) == passed_over


def infer(path, files):
    tests = {"tests/test_it.py": "", "it_test.go": ""}
    repo = repository(path / "repo", files, test=tests, golden={})
    workspaces = Workspaces(Settings.load(path, repo=str(repo), runtime="auto"))
    suites = [Suite(test_files=(file,)) for file in tests]
    return runtime_for(workspaces, workspaces.trees("main", "test", "golden"), None, suites)


def test_the_one_language_that_needs_a_runtime_gets_it(tmp_path, monkeypatch):
    def fail(backend, layout, *_):
        raise NoRuntime(layout.runtime.setup)

    monkeypatch.setattr(install, "set_up", fail)
    with pytest.raises(NoRuntime, match="go mod download"):
        infer(tmp_path, {"go.mod": "module shapes\n"})


def test_the_runtimes_of_two_languages_are_joined(tmp_path):
    catalog = Catalog(Settings.load(tmp_path))
    catalog.save(Runtime(name="a", python="3.11", lock="six", setup_inputs=()), "")
    catalog.save(
        Runtime(name="b", setup="cd m; go mod download", setup_inputs=("go.mod",), tools={"go": "1"}), ""
    )
    both = catalog.get(for_all(catalog, ["a", "default", "b"]))
    assert (both.python, both.lock, both.tools, both.setup_inputs) == (
        "3.11",
        "six",
        {"go": "1"},
        ("go.mod",),
    )
    assert both.setup == "(\nuv pip install -q pytest\n)\n(\ncd m; go mod download\n)\n"
