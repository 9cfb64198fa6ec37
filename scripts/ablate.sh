#!/usr/bin/env bash
# Usage: ablate.sh DEV OUT DATA_OPTIONS...
# The ablations of docs/results.md. DATA_OPTIONS are those of `carfluent train`. Resumes.
set -euo pipefail
dev=$1 out=$2
shift 2

while read -r name variant; do
    echo "== $name"
    # shellcheck disable=SC2086
    [[ -d $out/$name/model ]] || carfluent train --from shipped --detector-steps 0 --part-steps 0 \
        --graph-crops 6000 --svm-templates --out "$out/$name" $variant "$@" </dev/null
    python "$(dirname "$0")/measure.py" "$dev" --model "$out/$name/model" --threads 1 \
        --only photos --only parts --only street_cars --only swings </dev/null
done <<'VARIANTS'
whole
hog --features hog
no-deformation --without deformation
no-motion --without motion
no-hmm --without hmm
no-view-loss --without view-loss
no-status-loss --without status-loss
VARIANTS
