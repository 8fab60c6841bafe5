"""Whether golden's lines can be read in the prompt, or found in the agent's sandbox."""

import functools
import shlex
from collections import defaultdict

from tribranch.authoring.evidence import fixed_files
from tribranch.episode.episode import Episode
from tribranch.verify.trial import Trial

_MOST_LINES = 200
_PLACES = (
    "places=$(python3 -c 'import sys; print(*filter(None, sys.path), sep=chr(10))' 2>/dev/null | grep -e -packages); "
    'mapfile -t places <<<"$places"; '
)

Lines = dict[str, set[str]]


@functools.lru_cache(8)
def telling_lines(trial: Trial) -> Lines:
    """For each file, the lines that golden adds and that say something of the fix. A moved line does not."""
    fix = fixed_files(trial)
    old = {line.strip() for fixed in fix for line in fixed.old}
    lines = {}
    for fixed in fix:
        numbers = sorted(fixed.added_at - fixed.after.declaring_lines())
        added = dict.fromkeys(fixed.new[number - 1].strip() for number in numbers)
        if telling := [line for line in added if line not in old and _is_distinctive(line)]:
            lines[fixed.path] = set(telling[:_MOST_LINES])
    return lines


def _is_distinctive(line: str) -> bool:
    return len(_squeezed(line)) >= 8 and line.isprintable()


def in_prompt(lines: Lines, prompt: str) -> list[str]:
    """The quoted lines, if one is long or they are half of a file's."""
    text, leaked = _squeezed(prompt), []
    for own in lines.values():
        quoted = sorted(line for line in own if _squeezed(line) in text)
        if 2 * len(quoted) >= len(own) or any(len(_squeezed(line)) >= 25 for line in quoted):
            leaked += quoted
    return leaked


def in_sandbox(lines: Lines, episode: Episode) -> list[tuple[str, str]]:
    """Files that hold most of what golden adds to one file, each with such a line."""
    wanted = {line for own in lines.values() for line in own}
    if not wanted:
        return []
    roots = shlex.join([episode.settings.workdir, *map(str, episode.settings.toolchains)])
    search = (
        f"{_PLACES}printf '%s\\n' {shlex.join(sorted(wanted))} | grep -rsIHoZF -D skip -f - --exclude-dir=.git "
        f'{roots} ~ /tmp /opt /srv /testbed /usr/src /usr/local/src "${{places[@]}}" | head -c 900000'
    )
    found: defaultdict[str, set[str]] = defaultdict(set)
    for hit in episode.run(search, timeout=300).stdout.split("\n"):
        path, _, line = hit.partition("\0")
        found[path].add(line)
    leaks = []
    for source, own in lines.items():
        for path, held in sorted(found.items()):
            shared = sorted(own & held, key=len)
            # One short line is met by chance, unless the file has the same name.
            telling = (
                len(_squeezed("".join(shared))) >= 25
                or source.rpartition("/")[2].partition(".")[0] in path.rpartition("/")[2]
            )
            in_repository = (
                path.startswith(episode.settings.workdir) and len(_squeezed("".join(shared))) >= 15
            )
            if (
                len(shared) >= 0.6 * len(own)
                and (telling or in_repository)
                and path != f"{episode.settings.workdir}/{source}"
            ):
                leaks.append((path, shared[-1]))
    return leaks


def _squeezed(text: str) -> str:
    return "".join(text.split())
