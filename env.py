"""The coding environment: the agent's tools, and the helpers that tasks are written with."""

from pathlib import Path

from grading import ValidateMode
from tools import BashTool, EditTool, ToolError
from tribranch import Environment, TaskError, current_episode

env = Environment("coding", Path(__file__).parent)


@env.tool()
async def bash(command: str | None = None, restart: bool = False) -> str:
    """Run a command in a persistent bash shell, and get its output.

    The folder, variables and functions carry over from call to call. A command has no standard input and
    a time limit, so start servers and long jobs in the background with `&`. Long output is cut in the middle.

    Args:
        command: The command to run.
        restart: Start a new shell instead, ending all background jobs.
    """
    try:
        return str(await BashTool()(command, restart))
    except ToolError as error:
        return f"Error: {error.message}"


@env.tool()
async def editor(
    command: str,
    path: str,
    file_text: str | None = None,
    view_range: list[int] | None = None,
    old_str: str | None = None,
    new_str: str | None = None,
    insert_line: int | None = None,
) -> str:
    """View, create and edit files.

    Args:
        command: One of view, create, str_replace, insert and undo_edit.
        path: The absolute path of a file, or of a folder to view.
        file_text: For create: the content of the new file.
        view_range: For view: the first and last line, counted from 1. A last line of -1 is the end.
        old_str: For str_replace: the text to replace. It must occur exactly once.
        new_str: For str_replace: what replaces it. For insert: the lines to add.
        insert_line: For insert: the line after which they go. 0 is the top.
    """
    try:
        result = await EditTool()(
            command=command,
            path=path,
            file_text=file_text,
            view_range=view_range,
            old_str=old_str,
            new_str=new_str,
            insert_line=insert_line,
        )
    except ToolError as error:
        return f"Error: {error.message}"
    return str(result)


def setup_task(
    task_id: str,
    base: str,
    test: str,
    golden: str,
    validate_mode: ValidateMode | None = None,
    repo: str | None = None,
    runtime: str | None = None,
) -> None:
    """Put the baseline in the agent's workspace. Each ref is a branch, a tag or a commit.

    `repo` is a URL or a path, and `runtime` the name of a file in runtimes/. Both default to the project's.
    """
    if validate_mode not in (None, "baseline_fail", "golden_pass"):
        raise TaskError(f"validate_mode is 'baseline_fail' or 'golden_pass', not {validate_mode!r}.")
    episode = current_episode()
    episode.setup_task(task_id, base, test, golden, repo, runtime)
    if validate_mode == "golden_pass":
        episode.apply()


def make_prompt(description: str) -> str:
    """What the agent is told."""
    return (
        f"Your task is in the repository {env.settings.folder}, which is at {env.settings.workdir}.\n"
        f"Use your tools to read and change it.\n\n{description}\n"
    )


env.load_tasks()

if __name__ == "__main__":
    env.run()
