#!/usr/bin/env bash
# Let the new environment import the plumelab that runs the workflow, after its own packages.
set -euo pipefail
packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
printf '%s\n' "$PLUMELAB_PARENT" >"$packages/plumelab.pth"
