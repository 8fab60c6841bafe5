"""Anvil's workflow."""

import csv
import importlib.util
import io
import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from engine import registry
from fake_model import solver
from support import BROKEN, MENDED, base_image, cli, commit, git, need, read_json, repository, sh, write_files
from toy_languages import language_repository
from tribranch import UsageError
from tribranch.datasets.layout import COLUMNS, Dataset
from tribranch.image.registry import require_private

TESTS = """import sys, pytest
sys.path.insert(0, "/app/my.shapes")
from plane import area

def test_old():
    assert area(2, 2) == 4 and open("/app/plane.py").read() == open("/app/my.shapes/plane.py").read()

class TestNew:
    @pytest.mark.parametrize("sides", ["2, 5", "0, 0"])
    def test_cases(self, sides):
        width, height = eval(sides)
        assert area(width, height) == width * height
"""
PATCH = "--- a/plane.py\n+++ b/plane.py\n@@ -1,2 +1,2 @@\n def area(width, height):\n-    return width + height\n+    return width * height"
PROBLEM = '## Area\n\nIt is "wrong"; 2 \N{MULTIPLICATION SIGN} 5, say.\n'
ADD = ("add-task", "-d", "set", "--problem-file", "problem.md", "--tests-file", "tests.py")


@pytest.fixture
def run(tmp_path):
    return lambda *argv, **options: cli("tribranch", *argv, cwd=tmp_path, **options)


@pytest.fixture
def empty(tmp_path, run):
    source = repository(
        tmp_path / "my.shapes",
        {"plane.py": BROKEN, "Dockerfile": "FROM theirs\n", "dos.txt": "a\r\nb\r\n", "old": "x"},
    )
    write_files(tmp_path, {"problem.md": "\ufeff" + PROBLEM.replace("\n", "\r\n"), "tests.py": TESTS})
    run("init-dataset", "-d", "set", "--repo-path", source)
    return tmp_path / "set"


@pytest.fixture
def dataset(empty, run):
    run(*ADD, "--patch", PATCH)
    return empty


