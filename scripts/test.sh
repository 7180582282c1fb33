#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests: those of the ordinary build, and then the
# runtime's under the sanitizers. --long runs the rest instead: the GPU kit and its rehearsal, the
# wheel beside PyTorch for CUDA, 1,000 random JAX functions, JAX's tests on the other backends, and
# the CUDA model under ThreadSanitizer.
# usage: scripts/test.sh [--long | PRESET...]
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh test wheel oldest
if [[ ${1:-} == --long ]]; then
  scripts/setup.sh kit
  scripts/build.sh
  ctest --preset long --parallel "$(nproc)"
  set -- tsan-cuda
fi
(($#)) || set -- default asan tsan
for preset in "$@"; do
  scripts/build.sh "$preset"
  ctest --preset "$preset" --parallel "$(nproc)"
done
