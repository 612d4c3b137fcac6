#!/usr/bin/env bash
# Sets up .venv if needed and runs the pipeline. Arguments go to `dvc repro`.
set -euo pipefail
cd "$(dirname "$0")"
source scripts/venv.sh

# DVC needs a repository, which a downloaded archive is not.
git rev-parse --git-dir >/dev/null 2>&1 || git init --quiet

# DVC exits with 255 whatever failed, so a stage leaves its own status here.
EVENHAND_STATUS_FILE="$(mktemp)"
export EVENHAND_STATUS_FILE
trap 'rm -f "$EVENHAND_STATUS_FILE"' EXIT

# Without torch, as on an Intel Mac, only the tracks that need none are run, unless a stage was named.
if ! python -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'; then
  echo "torch could not be installed, so the recommender, text and language-model tracks can't run. To try again, delete .venv." >&2
  printf '%s\n' "$@" | grep -q '^[^-]' || set -- "$@" tabular_page simulate_page
fi

status=0
python -m stages.check
# One track's failure, such as an unreachable model hub, must not stop the others.
dvc repro --keep-going "$@" || status=$?
[ -s "$EVENHAND_STATUS_FILE" ] && status="$(cat "$EVENHAND_STATUS_FILE")"

# 1 and 3 are the gate's verdicts, which come after the report is written.
case "$status" in
  0) python -m stages.summary ;;
  1 | 3) if [ -s "$EVENHAND_STATUS_FILE" ]; then python -m stages.summary; fi ;;
  *) echo "Not every stage finished. Tracks that did have their own pages: plots/TRACK/report.html" >&2 ;;
esac
exit "$status"
