"""What the benchmarks share: interleaved timing, generated repositories, and the table."""

import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import tribranch
from tribranch.project import scaffold
from tribranch.repo.git import git, init
from tribranch.repo.objects import commit
from tribranch.repo.tree import REGULAR, File

Step = Callable[[], Awaitable[float | None]]
"""Does the work once. It may return its own time in seconds, to leave set-up out."""

IMAGE = "tribranch-bench"
# Without twins, so that an episode holds one test run. rewards.py measures what they add.
TASK = 'baseline = "main"\ntest = "test"\ngolden = "golden"\nprompt = "Mend it."\ntwins = false\n'
FIX = "echo 'VALUE = 2' > value.py"


async def interleaved(steps: dict[str, Step], rounds: int, batch: int = 1) -> dict[str, float]:
    """The median seconds of each step. They take turns, so that all meet the same machine. Round 0 warms up."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for round_ in range(rounds + 1):
        for name, step in steps.items():
            for _ in range(batch):
                began = time.perf_counter()
                own = await step()
                if round_:
                    times[name].append(own or time.perf_counter() - began)
    return {name: statistics.median(found) for name, found in times.items()}


def repository(path: Path, files: int) -> Path:
    """Files of 6 kB, eight to a folder, which is about Django's shape."""
    path.mkdir()
    init(path, "--initial-branch=main")
    tree = {
        f"p{n // 512}/m{n // 8}/f{n}.py": File(REGULAR, f"# line of file {n}\n".encode() * 300)
        for n in range(files)
    }
    base = commit(path, None, {**tree, "value.py": File(REGULAR, b"VALUE = 1\n")}, "refs/heads/main")
    test = b"import value\ndef test_it(): assert value.VALUE == 2\n"
    commit(path, base, {"tests/test_it.py": File(REGULAR, test)}, "refs/heads/test")
    commit(path, base, {"value.py": File(REGULAR, b"VALUE = 2\n")}, "refs/heads/golden")
    git(path, "checkout", "-qf", "main")
    return path


def project(path: Path, repo: Path) -> Path:
    scaffold.init(path, str(repo))
    (path / "tasks/task.toml").write_text(TASK)
    return path


def environments(path: Path, docker: bool, **settings: object) -> dict[str, tribranch.Environment]:
    return {
        name: tribranch.load(path, sandbox=name, image=IMAGE, **settings)
        for name in ["bwrap", *["docker"] * docker]
    }


def timed(*argv: str | Path, cwd: Path | None = None) -> float:
    began = time.perf_counter()
    subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def show(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def row(what: str, ours: float, against: str, theirs: float) -> None:
    print(f"| {what} | {show(ours)} | {against} | {show(theirs)} | {ours / theirs:.3g} |", flush=True)


def fact(what: str, value: str) -> None:
    print(f"| {what} | {value} | | | |", flush=True)
