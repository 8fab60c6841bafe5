"""The JDK, Maven and Gradle."""

import os
from pathlib import Path
from posixpath import dirname
from xml.etree import ElementTree

from tribranch.errors import UsageError
from tribranch.languages.registries import FOLDER, RegistrySettings
from tribranch.languages.toolchain import OutageSigns, Tool, Toolchain
from tribranch.repo.tree import Tree, as_glob, matching
from tribranch.task.runtime import Runtime

GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_SETTINGS = f"{FOLDER}/maven.xml"
_TRUSTED = "/etc/ssl/certs/java/cacerts"
# A JDK that was fetched knows only the public certificates.
_BEFORE_SETUP = f"""\
[ ! -e {_TRUSTED} ] || export JAVA_TOOL_OPTIONS="-Djavax.net.ssl.trustStore={_TRUSTED} ${{JAVA_TOOL_OPTIONS-}}"
[ ! -e {_SETTINGS} ] || mvn() {{ command mvn --settings {_SETTINGS} "$@"; }}"""


class JavaToolchain(Toolchain):
    tools = (
        Tool(
            "java", ("openjdk",), r"javac -version 2>&1 | sed -n 's/^javac \(1\.\)\?//p'", "21", precision=1
        ),
        Tool("maven", ("maven",), "mvn --batch-mode --version 2>&1 | grep -o 'Maven .*'", "3.9"),
        Tool("gradle", ("gradle",), "gradle --version | grep '^Gradle'", "8", precision=1),
    )
    etc = ("java*", "maven")
    setup_inputs = ("pom.xml", *GRADLE_FILES)
    compiled_suffixes = (".class",)
    outage_signs = OutageSigns(
        before_status=("status code:? ", "status: "),
        unreached=("Unknown host", "UnknownHostException", "Premature end of Content-Length"),
    )

    def registry_settings(self) -> RegistrySettings:
        """The user's mirrors and proxies, and the logins there. Any other login is for publishing."""
        path = Path.home() / ".m2/settings.xml"
        if not os.path.isfile(path):
            return RegistrySettings()
        try:
            given = ElementTree.parse(path)
        except ElementTree.ParseError as error:
            raise UsageError(f"Maven's {path} is not XML: {error}.") from None
        mirrors = [mirror.findtext("{*}id") for mirror in given.iterfind(".//{*}mirror")]
        kept = ElementTree.Element("settings")
        kept.extend([*given.iterfind("{*}mirrors"), *given.iterfind("{*}proxies")])
        servers = (server for server in given.iterfind(".//{*}server") if server.findtext("{*}id") in mirrors)
        ElementTree.SubElement(kept, "servers").extend(servers)
        for element in kept.iter():
            element.tag = element.tag.rpartition("}")[2]
        passwords = [password.text or "" for password in kept.iter("password")]
        return RegistrySettings(files={_SETTINGS: ElementTree.tostring(kept, "unicode")}, tokens=passwords)

    def before_setup(self, runtime: Runtime) -> str:
        return _BEFORE_SETUP if "java" in runtime.tools else ""

    def products(self, tree: Tree) -> list[str]:
        found = []
        for manifests, folders in ((["pom.xml"], ["target"]), (GRADLE_FILES, ["build", ".gradle"])):
            for module in sorted(set(map(dirname, matching(tree, manifests)))):
                found += [as_glob(f"/{module}/{folder}/").replace("//", "/") for folder in folders]
        return found
