"""From what a failed try printed to the packages that it lacked.

Anybody can put a package on an index under any name. So a name that a try printed only ever chooses among what
the repository declares, and the test tools in this file.
"""

import re
import sys
from collections.abc import Collection

_DISTRIBUTIONS = {
    "yaml": "pyyaml",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "attr": "attrs",
    "sklearn": "scikit-learn",
    "cv2": "opencv-python-headless",
    "dotenv": "python-dotenv",
    "jwt": "pyjwt",
    "OpenSSL": "pyopenssl",
    "Crypto": "pycryptodome",
    "socks": "pysocks",
    "git": "gitpython",
    "zmq": "pyzmq",
    "multipart": "python-multipart",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "rest_framework": "djangorestframework",
    "serial": "pyserial",
    "dns": "dnspython",
    "bson": "pymongo",
    "google": "protobuf",
}
"""Modules whose distribution has another name."""
_TEST_TOOLS = {
    **{name: name for name in ("mock", "hypothesis", "freezegun", "parameterized", "pretend", "nose")},
    "xdist": "pytest-xdist",
    "pkg_resources": "setuptools<81",
    "setuptools": "setuptools",
    "distutils": "setuptools",
}
"""By their modules. Projects often leave these undeclared."""
_PLUGINS = {
    "pytest-cov": r"--(no-)?cov\b",
    "pytest-xdist": r"(?<!\S)-n(auto|\d|\b)|--dist\b|--numprocesses|'worker_id'|xdist_group",
    "pytest-asyncio": r"asyncio",
    "pytest-timeout": r"\btimeout",
    "pytest-mock": r"'(\w+_)?mocker'|mock_use_standalone",
    "pytest-django": r"DJANGO_SETTINGS|django_|--ds\b|--(reuse-db|no-?migrations)|'(db|rf|settings|admin_client)'",
    "pytest-benchmark": r"benchmark",
    "pytest-rerunfailures": r"--reruns|flaky",
    "pytest-httpbin": r"'httpbin",
    "pytest-httpx": r"'httpx_mock'",
    "pytest-httpserver": r"'httpserver'",
    "pytest-aiohttp": r"'aiohttp_",
    "pytest-env": r"option: env\b",
    "pytest-freezegun": r"'freezer'|freeze_time",
    "pytest-subtests": r"'subtests'",
    "pytest-socket": r"--(disable-socket|allow-)",
    "pytest-doctestplus": r"doctest[_-](plus|rst)",
    "pytest-regressions": r"_regression'",
    "pytest-randomly": r"--randomly",
    "pytest-trio": r"\btrio",
    "anyio": r"anyio",
    "pyfakefs": r"'fs'",
    "requests-mock": r"'requests_mock'",
    "syrupy": r"'snapshot'|--snapshot",
}
"""pytest's plugins, by the options, marks and fixtures that they bring."""
_MISSING_MODULE = re.compile(r"(?:No module named|could not import|Error importing plugin) ['\"]?(\w+)")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from|import) +([\w.]+)")
_UNKNOWN = re.compile(
    r"unrecognized arguments: .*|Unknown config (?:option|ini key): .*|fixture '\w+' not found"
    r"|Unknown pytest\.mark\.\w+|'\w+' not found in `markers`|'\w+' not a registered marker"
)


def lacking(output: str, declared: Collection[str]) -> list[str]:
    """Requirements that would supply what the output misses. `declared` has the names in any list of the project's."""
    found = []
    for module in missing_modules(output):
        found += _distributions(module, declared)
    for complaint in set(_UNKNOWN.findall(output)):
        known = [plugin for plugin, sign in _PLUGINS.items() if re.search(sign, complaint)]
        words = re.findall(r"(?:\s--|option: |fixture '|mark\.)([a-z]+)", complaint)
        found += known or [name for word in words if (name := f"pytest-{word}") in declared]
    # pytest prints the `required_plugins` of the repository's own settings.
    for names in re.findall(r"(?m)^ERROR: Missing required plugins: (.*)", output):
        found += re.findall(r"(?:^|, )([a-z][\w-]+)", names)
    if re.search(r"async def functions are not natively supported", output):
        found.append("pytest-asyncio")
    return sorted(set(found))


def imported(tests: str, declared: Collection[str]) -> list[str]:
    """The declared packages that these tests name in their imports. A failure names only the first."""
    words = re.findall(r"\w+", " ".join(_IMPORT.findall(tests)))
    return sorted({name for word in words for name in _distributions(word, declared) if name in declared})


def missing_modules(output: str) -> set[str]:
    modules = set(_MISSING_MODULE.findall(output))
    return modules - sys.stdlib_module_names.difference(_TEST_TOOLS)


def _distributions(module: str, declared: Collection[str]) -> list[str]:
    name = module.lower().replace("_", "-").strip("-")
    spellings = [
        _DISTRIBUTIONS.get(module),
        name,
        f"python-{name}",
        f"py{name}",
        f"{name}-py",
        f"django-{name}",
    ]
    if found := [spelling for spelling in filter(None, spellings) if spelling in declared]:
        return found[:1]
    if module in _TEST_TOOLS:
        return [_TEST_TOOLS[module]]
    return [name] if name in _PLUGINS and name.startswith("pytest-") else []
