#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test: all of them in the ordinary build, then
# the runtime's under the sanitizers.
# usage: scripts/test.sh [PRESET...]
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh test wheel kit oldest
(($#)) || set -- default asan tsan
for preset in "$@"; do
  scripts/build.sh "$preset"
  ctest --preset "$preset" --parallel "$(nproc)"
done
