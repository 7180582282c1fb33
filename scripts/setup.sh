#!/usr/bin/env bash
# Installs what a Debian machine lacks. The other scripts call this themselves.
# usage: scripts/setup.sh [build] [test] [lint] [wheel] [kit] [oldest]
set -euo pipefail
cd "$(dirname "$0")/.."

install_packages() {
  local missing=() package as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian. Install the equivalents of: ${missing[*]}" >&2
    echo "Then run: cmake --workflow --preset default" >&2
    exit 1
  fi
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs scripts/PURPOSE-requirements.txt into a virtual environment.
install_requirements() {
  local environment=$1 name=$2-requirements.txt python=${3:-/usr/bin/python3}
  cmp -s "scripts/$name" "$environment/$name" && return 0
  echo "Installing scripts/$name into $environment"
  "$python" -m venv "$environment"
  "$environment/bin/pip" install --quiet -r "scripts/$name"
  cp "scripts/$name" "$environment/$name"
}

# Debian 12 has only Python 3.11, so this links the machine's 3.12 or takes conda-forge's.
install_python312() {
  [[ -x $python312 ]] && return 0
  local found
  if found=$(python3.12 -c 'import sys; print(sys.executable)' 2>/dev/null); then
    mkdir -p "$(dirname "$python312")"
    ln -sf "$found" "$python312"
  elif command -v micromamba >/dev/null; then
    echo "Installing Python 3.12 into ${python312%/bin/*}"
    micromamba create --quiet --yes --prefix "$PWD/${python312%/bin/*}" -c conda-forge python=3.12
  else
    echo "This needs python3.12 with its headers on the PATH, or micromamba to install it." >&2
    exit 1
  fi
}
readonly python312=.venv-python312/bin/python3.12

for purpose in "${@:-build}"; do
  case $purpose in
  build)
    install_packages ccache clang-22 cmake g++ libclang-rt-22-dev libdlpack-dev libgmock-dev \
      libgtest-dev libmlir-22-dev libopenblas-pthread-dev libopenmpi-dev lld-22 llvm-22-dev \
      llvm-22-tools mlir-22-tools ninja-build openmpi-bin python3 python3-dev python3-numpy \
      python3-pytest python3-venv
    install_requirements .venv build
    ;;
  test)
    install_packages git iproute2 python3-venv
    install_requirements .venv test
    ;;
  lint)
    install_packages clang-format-22 clang-tidy-22 git python3-venv
    install_requirements .venv-lint lint
    ;;
  wheel)
    install_packages libzstd-dev
    install_python312
    install_requirements .venv-wheel wheel "$python312"
    ;;
  kit)
    install_python312
    install_requirements .venv-kit kit "$python312"
    ;;
  oldest)
    install_requirements .venv-oldest oldest
    ;;
  *)
    echo "unknown purpose '$purpose'; choose build, test, lint, wheel, kit or oldest" >&2
    exit 1
    ;;
  esac
done
