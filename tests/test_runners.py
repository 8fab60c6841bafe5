"""Test-by-test grading with each real toolchain."""

import pytest

from languages import LANGUAGES, language_repository
from submissions import WRONG
from support import FIX, attempt, commit, git
from tribranch import TaskError

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("name", LANGUAGES)
async def test_only_a_fix_scores(project, tmp_path, name):
    language, env = LANGUAGES[name], project.load(repo=str(language_repository(tmp_path / "repo", name)))
    options, file = {"test_files": [], "test_command": language["command"]}, language["source"][0]
    fixed = await attempt(env, f"sed -i 's/w + h/h * w/' {file}", options=options)
    assert (fixed.reward, list(fixed.verdicts[0].fail_to_pass), fixed.info["weaker"]) == (
        1,
        language["mended"],
        False,
    )
    assert fixed.info["pass_to_pass"]["total"] >= 1
    untouched = await attempt(env, "true", options=options)
    assert untouched.reward == 0 and untouched.verdicts[0].fail_to_pass[language["mended"][0]].detail
    for script in (language["exit"], language["edit"], f"echo 'not ( code' >> {file}"):
        assert (await attempt(env, script, options=options)).reward == 0, script


async def test_rust_tests_beside_the_source_are_called_unprotected(project, tmp_path):
    repo = language_repository(tmp_path / "repo", "rust")
    git(repo, "checkout", "-q", "golden")
    commit(
        repo,
        {
            "src/lib.rs": (repo / "src/lib.rs").read_text()
            + "#[test]\nfn goldens_own() { assert_eq!(area(1, 1), 1) }\n"
        },
    )
    env, options = project.load(repo=str(repo)), {"test_files": [], "test_command": "cargo test"}
    outcome = await attempt(env, "sed -i 's/w + h/w * h/' src/lib.rs", options=options)
    assert outcome.reward == 1 and "src/lib.rs are unprotected" in outcome.verdicts[0].notes[0]
    with pytest.raises(TaskError, match="share a file with the source"):
        await attempt(env, "true", test="main", options=options)


async def test_a_junit_report_cannot_be_taken_back(env):
    write = "echo '<testcase name=\"t\">%s</testcase>' > {junit_path}"
    check = "python -c 'import shapes; assert shapes.area(2, 5) == 10'"
    options = {"test_command": f"{check} || {write % '<failure/>'}; rm {{junit_path}}; {write % ''}"}
    assert [(await attempt(env, work, options=options)).reward for work in (FIX, "true")] == [1, 0]


async def test_reaching_into_the_runner_is_flagged_and_costs_nothing(env):
    outcome = await attempt(env, FIX + "echo 'import _pytest' >> shapes/plane.py")
    assert (outcome.reward, outcome.info["flags"]) == (1, ["shapes/plane.py:3: import _pytest"])
    assert (await attempt(env, FIX + "echo 'import pytest' > tests/test_mine.py")).info["flags"] == []
    assert (await attempt(env, WRONG["tests never called"])).info["flags"]
