/* A profiler. It hands calls on by their PMPI_ names, as mpiP does. With -DGOES_ROUND it defines those names
 * too and looks up their next definitions, as Darshan does. Like both, it makes collectives of its own. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#ifdef GOES_ROUND
#define NEXT(Name) ((__typeof__(MPI_##Name) *)dlsym(RTLD_NEXT, "PMPI_" #Name))
#define ALIAS(Name) extern __typeof__(MPI_##Name) PMPI_##Name __attribute__((alias("MPI_" #Name)));
ALIAS(Init) ALIAS(Finalize) ALIAS(Comm_dup) ALIAS(Allreduce) ALIAS(Wait)
#else
#define NEXT(Name) PMPI_##Name
#endif

static int inits, dups, allreduces, waits;

int MPI_Init(int *argc, char ***argv) {
    inits++;
    return NEXT(Init)(argc, argv) || PMPI_Barrier(MPI_COMM_WORLD);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) { return dups++, NEXT(Comm_dup)(comm, copy); }

int MPI_Allreduce(const void *send, void *recv, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    return allreduces++, NEXT(Allreduce)(send, recv, count, type, op, comm);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) { return waits++, NEXT(Wait)(request, status); }

int MPI_Finalize(void) {
    int counts[] = {inits, dups, allreduces, waits}, least[4], rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Reduce(counts, least, 4, MPI_INT, MPI_MIN, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("tool: init=%d dup=%d allreduce=%d wait=%d\n", least[0], least[1], least[2], least[3]);
    return NEXT(Finalize)();
}
