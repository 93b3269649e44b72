# shellcheck shell=bash
# Helpers for the checks and timings of the Python package. It includes interop.sh.
# shellcheck source=ci/lib/interop.sh
source "$(dirname "${BASH_SOURCE[0]}")/interop.sh"

export PYTHONDONTWRITEBYTECODE=1

# enter_with_wheel dev|release: builds $WHEEL, unless that names one already, and changes to an empty
# folder outside the checkout.
enter_with_wheel() {
  need_rust
  need_libfabric
  need_command python3 "the Python package needs Python 3.11 or later"
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || skip "the Python package needs Python 3.11"
  make_scratch
  if [[ -z ${WHEEL-} ]]; then
    need_wheels maturin maturin
    [[ $1 == release ]] || build_unoptimised
    "$PEERS/maturin/bin/maturin" build --quiet --profile "$1" --out "$SCRATCH"
    WHEEL=$(echo "$SCRATCH"/fabcoll-*-abi3-*.whl)
  fi
  WHEEL=$(realpath "$WHEEL")
  mkdir "$SCRATCH/work"
  cd "$SCRATCH/work"
}

# add_to_pytorch PREFIX [REQUIREMENT...]: lets that PyTorch import $WHEEL and the requirements, without
# changing it.
add_to_pytorch() {
  export PYTHONPATH=$SCRATCH/site-${1##*/}
  local install=("$1/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore)
  "${install[@]}" --target "$PYTHONPATH" --no-deps "$WHEEL"
  (($# == 1)) || "${install[@]}" --target "$PYTHONPATH" "${@:2}"
}

# example PAGE NUMBER: prints one of a page's Python examples.
example() { awk -v wanted="$2" '/^```/ { inside = /python/ && ++count == wanted; next } inside' "$ROOT/$1"; }

# readme_example_runs PYTHON: alone, and on 3 ranks under a launcher.
readme_example_runs() {
  example README.md 1 >example.py
  succeeds "$1" example.py
  printed '^rank 0 of 1 has 1.0$'
  on_hosts mpich4 0 3 "$1" example.py
  printed 'rank 2 of 3 has 6.0'
}

# under_torchrun PREFIX HOSTS RANKS ARG...: that many ranks on each test host, or here if HOSTS is 0.
under_torchrun() {
  # shellcheck disable=SC2016  # expanded inside the testbed
  succeeds "$ROOT/ci/hosts/testbed" --hosts "$2" -- bash -c '
    hosts=$1 && shift
    ((hosts)) || GLOO_SOCKET_IFNAME=lo exec "$@"
    for ((host = 0; host < hosts; host++)); do
      "$TESTBED_RSH" "node$host" GLOO_SOCKET_IFNAME=eth0 PET_NNODES="$hosts" PET_NODE_RANK="$host" \
        PET_MASTER_ADDR=node0 "${@@Q}" &
      started+=($!)
    done
    for agent in "${started[@]}"; do wait "$agent" || exit; done
  ' bash "$2" env OMP_NUM_THREADS=1 "$1/bin/torchrun" --nproc-per-node "$3" "${@:4}"
}
