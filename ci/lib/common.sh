# shellcheck shell=bash
# Helpers for the scripts in ci/. Sourcing this file turns on strict mode and changes to the
# repository's root. Each need_* function does nothing, and needs no root, once its goal is met.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Holds everything that is not installed system-wide, one prefix per folder.
PEERS=${PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/fabcoll-peers}
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
export ROOT PEERS TARGET
cd "$ROOT"

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# skip REASON: ends a check that cannot run here. Under CI=true that is a failure.
skip() {
  [[ ${CI-} != true ]] || die "cannot run: $*"
  say "${0##*/} skipped: $*"
  exit 0
}

# need_command NAME REMEDY
need_command() { command -v "$1" >/dev/null || die "$1 is not installed; $2"; }

# need_debian PACKAGE...: installs those that are missing, through sudo unless run by root.
need_debian() {
  if ! command -v apt-get >/dev/null; then
    say "no apt-get here; assuming the equivalents of these Debian packages: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    need_command sudo "have root run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# need_prefix NAME INSTALLER [ARG...]: runs INSTALLER PREFIX ARG... unless it has succeeded with
# those arguments before, so an interrupted installation is repeated and not trusted.
need_prefix() {
  local prefix=$PEERS/$1 installer=$2
  shift 2
  local stamp=$prefix/.installed
  [[ -f $stamp && $(<"$stamp") == "$*" ]] && return
  say "installing $* in $prefix"
  mkdir -p "$PEERS"
  "$installer" "$prefix" "$@"
  printf '%s\n' "$*" >"$stamp"
}

install_conda() {
  need_command micromamba "see its installation guide, or your system's packages"
  local action=create
  [[ -d $1/conda-meta ]] && action=install
  micromamba "$action" --yes --quiet --prefix "$1" --channel conda-forge "${@:2}" >/dev/null
}

install_wheels() {
  python3 -c 'import ensurepip' 2>/dev/null || need_debian python3-venv
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# need_conda NAME SPEC...: a conda-forge environment in $PEERS/NAME.
need_conda() { need_prefix "$1" install_conda "${@:2}"; }

# need_wheels NAME REQUIREMENT...: a Python virtual environment in $PEERS/NAME.
need_wheels() { need_prefix "$1" install_wheels "${@:2}"; }

# need_peer PEER...: the MPIs that ci/hosts/peer-run starts.
need_peer() {
  local peer
  for peer; do
    case $peer in
      ompi4) need_debian openmpi-bin libopenmpi-dev ;;
      mpich4) need_debian mpich libmpich-dev ;;
      ompi5 | ucc) need_conda ompi5 openmpi=5 ;;
      mpich5) need_conda mpich5 mpich=5 libfabric ;;
      mvapich) need_conda mvapich mvapich ;;
      impi) need_wheels impi impi-rt impi-devel ;;
      *) die "unknown MPI '$peer'; choose from ompi4 mpich4 ompi5 ucc mpich5 mvapich impi" ;;
    esac
  done
}

# PyTorch for processors, with its torchrun, in $PEERS/pytorch.
need_pytorch() { need_conda pytorch pytorch-cpu; }

# A Rust toolchain, and the C compiler that it links with.
need_rust() {
  need_command cargo "install Rust with rustup"
  command -v cc >/dev/null || need_debian gcc libc6-dev
}

need_libfabric() {
  [[ $(PATH=$PATH:/sbin ldconfig -p) == *libfabric.so.1* ]] || need_debian libfabric1
}

# libfabric 2, in $PEERS/libfabric2.
need_libfabric_2() { need_conda libfabric2 'libfabric>=2,<3'; }

# What ci/hosts/testbed needs; skips the calling check where namespaces cannot be made.
need_testbed() {
  need_debian iproute2
  ci/hosts/testbed --hosts 1 -- true || skip "ci/hosts/testbed needs root or unprivileged user namespaces"
}

# require_tests TARGET NAME...: each name must pick a test, since cargo is content to run none.
require_tests() {
  local name listed
  listed=$(cargo test --quiet --workspace "$1" -- --list --format terse)
  for name in "${@:2}"; do
    [[ $listed == *"$name"* ]] || die "there is no test '$name'"
  done
}

# For checks whose features differ from the tests', so that cargo compiles everything again.
build_unoptimised() {
  export CARGO_TARGET_DIR=$TARGET/unoptimised CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
}

# make_scratch: sets SCRATCH to a new folder that is removed when the script ends.
make_scratch() {
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
}

# step COMMAND [ARG...]: runs one of several steps, going on if it fails. End with finish_steps.
failed_steps=()
step() {
  local started=$SECONDS
  say "$*"
  "$@" || failed_steps+=("$*")
  say "$* took $((SECONDS - started)) s"
}

finish_steps() {
  if ((${#failed_steps[@]})); then
    printf 'FAILED: %s\n' "${failed_steps[@]}" >&2
    exit 1
  fi
  say "all passed in $SECONDS s"
}
