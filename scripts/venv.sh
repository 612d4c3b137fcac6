# Sourced by run.sh and test.sh: builds .venv when it is missing or stale, and puts it on PATH.

venv_bin() { [ -d .venv/Scripts ] && echo "$PWD/.venv/Scripts" || echo "$PWD/.venv/bin"; }

# A virtual environment holds absolute paths, so a moved one is of no use.
venv_works() { grep -qF "$PWD/.venv" .venv/pyvenv.cfg .venv/.installed 2>/dev/null && "$(venv_bin)/python" -c '' 2>/dev/null; }

# The path of each Python from 3.11 up, once.
pythons() {
  local name
  for name in ${PYTHON:-python3 python python3.13 python3.12 python3.11}; do
    "$name" -c 'import os, sys; sys.version_info < (3, 11) or print(os.path.realpath(sys.executable))' 2>/dev/null || true
  done | awk '!seen[$0]++'
}

# Installs the pins that don't match the pattern. It wants wheels, but for two packages of plain Python that have none,
# so that pip gives up at once where it would otherwise start compiling.
install_pins() {
  grep -Ev "$1" requirements.txt > .venv/pins.txt
  "$(venv_bin)/python" -m pip install --disable-pip-version-check --quiet --only-binary :all: \
    --no-binary antlr4-python3-runtime,liac-arff -r .venv/pins.txt -e . > .venv/install.log 2>&1
}

set_up_venv() {
  local left_out python all='^#' torch='^(#|torch==|stable_baselines3==|accelerate==|peft==)'
  venv_works && install_pins "$all" && return
  if [ -z "$(pythons)" ]; then
    echo "error: Evenhand needs Python 3.11 or later. Set PYTHON to its path." >&2
    return 2
  fi
  for left_out in "$all" "$torch"; do
    while read -r python; do
      "$python" -m venv --clear .venv < /dev/null && install_pins "$left_out" < /dev/null && return
    done < <(pythons)
  done
  tail -n 5 .venv/install.log >&2 || true
  echo "error: no Python here could install requirements.txt from wheels. Tried:" $(pythons) >&2
  echo "If pip can reach its index, install Python 3.11, 3.12 or 3.13, and set PYTHON to its path." >&2
  return 2
}

wanted="$(cat requirements.txt pyproject.toml | cksum) $PWD/.venv"
if [ "$(cat .venv/.installed 2>/dev/null)" != "$wanted" ] || ! venv_works; then
  echo "Setting up .venv, which takes a few minutes the first time." >&2
  set_up_venv
  echo "$wanted" > .venv/.installed
fi
PATH="$(venv_bin):$PATH"
export PATH DVC_NO_ANALYTICS=1
