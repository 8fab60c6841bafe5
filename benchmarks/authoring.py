"""What a task costs to make. Prints rows for docs/measurements.md.

    python benchmarks/authoring.py mine REPOSITORY [--limit N] [--beside BIN]
    python benchmarks/authoring.py mutate REPOSITORY [--limit N] [--validate N]

Each command starts from a new project and an empty cache. `--beside` names the bin folder of another release,
which then mines the same repository. `--validate` checks that many of the injected tasks, evenly spread.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OURS = Path(sys.executable).parent


class Project:
    def __init__(self, programs: Path, folder: Path, repository: str) -> None:
        self.programs = programs
        self.path = folder / "project"
        self.cache = folder / "cache"
        subprocess.run(
            [programs / "tribranch", "init", self.path, "--repo", repository], check=True, stdout=sys.stderr
        )

    def run(self, program: str, *arguments: object) -> tuple[float, str]:
        downloads = os.environ.get("UV_CACHE_DIR", str(Path.home() / ".cache/uv"))
        variables = os.environ | {"XDG_CACHE_HOME": str(self.cache), "UV_CACHE_DIR": downloads}
        argv = [self.programs / program, *map(str, arguments)]
        began = time.monotonic()
        done = subprocess.run(argv, cwd=self.path, env=variables, stdout=subprocess.PIPE, text=True)
        print(done.stdout, file=sys.stderr)
        return time.monotonic() - began, done.stdout

    def tasks(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("tasks/*.toml"))

    def megabytes(self) -> float:
        sizes = subprocess.check_output(["du", "-skc", self.path / "tasks", self.cache], text=True)
        return int(sizes.split()[-2]) / 1000


def mine(folder: Path, options: argparse.Namespace) -> list[str]:
    costs = []
    for number, programs in enumerate(filter(None, (OURS, options.beside))):
        project = Project(programs, folder / str(number), options.repository)
        seconds, _ = project.run("tribranch", "mine", "--limit", options.limit)
        costs.append(seconds / len(project.tasks()))
    return [*(f"{cost:.1f} s a task" for cost in costs), f"{costs[0] / costs[-1]:.2f}"]


def mutate(folder: Path, options: argparse.Namespace) -> list[str]:
    project = Project(OURS, folder, options.repository)
    seconds, _ = project.run("tribranch", "mutate", "--limit", options.limit)
    tasks = project.tasks()
    made = project.megabytes()
    sample = tasks[:: max(1, len(tasks) // options.validate)][: options.validate]
    valid = re.search(r"\d+ of \d+ tasks are valid", project.run("imagectl", "-v", "--ids", *sample)[1])
    return [
        f"{len(tasks)} tasks in {seconds:.0f} s",
        f"{made / len(tasks):.2f} MB a task",
        valid[0] if valid else "validation failed",
        f"{(project.megabytes() - made) / len(sample):.2f} MB more for each that is run",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=("mine", "mutate"))
    parser.add_argument("repository")
    parser.add_argument("--limit", type=int, default=5)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--validate", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="a folder to leave the projects in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cells = {"mine": mine, "mutate": mutate}[options.command](options.keep or Path(scratch), options)
    print(f"| {' | '.join([Path(options.repository).stem, *cells])} |")
