#!/bin/sh
# Runs an nvcc command, and moves what ptxas reports from the build's output to OBJECT.ptxas.
# usage: keep-ptxas-report.sh COMMAND... -o OBJECT ...

for argument; do
  [ "${previous:-}" = -o ] && report=$argument.ptxas
  previous=$argument
done
"$@" 2>"$report"
status=$?
grep -v -e '^ptxas info' -e 'bytes stack frame' "$report" >&2
exit $status
