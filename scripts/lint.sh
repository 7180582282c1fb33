#!/usr/bin/env bash
# Checks formatting, and runs clang-tidy, ruff and mypy. clang-tidy is slow, so it sees only the
# source files that differ from HEAD, unless --all is given.
# usage: scripts/lint.sh [--all] [--no-build]
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh lint test # mypy reads the types of PyTorch
# For the generated headers and compile_commands.json.
[[ $* == *--no-build* ]] || scripts/build.sh >/dev/null

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

files '*.c' '*.cpp' '*.h' '*.cu' '*.cuh' | xargs clang-format-22 --dry-run -Werror

.venv-lint/bin/ruff format --check --quiet
.venv-lint/bin/ruff check --quiet
.venv-lint/bin/mypy

if [[ $* == *--all* ]]; then
  sources=$(files '*.c' '*.cpp' '*.cu')
else
  sources=$(git diff --name-only --diff-filter=d HEAD -- '*.c' '*.cpp' '*.cu'
    git ls-files --others --exclude-standard -- '*.c' '*.cpp' '*.cu')
fi
# shellcheck disable=SC2086 # No path in the project has a space.
/usr/bin/python3 scripts/tidy.py build $sources
echo "lint: clean"
