/* The neighbourhood collectives, as programs use them. random_neighbors.c compares their results with the host's. */
#include "points.h"

static MPI_Comm chain(int is_periodic) {
    MPI_Comm comm;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &is_periodic, 0, &comm);
    return comm;
}

/* Columns go from one array into the same array, through a persistent call. */
static void columns_of_one_array(void) {
    enum { ROWS = 3000, COLUMNS = 4 };
    static int field[ROWS][COLUMNS];
    const int ones[] = {1, 1};
    const MPI_Aint inner[] = {1 * sizeof(int), 2 * sizeof(int)}, outer[] = {0, 3 * sizeof(int)};
    MPI_Comm comm = chain(0);
    MPI_Datatype column[2];
    MPI_Request request;
    MPI_Type_vector(ROWS, 1, COLUMNS, MPI_INT, column);
    MPI_Type_commit(column);
    column[1] = column[0];
    INIT(Neighbor_alltoallw)(field, ones, inner, column, field, ones, outer, column, comm, MPI_INFO_NULL, &request);
    for (int step = 0; step < 3; step++) {
        for (int row = 0; row < ROWS; row++)
            for (int at = 0; at < COLUMNS; at++) field[row][at] = 100 * (row + step) + 10 * world_rank + at;
        TAKEN("neighbor_alltoallw_init", MPI_Start(&request));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int row = 0; row < ROWS; row++) {
            int own = 100 * (row + step) + 10 * world_rank;
            REQUIRE(field[row][0] == (world_rank > 0 ? own - 8 : own));
            REQUIRE(field[row][1] == own + 1 && field[row][2] == own + 2);
            REQUIRE(field[row][3] == (world_rank < world_size - 1 ? own + 11 : own + 3));
        }
    }
    MPI_Request_free(&request);
    MPI_Type_free(column);
    MPI_Comm_free(&comm);
}

/* The blocks lie on the stack and on the heap, with unmapped memory between them. */
static void absolute_addresses(void) {
    enum { LONG = 50000 };
    MPI_Comm comm = chain(0);
    int on_stack[2][LONG], (*on_heap)[LONG] = malloc(sizeof on_stack);
    const int counts[] = {LONG, LONG};
    const MPI_Datatype types[] = {MPI_INT, MPI_INT};
    MPI_Aint sent[2], received[2];
    for (int i = 0; i < LONG; i++) on_stack[0][i] = on_heap[0][i] = world_rank + i, on_stack[1][i] = on_heap[1][i] = -1;
    MPI_Get_address(on_stack[0], &sent[0]), MPI_Get_address(on_heap[0], &sent[1]);
    MPI_Get_address(on_heap[1], &received[0]), MPI_Get_address(on_stack[1], &received[1]);
    TAKEN("neighbor_alltoallw", MPI_Neighbor_alltoallw(MPI_BOTTOM, counts, sent, types, MPI_BOTTOM, counts, received, types, comm));
    for (int i = 0; i < LONG; i++) {
        REQUIRE(on_heap[1][i] == (world_rank > 0 ? world_rank - 1 + i : -1));
        REQUIRE(on_stack[1][i] == (world_rank < world_size - 1 ? world_rank + 1 + i : -1));
    }
    free(on_heap);
    MPI_Comm_free(&comm);
}

/* Two persistent exchanges, which neighbours start in opposite orders. */
void crossed_neighbor_starts(void) {
    MPI_Comm comm = chain(0);
    MPI_Request requests[2];
    int sent[2] = {world_rank, 100 + world_rank}, received[2][2];
    for (int i = 0; i < 2; i++)
        INIT(Neighbor_allgather)(&sent[i], 1, MPI_INT, received[i], 1, MPI_INT, comm, MPI_INFO_NULL, &requests[i]);
    for (int i = 0; i < 2; i++) TAKEN("neighbor_allgather_init", MPI_Start(&requests[(i + world_rank) % 2]));
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    REQUIRE(world_rank == 0 || received[0][0] == world_rank - 1 && received[1][0] == 99 + world_rank);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    MPI_Comm_free(&comm);
}

