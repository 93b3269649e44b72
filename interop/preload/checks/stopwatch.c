/* Times a program's blocking collectives from outside, alike with and without the layer. Preload it first.
 * Rank R writes a line per call to `stopwatch.R`: name, ranks, and start and end in ms. A last line, `wall`,
 * spans the time between MPI_Init and MPI_Finalize. One thread only. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Each has up to nine arguments, all integers or pointers, of which the last is the communicator. */
#define PARAMETERS long a1, long a2, long a3, long a4, long a5, long a6, long a7, long a8, long a9
#define COLLECTIVES(X)                                                                                   \
    X(Barrier, a1) X(Bcast, a5) X(Reduce, a7) X(Allreduce, a6) X(Allgather, a7) X(Allgatherv, a8)        \
    X(Gather, a8) X(Gatherv, a9) X(Scatter, a8) X(Scatterv, a9) X(Alltoall, a7) X(Alltoallv, a9)         \
    X(Alltoallw, a9) X(Reduce_scatter_block, a6) X(Reduce_scatter, a6) X(Scan, a6) X(Exscan, a6)

enum { MOST_CALLS = 1 << 20 };
static struct Call {
    const char *name;
    int ranks;
    double start, end;
} calls[MOST_CALLS];
static int made;

int PMPI_Comm_size(long comm, int *size);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * time.tv_sec + 1e-6 * time.tv_nsec;
}

static struct Call *begin(const char *name, long comm) {
    if (made == MOST_CALLS) abort();
    struct Call *call = &calls[made++];
    call->name = name;
    PMPI_Comm_size(comm, &call->ranks);
    call->start = now();
    return call;
}

#define WRAP(name, comm)                                     \
    int PMPI_##name(PARAMETERS) {                            \
        static int (*next)(PARAMETERS);                      \
        if (!next) next = dlsym(RTLD_NEXT, "PMPI_" #name);   \
        struct Call *call = begin(#name, comm);              \
        int code = next(a1, a2, a3, a4, a5, a6, a7, a8, a9); \
        call->end = now();                                   \
        return code;                                         \
    }                                                        \
    int MPI_##name(PARAMETERS) __attribute__((alias("PMPI_" #name)));
COLLECTIVES(WRAP)

static double initialised, finalised;

/* Each has up to four arguments. Python loads Open MPI privately, where RTLD_NEXT would not look. */
#define MARK(name, before, after)                                                \
    int PMPI_##name(long a1, long a2, long a3, long a4) {                        \
        dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);                          \
        int (*next)(long, long, long, long) = dlsym(RTLD_NEXT, "PMPI_" #name);   \
        before;                                                                  \
        int code = next(a1, a2, a3, a4);                                         \
        after;                                                                   \
        return code;                                                             \
    }                                                                            \
    int MPI_##name(long, long, long, long) __attribute__((alias("PMPI_" #name)));
MARK(Init, , initialised = now())
MARK(Init_thread, , initialised = now())
MARK(Finalize, finalised = now(), )

__attribute__((destructor)) static void report(void) {
    if (!made) return;
    char path[64];
    snprintf(path, sizeof path, "stopwatch.%s", getenv("OMPI_COMM_WORLD_RANK"));
    FILE *file = fopen(path, "w");
    if (!file) abort();
    for (struct Call *call = calls; call < calls + made; call++)
        fprintf(file, "%s %d %.6f %.6f\n", call->name, call->ranks, call->start, call->end);
    fprintf(file, "wall 0 %.6f %.6f\n", initialised, finalised);
    fclose(file);
}
