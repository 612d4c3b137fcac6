# Sourced by run.sh and test.sh: builds .venv when it is missing or stale, and puts it on PATH.

find_python() {
  local name
  for name in ${PYTHON:-python3 python python3.13 python3.12 python3.11}; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "error: Evenhand needs Python 3.11 or later. Set PYTHON to its path." >&2
  return 2
}

venv_bin() { [ -d .venv/Scripts ] && echo "$PWD/.venv/Scripts" || echo "$PWD/.venv/bin"; }

# A virtual environment holds absolute paths, so a moved one is stale too.
wanted="$(cat requirements.txt pyproject.toml | cksum) $PWD"
if [ "$(cat .venv/.installed 2>/dev/null)" != "$wanted" ] || ! "$(venv_bin)/python" -c '' 2>/dev/null; then
  echo "Setting up .venv, which takes a few minutes the first time." >&2
  if ! grep -qF " $PWD" .venv/.installed 2>/dev/null || ! "$(venv_bin)/python" -c '' 2>/dev/null; then
    python="$(find_python)"
    "$python" -m venv --clear .venv
  fi
  "$(venv_bin)/python" -m pip install --disable-pip-version-check --quiet -r requirements.txt -e .
  echo "$wanted" > .venv/.installed
fi
PATH="$(venv_bin):$PATH"
export PATH DVC_NO_ANALYTICS=1
