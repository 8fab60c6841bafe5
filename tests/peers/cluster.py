"""HOME PROJECT REPO: starts two Ray nodes on loopback, runs on them, and kills one in mid-run.

It runs as process 1 of a namespace, so all that it starts ends with it.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

home, project, repo = map(Path, sys.argv[1:])
# Without this file, Ray asks cloud metadata addresses where it is.
(home / "ray_bootstrap_config.yaml").write_text("{}")
os.environ.update(
    HOME=str(home),
    RAY_TMPDIR=str(home),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
)
subprocess.run(["ray", "get-auth-token", "--generate"], check=True, stdout=subprocess.DEVNULL)


def node(name, *options):
    """The project and the repository are covered, so a node has only what the driver sends."""
    cover = f'mount -t tmpfs none {project} && mount -t tmpfs none {repo} && exec "$@"'
    start = [
        "ray",
        "start",
        "--block",
        "--node-ip-address=127.0.0.1",
        "--num-cpus=1",
        "--object-store-memory=100000000",
    ]
    variables = os.environ | {"XDG_CACHE_HOME": str(home / name)}
    process = subprocess.Popen(
        ["unshare", "-m", "sh", "-c", cover, "sh", *start, *options],
        env=variables,
        cwd=home,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert any("This command will now block" in line for line in process.stdout)
    return process


def descendants(pid):
    children = [
        int(child)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for child in path.read_text().split()
    ]
    return [pid, *(found for child in children for found in descendants(child))]


head = node("head", "--head", "--port=6379", "--include-dashboard=false", "--disable-usage-stats")
doomed = node("doomed", "--address=127.0.0.1:6379")
os.environ["RAY_ADDRESS"] = "127.0.0.1:6379"
harvest = ["tribranch", "harvest", home / "repos.txt", "--tasks=3", "--project=harvest", "--remote"]
subprocess.run(harvest, cwd=home, check=True)
driver = subprocess.Popen(
    ["tribranch", "eval", "--agent=agent:work", "--group=2", "--remote", "--output=run"], cwd=project
)


def has_news_of_the_doomed():
    transcripts = project.glob("run/*/*/trajectory.json")
    return (home / "busy").exists() and any("paid for" in path.read_text() for path in transcripts)


while driver.poll() is None and not has_news_of_the_doomed():
    time.sleep(0.1)
assert (home / "busy").exists()
subprocess.run(["kill", "-KILL", *map(str, descendants(doomed.pid))])
assert driver.wait() == 0

patch = subprocess.check_output(["git", "-C", repo, "diff", "main", "golden"], text=True)
tests = "from shapes import area\ndef test_it(): assert area(2, 5) == 10"
for command in (
    ["init-dataset", "-d", "set", "--repo-path", repo],
    ["add-task", "-d", "set", "-p", "Mend it.", "--patch", patch, "--tests", tests],
    ["run-evals", "-d", "set", "--agent=oracle", "--remote"],
):
    subprocess.run(["tribranch", *command], cwd=project, check=True)
