#!/usr/bin/env bash
# Installs Evenhand outside the checkout, from a wheel and then from a git URL, and runs a new project with each.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/venv.sh
checkout="$PWD"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

python -m venv "$scratch/venv"
PATH="$scratch/venv/bin:${PATH#*:}"
cd "$scratch"
pip() { python -m pip --disable-pip-version-check --quiet "$@"; }

new_project() {
  evenhand init "$1" --csv "$checkout/data/demo_loans/loans.csv" --label approved --sensitive sex ethnicity
  (cd "$1" && dvc repro --quiet && grep -q "Tabular classifier" plots/report.html)
}

pip wheel --no-deps --wheel-dir dist "$checkout"
pip install --no-compile --constraint "$checkout/requirements.txt" dist/*.whl
python -c 'import importlib.util, sys; sys.exit("torch came with the plain install" if importlib.util.find_spec("torch") else 0)'
new_project from_wheel
pip install --no-compile --constraint "$checkout/requirements.txt" "$(echo dist/*.whl)[export]"
(cd from_wheel && evenhand export --model models/tabular/reweighted --out model.onnx | grep "audited rows")

pip install --no-deps --force-reinstall "git+file://$checkout"
new_project from_git
echo "The wheel and the git URL both work."
