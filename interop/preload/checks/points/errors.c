/* Calls that fail, and handlers that do not return. */
#include "points.h"

#include <setjmp.h>
#include <stdio.h>

static int errors_seen, must_jump;
static jmp_buf landing;

static void count_error(MPI_Comm *comm, int *code, ...) {
    (void)comm;
    errors_seen += *code != MPI_SUCCESS;
    if (must_jump) longjmp(landing, 1);
}

static MPI_Comm counting_errors(void) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler); /* Hosts send some errors there. */
    MPI_Errhandler_free(&handler);
    return comm;
}

static void stop_counting(MPI_Comm comm) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&comm);
}

static void require_same_answer(const char *function, int line, int hosts, int ours) {
    MPI_Error_class(hosts, &hosts);
    MPI_Error_class(ours, &ours);
    int is_same = hosts == ours && errors_seen == (hosts == MPI_SUCCESS ? 0 : 2);
    if (!is_same) fprintf(stderr, "line %d: %s: error class %d, not %d, or %d errors\n", line, function, ours, hosts, errors_seen);
    REQUIRE(is_same);
    tally(function, hosts != MPI_SUCCESS);
    errors_seen = 0;
}

/* The layer must pass the call on exactly if the host refuses it. */
#define AS_HOST(function, Name, ...)                                           \
    do {                                                                       \
        int hosts = HOST(Name)(__VA_ARGS__);                                   \
        require_same_answer(function, __LINE__, hosts, MPI_##Name(__VA_ARGS__)); \
    } while (0)

/* The host gets to refuse these in its own words, and the layer goes on working. */
void refusals(void) {
    MPI_Comm comm = counting_errors();
    MPI_Datatype uncommitted, pair, types[MAX_RANKS];
    MPI_Request request;
    double x[2 * MAX_RANKS] = {0}, y[2 * MAX_RANKS];
    int ones[MAX_RANKS], starts[MAX_RANKS], negative[MAX_RANKS];
    MPI_Type_contiguous(2, MPI_DOUBLE, &uncommitted);
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair);
    MPI_Type_commit(&pair);
    for (int r = 0; r < world_size; r++) ones[r] = 1, starts[r] = 0, negative[r] = -1, types[r] = uncommitted;

    /* Only one rank errs, in what would be the communicator's first collective. */
    if (world_rank == 0) AS_HOST("bcast", Bcast, x, 1, MPI_DOUBLE, world_size, comm);
    AS_HOST("bcast", Bcast, x, -1, MPI_DOUBLE, 0, comm);
    AS_HOST("bcast", Bcast, x, 1, MPI_DATATYPE_NULL, 0, comm);
    AS_HOST("bcast", Bcast, x, 1, uncommitted, 0, comm);
    AS_HOST("bcast", Bcast, x, 0, uncommitted, 0, comm);
    AS_HOST("ibcast", Ibcast, x, 1, MPI_DOUBLE, -7, comm, &request);
    AS_HOST("allreduce", Allreduce, x, y, 1, MPI_DOUBLE, MPI_OP_NULL, comm);
#ifdef MPICH_VERSION
    AS_HOST("allreduce", Allreduce, x, y, 1, MPI_DOUBLE, (MPI_Op)MPI_DOUBLE, comm);
#endif
    AS_HOST("allreduce", Allreduce, x, y, 1, MPI_DOUBLE, MPI_BXOR, comm);
    AS_HOST("allreduce", Allreduce, x, y, 1, MPI_LOGICAL, MPI_SUM, comm);
    AS_HOST("allreduce", Allreduce, x, y, 1, MPI_BYTE, MPI_SUM, comm);
    AS_HOST("allreduce", Allreduce, x, y, 1, MPI_LONG_DOUBLE, MPI_BAND, comm);
    AS_HOST("allreduce", Allreduce, x, y, 1, MPI_INTEGER, MPI_LAND, comm);
    AS_HOST("allreduce", Allreduce, x, y, 1, pair, MPI_SUM, comm);
    AS_HOST("allreduce", Allreduce, x, MPI_IN_PLACE, 1, MPI_DOUBLE, MPI_SUM, comm);
    AS_HOST("allreduce", Allreduce, x, x, 1, MPI_DOUBLE, MPI_MAX, comm);
    AS_HOST("allreduce", Allreduce, x, x, 2, MPI_DOUBLE, MPI_MAX, comm);
    AS_HOST("allgather", Allgather, &x[world_rank], 1, MPI_DOUBLE, x, 1, MPI_DOUBLE, comm);
    AS_HOST("alltoallv", Alltoallv, x, negative, starts, MPI_DOUBLE, y, negative, starts, MPI_DOUBLE, comm);
    AS_HOST("alltoallw", Alltoallw, x, ones, starts, types, y, ones, starts, types, comm);
    for (int r = 0; r < world_size; r++) types[r] = MPI_DATATYPE_NULL;
    AS_HOST("alltoallw", Alltoallw, x, starts, starts, types, y, starts, starts, types, comm);
    require_size_by_allreduce(comm, 0);
    MPI_Type_free(&uncommitted);
    MPI_Type_free(&pair);
    stop_counting(comm);
}

