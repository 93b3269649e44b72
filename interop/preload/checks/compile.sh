# shellcheck shell=bash
# Source it after ci/lib/interop.sh.

# compile_for MPI c|fortran ARG...: MPI is a peer of ci/hosts/peer-run, with -abi added for the MPI-5 standard ABI.
# The wrappers of conda's MPIs would want conda's compilers.
compile_for() {
  local home=$PEERS/${1%-abi}
  local paths=(-I"$home/include" -L"$home/lib" "-Wl,-rpath,$home/lib")
  case $2:$1 in
    c:ompi4) mpicc.openmpi "${@:3}" ;;
    c:mpich4) mpicc.mpich "${@:3}" ;;
    c:*-abi) cc "${@:3}" "${paths[@]}" -DMPI_ABI -lmpi_abi ;;
    c:*) cc "${@:3}" "${paths[@]}" -lmpi ;;
    fortran:ompi4) mpifort.openmpi -DEXTENSION "${@:3}" ;;
    fortran:mpich4) mpifort.mpich "${@:3}" ;;
    fortran:ompi5) gfortran "${@:3}" "${paths[@]}" -lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh -lmpi ;;
    fortran:*) gfortran "${@:3}" "${paths[@]}" -lmpifort -lmpi ;;
  esac
}
