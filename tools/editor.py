"""The editor tool: its five commands, and how their results are shown to the agent."""

import posixpath
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from tribranch import current_episode
from tribranch.sandbox.files import Files

from . import edits
from .base import CLIResult, ToolError, ToolResult
from .run import demote, maybe_truncate

T = TypeVar("T")
CONTEXT_LINES = 4
MAX_HISTORY_BYTES = 64 << 20

History = deque[tuple[str, bytes | None]]
"""Each edited path with what it held before, oldest first. None stands for no file."""


class EditTool:
    def __init__(self, run_command_preexec_fn: Callable[[], None] | None = demote) -> None:
        """The argument is accepted for existing code. The editor always acts as the agent's user."""

    async def __call__(
        self,
        *,
        command: str,
        path: str,
        file_text: str | None = None,
        view_range: list[int] | None = None,
        old_str: str | None = None,
        new_str: str | None = None,
        insert_line: int | None = None,
    ) -> ToolResult:
        episode = current_episode()
        if not path.startswith("/"):
            raise ToolError(
                f"The path must be absolute, such as {posixpath.join(episode.settings.workdir, path)}."
            )

        def act(files: Files) -> str:
            file = _File(files, path, episode.state.setdefault(EditTool, deque()))
            match command:
                case "view":
                    return file.view(view_range)
                case "create":
                    return file.create(_given(file_text, "file_text").encode())
                case "str_replace":
                    old = _given(old_str, "old_str").encode()
                    new = (new_str or "").encode()
                    return file.edit(lambda data: edits.replace(data, old, new))
                case "insert":
                    line = _given(insert_line, "insert_line")
                    text = _given(new_str, "new_str").encode()
                    return file.edit(lambda data: edits.insert(data, line, text))
                case "undo_edit":
                    return file.undo()
            raise ToolError(
                f"Unknown command {command!r}. Use view, create, str_replace, insert or undo_edit."
            )

        def attempt(files: Files) -> str:
            try:
                return act(files)
            except OSError as error:
                raise ToolError(f"{path}: {error.strerror}.") from None

        return CLIResult(output=await episode.in_turn(lambda workspace, _: attempt(workspace.files)))


class _File:
    def __init__(self, files: Files, path: str, history: History) -> None:
        self._files = files
        self._path = path
        self._history = history
        self._key = posixpath.normpath(path)

    def view(self, view_range: list[int] | None) -> str:
        try:
            data = self._files.read(self._path)
        except IsADirectoryError:
            if view_range:
                raise ToolError("view_range is for files, and this is a folder.") from None
            names = "\n".join(
                posixpath.join(self._path, name) for name in self._files.list(self._path, depth=2)
            )
            return maybe_truncate(f"{self._path}, two levels deep, without hidden entries:\n{names}")
        if not view_range:
            return f"{self._path}:\n{_numbered(data)}"
        count = data.count(b"\n") + 1
        first, last = view_range if len(view_range) == 2 else (0, 0)
        last = count if last == -1 else min(last, count)
        if not 1 <= first <= last:
            raise ToolError(
                f"view_range must be a first and a last line, from 1 to {len(edits.lines_of(data))}."
            )
        return f"{self._path}:\n{_numbered(data, first, last)}"

    def create(self, data: bytes) -> str:
        try:
            self._files.write(self._path, data, new=True)
        except FileExistsError:
            raise ToolError(f"{self._path} already exists. Edit it, or remove it first.") from None
        self._remember(None)
        return f"Created {self._path}."

    def edit(self, change: Callable[[bytes], edits.Edited]) -> str:
        before = self._files.read(self._path)
        after, start, end = change(before)
        try:
            self._files.write(self._path, after)
        except OSError:
            # A full disk can leave the file cut short.
            if self._files.read(self._path) != before:
                self._remember(before)
            raise
        self._remember(before)
        first = edits.line_at(after, start) - CONTEXT_LINES
        last = edits.line_at(after, end) + CONTEXT_LINES
        return f"Edited {self._path}:\n{_numbered(after, max(first, 1), last)}"

    def undo(self) -> str:
        index = next(
            (i for i in reversed(range(len(self._history))) if self._history[i][0] == self._key), None
        )
        if index is None:
            raise ToolError(f"There is no edit of {self._path} to undo.")
        before = self._history[index][1]
        if before is None:
            self._files.delete(self._path)
        else:
            self._files.write(self._path, before)
        del self._history[index]
        return f"Removed {self._path}." if before is None else f"Restored {self._path}:\n{_numbered(before)}"

    def _remember(self, before: bytes | None) -> None:
        self._history.append((self._key, before))
        while sum(len(data or b"") for _, data in self._history) > MAX_HISTORY_BYTES:
            self._history.popleft()


def _numbered(data: bytes, first: int = 1, last: int | None = None) -> str:
    text = data.decode(errors="replace").replace("\r\n", "\n")
    lines = text.removesuffix("\n").split("\n")[first - 1 : last] if text else []
    return maybe_truncate("\n".join([f"{number:6}\t{line}" for number, line in enumerate(lines, first)]))


def _given(value: T | None, name: str) -> T:
    if value is None:
        raise ToolError(f"This command needs {name}.")
    return value