/* Hosts differ on whether they look at the arguments for neighbours that a rank does not have. */
void neighbor_refusals(void) {
    MPI_Comm comm = counting_errors(), alone, edges, none;
    int x[2] = {0}, y[2], zeros[] = {0, 0}, ones[] = {1, 1}, negative[] = {-1, -1};
    const MPI_Aint offsets[] = {0, 0};
    const MPI_Datatype null = MPI_DATATYPE_NULL, nulls[] = {null, null};
    MPI_Comm_split(comm, world_rank, 0, &alone);
    MPI_Cart_create(alone, 1, ones, zeros, 0, &edges);
    MPI_Dist_graph_create_adjacent(comm, 0, zeros, MPI_UNWEIGHTED, 0, zeros, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &none);
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    for (int round = 0; round < 2; round++) {
        MPI_Comm topology = round ? none : edges;
        MPI_Comm_set_errhandler(topology, handler);
        AS_HOST("neighbor_allgather", Neighbor_allgather, NULL, 1, MPI_INT, NULL, 1, MPI_INT, topology);
        AS_HOST("neighbor_alltoall", Neighbor_alltoall, x, 1, MPI_INT, NULL, 1, MPI_INT, topology);
        AS_HOST("neighbor_alltoall", Neighbor_alltoall, x, -1, MPI_INT, y, 1, MPI_INT, topology);
        AS_HOST("neighbor_alltoall", Neighbor_alltoall, x, 1, null, y, 1, null, topology);
        AS_HOST("neighbor_alltoall", Neighbor_alltoall, x, 0, null, y, 0, null, topology);
        AS_HOST("neighbor_alltoall", Neighbor_alltoall, MPI_IN_PLACE, 1, MPI_INT, y, 1, MPI_INT, topology);
        AS_HOST("neighbor_alltoallv", Neighbor_alltoallv, x, zeros, zeros, null, y, zeros, zeros, null, topology);
        AS_HOST("neighbor_alltoallv", Neighbor_alltoallv, x, ones, zeros, MPI_INT, y, negative, zeros, MPI_INT, topology);
        AS_HOST("neighbor_alltoallw", Neighbor_alltoallw, x, zeros, offsets, nulls, y, zeros, offsets, nulls, topology);
        AS_HOST("neighbor_alltoallw", Neighbor_alltoallw, x, ones, offsets, nulls, y, ones, offsets, nulls, topology);
        require_size_by_allreduce(topology, 0);
        MPI_Comm_free(&topology);
    }
    AS_HOST("neighbor_alltoall", Neighbor_alltoall, x, 1, MPI_INT, y, 1, MPI_INT, comm);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&alone);
    stop_counting(comm);
}

/* One rank's handler jumps out of a collective, and out of a wait that also has a request of the layer's. */
void jumping_handler(void) {
    static int x[2], sum;
    static MPI_Request requests[2];
    MPI_Comm comm = counting_errors();
    must_jump = 1;
    if (world_rank == 0 && !setjmp(landing)) MPI_Bcast(x, 1, MPI_INT, world_size, comm);
    require_size_by_allreduce(comm, 0);

    sum = 1;
    TAKEN("iallreduce", MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[0]));
    if (world_rank == 1) MPI_Send(x, 2, MPI_INT, 0, 0, comm);
    if (world_rank == 0) {
        /* Both requests are over before the wait begins, the receive with too little room. */
        for (int done = 0; !done;) MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE);
        MPI_Probe(1, 0, comm, MPI_STATUS_IGNORE);
        MPI_Irecv(x, 1, MPI_INT, 1, 0, comm, &requests[1]);
    }
    if (world_rank == 0 && !setjmp(landing)) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    must_jump = 0;
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    REQUIRE(sum == world_size && errors_seen == (world_rank == 0 ? 2 : 0));
    errors_seen = 0;
    require_size_by_allreduce(comm, 0);
    stop_counting(comm);
}

/* No MPI notices this; the layer reports it through the communicator's error handler. */
void disagreement(void) {
    MPI_Comm comm = counting_errors();
    MPI_Request request;
    int x = 1, code = MPI_Iallreduce(MPI_IN_PLACE, &x, 1, MPI_INT, world_rank ? MPI_SUM : MPI_MAX, comm, &request);
    REQUIRE(code != MPI_SUCCESS || MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    REQUIRE(errors_seen == 1);
    REQUIRE(MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS && errors_seen == 2);
    stop_counting(comm);
}
