/* Times short calls through several builds of libfabcoll.so in one MPI job. See ci/observing-cost.
 * Rounds take the builds in turn; each figure is the median round's time per call. */
#include <dlfcn.h>
#include <fabcoll.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_BUILDS = 8, ROUNDS = 301, CALLS = 1000, MOST_COUNT = 2048 };

#define FUNCTION(library, name) ((__typeof__(&name))dlsym(library, #name))

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    MPI_Init(NULL, NULL);
    int rank, builds = argc - 1, failed = 0;
    void *library[MOST_BUILDS];
    fabcoll_comm *world[MOST_BUILDS];
    static double times[MOST_BUILDS][ROUNDS], x[MOST_COUNT], y[MOST_COUNT];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int b = 0; b < builds; b++)
        if (b == MOST_BUILDS || !(library[b] = dlopen(argv[1 + b], RTLD_NOW)) ||
            FUNCTION(library[b], fabcoll_init_from_mpi_handle)((size_t)MPI_COMM_WORLD, &world[b]))
            MPI_Abort(MPI_COMM_WORLD, 1);
    for (size_t count = 1; count <= MOST_COUNT; count *= MOST_COUNT) {
        for (int round = 0; round < ROUNDS; round++)
            for (int b = 0; b < builds; b++) {
                __typeof__(&fabcoll_allreduce) allreduce = FUNCTION(library[b], fabcoll_allreduce);
                times[b][round] = -MPI_Wtime();
                for (int i = 0; i < CALLS; i++) failed |= allreduce(x, y, count, FABCOLL_DOUBLE, FABCOLL_SUM, world[b]);
                times[b][round] += MPI_Wtime();
            }
        for (int b = 0; b < builds && rank == 0; b++) {
            qsort(times[b], ROUNDS, sizeof **times, ascending);
            printf("allreduce of %5zu B  %-20s %7.0f ns\n", count * sizeof *x, argv[1 + b], times[b][ROUNDS / 2] * 1e9 / CALLS);
        }
    }
    for (int b = 0; b < builds; b++) failed |= FUNCTION(library[b], fabcoll_finalize)(&world[b]);
    MPI_Finalize();
    return failed;
}
