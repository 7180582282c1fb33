#!/usr/bin/env bash
# Makes and runs the kit that checks ShardRoute on a GPU. docs/gpu-check.md describes it.
#
# usage: scripts/gpu-check.sh prepare    makes build-gpu-kit/, which is all that the GPU's machine needs
#        scripts/gpu-check.sh rehearse   makes it, and runs it here on the CPU
#        scripts/gpu-check.sh [ARGUMENT...]   the same as build-gpu-kit/check
#        scripts/gpu-check.sh pack       the last part of prepare, for a wheel that is in dist/
set -euo pipefail
cd "$(dirname "$0")/.."

readonly kit=build-gpu-kit programs=build/test/GpuKit/bin most_bytes=$((56 << 20))

pack() {
  if [[ ! -d $programs ]]; then
    echo "The kit needs a build with the CUDA backend, but build/ has none." >&2
    exit 1
  fi
  rm -rf $kit
  mkdir $kit
  cp dist/shardroute-*-cp312-abi3-*.whl test/GpuKit/{native,scenes,steps,tasks}.py $kit
  install test/GpuKit/check.py $kit/check
  cp -r $programs $kit/bin
  cp --parents benchmarks/cuda/*.py examples/mesh_gather/*.{mlir,py} examples/{dlrm,mesh_graph_net}/*.py \
    test/Python/torch_ranks/*.py \
    test/Execution/{,random_programs/}*.py $kit
  # shellcheck disable=SC2016 # These are Markdown's fences.
  sed -n '/^```python$/,/^```$/{/^```/!p}' README.md >$kit/lookup.py

  local bytes
  bytes=$(du --summarize --bytes $kit | cut -f1)
  if ((bytes > most_bytes)); then
    echo "$kit has $bytes bytes, but may have $most_bytes" >&2
    exit 1
  fi
  echo "$kit: $((bytes >> 20)) MiB. On the GPU's machine, run: $kit/check --logs FOLDER"
}

case ${1:-} in
pack) pack ;;
prepare)
  scripts/wheel.sh 3.12
  pack
  ;;
rehearse)
  scripts/gpu-check.sh prepare
  scripts/setup.sh kit
  exec .venv-kit/bin/python $kit/check --rehearse --logs build/gpu-check-logs "${@:2}"
  ;;
*)
  if [[ ! -x $kit/check ]]; then
    echo "There is no $kit. Run 'scripts/gpu-check.sh prepare' on a machine that can build." >&2
    exit 1
  fi
  exec $kit/check "$@"
  ;;
esac
