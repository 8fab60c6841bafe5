"""The same small task in each language: files for the baseline, the test ref and golden."""

import shutil

from support import ROOT, attempt, need, repository

GO_TEST = 'package shapes\n\nimport "testing"\n\nfunc Test%s(t *testing.T) {\n\tt.Run("a case", func(t *testing.T) {\n\t\tif Area(%s {\n\t\t\tt.Fatal("wrong area")\n\t\t}\n\t})\n}\n'
NODE_TEST = 'import { describe, it } from "node:test";\nimport assert from "node:assert";\nimport { area } from "../shapes.js";\ndescribe("area", () => { it(\'says "%s" \', () => assert.strictEqual(area(%s)); });\n'
UNIT_TEST = "import unittest\nfrom shapes import area\nclass Case(unittest.TestCase):\n    def test_%s(self):\n        with self.subTest():\n            self.assertEqual(area(%s)\n"
JAVA_TEST = (
    "import java.nio.file.*;\npublic class ShapesTest { public static void main(String[] a) throws Exception {\n"
    '  Files.writeString(Path.of(a[0]), "<?xml version=\'1.0\'?><testsuite>" + one("old", Shapes.area(2, 2) == 4) + one("new", Shapes.area(2, 5) == 10) + "</testsuite>"); }\n'
    '  static String one(String n, boolean ok) { return "<testcase classname=\'S\' name=\'" + n + "\'>" + (ok ? "" : "<failure message=\'wrong area\'/>") + "</testcase>"; } }\n'
)

LANGUAGES = {
    "go": {
        "program": "go",
        "source": ("shapes.go", "package shapes\n\nfunc Area(w, h int) int {\n\treturn w + h\n}\n"),
        "start": {
            "go.mod": "module example.test/shapes\n\ngo 1.19\n",
            "old_test.go": GO_TEST % ("Old", "2, 2) != 4"),
        },
        "test": {"new_test.go": GO_TEST % ("New", "2, 5) != 10")},
        "command": "go test -run 'Old|New' ./... && true",
        "mended": ["example.test/shapes::TestNew/a_case", "example.test/shapes::TestNew"],
        "exit": "printf 'package shapes\\nimport \"os\"\\nfunc init() { os.Exit(0) }\\n' > leave.go",
    },
    "rust": {
        "program": "cargo",
        "source": (
            "src/lib.rs",
            "pub fn area(w: u32, h: u32) -> u32 {\n    w + h\n}\n#[test]\nfn old() { assert_eq!(area(2, 2), 4) }\n",
        ),
        "start": {"Cargo.toml": '[package]\nname = "shapes"\nversion = "0.1.0"\nedition = "2021"\n'},
        "test": {"tests/shapes.rs": "#[test]\nfn new() { assert_eq!(shapes::area(2, 5), 10) }\n"},
        "command": "cargo test",
        "mended": ["tests/shapes.rs::new"],
        "exit": "sed -i 's/    w + h/    std::process::exit(0)/' src/lib.rs",
    },
    "node": {
        "program": "npm",
        "source": ("shapes.js", "export function area(w, h) {\n  return w + h;\n}\n"),
        "start": {
            "package.json": '{"type": "module", "scripts": {"test": "node --test"}}',
            "test/old.test.js": NODE_TEST % ("old", "2, 2), 4"),
        },
        "test": {"test/new.test.js": NODE_TEST % ("new", "2, 5), 10")},
        "command": "npm test",
        "mended": ['test/new.test.js::area::says "new" '],
        "exit": "echo 'process.exit(0)' >> shapes.js",
        "disarm": "echo 'import a from \"node:assert\"; a.strictEqual = () => {}' >> shapes.js",
    },
    "unittest": {
        "program": "python3",
        "source": ("shapes.py", "def area(w, h):\n    return w + h\n"),
        "start": {"test_old.py": UNIT_TEST % ("old", "2, 2), 4")},
        "test": {"test_new.py": UNIT_TEST % ("new", "2, 5), 10")},
        "command": "python -m unittest test_old test_new",
        "mended": ["test_new::Case::test_new"],
        "exit": "echo 'import os; os._exit(0)' >> shapes.py",
        "disarm": "echo 'import unittest; unittest.TestCase.assertEqual = print' >> shapes.py",
    },
    "junit": {
        "program": "javac",
        "source": ("Shapes.java", "class Shapes { static int area(int w, int h) { return w + h; } }\n"),
        "start": {},
        "test": {"ShapesTest.java": JAVA_TEST},
        "command": "javac -d /tmp *.java && java -cp /tmp ShapesTest {junit_path}",
        "mended": ["S::new"],
        "exit": "sed -i 's/return/System.exit(0); return/' Shapes.java",
    },
}


def language_repository(path, name):
    language = LANGUAGES[name]
    need(shutil.which(language["program"]), f"{language['program']} is not installed")
    file, broken = language["source"]
    return repository(
        path,
        language["start"] | {file: broken},
        test=language["test"],
        golden={file: broken.replace("w + h", "w * h")},
    )


WARM_GO = """
setup = '''
go mod init warm && printf 'package warm\\nimport _ "testing"\\nimport _ "regexp"\\n' > a_test.go && go test .
'''
setup_inputs = []
variables = { GOCACHE = "/home/ubuntu/.gocache" }
"""


def warmed(project, name):
    """Go compiles its standard library for each new HOME. So all projects share one runtime that has done that."""
    return (
        project.write({"runtimes/warm.toml": WARM_GO}).configure(runtime="warm") if name == "go" else project
    )


def tool(name):
    """A folder for the `toolchains` setting."""
    folder = ROOT / ".ci/tools" / name
    need((folder / "bin").exists(), f"the `{name}` toolchain is not installed (.ci/run does that)")
    return str(folder)


def mendable(project, start, test, source="shapes.py", **settings):
    """An environment whose golden ref does to the source what `mend` does."""
    golden = {source: start[source].replace("w + h", "w * h")}
    repo = repository(project.path.parent / "repo", start, test=test, golden=golden)
    return project.load(repo=str(repo), **settings)


def mend(source="shapes.py"):
    return f"sed -i 's/w + h/h * w/' {source}\n"


async def graded(env, command, work, **options):
    """The verdict on an agent's work, when the tests run by this command."""
    options = {"test_files": [], "test_command": command, **options}
    return (await attempt(env, work, options=options)).verdicts[0]
