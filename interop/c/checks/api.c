/* Every function of fabcoll.h, on three ranks. With an argument, one fatal mistake instead. */
#include <fabcoll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) REQUIRE((call) == FABCOLL_SUCCESS)
#define REFUSED(call, words) REQUIRE((call) == FABCOLL_ERROR_ARGUMENT && strstr(fabcoll_last_error(), words))

static fabcoll_comm *world;
static int rank, mode, in_place;
static int32_t send[6], recv[6];

static void fail(int line, const char *condition) {
    fprintf(stderr, "rank %d, mode %d, in place %d, line %d: not true: %s (%s)\n", rank, mode, in_place, line,
            condition, fabcoll_last_error());
    exit(1);
}

/* Rank r gives 10r, 10r + 1, ...; the receive buffer starts as -1. */
static void reset(void) {
    for (int i = 0; i < 6; i++) send[i] = 10 * rank + i, recv[i] = -1;
}

/* The send argument; in place, the first `count` inputs go to `recv` from `start`. */
static const void *input(int start, int count) {
    reset();
    if (!in_place) return send;
    memcpy(recv + start, send, count * sizeof *send);
    return FABCOLL_IN_PLACE;
}

static const void *root_input(int start, int count) { return rank == 1 ? input(start, count) : (reset(), send); }

