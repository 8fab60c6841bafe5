"""No input wedges the shell."""

import re
import tracemalloc

import anyio
import pytest

pytestmark = pytest.mark.anyio


@pytest.fixture
async def bash(project):
    async with project.load(bash_timeout=3).episode("shapes") as episode:

        async def call(command=None, **others):
            return await episode.call_tool("bash", command=command, **others)

        yield call


ANSWERS = {
    "cat <<E\nx\nE": "x",
    "echo a; echo b >&2; echo c": "a\nb\nc",
    "printf x; (exit 4)": r"x\n\[exit code 4\]",
    "cat </dev/null; cat; head -1; echo end": "end",
    "echo 'é \\n \\\\ \x01' # comment": r"é \\n \\\\ \x01",
    r"printf '\377\0x'": "\ufffd\0x",
    "echo $(": r".*\[exit code 2\]",
    "if true; then": r".*\[exit code 2\]",
    "echo x \\": r"x( \\)?",
    "exit 5": r"\[exit code 5\]",
    "set -e; false; echo no": r"\[exit code 1\]",
    "set -u; echo $UNSET": r".*unbound variable\n\[exit code \d+\]",
    "echo $((1/0))": r".*division by 0.*\[exit code 1\]",
    "exec echo replaced": "replaced",
    "exec >/dev/null 2>&1 </dev/zero": "",
    "exec 3>&- 10>/tmp/a 11>/tmp/b 19>/tmp/c; echo on": "on",
    "break; continue; return": ".*",
    "trap 'echo trapped' DEBUG ERR; set -v": ".*",
    "printf() { :; }; read() { :; }; eval() { :; }; IFS=x PATH=": "",
    "builtin() { return 1; }": ".*",
    "enable -n printf read": ".*",
    "ulimit -n 5": ".*",
    "set -n": ".*",
    "kill -9 $$": r"\[exit code 137\]",
    "kill 0": ".*",
    "kill -STOP $$": r".*timed out.*",
    "kill -STOP -1; sleep 9": r".*timed out.*",
    "trap '' TERM; while :; do :; done": r".*timed out.*",
    "echo early; yes": r"early\ny\n.*truncated.*timed out.*",
    "for n in {1..60}; do git commit -q --allow-empty -m $n; done; git log | wc -l; git log -1 --format=%s": r"\d+\n60",
    ": " + "x" * 300_000: "",
    "echo \0": "Error: .*NUL.*",
}


@pytest.mark.parametrize("command", ANSWERS, ids=lambda command: ascii(command[:40]))
async def test_any_command_leaves_a_working_shell_in_the_same_folder(bash, command):
    await bash("cd tests")
    assert re.fullmatch(ANSWERS[command], await bash(command), re.S)
    assert (await bash("echo $PWD")).endswith("/home/ubuntu/project/tests")


@pytest.mark.parametrize("ending", [":", "exit 1", "sleep 60"])
async def test_state_outlives_a_call_an_exit_and_a_timeout(bash, ending):
    await bash(
        "export A=1; declare -a B=(x 'y z'); f() { echo fn; }; (while :; do echo tick; sleep 0.1; done >/tmp/ticks &)"
    )
    await bash(ending)
    assert (
        await bash('printenv A; echo "${B[1]}"; f; : >/tmp/ticks; sleep 0.5; test -s /tmp/ticks')
        == "1\ny z\nfn"
    )


async def test_restart_forgets_state_and_keeps_the_user(bash):
    await bash("A=1; cd /tmp")
    await bash(restart=True)
    assert await bash("echo $(id -u) $PWD $A") == "1000 /home/ubuntu/project"
    assert (await bash()).startswith("Error: ")


async def test_calls_made_together_queue(bash):
    replies = {}

    async def call(number):
        replies[number] = await bash(f"echo {number}; sleep 0.02; echo {number}")

    async with anyio.create_task_group() as calls:
        for number in range(10):
            calls.start_soon(call, number)
    assert replies == {number: f"{number}\n{number}" for number in range(10)}


async def test_a_cancelled_call_ends_its_processes(bash):
    await bash(":")
    with anyio.move_on_after(0.3):
        await bash("sleep 777")
    assert await bash(r"cat /proc/*/cmdline | tr '\0' ' ' | grep -c 'sleep 77[7]'; :") == "0"


async def test_memory_stays_flat(project):
    async with project.load().episode("shapes") as episode:
        await episode.call_tool("bash", command=":")
        tracemalloc.start()
        output = await episode.call_tool("bash", command="echo first; head -c 100M /dev/zero; echo last")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert output.startswith("first") and output.endswith("last") and "104,857,611 bytes" in output
    assert len(output) < 30_100 and peak < 5 << 20
