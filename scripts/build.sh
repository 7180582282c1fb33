#!/usr/bin/env bash
# Installs what is missing, and builds a preset of CMakePresets.json.
# usage: scripts/build.sh [PRESET [TARGET...]]
set -euo pipefail
cd "$(dirname "$0")/.."

preset=${1:-default}
scripts/setup.sh build
cmake --preset "$preset" --log-level=WARNING >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)" ${2:+--target "${@:2}"}