#define CALL(name, ...)                                               \
    do {                                                              \
        fabcoll_request *request;                                     \
        if (mode == FABCOLL_BLOCKING) {                               \
            OK(fabcoll_##name(__VA_ARGS__));                          \
        } else if (mode == FABCOLL_NONBLOCKING) {                     \
            OK(fabcoll_i##name(__VA_ARGS__, &request));               \
            for (int done = 0; !done;) OK(fabcoll_test(&request, &done)); \
            REQUIRE(!request);                                        \
        } else {                                                      \
            OK(fabcoll_##name##_init(__VA_ARGS__, &request));         \
            OK(fabcoll_start(request));                               \
            OK(fabcoll_wait(&request));                               \
            REQUIRE(request);                                         \
            OK(fabcoll_request_free(&request));                       \
        }                                                             \
    } while (0)
#define GOT(...) REQUIRE(memcmp(recv, (int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__})) == 0)

static const fabcoll_type INT = FABCOLL_INT32;
static const size_t counts[] = {2, 0, 1}, starts[] = {3, 0, 1}, ones[] = {1, 1, 1}, reversed[] = {2, 1, 0};

static void gathering(void) {
    CALL(barrier, world);
    reset();
    CALL(bcast, rank == 2 ? send : recv, 2, INT, 2, world);
    if (rank != 2) GOT(20, 21, -1);
    CALL(allgather, input(2 * rank, 2), recv, 2, INT, world);
    GOT(0, 1, 10, 11, 20, 21);
    CALL(allgatherv, input(starts[rank], counts[rank]), counts[rank], recv, counts, starts, INT, world);
    GOT(-1, 20, -1, 0, 1, -1);
    CALL(gather, root_input(1, 1), rank == 1 ? recv : NULL, 1, INT, 1, world);
    if (rank == 1) GOT(0, 10, 20, -1);
    CALL(gatherv, root_input(2, 0), counts[rank], recv, rank == 1 ? counts : NULL, NULL, INT, 1, world);
    if (rank == 1) GOT(0, 1, 20, -1);
}

static void scattering(void) {
    void *output = in_place && rank == 1 ? FABCOLL_IN_PLACE : recv;
    reset();
    CALL(scatter, send, output, 2, INT, 1, world);
    if (output == recv) GOT(10 + 2 * rank, 11 + 2 * rank, -1);
    reset();
    CALL(scatterv, send, counts, starts, output, counts[rank], INT, 1, world);
    if (rank != 1) GOT(10 + starts[rank], rank ? -1 : 14, -1);
    CALL(alltoall, input(0, 3), recv, 1, INT, world);
    GOT(rank, 10 + rank, 20 + rank, -1);
    CALL(alltoallv, input(0, 3), ones, reversed, recv, ones, reversed, INT, world);
    GOT(22 - rank, 12 - rank, 2 - rank, -1);
}

static void reducing(void) {
    CALL(reduce, root_input(0, 2), recv, 2, INT, FABCOLL_MAX, 1, world);
    if (rank == 1) GOT(20, 21, -1);
    CALL(allreduce, input(0, 2), recv, 2, INT, FABCOLL_SUM, world);
    GOT(30, 33, -1);
    CALL(reduce_scatter, input(0, 6), recv, 2, INT, FABCOLL_SUM, world);
    GOT(30 + 6 * rank, 33 + 6 * rank);
    CALL(reduce_scatterv, input(0, 3), recv, counts, INT, FABCOLL_SUM, world);
    if (rank != 1) GOT(30 + 3 * rank);
    CALL(scan, input(0, 1), recv, 1, INT, FABCOLL_SUM, world);
    GOT(5 * rank * (rank + 1), -1);
    CALL(exscan, input(0, 1), recv, 1, INT, FABCOLL_SUM, world);
    GOT(rank ? 10 * (rank - 1) : in_place - 1, -1);
}

/* Rank 0 sends to rank 1 twice and to rank 2 once, and rank 2 to itself. */
static void on_a_graph(void) {
    const int *sources = (int[][2]){{0}, {0, 0}, {2, 0}}[rank], *destinations = (int[][3]){{1, 2, 1}, {0}, {2}}[rank];
    int ins = rank ? 2 : 0, outs = (int[]){3, 0, 1}[rank], from[2], to[3];
    fabcoll_comm *graph;
    OK(fabcoll_comm_with_graph(world, ins ? sources : NULL, ins, outs ? destinations : NULL, outs, &graph));
    REQUIRE(fabcoll_comm_source_count(graph) == ins && fabcoll_comm_destination_count(graph) == outs);
    OK(fabcoll_comm_neighbors(graph, from, 2, to, 3));
    REQUIRE(!memcmp(from, sources, ins * sizeof(int)) && !memcmp(to, destinations, outs * sizeof(int)));
    REQUIRE(fabcoll_comm_dimensions(graph) == 0);
    REFUSED(fabcoll_comm_grid(graph, to, NULL, 3), "has no grid");

    reset();
    CALL(neighbor_allgather, send, rank ? recv : NULL, 2, INT, graph);
    if (rank) GOT(20 * (rank - 1), 20 * (rank - 1) + 1, 0, 1, -1);
    reset();
    CALL(neighbor_alltoall, send, recv, 1, INT, graph);
    GOT((int[]){-1, 0, 20}[rank], (int[]){-1, 2, 1}[rank], -1);
    reset();
    const size_t *lengths = (size_t[][2]){{0}, {2, 2}, {1, 2}}[rank];
    CALL(neighbor_allgatherv, send, counts[rank], recv, ins ? lengths : NULL, starts, INT, graph);
    if (rank) GOT(0, 1, -1, 20 * (rank - 1), rank == 1 ? 1 : -1, -1);
    reset();
    CALL(neighbor_alltoallv, send, outs ? ones : NULL, reversed, recv, ones, NULL, INT, graph);
    GOT((int[]){-1, 2, 22}[rank], (int[]){-1, 0, 1}[rank], -1);
    OK(fabcoll_comm_free(&graph));
}

/* A column of three ranks, each of which is its own neighbour across. */
static void on_a_grid(void) {
    int above = rank < 2 ? rank + 1 : FABCOLL_NO_RANK;
    int wanted[] = {rank ? rank - 1 : FABCOLL_NO_RANK, above, rank, rank};
    int dims[2], periodic[2], place[2], from[4], to[4];
    fabcoll_comm *grid;
    OK(fabcoll_comm_with_grid(world, (int[]){0, 1}, (int[]){0, 7}, 2, &grid));
    OK(fabcoll_comm_grid(grid, dims, periodic, 2));
    REQUIRE(fabcoll_comm_dimensions(grid) == 2 && dims[0] == 3 && dims[1] == 1 && !periodic[0] && periodic[1]);
    OK(fabcoll_comm_coordinates(grid, 2 - rank, place, 2));
    REQUIRE(place[0] == 2 - rank && place[1] == 0);
    OK(fabcoll_comm_neighbors(grid, from, 4, to, 4));
    REQUIRE(!memcmp(from, wanted, sizeof wanted) && !memcmp(to, wanted, sizeof wanted));
    REFUSED(fabcoll_comm_neighbors(grid, from, 4, to, 3), "`destinations` has room for 3 entries; give it 4");
    REFUSED(fabcoll_comm_grid(grid, dims, periodic, 1), "give each 2");
    REFUSED(fabcoll_comm_coordinates(grid, 0, NULL, 2), "`coordinates` is NULL");
    REFUSED(fabcoll_comm_coordinates(grid, 3, place, 2), "rank 3 is out of range");

    reset();
    CALL(neighbor_alltoall, send, recv, 1, INT, grid);
    GOT(rank ? 10 * rank - 9 : -1, rank < 2 ? 10 * above : -1, 10 * rank + 3, 10 * rank + 2, -1);
    OK(fabcoll_comm_free(&grid));
}

static void messages(void) {
    reset();
    CALL(send, send, 2, INT, rank == 0 ? 2 : FABCOLL_NO_RANK, world);
    CALL(recv, rank == 2 ? recv : NULL, 2, INT, rank == 2 ? 0 : FABCOLL_NO_RANK, world);
    if (rank == 2) GOT(0, 1, -1);
    reset();
    CALL(sendrecv, send, rank + 1, rank < 2 ? rank + 1 : FABCOLL_NO_RANK, recv, rank, rank ? rank - 1 : FABCOLL_NO_RANK,
         INT, world);
    GOT(rank ? 10 * (rank - 1) : -1, rank == 2 ? 11 : -1, -1);
    CALL(sendrecv, send + 1, 2, rank, recv, 2, rank, INT, world);
    GOT(10 * rank + 1, 10 * rank + 2, -1);
}

typedef struct {
    char letters[5];
} Word;

static void concatenate(const void *left, void *right, size_t count, void *context) {
    REQUIRE(context == &world);
    for (size_t i = 0; i < count; i++) {
        Word joined = ((const Word *)left)[i];
        strcat(joined.letters, ((Word *)right)[i].letters);
        ((Word *)right)[i] = joined;
    }
}

static void operators(void) {
    fabcoll_op op;
    Word word = {{'a' + rank}};
    OK(fabcoll_op_create(concatenate, &world, sizeof word, 0, &op));
    OK(fabcoll_allreduce(FABCOLL_IN_PLACE, &word, 1, FABCOLL_USER_TYPE, op, world));
    REQUIRE(strcmp(word.letters, "abc") == 0);
    OK(fabcoll_op_free(op));
    REFUSED(fabcoll_op_free(op), "not a live operator");

    struct {
        double value;
        int32_t index;
    } least = {-rank, rank};
    OK(fabcoll_allreduce(FABCOLL_IN_PLACE, &least, 1, FABCOLL_DOUBLE_INT, FABCOLL_MIN_LOC, world));
    REQUIRE(least.index == 2);

    double term = (double[]){1e16, 1, -1e16}[rank], sum;
    OK(fabcoll_allreduce(&term, &sum, 1, FABCOLL_DOUBLE, FABCOLL_EXACT_SUM, world));
    REQUIRE(sum == 1);
    double mean = rank * rank;
    OK(fabcoll_allreduce(FABCOLL_IN_PLACE, &mean, 1, FABCOLL_DOUBLE, FABCOLL_AVERAGE, world));
    REQUIRE(mean == 5.0 / 3);
    uint16_t bfloat = rank ? 0x3f80 : 0x4380; /* 256 + 1 + 1, of which 257 is no bfloat16 */
    OK(fabcoll_allreduce(FABCOLL_IN_PLACE, &bfloat, 1, FABCOLL_BFLOAT16, FABCOLL_WIDE_SUM, world));
    REQUIRE(bfloat == 0x4381);
    float x[] = {1e8f, 1}, y[] = {rank - 1, 1}, total;
    OK(fabcoll_global_dot(x, y, 2, FABCOLL_FLOAT, &total, world));
    REQUIRE(total == 3);
    OK(fabcoll_global_sum(rank ? x + 1 : NULL, rank > 0, FABCOLL_FLOAT, &total, world));
    REQUIRE(total == 2);
}

static int exchange(const void *mine, void *all, size_t bytes, void *comm) {
    return fabcoll_allgather(mine, all, bytes, FABCOLL_BYTE, comm);
}

static void communicators(void) {
    fabcoll_comm *comm;
    OK(fabcoll_comm_split(world, rank == 1 ? -1 : 7, -rank, &comm));
    REQUIRE(fabcoll_comm_rank(comm) == (rank == 1 ? -1 : 1 - rank / 2));
    OK(fabcoll_comm_free(&comm));
    OK(fabcoll_comm_from_ranks(world, (int[]){2, 1}, 2, &comm));
    REQUIRE(fabcoll_comm_rank(comm) == (rank ? 2 - rank : -1));
    OK(fabcoll_comm_free(&comm));
    OK(fabcoll_comm_split_by_node(world, &comm));
    REQUIRE(fabcoll_comm_size(comm) == (rank == 2 ? 1 : 2));
    OK(fabcoll_comm_free(&comm));
    OK(fabcoll_comm_dup(world, &comm));
    OK(fabcoll_barrier(comm));
    OK(fabcoll_comm_free(&comm));
    OK(fabcoll_init_with_allgather(rank, 3, exchange, world, &comm));
    OK(fabcoll_barrier(comm));
    OK(fabcoll_finalize(&comm));
    REQUIRE(!comm);
}

static void harmless_mistakes(void) {
    void *memory;
    fabcoll_comm *comm;
    REFUSED(fabcoll_barrier(NULL), "`comm` is NULL");
    REFUSED(fabcoll_init(NULL), "is NULL");
    REFUSED(fabcoll_start(NULL), "`request` is NULL");
    REFUSED(fabcoll_op_create(concatenate, NULL, 0, 0, &(int){0}), "element_size");
    REQUIRE(fabcoll_init_from_mpi(0, &comm) == FABCOLL_ERROR_STARTUP && !comm);
    REQUIRE(fabcoll_alloc(world, SIZE_MAX, &memory) != FABCOLL_SUCCESS && !memory);
    OK(fabcoll_alloc(world, 0, &memory));
    OK(fabcoll_free(memory));
    REFUSED(fabcoll_free(memory), "not live memory");
    OK(fabcoll_wait(&(fabcoll_request *){NULL}));
    REQUIRE(fabcoll_comm_source_count(world) == 0 && fabcoll_comm_dimensions(NULL) == 0);
    REFUSED(fabcoll_comm_neighbors(world, NULL, 0, NULL, 0), "has no neighbours");

    /* No other rank waits for a communicator of one. */
    fabcoll_comm *alone;
    OK(fabcoll_comm_split(world, rank, 0, &alone));
    REFUSED(fabcoll_comm_with_grid(alone, (int[]){-1}, NULL, 1, &comm), "-1 in `dims` is negative");
    REFUSED(fabcoll_comm_with_grid(alone, (int[]){2}, NULL, 1, &comm), "cannot hold exactly 1");
    REFUSED(fabcoll_comm_with_graph(alone, NULL, 1, NULL, 0, &comm), "`sources` is NULL");
    REFUSED(fabcoll_neighbor_alltoallv(send, NULL, NULL, recv, NULL, NULL, INT, alone), "has no neighbours");
    REFUSED(fabcoll_recv(recv, 1, INT, -2, alone), "FABCOLL_NO_RANK");
    REFUSED(fabcoll_sendrecv(FABCOLL_IN_PLACE, 1, 0, recv, 1, 0, INT, alone), "cannot be FABCOLL_IN_PLACE");
    REFUSED(fabcoll_submit(&(fabcoll_call){.collective = 20}, alone, FABCOLL_BLOCKING, NULL),
            "not a fabcoll_collective");
    OK(fabcoll_comm_with_grid(alone, (int[]){1}, NULL, 1, &comm));
    REFUSED(fabcoll_neighbor_alltoall(FABCOLL_IN_PLACE, recv, 1, INT, comm), "give it two buffers");
    REFUSED(fabcoll_neighbor_allgatherv(send, 1, recv, NULL, NULL, INT, comm), "`counts` is NULL");
    OK(fabcoll_comm_free(&comm));
    OK(fabcoll_comm_free(&alone));
}

/* Rank 1 makes a call whose refusal mentions `words`. The others must fail too, not wait. */
static void fatal_mistake(const char *words) {
#define IF(text, call) if (strcmp(words, text) == 0) REFUSED(call, text)
    if (rank != 1) {
        REQUIRE(fabcoll_barrier(world) == FABCOLL_ERROR_PEER && strstr(fabcoll_last_error(), words));
    } else {
        IF("fabcoll_type", fabcoll_allreduce(send, recv, 1, FABCOLL_SUM, FABCOLL_SUM, world));
        IF("not defined", fabcoll_allreduce(send, recv, 1, FABCOLL_DOUBLE, FABCOLL_BIT_OR, world));
        IF("root", fabcoll_bcast(recv, 1, INT, 3, world));
        IF("null", fabcoll_allreduce(send, NULL, 1, INT, FABCOLL_SUM, world));
        IF("counts", fabcoll_allgatherv(send, 1, recv, NULL, NULL, INT, world));
        IF("FABCOLL_IN_PLACE", fabcoll_reduce(FABCOLL_IN_PLACE, recv, 1, INT, FABCOLL_SUM, 0, world));
        IF("overlap", fabcoll_allreduce(recv, recv + 1, 2, INT, FABCOLL_SUM, world));
        IF("new communicator", fabcoll_comm_dup(world, NULL));
        IF("negative", fabcoll_global_sum(send, -1, FABCOLL_FLOAT, recv, world));
        IF("rank 3 is out of range", fabcoll_send(send, 1, INT, 3, world));
        IF("no input file", fabcoll_fail(world, "no input file"));
    }
    fabcoll_finalize(&world);
}

int main(int argc, char **argv) {
    fabcoll_status status = fabcoll_init(&world);
    /* A slow rank may hear of the fatal mistake while it is still starting. */
    if (argc > 1 && status == FABCOLL_ERROR_PEER && strstr(fabcoll_last_error(), argv[1])) return 0;
    OK(status);
    rank = fabcoll_comm_rank(world);
    REQUIRE(fabcoll_comm_size(world) == 3 && fabcoll_version()[0]);
    if (argc > 1) return fatal_mistake(argv[1]), 0;
    for (mode = FABCOLL_BLOCKING; mode <= FABCOLL_PERSISTENT; mode++) {
        for (in_place = 0; in_place < 2; in_place++) gathering(), scattering(), reducing();
        on_a_graph(), on_a_grid(), messages();
    }
    operators();
    communicators();
    harmless_mistakes();
    OK(fabcoll_finalize(&world));
}
