"""From what a failed try printed to the packages that it lacked."""

import re
import sys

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
    "pkg_resources": "setuptools<81",
    "distutils": "setuptools",
    "multipart": "python-multipart",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "rest_framework": "djangorestframework",
    "serial": "pyserial",
    "dns": "dnspython",
    "bson": "pymongo",
    "xdist": "pytest-xdist",
    "google": "protobuf",
}
"""Modules whose distribution has another name."""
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
_UNKNOWN = re.compile(
    r"unrecognized arguments: .*|Unknown config (?:option|ini key): .*|fixture '\w+' not found"
    r"|Unknown pytest\.mark\.\w+|'\w+' not found in `markers`|'\w+' not a registered marker"
)


def lacking(output: str, declared: set[str]) -> list[str]:
    """Requirements that would supply what the output misses. `declared` has the names in any list of the project's."""
    found = [
        _distribution(module, declared)
        for module in _MISSING_MODULE.findall(output)
        if _is_installable(module)
    ]
    for complaint in set(_UNKNOWN.findall(output)):
        known = [plugin for plugin, sign in _PLUGINS.items() if re.search(sign, complaint)]
        guessed = [
            f"pytest-{word}" for word in re.findall(r"(?:\s--|option: |fixture '|mark\.)([a-z]+)", complaint)
        ]
        found += known or [name for name in guessed if name in declared] or guessed[: " --" in complaint]
    for names in re.findall(r"Missing required plugins: (.*)", output):
        found += re.findall(r"[a-z][\w-]+", names)
    if re.search(r"async def functions are not natively supported", output):
        found.append("pytest-asyncio")
    return sorted(set(found))


def _is_installable(module: str) -> bool:
    return module in _DISTRIBUTIONS or (module not in sys.stdlib_module_names and module[0].isalpha())


def _distribution(module: str, declared: set[str]) -> str:
    name = module.lower().replace("_", "-")
    spellings = (name, f"python-{name}", f"py{name}", f"{name}-py", f"django-{name}")
    return _DISTRIBUTIONS.get(module) or next((found for found in spellings if found in declared), name)