static void large_counts_on_one_rank(void) {
#if MPI_VERSION >= 4
    MPI_Comm comm = chain(0);
    int sent[] = {world_rank, world_rank}, received[] = {-1, -1};
    const MPI_Count wide_ones[] = {1, 1};
    const MPI_Aint wide_starts[] = {1, 0};
    const int ones[] = {1, 1}, starts[] = {1, 0};
    TAKEN("neighbor_alltoallv",
          world_rank ? MPI_Neighbor_alltoallv(sent, ones, starts, MPI_INT, received, ones, starts, MPI_INT, comm)
                     : MPI_Neighbor_alltoallv_c(sent, wide_ones, wide_starts, MPI_INT, received, wide_ones, wide_starts, MPI_INT, comm));
    REQUIRE(received[1] == world_rank - 1 && received[0] == (world_rank < world_size - 1 ? world_rank + 1 : -1));
    MPI_Comm_free(&comm);
#endif
}

void halo_exchanges(void) {
    columns_of_one_array();
    absolute_addresses();
    large_counts_on_one_rank();
}

/* The last rank has no neighbours, and makes its calls only after rank 0 has ended its own. They are the
 * communicator's first, and more than fabcoll has in flight. */
void only_neighbors_wait(void) {
    enum { CALLS = 200 };
    MPI_Comm graph, copy;
    MPI_Request request;
    int last = world_size - 1, degree = world_rank < last, to = (world_rank + 1) % last, from = (world_rank + last - 1) % last;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, &from, MPI_UNWEIGHTED, degree, &to, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Comm_idup(graph, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank == last) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int call = 0; call < CALLS; call++) {
        const int one[] = {1}, zero[] = {0}, *counts = degree ? one : NULL, *starts = degree ? zero : NULL;
        int sent = call + world_rank, received[2] = {-1, -1};
        TAKEN("ineighbor_alltoall", MPI_Ineighbor_alltoall(&sent, 1, MPI_INT, &received[0], 1, MPI_INT, graph, &request));
        TAKEN("neighbor_alltoallv", MPI_Neighbor_alltoallv(&sent, counts, starts, MPI_INT, &received[1], counts, starts, MPI_INT, graph));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        REQUIRE(received[0] == (degree ? call + from : -1) && received[1] == received[0]);
    }
    int heard = -1;
    PASSED("neighbor_allgather", MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, &heard, 1, MPI_INT, copy));
    if (world_rank == 0) MPI_Send(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD);
    require_size_by_allreduce(graph, 0);
    require_size_by_allreduce(copy, 0);
    TAKEN("neighbor_allgather", MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, &heard, 1, MPI_INT, copy));
    REQUIRE(heard == (degree ? from : -1));
    MPI_Comm_free(&copy);
    MPI_Comm_free(&graph);
}

/* For FABCOLL_MPI_SKIP=neighbor_alltoall,ineighbor_allgather. */
void skipped_neighbors(void) {
    MPI_Comm comm = chain(1);
    MPI_Request requests[2];
    int sent[] = {world_rank, world_rank}, received[4][2];
    PASSED("neighbor_alltoall", MPI_Neighbor_alltoall(sent, 1, MPI_INT, received[0], 1, MPI_INT, comm));
    PASSED("ineighbor_alltoall", MPI_Ineighbor_alltoall(sent, 1, MPI_INT, received[1], 1, MPI_INT, comm, &requests[0]));
    PASSED("ineighbor_allgather", MPI_Ineighbor_allgather(sent, 1, MPI_INT, received[2], 1, MPI_INT, comm, &requests[1]));
    TAKEN("neighbor_allgather", MPI_Neighbor_allgather(sent, 1, MPI_INT, received[3], 1, MPI_INT, comm));
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int call = 0; call < 4; call++) REQUIRE(received[call][1] == (world_rank + 1) % world_size);
    MPI_Comm_free(&comm);
}
