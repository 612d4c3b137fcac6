#!/usr/bin/env bash
# Sets up .venv if needed and runs every check. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
source scripts/venv.sh

ruff check .
ruff format --check --quiet .
mypy
lint-imports
OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder "$@"