def test_init_refuses_and_leaves_nothing(tmp_path, run):
    (tmp_path / "plain").mkdir()
    for arguments in (
        ["-d", "set", "--repo-path", "plain"],
        ["-d", "set", "--repo-url", f"file://{tmp_path}/plain"],
        ["-d", "1-", "--repo-path", "."],
    ):
        run("init-dataset", *arguments, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["plain"]


@pytest.mark.slow
def test_lists_are_derived_and_the_oracle_passes(dataset, run):
    (instance,) = Dataset(dataset).instances()
    assert (instance.id, instance.problem) == ("my.shapes.task-1", PROBLEM)
    assert (instance.fail_to_pass, instance.pass_to_pass) == (
        ("TestNew::test_cases[2, 5]",),
        ("test_old", "TestNew::test_cases[0, 0]"),
    )
    run(*ADD, "--patch", PATCH, "--fail-to-pass", "test_cases", "--pass-to-pass", "test_old")
    assert "2 of 2 tasks are valid" in run("validate-dataset", "-d", "set").stdout
    run("run-evals", "-d", "set", "-u", "me", "--agent", "oracle", "-n", "2")
    assert set(read_json(dataset / "runs/oracle/eval_results.json").values()) == {True}
    assert read_json(dataset / "runs/oracle/eval_results_pass_at_k.json")["aggregate"] == {
        "pass_at_1": 1,
        "pass_at_2": 1,
    }
    run("eval", "set", "--agent", "noop", "--output", "none")
    assert read_json(dataset.parent / "none/summary.json")["mean_reward"] == 0
    assert run(
        "shell", "task-1", "-d", "set", input="sed -i s/+/*/ /app/my.shapes/plane.py\n"
    ).stdout.endswith("reward: 1\n")

    (dataset / "task-1/task_tests.py").write_text(TESTS.replace("== 4", "== 5"))
    (dataset / "runs/oracle/notes.txt").write_text("mine")
    assert "cannot be mixed" in run("run-evals", "-d", "set", "--agent", "oracle", status=1).text
    assert (
        "Golden fails" in run("run-evals", "-d", "set", "--agent", "oracle", "--no-continue", status=1).text
    )
    assert (dataset / "runs/oracle/notes.txt").exists() and not any(dataset.glob("runs/oracle/*/attempt_2"))
    assert list(read_json(dataset / "runs/oracle/eval_results.json")) == ["my.shapes.task-2:attempt_1"]


@pytest.mark.slow
def test_a_capture_keeps_every_kind_of_file_and_resets_last(empty, run):
    repo = empty / "my.shapes"
    write_files(repo, {"plane.py": "stashed"})
    git(repo, "stash", "-q")
    changes = {
        "plane.py": MENDED,
        "dos.txt": b"a\r\nc\r\n",
        "new/data.bin": b"\0\xff",
        "latin [1].txt": b"caf\xe9\n",
        "old": None,
    }
    write_files(repo, changes)
    git(repo, "add", "dos.txt")
    before = git(repo, "status", "-s")
    for wrong in (["--fail-to-pass", "test_old"], ["--pass-to-pass", "test_absent"], ["--task-id", "one"]):
        run(*ADD, "-c", *wrong, input="\n" * 4, status=1)
    run(*ADD, "-c", input="\n\n", status=1)
    assert git(repo, "status", "-s") == before and not (empty / "task-1").exists()

    run(*ADD, "-c", input="\n" * 4)
    assert not git(repo, "status", "-s") and git(repo, "stash", "list").count("stash@") == 1
    git(repo, "apply", input=Dataset(empty).instances()[0].row["patch"])
    assert {
        name: (repo / name).read_bytes() if (repo / name).exists() else None for name in changes
    } == changes | {"plane.py": MENDED.encode()}


def test_a_task_that_nothing_fails_is_refused(empty, run):
    assert (
        "already passes" in run(*ADD[:-2], "--tests", "def test_a(): pass", "--patch", PATCH, status=1).text
    )


@pytest.mark.slow
def test_convert_writes_anvils_files_and_removes_stale_ones(dataset, run, tmp_path):
    (tmp_path / "big.diff").write_text(
        PATCH + "\n--- /dev/null\n+++ b/big\n@@ -0,0 +1,300000 @@\n" + "+0123456789\n" * 300_000
    )
    run(*ADD, "--patch-file", "big.diff")
    (dataset / "task-2/Dockerfile").write_text(
        "FROM nvidia/cuda:12.4 AS tools\nFROM old/images:my.shapes.base\n"
    )
    run("convert-dataset", "-d", "set", "-u", "me")
    shutil.rmtree(dataset / "task-1")
    run("convert-dataset", "-d", "set", "-u", "me")
    out = dataset / "tasks"
    assert [row["image_name"] for row in yaml.safe_load((out / "instances.yaml").read_text())] == [
        "me/anvil-images:my.shapes.task-2"
    ]
    assert len(read_json(out / "gold_patches.json")[0]["patch"]) > 3_000_000
    assert (out / "tasks.csv").read_bytes().startswith(",".join(COLUMNS).encode() + b"\r\n")
    assert [path.name for path in out.glob("run_scripts/*")] == ["my.shapes.task-2"]
    assert (
        out / "dockerfiles/instance_dockerfile/my.shapes.task-2/Dockerfile"
    ).read_text() == "FROM nvidia/cuda:12.4 AS tools\nFROM me/anvil-images:my.shapes.base\n"
    assert "theirs" not in (out / "dockerfiles/docker_image_creation/my.shapes/Dockerfile").read_text()

    shutil.rmtree(dataset / "task-2")
    assert "script (weaker)" in run("validate-dataset", "-d", "set").stdout


def test_our_parser_names_every_case(dataset, tmp_path):
    (tmp_path / "log").write_text(
        "t.py::A::test_a[x y] PASSED [ 50%]\nt.py::A::test_a[z] SKIPPED (why)   [100%]\n"
    )
    sh(sys.executable, dataset / "task-1/parser.py", tmp_path / "log", tmp_path / "absent", tmp_path / "out")
    found = {test["name"]: test["status"] for test in read_json(tmp_path / "out")["tests"]}
    assert found == {
        "A::test_a[x y]": "PASSED",
        "A::test_a[z]": "SKIPPED",
        "A::test_a": "SKIPPED",
        "test_a": "SKIPPED",
    }


@pytest.mark.slow
def test_files_as_people_save_them_read_the_same_or_name_their_cause(dataset, run):
    def meaning():
        (found,) = Dataset(dataset).instances()
        return found.id, found.base_commit, found.problem, found.fail_to_pass, found.pass_to_pass

    clean, table, info = meaning(), dataset / "task-1/tasks.csv", dataset / "task-1/instance_info.txt"
    header, row = csv.reader(io.StringIO(table.read_text()))
    saved = io.StringIO()
    csv.writer(saved, delimiter=";", lineterminator="\n").writerows(
        [["My tasks"], [name.upper() for name in header], [""] * 15, row, []]
    )
    table.write_bytes(("\ufeff" + saved.getvalue()).replace("\n", "\r\n").encode())
    info.write_bytes(
        b"\xef\xbb\xbf"
        + info.read_bytes().replace(b"Instance ID", b"instance id ").replace(b"\n", b" \r\n\r\n")
    )
    assert meaning() == clean
    run("validate-dataset", "-d", "set")

    original = info.read_bytes()
    for path, content, cause in [
        (
            info,
            original.replace(b"['test_old',", b"[__import__('os').mkdir('ran'),"),
            "PASS_TO_PASS in instance_info.txt must be a list",
        ),
        (info, original.replace(b"FAIL_TO_PASS", b"FAIL"), "no line `FAIL_TO_PASS"),
        (table, saved.getvalue().encode("cp1252"), "not UTF-8"),
        (table, saved.getvalue().replace(row[2], "7.88E+39").encode(), "must be a commit's hash"),
        (table, saved.getvalue().replace(row[2], "f" * 40).encode(), "in tasks.csv is not in"),
        (table, saved.getvalue().replace("def area", "def other").encode(), "patch in tasks.csv"),
    ]:
        kept = path.read_bytes()
        path.write_bytes(content)
        shown = run("validate-dataset", "-d", "set", status=1).stdout
        assert "task-1" in shown and cause in shown
        path.write_bytes(kept)


@pytest.fixture
def hub():
    """Docker Hub's API, which shows a private repository to its owner alone."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_POST(self):
            asked = self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert asked == ("/v2/auth/token", {"identifier": "me", "secret": "secret"})
            self.reply(200, {"access_token": "owner"})

        def do_GET(self):
            name, owner = (
                self.path.removeprefix("/v2/namespaces/me/repositories/"),
                self.headers.get("Authorization") == "Bearer owner",
            )
            status = {"open": 200, "closed": 200 if owner else 404, "busy": 429}.get(name, 404)
            self.reply(status, {"is_private": name == "closed"})

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_only_a_repository_seen_to_be_private_passes(hub):
    login = {"username": "me", "password": "secret"}
    require_private("me/closed", login, hub)
    for name, account, finding in [
        ("open", login, "is public"),
        ("absent", login, "Cannot tell"),
        ("busy", login, "429"),
        ("closed", {}, "Cannot tell"),
    ]:
        with pytest.raises(UsageError, match=finding):
            require_private(f"me/{name}", account, hub)


GO_TESTS = """import subprocess
def test_area():
    assert subprocess.run(["only-in-the-image", "-F", "w * h", "/app/geo/shapes.go"]).returncode == 0
"""
# The login is me:secret.
HTPASSWD = "me:$2b$04$fuOnm5HMs4uyCgruPdUy0OqP97xKps10KuE5PS7mBo3Pj4P55Xe/m\n"


@pytest.mark.slow
def test_the_whole_path_with_a_tool_that_only_the_image_has(tmp_path, run, service, hub, monkeypatch):
    need(importlib.util.find_spec("minisweagent"), "the mini-swe-agent extra is not installed")
    monkeypatch.setenv("TRIBRANCH_SANDBOX", "auto")
    monkeypatch.setenv("TRIBRANCH_DOCKER_HUB_API", hub)
    source = language_repository(tmp_path / "geo", "go")
    git(source, "diff", "main", "golden", f"--output={tmp_path}/fix.diff")
    write_files(tmp_path, {"problem.md": "Mend Area.", "tests.py": GO_TESTS, "htpasswd": HTPASSWD})
    run("init-dataset", "-d", "set", "--repo-url", f"file://{source}", "--base-image", base_image())
    dockerfile, toolchain = (
        tmp_path / "set/Dockerfile",
        "RUN cp /usr/bin/grep /usr/local/bin/only-in-the-image\n",
    )
    dockerfile.write_text(dockerfile.read_text().replace("WORKDIR /app\n", f"{toolchain}WORKDIR /app\n"))
    sh("git", "apply", tmp_path / "fix.diff", cwd=tmp_path / "set/geo")
    assert "sandbox=docker" in run(*ADD, "-c", input="\n" * 4).stderr
    commit(tmp_path / "set/geo", {"NOTES": "later"})
    run(*ADD, "--patch-file", "fix.diff")
    run("validate-dataset", "-d", "set")
    run("convert-dataset", "-d", "set")

    assert (
        "me/open is public" in run("publish-images", "-d", "set", "-u", "me", "--repo", "open", status=1).text
    )
    write_files(tmp_path, {".env": "REGISTRY_USERNAME=me\r\nREGISTRY_PASSWORD=secret\r\n"})
    with registry(tmp_path) as address:
        assert "is public" in run("publish-images", "-d", "set", "--registry", address, status=1).text
    with registry(tmp_path, f"auth: {{htpasswd: {{realm: r, path: {tmp_path}/htpasswd}}}}\n") as address:
        pushed = run("publish-images", "-d", "set", "--registry", address).stdout.split()[1::2]
    assert [image.rpartition(":")[2] for image in pushed] == ["geo.base", "geo.task-1", "geo.task-2"]
    scripts = tmp_path / "set/tasks/run_scripts/geo.task-1"
    assert "test_area FAILED" in sh(
        "docker", "run", "--rm", "-v", f"{scripts}:/s:ro", pushed[1], "bash", "/s/run_script.sh"
    )
    sh("docker", "rmi", "--no-prune", *pushed)

    service.otherwise = lambda request: solver(request, "sed -i 's/w + h/w * h/' shapes.go")
    run("run-evals", "-d", "set", "--model", "openai/gpt-4o")
    assert list(read_json(tmp_path / "set/runs/mini-swe-agent_gpt-4o/eval_results.json").values()) == [
        True,
        True,
    ]
