/* The layer beside the rest of the process: the host's traffic, files, traps and GPU runtimes. */
#include "points.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static long sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* Rank 1 reaches the barrier only if rank 0's MPI progresses while rank 0 waits in it, as it should without
 * a pause. The library's usual way of waiting would sleep some 400 times. */
void pending_send(void) {
    enum { BYTES = 4 << 20, DATA = 1, UNRELATED = 2 };
    static char data[BYTES];
    MPI_Request request;
    TAKEN("barrier", MPI_Barrier(MPI_COMM_WORLD)); /* A communicator's first call waits in the host. */
    if (world_rank == 0) {
        MPI_Probe(1, UNRELATED, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, BYTES, MPI_CHAR, 1, DATA, MPI_COMM_WORLD, &request);
    } else if (world_rank == 1) {
        MPI_Isend(NULL, 0, MPI_CHAR, 0, UNRELATED, MPI_COMM_WORLD, &request);
        for (double until = MPI_Wtime() + 0.2; MPI_Wtime() < until;) MPI_Test(&request, &(int){0}, MPI_STATUS_IGNORE);
        MPI_Ssend(memset(data, 'x', BYTES), BYTES, MPI_CHAR, 0, DATA, MPI_COMM_WORLD);
    }
    long slept = sleeps();
    TAKEN("barrier", MPI_Barrier(MPI_COMM_WORLD));
    REQUIRE(sleeps() - slept < 100);
    if (world_rank > 1) return;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank == 0) MPI_Recv(NULL, 0, MPI_CHAR, 1, UNRELATED, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    REQUIRE(data[BYTES - 1] == 'x');
}

/* Rank 0 arrives last, and so never waits, in each form of call. Its receive must still be matched. */
void late_rank(void) {
    MPI_Request vote, persistent;
    int done = 0, stop = 0;
    REQUIRE(INIT(Allreduce)(&done, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, &persistent) == 0);
    for (int form = 0; form < 3; form++) {
        MPI_Request message = MPI_REQUEST_NULL;
        if (world_rank == 0) MPI_Irecv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, &message);
        require_size_by_allreduce(MPI_COMM_WORLD, 0);
        if (world_rank == 1) usleep(5000), MPI_Issend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &message);
        for (int round = done = stop = 0; !stop; round++) {
            REQUIRE(round < 20);
            if (world_rank == 0) usleep(10000);
            if (world_rank == 1) MPI_Test(&message, &done, MPI_STATUS_IGNORE);
            if (form == 0) TAKEN("allreduce", MPI_Allreduce(&done, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
            if (form == 1)
                TAKEN("iallreduce", MPI_Iallreduce(&done, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &vote));
            if (form == 2) TAKEN("allreduce_init", MPI_Start(&persistent));
            if (form > 0) MPI_Wait(form == 1 ? &vote : &persistent, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&message, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&persistent);
}

/* MPI-IO makes collective calls of its own, so this scenario expects no particular counts. */
void file_output(void) {
    MPI_File file;
    MPI_Request request;
    int all[8], mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    REQUIRE(MPI_File_open(MPI_COMM_WORLD, "ranks.bin", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_iwrite_at_all(file, world_rank * sizeof(int), &world_rank, 1, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at_all(file, 0, all, world_size, MPI_INT, MPI_STATUS_IGNORE);
    for (int r = 0; r < world_size; r++) REQUIRE(all[r] == r);
    MPI_File_close(&file);
}

/* As under gfortran -ffpe-trap, from before MPI_Init: see main.c. */
void float_traps(void) {
    MPI_Comm comms[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    for (int c = 0; c < 2; c++) {
        int all[MAX_RANKS];
        double infinite[2] = {INFINITY, world_rank ? 0.1 : 0.7};
        require_size_by_allreduce(comms[c], 0);
        TAKEN("barrier", MPI_Barrier(comms[c]));
        TAKEN("allgather", MPI_Allgather(&world_rank, 1, MPI_INT, all, 1, MPI_INT, comms[c]));
        TAKEN("allreduce", MPI_Allreduce(MPI_IN_PLACE, infinite, 2, MPI_DOUBLE, MPI_SUM, comms[c]));
    }
    REQUIRE(fegetexcept() == TRAPS && !fetestexcept(TRAPS));
}

/* Run with FABCOLL_MPI_SKIP=bcast,ibarrier. */
void skipped(void) {
    int x = world_rank;
    MPI_Request requests[2];
    PASSED("bcast", MPI_Bcast(&x, 1, MPI_INT, 1, MPI_COMM_WORLD));
    REQUIRE(x == 1);
    PASSED("ibcast", MPI_Ibcast(&x, 1, MPI_INT, 1, MPI_COMM_WORLD, &requests[0]));
    PASSED("ibarrier", MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]));
    TAKEN("barrier", MPI_Barrier(MPI_COMM_WORLD));
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void load_gpu_runtime_on_one_rank(void) {
    if (world_rank == 1) REQUIRE(dlopen("./libcudart.so.12", RTLD_NOW));
}

void gpu_before_first_call(void) {
    load_gpu_runtime_on_one_rank();
    require_size_by_allreduce(MPI_COMM_WORLD, 1);
    PASSED("barrier", MPI_Barrier(MPI_COMM_WORLD));
}

/* The other ranks cannot know, so this communicator stays with the layer; a new one does not. */
void gpu_after_first_call(void) {
    MPI_Comm later;
    require_size_by_allreduce(MPI_COMM_WORLD, 0);
    load_gpu_runtime_on_one_rank();
    operators();
    beside_the_result();
    unusual_datatypes();
    with_handles_freed_early(0);
    MPI_Comm_dup(MPI_COMM_WORLD, &later);
    require_size_by_allreduce(later, 1);
    MPI_Comm_free(&later);
}

/* Run with FABCOLL_MPI_HOST_BUFFERS=1. */
void gpu_with_host_buffers(void) {
    load_gpu_runtime_on_one_rank();
    require_size_by_allreduce(MPI_COMM_WORLD, 0);
    every_constructor();
}
