#include "points.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

int world_rank, world_size;

static struct {
    const char *function;
    long calls[2];
} tallies[128];
static pthread_mutex_t tallies_lock = PTHREAD_MUTEX_INITIALIZER;

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "rank %d: %s:%d: not true: %s\n", world_rank, file, line, condition);
    exit(1);
}

void tally(const char *function, int passed) {
    pthread_mutex_lock(&tallies_lock);
    int i = 0;
    while (tallies[i].function && strcmp(tallies[i].function, function) != 0) i++;
    tallies[i].function = function;
    tallies[i].calls[passed]++;
    pthread_mutex_unlock(&tallies_lock);
}

void *host_function(const char *name) {
    Dl_info host;
    REQUIRE(dladdr(dlsym(RTLD_NEXT, "PMPI_Comm_rank"), &host));
    void *function = dlsym(dlopen(host.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
    REQUIRE(function);
    return function;
}

void require_size_by_allreduce(MPI_Comm comm, int passed) {
    int size, sum = 1;
    MPI_Comm_size(comm, &size);
    tally("allreduce", passed);
    REQUIRE(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    REQUIRE(sum == size);
}

#define SCENARIO(name) {#name, name},
static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {SCENARIOS(SCENARIO){NULL, NULL}};

int main(int argc, char **argv) {
    REQUIRE(argc > 1);
    if (strcmp(argv[1], "float_traps") == 0) feenableexcept(TRAPS);
    if (strcmp(argv[1], "threads") == 0) {
        int provided;
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        REQUIRE(provided == MPI_THREAD_MULTIPLE);
    } else {
        MPI_Init(NULL, NULL);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    REQUIRE(world_size >= 2 && world_size <= MAX_RANKS);
    for (int arg = 1; arg < argc; arg++) {
        int i = 0;
        while (scenarios[i].name && strcmp(scenarios[i].name, argv[arg]) != 0) i++;
        REQUIRE(scenarios[i].name);
        scenarios[i].run();
    }
    MPI_Finalize();
    if (world_rank != 0) return 0;
    for (int i = 0; tallies[i].function; i++)
        printf("expect: %s handled=%ld passed=%ld\n", tallies[i].function, tallies[i].calls[0],
               tallies[i].calls[1]);
    puts("finished");
    return 0;
}
