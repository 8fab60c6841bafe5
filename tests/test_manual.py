"""The manual cannot rot: its reference is the code's, its links lead somewhere, and its tutorial runs."""

import re
import runpy

import pytest

from fake_model import solver
from support import MENDED, NEW_TESTS, ROOT, START, commit, read_json, repository, sh

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]


def test_the_reference_is_up_to_date():
    pages = runpy.run_path(ROOT / "scripts/reference.py")["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text() != text] == [], (
        "run: make reference"
    )


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = [
        (page, *link)
        for page in PAGES
        for link in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    broken = [
        (page.name, path, anchor)
        for page, path, anchor in links
        if not (target := page.parent / path if path else page).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert len(links) > 50 and broken == []


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path, service):
    """A small repository stands in for the real one, and a scripted service for both models."""
    repo = repository(tmp_path / "origin/prettytable", START)
    commit(
        repo,
        {"shapes/plane.py": MENDED, "tests/test_new.py": NEW_TESTS},
        "Make area() multiply the two sides",
    )
    service.otherwise = lambda request: solver(request) | {"tokens": ([1] * len(request["messages"]), [2])}
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text()))
    sh("bash", "-ec", script.replace("https://github.com/prettytable", str(repo.parent)), cwd=tmp_path)
    project = tmp_path / "my-tasks"
    assert read_json(project / "runs/claude/summary.json")["mean_reward"] == 1
    assert '"loss_mask"' in (project / "tokens.jsonl").read_text() and (project / "report.html").exists()
