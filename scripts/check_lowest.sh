#!/usr/bin/env bash
# Tests the plain install at the lowest version of each library that pyproject.toml allows. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/venv.sh
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

python - > "$scratch/lowest.txt" <<'PYTHON'
import pathlib, tomllib
for requirement in tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]:
    print(requirement.replace(">=", "=="))
PYTHON
python -m venv "$scratch/venv"
PATH="$scratch/venv/bin:${PATH#*:}"
python -m pip install --disable-pip-version-check --quiet --no-compile -r "$scratch/lowest.txt" -e '.[formats]' \
  hypothesis lightgbm openpyxl polars pytest pytest-xdist pyyaml statsmodels

# scikit-learn 1.6 has no temperature scaling, and its check of weights gives the two fits different labels.
# Its default scorer routes no metadata through a pipeline.
OMP_NUM_THREADS=1 python -m pytest --quiet --numprocesses 2 \
  -k 'not temperature and not sample_weight_equivalence and not routed_twice' \
  tests/data tests/fairness tests/tabular tests/mitigate tests/core/test_storage.py \
  tests/cli/test_commands.py tests/project/test_init.py tests/raters/test_reading.py tests/stored/test_raters.py \
  --ignore tests/fairness/stats/test_coverage.py "$@"
