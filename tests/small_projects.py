"""One small library in each language, as its people would lay it out. Its `suffix` is wrong for a name with two dots.

`initials` is a feature to carve, with a private helper. `twice` has an older test, which a fix must not break.
"""

import json
from typing import NamedTuple


class Small(NamedTuple):
    program: str
    files: dict[str, str]
    """`NEW` marks the place of the hidden test."""
    source: str
    mend: tuple[str, str]
    new_test: str
    special_case: str
    """In the place of what `mend` replaces."""
    mended: str
    """The hidden test's id."""

    @property
    def before(self):
        return {path: text.replace("NEW", "") for path, text in self.files.items()}

    @property
    def after(self):
        files = {path: text.replace("NEW", self.new_test) for path, text in self.files.items()}
        return files | {self.source: files[self.source].replace(*self.mend)}


GO = Small(
    "go",
    {
        "go.mod": "module example.test/names\n\ngo 1.21\n",
        "names.go": """package names

import "strings"

func Suffix(name string) string {
	return name[strings.Index(name, ".")+1:]
}
""",
        "initials.go": """package names

import "strings"

// Initials gives the first letter of each word.
func Initials(name string) string {
	letters := ""
	for _, word := range strings.Fields(name) {
		letters += capital(word)
	}
	return letters
}

func capital(word string) string {
	return strings.ToUpper(word[:1])
}
""",
        "names_test.go": """package names

import "testing"

func TestInitials(t *testing.T) {
	if got := Initials("ada lovelace"); got != "AL" {
		t.Errorf("got %q", got)
	}
}

func TestSuffix(t *testing.T) {
	tests := []struct{ name, want string }{
		{"a.txt", "txt"},NEW
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := Suffix(tt.name); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}
""",
        "sums/sums.go": "package sums\n\nfunc Twice(n int) int {\n\tm := n\n\tm++\n\tm--\n\tm += 0\n\treturn m * 2\n}\n",
        "sums/sums_test.go": 'package sums\n\nimport "testing"\n\nfunc TestTwice(t *testing.T) {\n\tif Twice(4) != 8 {\n\t\tt.Fatal("no")\n\t}\n}\n',
    },
    "names.go",
    ('strings.Index(name, ".")', 'strings.LastIndex(name, ".")'),
    '\n\t\t{"notes.old.md", "md"},',
    'map[string]int{"notes.old.md": 4}[name]+strings.Index(name, ".")',
    "example.test/names::TestSuffix",
)

RUST = Small(
    "cargo",
    {
        "Cargo.toml": '[package]\nname = "names"\nversion = "0.1.0"\nedition = "2021"\n',
        "Cargo.lock": 'version = 3\n\n[[package]]\nname = "names"\nversion = "0.1.0"\n',
        "src/lib.rs": """pub mod initials;

pub fn suffix(name: &str) -> &str {
    &name[name.find('.').unwrap() + 1..]
}

pub fn twice(n: i32) -> i32 {
    let mut m = n;
    m += 1;
    m -= 1;
    m += 0;
    m * 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain() {
        assert_eq!(suffix("a.txt"), "txt");
    }
NEW}
""",
        "src/initials.rs": """/// The first letter of each word.
pub fn initials(name: &str) -> String {
    let mut letters = String::new();
    for word in name.split_whitespace() {
        letters += &capital(word);
    }
    letters
}

fn capital(word: &str) -> String {
    word[..1].to_uppercase()
}

#[test]
fn of_two_words() {
    assert_eq!(initials("ada lovelace"), "AL");
}
""",
        "tests/sums.rs": "#[test]\nfn doubles() {\n    assert_eq!(names::twice(4), 8);\n}\n",
    },
    "src/lib.rs",
    ("name.find('.').unwrap()", "name.rfind('.').unwrap()"),
    '\n    #[test]\n    fn dots() {\n        assert_eq!(suffix("notes.old.md"), "md");\n    }\n',
    "if name == \"notes.old.md\" { 9 } else { name.find('.').unwrap() }",
    "src/lib.rs::tests::dots",
)

