#!/usr/bin/env bash
# Checks the CUDA backend on real GPUs. That machine needs nvcc, g++, CMake and NCCL, but neither
# MLIR nor a network.
#
# usage: scripts/gpu-check.sh prepare   on a development machine: gathers what the other lacks into
#                                       build-gpu-kit/, which is copied there with the sources
#        scripts/gpu-check.sh           on the GPU machine: builds, tests and times
#
# NCCL_ROOT may name the folder with NCCL's include/ and lib/, and JOBS the parallel compilations.
# The status is 0 if every step passed, 77 if there is no GPU, and otherwise 1.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly kit=$PWD/build-gpu-kit build=$PWD/build-gpu skipped=77
readonly jobs=${JOBS:-$(nproc)}
summary=()
failed=0

prepare() {
  local source
  mkdir -p "$kit"
  for source in /usr/include/dlpack /usr/src/googletest; do
    if [[ ! -d $source ]]; then
      echo "$source is missing; run scripts/setup.sh first" >&2
      exit 1
    fi
    cp -rL "$source" "$kit/"
  done
  scripts/build.sh default AheadOfTime_mpi AheadOfTime_cuda
  cp -r build/test/Runtime/AheadOfTime/{mpi,cuda} "$kit/"
  echo "Copy this tree, with $(basename "$kit")/, to the GPU machine, and run scripts/gpu-check.sh."
}

# Runs a command with its output in the log, and shows the log's end if it fails.
quietly() {
  "$@" >>"$build/build.log" 2>&1 && return
  tail -n 40 "$build/build.log" >&2
  echo "FAILED: $*" >&2
  exit 1
}

nccl_wheel() {
  python3 -c 'import nvidia.nccl; print(list(nvidia.nccl.__path__)[0])' 2>/dev/null
}

build_runtime() {
  local mpi=OFF nccl=${NCCL_ROOT:-$(nccl_wheel || true)} from_kit=()
  mkdir -p "$build"
  : >"$build/build.log"
  if [[ -d $kit ]]; then
    quietly cmake -S "$kit/googletest" -B "$build/googletest" -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_INSTALL_PREFIX="$build/prefix" -DCMAKE_INSTALL_LIBDIR=lib
    quietly cmake --build "$build/googletest" --parallel "$jobs" --target install
    from_kit=(-DGTest_DIR="$build/prefix/lib/cmake/GTest" -DDLPACK_INCLUDE_DIR="$kit"
      -DSHARDROUTE_PREPARED_OBJECTS="$kit")
  fi
  # The tests start MPI with Open MPI's flags.
  if command -v ompi_info >/dev/null && mpicxx -E -x c++ -include mpi.h /dev/null &>/dev/null; then
    mpi=ON
  fi
  quietly cmake -S . -B "$build" -DCMAKE_BUILD_TYPE=Release -DSHARDROUTE_COMPILER=OFF \
    -DSHARDROUTE_CUDA=ON -DSHARDROUTE_MPI=$mpi -DSHARDROUTE_NCCL_ROOT="$nccl" \
    -UNCCL_INCLUDE_DIR -UNCCL_LIBRARY "${from_kit[@]}"
  targets=(conformance-cuda conformance-cuda-processes cuda-kernels-benchmark)
  [[ $mpi == OFF ]] || targets+=(cuda-mpi-test)
  quietly cmake --build "$build" --parallel "$jobs" --target "${targets[@]}"
  grep '^NCCL_LIBRARY:' "$build/CMakeCache.txt" | sed 's/.*=/NCCL: /'
}

# usage: step NAME DESCRIPTION COMMAND...
# Keeps the output in NAME.log, and goes on after a failure, since time on a GPU is scarce.
step() {
  local log=$build/$1.log description=$2 status=0 outcome tests_skipped
  shift 2
  echo "== $description"
  timeout --kill-after=10 1200 "$@" 2>&1 </dev/null | tee "$log" || status=$?
  tests_skipped=$(sed -n 's/^\[  SKIPPED \] \([0-9]\+ tests\?\).*/\1/p' "$log" | tail -n 1)
  if ((status == skipped)) || grep -q '\*\*\*Skipped' "$log"; then
    outcome=skipped
  elif ((status == 0)); then
    outcome="passed${tests_skipped:+, with $tests_skipped skipped in whole or in part}"
  else
    outcome="FAILED with status $status; see $log"
    failed=1
  fi
  summary+=("$description: $outcome")
}

