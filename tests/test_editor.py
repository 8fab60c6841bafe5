"""The editor changes the bytes asked for, and no others."""

import base64

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tools import ToolError, ToolResult, edits, maybe_truncate

PATH = "/home/ubuntu/project/a file's $name"
noise = st.lists(
    st.sampled_from([b"\r\n", b"\n", b"\r", b"\t", b"\xe9", b"\0", b"a", b"\xef\xbb\xbf", b"\\"])
).map(b"".join)


@given(noise, noise, st.text("xy\n\t\\é"))
def test_a_replacement_touches_no_byte_outside_it(before, after, new):
    data, start, end = edits.replace(before + b"OLD" + after, b"OLD", new.encode())
    assert (data[:start], data[end:]) == (before, after)
    assert data[start:end].replace(b"\r\n", b"\n") == new.encode()


@given(noise, st.integers(0, 5), st.text("xy\n"))
def test_an_insertion_only_adds(data, line, text):
    assume(line <= len(edits.lines_of(data)))
    result, start, end = edits.insert(data, line, text.encode())
    assert result[:start] + result[end:] == data
    assert (
        len(edits.lines_of(data[:start].removeprefix(b"\xef\xbb\xbf") if not line else data[:start])) == line
    )


@pytest.mark.parametrize(
    ("data", "old", "new", "wanted"),
    [
        (b"a\r\nb\r\n", b"a\nb", b"x\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", b"\nb", b"", b"a\r\n"),
        (b"a\r\nb\r\n", b"a\r\n", b"a\n", b"a\nb\r\n"),
        (b"a\nb\r\n", b"a", b"1\n2", b"1\n2\nb\r\n"),
    ],
)
def test_line_endings_follow_the_file(data, old, new, wanted):
    assert edits.replace(data, old, new).data == wanted


@pytest.mark.parametrize(
    ("old", "message"), [(b"aa", "more than once, at lines 1"), (b"b", "does not occur"), (b"", "empty")]
)
def test_an_unclear_replacement_is_refused(old, message):
    with pytest.raises(ToolError, match=message):
        edits.replace(b"aaa", old, b"")


@pytest.fixture
async def episode(env):
    async with env.episode("shapes") as episode:
        yield episode


@pytest.mark.anyio
async def test_edits_and_their_undoing_in_the_sandbox(episode):
    async def content():
        return base64.b64decode(await episode.call_tool("bash", command="base64 -w0 a\\ file*"))

    original = bytes(range(256)) + b"\r\nold\r\n"
    await episode.call_tool("editor", command="create", path=PATH, file_text="")
    await episode.call_tool(
        "bash",
        command=f"chmod 750 a\\ *; base64 -d <<<{base64.b64encode(original).decode()} | tee a\\ * >/dev/null",
    )
    assert "     3\tnew" in await episode.call_tool(
        "editor", command="str_replace", path=PATH, old_str="old", new_str="new"
    )
    await episode.call_tool("editor", command="insert", path=PATH, insert_line=3, new_str="\\n%s")
    assert await content() == original.replace(b"old", b"new") + b"\\n%s\r\n"
    for last in (-1, 4, 100):
        shown = await episode.call_tool("editor", command="view", path=PATH, view_range=[3, last])
        assert shown == f"{PATH}:\n     3\tnew\n     4\t\\n%s"
    for _ in range(2):
        await episode.call_tool("editor", command="undo_edit", path=PATH)
    assert await content() == original
    assert await episode.call_tool("bash", command="stat -c '%a %u' a\\ *") == "750 1000"
    assert (await episode.call_tool("editor", command="undo_edit", path=PATH)).startswith("Removed")


@pytest.mark.anyio
async def test_refusals_are_results(episode):
    file, folder = "/home/ubuntu/project/shapes/plane.py", "/home/ubuntu/project"
    await episode.call_tool("bash", command="truncate -s 17M big")
    refused = [
        {"command": "view", "path": "shapes"},
        {"command": "view", "path": "/absent"},
        {"command": "view", "path": "/dev/zero"},
        {"command": "view", "path": f"{folder}/big"},
        {"command": "view", "path": file, "view_range": [8, 9]},
        {"command": "view", "path": file, "view_range": "x"},
        {"command": "view", "path": folder, "view_range": [1, 2]},
        {"command": "create", "path": file, "file_text": ""},
        {"command": "create", "path": "/usr/new", "file_text": ""},
        {"command": "create", "path": f"{folder}/x"},
        {"command": "insert", "path": file, "insert_line": 9, "new_str": ""},
        {"command": "str_replace", "path": folder, "old_str": "a"},
        {"command": "undo_edit", "path": file},
        {"command": "delete", "path": file},
    ]
    for arguments in refused:
        assert (await episode.call_tool("editor", arguments)).startswith("Error: "), arguments
    listing = await episode.call_tool("editor", command="view", path=folder)
    assert file in listing and ".git" not in listing


def test_the_templates_result_classes():
    assert ToolResult(output="a") + ToolResult(output="b", error="e") == ToolResult(output="ab", error="e")
    assert not ToolResult() and ToolResult().replace(system="s").system == "s"
    with pytest.raises(ValueError):
        ToolResult(base64_image="a") + ToolResult(base64_image="b")
    assert maybe_truncate("a" + "-" * 99 + "z", 10).startswith("a----\n[truncated")
