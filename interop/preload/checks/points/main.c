#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "points.h"

int world_rank, world_size;

static struct {
    const char *collective;
    long calls[2];
} tallies[16];
static pthread_mutex_t tallies_lock = PTHREAD_MUTEX_INITIALIZER;

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "rank %d: %s:%d: not true: %s\n", world_rank, file, line, condition);
    exit(1);
}

void tally(const char *collective, int passed) {
    pthread_mutex_lock(&tallies_lock);
    int i = 0;
    while (tallies[i].collective && strcmp(tallies[i].collective, collective) != 0) i++;
    tallies[i].collective = collective;
    tallies[i].calls[passed]++;
    pthread_mutex_unlock(&tallies_lock);
}

#define SCENARIO(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(data_movement), SCENARIO(unusual_datatypes),     SCENARIO(reductions),
    SCENARIO(operators),     SCENARIO(large_counts),          SCENARIO(communicators),
    SCENARIO(pending_send),  SCENARIO(threads),               SCENARIO(file_output),
    SCENARIO(disagreement),  SCENARIO(call_during_finalize),  SCENARIO(invalid_arguments),
    SCENARIO(skipped),       SCENARIO(gpu_before_first_call), SCENARIO(gpu_after_first_call),
    SCENARIO(erratic_operator), SCENARIO(call_during_free),   SCENARIO(unpackable_element),
    SCENARIO(reused_handles), {NULL, NULL},
};

int main(int argc, char **argv) {
    REQUIRE(argc > 1);
    if (strcmp(argv[1], "threads") == 0) {
        int provided;
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        REQUIRE(provided == MPI_THREAD_MULTIPLE);
    } else {
        MPI_Init(NULL, NULL);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    REQUIRE(world_size >= 2 && world_size <= 8);
    for (int arg = 1; arg < argc; arg++) {
        int i = 0;
        while (scenarios[i].name && strcmp(scenarios[i].name, argv[arg]) != 0) i++;
        REQUIRE(scenarios[i].name);
        scenarios[i].run();
    }
    MPI_Finalize();
    if (world_rank != 0) return 0;
    for (int i = 0; i < 16 && tallies[i].collective; i++)
        printf("expect: %s handled=%ld passed=%ld\n", tallies[i].collective, tallies[i].calls[0],
               tallies[i].calls[1]);
    puts("finished");
    return 0;
}
