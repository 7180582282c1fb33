#!/usr/bin/env bash
# Installs what is missing, builds, gathers the corners of a mesh on 4 ranks, checks the result,
# and shows what moved.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/build.sh default shard-run shard-opt
/usr/bin/python3 examples/mesh_gather/corners.py build/bin/shard-run 4
