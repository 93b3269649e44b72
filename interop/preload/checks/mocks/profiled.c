/* A program for tool.c. With -DPLUGIN it is a library for loader.c, which does it all in its constructor. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef PLUGIN
__attribute__((constructor)) static void run(void) {
#else
int main(void) {
#endif
    int rank, size, sum = 1, word;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    /* A wait that went round the layer would end before the root has begun. */
    if ((word = rank) == 1) usleep(20000);
    MPI_Ibcast(&word, 1, MPI_INT, 1, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (sum != size || word != 1) exit(1);
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Finalize();
    if (rank == 0) puts("expect: allreduce handled=1 passed=0\nexpect: ibcast handled=1 passed=0\nfinished");
}
