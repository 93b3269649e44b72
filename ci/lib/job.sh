# shellcheck shell=bash
# Helpers for the checks that start jobs of `fabcoll check`. It includes common.sh.
# shellcheck source=ci/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

export FABCOLL=$TARGET/debug/fabcoll

need_fabcoll() {
  need_rust
  need_libfabric
  # With --workspace the features are those of ci/test, so nothing is built twice.
  cargo build --quiet --workspace --bin fabcoll
}

# enter_testbed HOSTS: starts the calling script again beside test hosts, with the argument "inside".
enter_testbed() {
  need_testbed
  exec ci/hosts/testbed --hosts "$1" -- "$ROOT/ci/checks/${0##*/}" inside </dev/null
}

# expect ok|error PATTERN COMMAND...: the command must end that way within two minutes, and print
# a line that matches the extended regular expression. What it printed is left in OUTPUT.
expect() {
  local wanted=$1 pattern=$2 outcome=ok
  shift 2
  OUTPUT=$(timeout --kill-after 5 120 "$@" 2>&1 </dev/null) || outcome=$?
  case $outcome in
    ok) ;;
    124 | 137) outcome="a hang" ;;
    *) outcome=error ;;
  esac
  [[ $outcome == "$wanted" ]] && grep -Em 1 -- "$pattern" <<<"$OUTPUT" && return
  printf '%s\nwanted %s and /%s/, but got %s: %s\n' "$OUTPUT" "$wanted" "$pattern" "$outcome" "$*" >&2
  return 1
}

milliseconds() { date +%s%3N; }

# eventually SECONDS COMMAND...: repeats the command until it succeeds.
eventually() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}
