"""A new prompt changes nothing else in a task file."""

import pytest

from tribranch.authoring.prompts.drafts import replace_prompt, with_prompt
from tribranch.project.task_files import TaskFile

NEW = 'A "new" one, with a \\.\n'
DIGEST = with_prompt(TaskFile(commit="a", prompt="-"), NEW).drafted
FILE = """\
# Mine.
commit='a'
hints = ['''
prompt = "Old."
drafted = "not this one"
''']

  "prompt"  =  {prompt}  # Read it.
drafted = "{digest}" # Theirs.
# The end."""


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_as_people_save_it(tmp_path, mark, ending):
    def saved(**values):
        return (mark + FILE.format(**values)).replace("\n", ending).encode()

    path = tmp_path / "task.toml"
    path.write_bytes(saved(prompt='"""\nOld.\n"""', digest="0"))
    assert replace_prompt(path, "Old.\n", NEW)
    assert path.read_bytes() == saved(prompt=f"'''\n{NEW}'''", digest=DIGEST)
    assert TaskFile.read(path).prompt == NEW


@pytest.mark.parametrize("end", ["", "\r\n"])
def test_a_digest_that_is_added_gets_the_files_line_ending(tmp_path, end):
    path = tmp_path / "task.toml"
    path.write_bytes(f'prompt = "Old."\r\ncommit = "a"{end}'.encode())
    assert replace_prompt(path, "Old.", NEW)
    assert path.read_bytes().endswith(f'\r\ncommit = "a"\r\ndrafted = "{DIGEST}"\r\n'.encode())


@pytest.mark.parametrize("text", ['prompt = "In my words."', 'prompt = "Old.', ""])
def test_a_file_that_was_edited_meanwhile_stays(tmp_path, text):
    path = tmp_path / "task.toml"
    path.write_text(text)
    assert not replace_prompt(path, "Old.", NEW) and path.read_text() == text
