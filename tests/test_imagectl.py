"""`imagectl` and `tribranch init`, without Docker."""

import sys

import pytest

from support import ROOT, SHAPES_TASK, cli, git, read_json, sh


@pytest.mark.slow
def test_the_samples_validate_run_and_export(samples):
    done = samples.cli(
        "imagectl", "reg.example:5000/team/env:1", "-vrj", "--agent", "oracle", "--hints", "--output", "out"
    )
    assert "3 of 3 tasks are valid" in done.stdout and "custom (weaker)" in done.stdout
    assert read_json(samples.path / "out/summary.json")["mean_reward"] == 1
    row = {"env": {"name": "env"}, "scenario": "coding:sample-json-bug", "args": {"hints_enabled": True}}
    assert read_json(samples.path / "remote_tasks.json")[0] == row
    described = read_json(samples.path / "problem-metadata.json")[0]
    assert (
        list(described) == ["env", "scenario", "image", "args"]
        and described["image"] == "reg.example:5000/team/env:1"
    )


def test_an_invalid_task_is_explained_and_later_steps_still_run(project):
    broken = SHAPES_TASK.replace('scenario("shapes")', 'scenario("[red]bad")').replace(
        '"golden", options', '"idle", options'
    )
    done = project.write({"tasks/bad.py": broken}).cli("imagectl", "-vrpj", status=1)
    assert done.stderr.startswith("error: -r will be skipped") and "--agent oracle" in done.stderr
    assert "[red]bad: Golden fails these tests" in done.stdout and "2 failed" in done.stdout
    assert "Not pushing, because validation failed" in done.stderr
    assert len(read_json(project.path / "remote_tasks.json")) == 2


def test_validate_is_a_command_of_its_own(project):
    broken = SHAPES_TASK.replace('scenario("shapes")', 'scenario("bad")').replace('"golden", o', '"idle", o')
    project.write({"tasks/bad.py": broken})
    assert "1 of 1 tasks are valid" in project.cli("tribranch", "validate", "--ids", "shapes").stdout
    done = cli("tribranch", "validate", "-d", project.path, "--ids", "bad", cwd=project.path.parent, status=1)
    assert "bad: Golden fails these tests" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-v", "--ids", "shape"], "Did you mean 'shapes'"),
        (["-x"], "-x"),
        (["-r", "--max-steps", "0"], "Must be >= 1"),
        (["-r", "--agent", "orakel"], "Did you mean 'oracle'"),
    ],
)
def test_wrong_usage(project, arguments, message):
    assert message in project.cli("imagectl", *arguments, status=2).text


def test_a_task_file_that_cannot_load_is_named(project):
    assert (
        "broken.py, line 2: NameError"
        in project.write({"tasks/broken.py": "\nnope"}).cli("imagectl", "-v", status=1).text
    )


@pytest.mark.slow
def test_with_no_engine_build_prepares_the_embedded_sandbox(project, tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock", "TRIBRANCH_SANDBOX": "auto"}
    assert "Preparing the embedded sandbox" in project.cli("imagectl", "-bv", **nowhere).stdout
    assert (
        "No Docker engine answers. Start it"
        in project.cli("imagectl", "-v", "--sandbox", "docker", status=1, **nowhere).text
    )


def test_the_templates_name_for_imagectl_works(project):
    assert "Flags combine" in project.cli("python", "imagectl4.py", "--help").stdout


def test_init_overwrites_nothing(tmp_path, shapes):
    (tmp_path / "env.py").write_text("mine")
    assert "already has env.py" in cli("tribranch", "init", ".", cwd=tmp_path, status=2).text
    assert [path.name for path in tmp_path.iterdir()] == ["env.py"]
    cli("tribranch", "init", "p", "--repo", shapes, cwd=tmp_path)
    assert "no tasks yet" in cli("imagectl", "-v", cwd=tmp_path / "p", status=2).text


def test_help_and_export_load_nothing_heavy(project):
    heavy = "docker.api|pydantic_ai|openai|anthropic|ray|fastmcp"
    for command in (["-m", "tribranch", "--help"], ["imagectl.py", "-j"]):
        modules = {
            line.split("|")[-1].strip()
            for line in project.cli(sys.executable, "-X", "importtime", *command).stderr.splitlines()
        }
        assert "cyclopts" in modules and not modules & set(heavy.split("|"))


@pytest.mark.slow
def test_installed_from_a_git_url_and_then_from_a_projects_own_copy(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    sh(
        "sh",
        "-c",
        f"git ls-files -zco --exclude-standard | tar -c --ignore-failed-read --null -T - | tar -xC {source}",
        cwd=ROOT,
    )
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        git(source, *command)
    sh("uv", "venv", "-p", sys.executable, tmp_path / "venv")
    sh(
        "uv",
        "pip",
        "install",
        "-p",
        tmp_path / "venv",
        "-c",
        ROOT / "constraints.txt",
        f"git+file://{source}",
    )
    cli(tmp_path / "venv/bin/tribranch", "init", "p", cwd=tmp_path)
    arguments = ["-vrj", "--agent", "oracle", "--ids", "sample-json-bug"]
    assert "1 of 1 tasks" in cli(tmp_path / "venv/bin/imagectl", *arguments, cwd=tmp_path / "p").stdout
    assert (
        "Wrote remote_tasks.json"
        in cli("uv", "run", "-p", sys.executable, "imagectl.py", "-j", cwd=tmp_path / "p").stdout
    )
