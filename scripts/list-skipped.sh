#!/usr/bin/env bash
# Runs tests, and then repeats what they said that they lacked, which is otherwise lost among their lines.
set -uo pipefail

log="$(mktemp)"
trap 'rm -f "$log"' EXIT
"$@" 2> >(tee "$log" >&2)
code=$?
if grep -q 'skipped: ' "$log"; then
  printf '\nSome tests, or parts of them, could not run here. Each line gives how many, and why:\n'
  grep -o 'skipped: .*' "$log" | cut -d ' ' -f 2- | sort | uniq -c
fi
exit "$code"