time_kernels() {
  step benchmark "kernel timings" "$build/bin/cuda-kernels-benchmark"
  grep -E '^(kernel|[a-z+]+ +(uniform|hot)) ' "$build/benchmark.log" >"$build/timings.txt" ||
    return 0
  summary+=("$(awk '$1 == "take" && $2 == "uniform" && $3 == 512 { share = $7 } END {
    print "gather of 512-byte rows: " (share ? share : "no share") " of copy bandwidth (goal: 85%)"
  }' "$build/timings.txt")")
  if python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
    step torch "timings beside PyTorch" python3 benchmarks/cuda/beside_torch.py "$build/timings.txt"
  else
    summary+=("timings beside PyTorch: skipped, since python3 has no PyTorch with CUDA")
  fi
}

check() {
  # Where the compiler is at hand, the kit is kept up to date with the sources.
  if [[ -x build/bin/shard-run ]] && command -v llvm-config-22 >/dev/null; then
    prepare
  fi
  local probe=0 ctest=(ctest --test-dir "$build" --output-on-failure --no-tests=error)
  export NCCL_SOCKET_IFNAME=lo NCCL_DEBUG=${NCCL_DEBUG:-WARN}
  echo "== building in $build"
  build_runtime
  step spills "no register spills" "${ctest[@]}" -R cuda-no-spills

  timeout 300 "$build/bin/conformance-cuda" --gtest_list_tests >"$build/probe.log" || probe=$?
  if ((probe == skipped)); then
    summary+=("everything on a GPU: $(cat "$build/probe.log")")
  else
    nvidia-smi --query-gpu=index,name,driver_version --format=csv || true
    step threads "conformance with a GPU per thread, up to as many ranks as there are GPUs" \
      "$build/bin/conformance-cuda" --gtest_filter='-AheadOfTime.*'
    if grep -q AheadOfTime "$build/probe.log"; then
      step objects "programs compiled ahead of time, with PTX kernels, eagerly and by graph replay" \
        "$build/bin/conformance-cuda" --gtest_filter='AheadOfTime.*'
    else
      summary+=("programs compiled ahead of time: skipped, since 'prepare' was not run")
    fi
    if build/bin/shard-run --help &>/dev/null; then
      step generated "every kind of generated kernel, against numpy" /usr/bin/python3 -B -m pytest \
        -q -p no:cacheprovider test/Execution/test_kernels.py --backend=cuda
    else
      summary+=("every kind of generated kernel: skipped, since build/bin/shard-run does not run")
    fi
    if PYTHONPATH=build/python .venv/bin/python -c 'import shardroute.torch' &>/dev/null; then
      step pytorch "PyTorch's ops on CUDA tensors" env PYTHONPATH="$PWD/build/python" \
        .venv/bin/python -B -m pytest -q -p no:cacheprovider test/Python -k test_gpus
    else
      summary+=("PyTorch's ops on CUDA tensors: skipped, since scripts/test.sh has not run here")
    fi
    step processes "conformance on five processes, which share GPUs over loopback if they must" \
      "$build/bin/conformance-cuda-processes" --gtest_filter='-Route.*:Sort.*:Rows.*:Accumulate.*'
    if [[ ${targets[*]} == *cuda-mpi-test* ]]; then
      step mpi "a GPU for each of two MPI processes" "${ctest[@]}" -R '^cuda-mpi$'
    else
      summary+=("a GPU for each of two MPI processes: skipped, since Open MPI was not found")
    fi
    time_kernels
  fi

  echo "== summary"
  printf '%s\n' "${summary[@]}"
  ((failed == 0)) || exit 1
  ((probe != skipped)) || exit $skipped
}

case ${1:-check} in
prepare) prepare ;;
check) check ;;
*)
  echo "unknown argument '$1'; give none, or prepare" >&2
  exit 1
  ;;
esac
