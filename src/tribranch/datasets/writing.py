"""The files of a dataset that we generate, to Anvil's calling conventions."""

import base64
import re
import shlex
from pathlib import Path

from tribranch.datasets.layout import COLUMNS, Instance
from tribranch.formats.tables import csv_text

DEFAULT_USER = "afterquery"
DEFAULT_REPOSITORY = "anvil-images"
DEFAULT_BASE_IMAGE = "ubuntu:24.04"
_FILES = Path(__file__).with_name("files")


def dataset_files(base_image: str) -> dict[str, bytes]:
    dockerfile = (_FILES / "base.Dockerfile").read_bytes().replace(b"@BASE_IMAGE@", base_image.encode())
    return {"Dockerfile": dockerfile, "requirements.txt": (_FILES / "requirements.txt").read_bytes()}


def tag(name: str) -> str:
    """A name as Docker allows it in a tag."""
    return re.sub(r"^\W|[^\w.-]", "_", name, flags=re.A)[:128]


def base_tag(repo: str) -> str:
    return tag(f"{repo}.base")


def task_dockerfile(images: str, repo: str) -> bytes:
    return f"FROM {images}:{base_tag(repo)}\nWORKDIR /app\n".encode()


def scripts(instance: Instance, repo: str) -> dict[str, bytes]:
    """For other harnesses. They are made from task_tests.py each time, so that is the one file to edit."""
    if instance.tests is None:
        return instance.scripts
    path = shlex.quote(instance.test_path)
    alias = shlex.quote(f"/app/{repo}")
    script = (
        "#!/bin/bash\n# Made from task_tests.py by `tribranch convert-dataset`. Edit that file, not this one.\n"
        f'cd /app\n[ -e {alias} ] || ln -s . {alias}\nmkdir -p "$(dirname {path})"\n'
        f"base64 -d > {path} <<'END_OF_TESTS'\n{base64.encodebytes(instance.tests).decode()}END_OF_TESTS\n"
        f"python3 -m pytest -v {path} 2>&1\nexit 0\n"
    )
    return {"run_script.sh": script.encode(), "parser.py": (_FILES / "parser.py").read_bytes()}


def info(instance: Instance) -> bytes:
    lines = [
        f"Instance ID: {instance.id}",
        f"Test Files: {instance.test_path}",
        f"FAIL_TO_PASS: {list(instance.fail_to_pass or ())}",
        f"PASS_TO_PASS: {list(instance.pass_to_pass or ())}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def table(instances: list[Instance], ending: str) -> bytes:
    rows = []
    for instance in instances:
        lists = {"fail_to_pass": instance.fail_to_pass, "pass_to_pass": instance.pass_to_pass}
        row = instance.row | {
            "instance_id": instance.id,
            "base_commit": instance.base_commit,
            "problem_statement": instance.problem,
        }
        row |= {name: str(list(tests or ())) for name, tests in lists.items()}
        if instance.tests is not None:
            row |= {"test_patch": "", "selected_test_files_to_run": str([instance.test_path])}
        rows.append(row)
    return csv_text(COLUMNS, rows, ending).encode()


def write(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
        if name.endswith(".sh"):
            (folder / name).chmod(0o755)
