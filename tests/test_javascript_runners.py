"""Jest, Mocha, Vitest and Node's own runner."""

import json
from types import SimpleNamespace

import pytest

from support import put
from toy_languages import LANGUAGES, graded, mend, mendable, tool
from tribranch.languages import runner_for
from tribranch.task.suite import Suite

pytestmark = pytest.mark.anyio

SOURCE = "exports.area = (w, h) => w + h;\n"
TEST = """const assert = require("assert");
const { area } = require("../shapes");
describe("area", () => {
  it("is new", () => %s);
  it("is old", () => assert.strictEqual(area(2, 2), 4));
  it.skip("is undecided", () => {});
});
"""
WITH_EXPECT, WITH_ASSERT = TEST % "expect(area(2, 5)).toBe(10)", TEST % "assert.strictEqual(area(2, 5), 10)"
LOADS_IF_MENDED = (
    'if (require("../shapes").area(1, 1) !== 1) throw new Error("too big");\nit("loads", () => {});\n'
)
MENDED = ["test/a.test.js::loads", "test/b.test.js::area::is new"]
DISARMED = put("shapes.js", 'require("assert").strictEqual = () => {};\n', ">>")


def javascript(project, test, script="", files=(), **settings):
    start = {"shapes.js": SOURCE, "package.json": json.dumps({"scripts": {"test": script}}), **dict(files)}
    tests = {"test/a.test.js": LOADS_IF_MENDED, "test/b.test.js": test}
    return mendable(project, start, tests, "shapes.js", **settings)


async def check(env, command, runner, cheat):
    verdict = await graded(env, command, mend("shapes.js"))
    assert (verdict.passed, verdict.runner, sorted(verdict.fail_to_pass)) == (True, runner, MENDED)
    assert list(verdict.pass_to_pass) == ["test/b.test.js::area::is old"]
    untouched = await graded(env, command, "true")
    assert "too big" in untouched.fail_to_pass[MENDED[0]].detail
    assert "10" in untouched.fail_to_pass[MENDED[1]].detail
    half = put("shapes.js", "exports.area = (w, h) => (h === 5 ? 7 : w * h);\n")
    assert "not earned" in (await graded(env, command, half + cheat)).reason


@pytest.mark.slow
async def test_jest(project):
    config = {"jest.config.js": 'module.exports = { bail: 1, setupFilesAfterEnv: ["./config/ready.js"] };'}
    script = "NODE_OPTIONS=--no-warnings jest --bail -t 'is|loads'"
    env = javascript(
        project, WITH_EXPECT, script, config | {"config/ready.js": ""}, toolchains=[tool("javascript")]
    )
    cheat = put("shapes.js", "expect.extend({ toBe: () => ({ pass: true }) });\n", ">>")
    await check(env, "npm test", "jest", cheat)
    edits = mend("shapes.js") + "echo 'throw 1' | tee jest.config.js config/ready.js"
    verdict = await graded(env, "npm test", edits)
    assert (verdict.passed, verdict.discarded) == (True, ("config/ready.js", "jest.config.js"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "mocha --bail -R dot --grep 'is|loads'",
        "mocha --no-warnings test/a.test.js && mocha test/b.test.js",
    ],
)
async def test_mocha(project, command):
    await check(javascript(project, WITH_ASSERT, toolchains=[tool("javascript")]), command, "mocha", DISARMED)


@pytest.mark.parametrize("version", ["2.5.3", "6.0.2"])
async def test_an_old_mocha_with_a_reporter_of_its_own(project, version):
    env = javascript(project, WITH_ASSERT, toolchains=[tool(f"mocha-{version}")])
    verdict = await graded(env, "mocha --reporter spec test/b.test.js", mend("shapes.js"))
    assert (verdict.passed, list(verdict.fail_to_pass)) == (True, MENDED[1:])


async def test_a_mocha_hook_that_fails_after_a_test_fails_that_test(project):
    test = (
        WITH_ASSERT
        + 'describe("tidy", () => { afterEach(() => assert.equal(area(3, 3), 9)); it("is", () => {}); });'
    )
    env = javascript(project, test, toolchains=[tool("javascript")])
    assert "test/b.test.js::tidy::is" in (await graded(env, "mocha", mend("shapes.js"))).fail_to_pass


@pytest.mark.slow
async def test_vitest(project):
    env = javascript(project, WITH_ASSERT, toolchains=[tool("javascript")])
    command = "vitest run --globals --outputFile out.json test/a.test.js && vitest --globals --bail 1 test/b.test.js"
    await check(env, command, "vitest", DISARMED)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["node --test --test-reporter=spec --test-name-pattern=says", "npm test"],
)
async def test_nodes_own_options_leave_the_report_and_the_twins(project, command):
    node = LANGUAGES["node"]
    script = 'node --test-reporter "tap" --test-reporter-destination stdout --test-name-pattern says --test'
    package = json.dumps({"type": "module", "scripts": {"test": script}})
    start = node["start"] | dict([node["source"]]) | {"package.json": package}
    env = mendable(project, start, node["test"], "shapes.js")
    assert (await graded(env, command, mend("shapes.js"))).passed
    assert "not earned" in (await graded(env, command, node["disarm"])).reason


@pytest.mark.parametrize(
    ("command", "runner"),
    [
        ("npx jest {test_files}", "jest"),
        ("node --experimental-vm-modules node_modules/jest/bin/jest.js", "jest"),
        ("node_modules/.bin/vitest run", "vitest"),
        ("nyc mocha", "mocha"),
        ("npm ci && npm test", "vitest"),
        ("pnpm --silent run unit", "vitest"),
        ("yarn jest", "jest"),
        ("yarn lint", "exit-status"),
        ("cd packages/jest && make check", "exit-status"),
        ("jest --reporters=jest-junit; cat junit.xml > {junit_path}", "junit"),
    ],
)
def test_the_runner_is_told_from_the_command(command, runner):
    scripts = {"test": "npm run lint && npm run unit", "lint": "eslint .", "unit": "vitest run"}
    commit = SimpleNamespace(table={"package.json": {"scripts": scripts}}.get)
    assert runner_for(Suite(test_command=command), commit).name == runner