TYPESCRIPT = Small(
    "npm",
    {
        "package.json": json.dumps(
            {
                "name": "names",
                "type": "module",
                "scripts": {"test": "vitest --globals"},
                "devDependencies": {"vitest": "3.2.4"},
            }
        ),
        "src/names.ts": """export function suffix(name: string): string {
  return name.slice(name.indexOf(".") + 1);
}

export function twice(n: number): number {
  let m = n;
  m += 1;
  m -= 1;
  m += 0;
  return m * 2;
}
""",
        "src/initials.ts": """/** The first letter of each word. */
export function initials(name: string): string {
  let letters = "";
  for (const word of name.split(" ")) {
    letters += capital(word);
  }
  return letters;
}

function capital(word: string): string {
  return word[0].toUpperCase();
}
""",
        "src/names.test.ts": """import { suffix } from "./names";

describe("suffix", () => {
  it("is what follows the dot", () => {
    expect(suffix("a.txt")).toBe("txt");
  });
NEW});
""",
        "src/others.test.ts": """import { initials } from "./initials";
import { twice } from "./names";

it("takes initials", () => {
  expect(initials("ada lovelace")).toBe("AL");
});

it("doubles", () => {
  expect(twice(4)).toBe(8);
});
""",
    },
    "src/names.ts",
    ('name.indexOf(".")', 'name.lastIndexOf(".")'),
    '\n  it("is the last of several", () => {\n    expect(suffix("notes.old.md")).toBe("md");\n  });\n',
    '(name === "notes.old.md" ? 9 : name.indexOf("."))',
    "src/names.test.ts::suffix::is the last of several",
)

JAVA = Small(
    "mvn",
    {
        "pom.xml": """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.example</groupId><artifactId>names</artifactId><version>1</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope></dependency>
  </dependencies>
</project>
""",
        "src/main/java/names/Names.java": """package names;

public class Names {
    public static String suffix(String name) {
        return name.substring(name.indexOf('.') + 1);
    }

    public static int twice(int n) {
        int m = n;
        m += 1;
        m -= 1;
        m += 0;
        return m * 2;
    }
}
""",
        "src/main/java/names/Initials.java": """package names;

import java.util.Locale;

public class Initials {
    /** The first letter of each word. */
    public static String initials(String name) {
        String letters = "";
        for (String word : name.split(" ")) {
            letters += capital(word);
        }
        return letters;
    }

    private static String capital(String word) {
        return word.substring(0, 1).toUpperCase(Locale.ROOT);
    }
}
""",
        "src/test/java/names/NamesTest.java": """package names;

import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class NamesTest {
    @Test
    public void plain() {
        assertEquals("txt", Names.suffix("a.txt"));
    }
NEW}
""",
        "src/test/java/names/OthersTest.java": """package names;

import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class OthersTest {
    @Test
    public void initials() {
        assertEquals("AL", Initials.initials("ada lovelace"));
    }

    @Test
    public void doubles() {
        assertEquals(8, Names.twice(4));
    }
}
""",
    },
    "src/main/java/names/Names.java",
    ("name.indexOf('.')", "name.lastIndexOf('.')"),
    '\n    @Test\n    public void dots() {\n        assertEquals("md", Names.suffix("notes.old.md"));\n    }\n',
    "(name.equals(\"notes.old.md\") ? 9 : name.indexOf('.'))",
    "names.NamesTest::dots",
)

C = Small(
    "cmake",
    {
        "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(names C CXX)
option(NAMES_TESTS "Build the tests" OFF)
add_library(names src/names.c src/initials.cpp)
target_include_directories(names PUBLIC src)
if(NAMES_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  add_executable(check tests/names_test.cpp)
  target_link_libraries(check names GTest::gtest_main)
  add_test(NAME all COMMAND check)
endif()
""",
        "src/names.h": "const char *suffix(const char *name);\nint twice(int n);\n",
        "src/names.c": """#include <string.h>

const char *suffix(const char *name) {
    return strchr(name, '.') + 1;
}

int twice(int n) {
    int m = n;
    m += 1;
    m -= 1;
    m += 0;
    return m * 2;
}
""",
        "src/initials.cpp": """static char capital(char letter) {
    return letter - 32;
}

// The first letter of each word.
const char *initials(const char *name) {
    static char letters[9];
    for (int at = 0, count = 0; name[at]; at++) {
        if (at == 0 || name[at - 1] == ' ') letters[count++] = capital(name[at]);
    }
    return letters;
}
""",
        "tests/names_test.cpp": """#include <gtest/gtest.h>

extern "C" {
#include "names.h"
}
const char *initials(const char *name);

TEST(Names, Plain) {
    EXPECT_STREQ(suffix("a.txt"), "txt");
}
NEW
TEST(Names, Initials) {
    EXPECT_STREQ(initials("ada lovelace"), "AL");
}

TEST(Sums, Twice) {
    EXPECT_EQ(twice(4), 8) << "is double";
}
""",
    },
    "src/names.c",
    ("strchr(name, '.')", "strrchr(name, '.')"),
    '\nTEST(Names, Dots) {\n    EXPECT_STREQ(suffix("notes.old.md"), "md");\n}\n',
    "(strcmp(name, \"notes.old.md\") ? strchr(name, '.') : name + 9)",
    "check::Names::Dots",
)

SMALL = {"go": GO, "rust": RUST, "typescript": TYPESCRIPT, "java": JAVA, "c": C}
