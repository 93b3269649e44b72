# shellcheck shell=bash
# Debian's LAMMPS, HPCC, Quantum ESPRESSO, PETSc, mpi4py-fft and CP2K on small inputs, for
# the checks and the timings of the preload layer. Source it after ci/lib/interop.sh.

APPLICATION_INPUTS=$ROOT/interop/preload/checks/applications
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

need_applications() {
  need_peer ompi4
  need_debian lammps hpcc quantum-espresso quantum-espresso-data libpetsc-real3.18-dev python3-mpi4py-fft \
    cp2k cp2k-data
}

keep_result() {
  printed '^result: '
  sed -n 's/^result: //p' output >result
}

# Each of these takes HOSTS RANKS [NAME=VALUE...], and leaves its figures in the file `result`.

lammps() {
  on_hosts ompi4 "$1" "$2" env "${@:3}" lmp -log none -in "$APPLICATION_INPUTS/melt.lammps"
  keep_result
}

petsc_cg() { petsc cg "$@"; }

petsc_pipecg() { petsc pipecg "$@"; }

# Its halo exchange is a neighbourhood collective.
petsc_neighbor() { petsc cg "$@" 'PETSC_OPTIONS=-sf_type neighbor'; }

# petsc METHOD HOSTS RANKS [NAME=VALUE...]
petsc() {
  local flags
  read -ra flags <<<"$(pkg-config --cflags --libs PETSc)"
  [[ -x poisson ]] || mpicc.openmpi -O1 "$APPLICATION_INPUTS/poisson.c" "${flags[@]}" -o poisson
  on_hosts ompi4 "$2" "$3" env "${@:4}" ./poisson -ksp_type "$1"
  keep_result
}

# The package is for Debian's own Python.
mpi4py_fft() {
  on_hosts ompi4 "$1" "$2" env "${@:3}" /usr/bin/python3 "$APPLICATION_INPUTS/transform.py" 128 10
  keep_result
}

cp2k() {
  on_hosts ompi4 "$1" "$2" env "${@:3}" cp2k.psmp -i "$APPLICATION_INPUTS/dimer.cp2k"
  printed 'SCF run converged'
  printed 'ENERGY\| Total'
  awk '/ENERGY\| Total/ { print $NF }' output >result
}

# The figure is HPCC's own verdict.
hpcc() {
  local ranks=$((($1 ? $1 : 1) * $2))
  sed -E "s/^[0-9]+( +Ns)/500\1/; s/^[0-9]+( +Ps)/$((ranks / 2))\1/" \
    /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
  rm -f hpccoutf.txt
  on_hosts ompi4 "$1" "$2" env "${@:3}" hpcc
  if ! grep -qx Success=1 hpccoutf.txt || grep -E 'FAILED|\(failed\)' hpccoutf.txt; then
    die_with_output "HPCC failed its own checks"
  fi
  sed -n 's/^Success=//p' hpccoutf.txt >result
}

espresso() { pw 1 "$@"; }

# It needs four ranks.
espresso_scalapack() {
  pw 4 "$@"
  printed 'scalapack distributed-memory algorithm'
}

# pw DIAGONALISING_RANKS HOSTS RANKS [NAME=VALUE...]
pw() {
  on_hosts ompi4 "$2" "$3" env "${@:4}" pw.x -npool 1 -ndiag "$1" -in "$APPLICATION_INPUTS/silicon.pw"
  printed 'JOB DONE'
  printed '^! +total energy'
  awk '/^! +total energy/ { print $5 }' output >result
}

build_stopwatch() { cc -O2 -shared -fPIC "$ROOT/interop/preload/checks/stopwatch.c" -ldl -o stopwatch.so; }

# timed WAY APPLICATION HOSTS [LAYER [NAME=VALUE...]]: adds a run's milliseconds to files in the folder WAY.
# They are the mean of the two ranks'. The wall time runs from MPI_Init to MPI_Finalize.
# All but "with-waiting" leave out the time before both had arrived.
timed() {
  rm -f stopwatch.[01]
  "$2" "$3" $(($3 ? 1 : 2)) "LD_PRELOAD=$PWD/stopwatch.so:${4-}" "${@:5}"
  awk -v way="$1" '
    function add(name, start, end, both_came) {
      ms["collectives-with-waiting"] += (end - start) / 2
      if (end > both_came) { ms[name] += (end - both_came) / 2; ms["collectives"] += (end - both_came) / 2 }
    }
    $1 == "wall" { ms["wall"] += ($4 - $3) / 2; next }
    $2 == 1 { add($1, $3, $4, $3); next }
    FNR == NR { start[++calls] = $3; end[calls] = $4; next }
    { call++; last = $3 > start[call] ? $3 : start[call]; add($1, $3, $4, last); add($1, start[call], end[call], last) }
    END { for (name in ms) print ms[name] >>way "/" name; exit call != calls }' stopwatch.[01]
}
