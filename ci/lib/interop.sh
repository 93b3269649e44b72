# shellcheck shell=bash
# Helpers for the checks of libfabcoll and libfabcoll_mpi.so. Source it in place of common.sh.
# shellcheck source=ci/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# enter_with_prefix dev|release: installs fabcoll in $PREFIX, and changes to an empty folder outside
# the checkout. If INSTALLED names a prefix that interop/install has filled, that one is used instead.
enter_with_prefix() {
  need_rust
  need_libfabric
  need_debian gfortran pkg-config
  make_scratch
  PREFIX=$(realpath -m "${INSTALLED:-$SCRATCH/prefix}")
  if [[ -z ${INSTALLED-} && $1 == release ]]; then
    interop/install --prefix "$PREFIX"
  elif [[ -z ${INSTALLED-} ]]; then
    # These are the features that ci/test builds with, so little is left to compile.
    cargo build --quiet --workspace --all-targets
    interop/install --prefix "$PREFIX" --from "$TARGET/debug"
  fi
  export PATH=$PREFIX/bin:$PATH PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig
  # shellcheck disable=SC2034  # for the scripts that source this one
  PRELOAD=LD_PRELOAD=$PREFIX/lib/libfabcoll_mpi.so
  mkdir "$SCRATCH/work"
  cd "$SCRATCH/work"
}

# succeeds COMMAND [ARG...]: runs it for a bounded time, with all its output in the file `output`.
succeeds() {
  local status=0
  timeout --kill-after 10 "${TIME_LIMIT:-180}" "$@" >output 2>&1 </dev/null || status=$?
  ((status == 0)) || die_with_output "status $status from: $*"
}

# on_hosts PEER HOSTS RANKS PROGRAM [ARG...]: the same for a job under ci/hosts/peer-run.
on_hosts() { succeeds "$ROOT/ci/hosts/testbed" --hosts "$2" -- "$ROOT/ci/hosts/peer-run" "$@"; }

# printed PATTERN: requires a line of `output` to match an extended regular expression.
printed() { grep -Eq -- "$1" output || die_with_output "no line of the output matches: $1"; }

die_with_output() {
  tail -n 60 output >&2
  die "$@"
}

# report_is_as_expected: requires a line of FABCOLL_REPORT for each that the program wrote as "expect: ...".
report_is_as_expected() {
  local line
  printed '^finished$'
  printed '^expect: '
  while read -r line; do printed "^fabcoll: $line( |\$)"; done < <(sed -n 's/^expect: //p' output)
}
