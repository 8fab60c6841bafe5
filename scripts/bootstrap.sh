# Sourced by the Makefile: installs what is missing, says so, and puts .venv on PATH.
# With EXTRAS=all, the optional dependencies are installed too. PYTHON names the Python of a new .venv.
set -e

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

if [ "$(uname)" = Linux ] && ! command -v bwrap >/dev/null; then
  echo "Installing bubblewrap, the embedded sandbox." >&2
  if command -v apt-get >/dev/null; then as_root apt-get update -qq && as_root apt-get install -y -qq bubblewrap
  elif command -v dnf >/dev/null; then as_root dnf install -y bubblewrap
  else as_root pacman -S --noconfirm bubblewrap
  fi >&2
fi

PATH="$PWD/.venv/bin:$PATH:$PWD/.ci/tools/uv/bin"
if ! uv --version >/dev/null 2>&1; then
  echo "Installing uv into .ci/tools/uv." >&2
  python3 -m pip install -q --target .ci/tools/uv -c constraints.txt uv 2>/dev/null || {
    python3 -m venv .ci/tools/uv && .ci/tools/uv/bin/pip install -q -c constraints.txt uv
  }
  # A version manager's stand-in for uv may come earlier on PATH.
  PATH="$PWD/.venv/bin:$PWD/.ci/tools/uv/bin:$PATH"
fi

stamp=".venv/installed-${EXTRAS:-core}-$(cat pyproject.toml constraints.txt | cksum | cut -d ' ' -f 1)"
if [ ! -e "$stamp" ]; then
  echo "Installing Tribranch and its dependencies into .venv." >&2
  [ -e .venv/bin/python ] || uv venv -q ${PYTHON:+-p "$PYTHON"} .venv
  uv pip install -q -p .venv --compile-bytecode -c constraints.txt --group dev -e . -r pyproject.toml \
    ${EXTRAS:+--all-extras --group browser}
  touch "$stamp"
fi
# Where Python writes no bytecode, each program that a test starts would compile the source again.
python -m compileall -q src
export PATH
