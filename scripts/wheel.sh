#!/usr/bin/env bash
# Writes self-contained wheels into dist/: one for Python 3.11, and one for 3.12 and later.
# usage: scripts/wheel.sh [--no-build] [3.11] [3.12]
set -euo pipefail
cd "$(dirname "$0")/.."

platform=manylinux_2_35_$(uname -m)
readonly platform most_bytes=$((50 << 20))

scripts/setup.sh build wheel
# The wheels take their objects from this build.
if [[ ${1:-} == --no-build ]]; then shift; else scripts/build.sh; fi
(($#)) || set -- 3.11 3.12

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p dist
for version; do
  case $version in
  3.11) python=.venv/bin/python ;;
  3.12) python=.venv-wheel/bin/python ;;
  *)
    echo "there is no wheel for '$version'; choose 3.11 or 3.12" >&2
    exit 1
    ;;
  esac
  scripts/reuse_objects.py --build build \
    "$python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch/plain" .
  # This bundles nothing. It fails if the wheel needs more of the system than its tag promises.
  PATH=$PWD/.venv-wheel/bin:$PATH auditwheel repair --plat "$platform" --only-plat \
    --exclude 'libcudart.so*' --exclude 'libnccl.so*' --exclude 'libmpi.so*' \
    --wheel-dir "$scratch/tagged" "$scratch"/plain/*.whl 2>"$scratch/log" ||
    { cat "$scratch/log" >&2 && exit 1; }

  wheel=$(echo "$scratch"/tagged/*.whl)
  bytes=$(stat --format=%s "$wheel")
  if ((bytes > most_bytes)); then
    echo "$(basename "$wheel") has $bytes bytes, but may have $most_bytes" >&2
    exit 1
  fi
  rm -f dist/shardroute-*-"cp${version/./}"-*.whl "$scratch"/plain/*
  mv "$wheel" dist/
  echo "dist/$(basename "$wheel"): $((bytes >> 20)) MiB"
done
