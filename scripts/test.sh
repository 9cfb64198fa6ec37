#!/usr/bin/env bash
# Lint, types and all tests, in two halves that run side by side on a core each.
set -eo pipefail
cd "$(dirname "$0")/.."
. scripts/env.sh
export OMP_NUM_THREADS=1
offline=(test/cli test/learning test/mining test/runtime test/synth)

ruff check .
ruff format --check .
lint-imports

log=$(mktemp)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -f "$log"' EXIT
pytest -p no:cacheprovider "${offline[@]}" >"$log" 2>&1 &
status=0
mypy || status=1
pytest "${offline[@]/#/--ignore=}" || status=1
wait $! || status=1
cat "$log"
exit $status
