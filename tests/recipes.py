"""The recipes that inference offers for some files."""

from support import repository
from tribranch.repo.mirror import Mirror
from tribranch.task.task import Trees

NEEDS = '[project]\nname = "shapes"\nversion = "1"\ndependencies = ["team-auth", "plain"]\n'
POETRY_NEEDS = '[tool.poetry]\nname = "shapes"\n[tool.poetry.dependencies]\nplain = "*"\n'


def ecosystem(kind, path, files, test="tests/test_it.py"):
    mirror = Mirror(str(repository(path, files)))
    return kind(mirror, Trees(*mirror.pin("main") * 3), [test])
