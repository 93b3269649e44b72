// A program for three ranks, written against the released C interface.
#include <fabcoll.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, fabcoll_last_error()), exit(1)))
#define OK(call) REQUIRE((call) == FABCOLL_SUCCESS)

static void keep_left(const void *left, void *right, size_t count, void *context) {
    (void)context;
    while (count--) ((int *)right)[count] = ((const int *)left)[count];
}

int main(void) {
    fabcoll_comm *world, *reversed;
    fabcoll_request *request;
    OK(fabcoll_init(&world));
    int rank = fabcoll_comm_rank(world), send[2] = {10 + rank, 20 + rank}, recv[4] = {0};
    REQUIRE(fabcoll_comm_size(world) == 3);

    OK(fabcoll_allreduce(send, recv, 2, FABCOLL_INT32, FABCOLL_SUM, world));
    REQUIRE(recv[0] == 33 && recv[1] == 63);

    // The library reads these structures as the released header lays them out.
    size_t counts[3] = {2, 0, 1}, displacements[3] = {2, 0, 0};
    fabcoll_call call = {.collective = 5 /* allgatherv */, .datatype = FABCOLL_INT32};
    call.send = (fabcoll_buffer){.data = send, .count = counts[rank]};
    call.recv = (fabcoll_buffer){.data = recv, .counts = counts, .displacements = displacements};
    OK(fabcoll_submit(&call, world, FABCOLL_NONBLOCKING, &request));
    OK(fabcoll_wait(&request));
    REQUIRE(recv[0] == 12 && recv[1] == 63 && recv[2] == 10 && recv[3] == 20);

    void *memory;
    OK(fabcoll_alloc(world, 100000 * sizeof(double), &memory));
    double *shared = memory, total;
    shared[99999] = 1;
    OK(fabcoll_allreduce_init(FABCOLL_IN_PLACE, shared, 100000, FABCOLL_DOUBLE, FABCOLL_SUM, world, &request));
    for (int round = 0; round < 2; round++) {
        OK(fabcoll_start(request));
        for (int done = 0; !done;) OK(fabcoll_test(&request, &done));
    }
    OK(fabcoll_request_free(&request));
    OK(fabcoll_global_sum(shared, 100000, FABCOLL_DOUBLE, &total, world));
    REQUIRE(total == 27);
    OK(fabcoll_free(memory));

    fabcoll_op op;
    OK(fabcoll_op_create(keep_left, NULL, sizeof(int), 0, &op));
    OK(fabcoll_comm_split(world, 0, -rank, &reversed));
    OK(fabcoll_allreduce(send, recv, 1, FABCOLL_INT32, op, reversed));
    REQUIRE(recv[0] == 12);
    OK(fabcoll_op_free(op));
    OK(fabcoll_comm_free(&reversed));
    REQUIRE(fabcoll_barrier(reversed) == FABCOLL_ERROR_ARGUMENT);
    OK(fabcoll_finalize(&world));
    puts("finished");
}
