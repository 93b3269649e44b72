/* As random_calls.c, for the neighbourhood collectives on drawn topologies. The host's call has the same form as the
 * layer's, since hosts pair repeated edges differently from one form to the next. */
#include "random_calls.h"

enum { TOPOLOGIES = 40, CALLS_ON_EACH = 8 };

static MPI_Comm draw_grid(MPI_Comm parent) {
    int dimensions = 1 + draw(&shared, 3), sizes[3], periodic[3], kept[3], left = world_size;
    MPI_Comm grid, part;
    for (int d = 0; d < dimensions; d++) {
        sizes[d] = d == dimensions - 1 ? left : draw_divisor(&shared, left);
        left /= sizes[d];
        periodic[d] = draw(&shared, 2), kept[d] = d == 0 || draw(&shared, 2);
    }
    MPI_Cart_create(parent, dimensions, sizes, periodic, draw(&shared, 2), &grid);
    if (draw(&shared, 3)) return grid;
    MPI_Cart_sub(grid, kept, &part);
    MPI_Comm_free(&grid);
    return part;
}

/* Lists the ranks that have so many edges, in an order of its own. */
static int list_edges(const int *edges, int stride, int *ranks, Random *random) {
    int count = 0;
    for (int rank = 0; rank < world_size; rank++)
        for (int edge = 0; edge < edges[rank * stride]; edge++) {
            int at = draw(random, count + 1);
            ranks[count] = rank;
            ranks[count++] = ranks[at];
            ranks[at] = rank;
        }
    return count;
}

static MPI_Comm draw_graph(MPI_Comm parent, int constructor) {
    int edges[MAX_RANKS][MAX_RANKS], ends[MAX_RANKS], from[MAX_RANKS], to[MAX_RANKS * MAX_RANKS], me;
    int most = world_size <= MAX_RANKS / 2 ? 2 : 1, is_sparse = draw(&shared, 2), reorder = draw(&shared, 2);
    MPI_Comm graph;
    MPI_Comm_rank(parent, &me);
    for (int a = 0; a < world_size; a++)
        for (int b = 0; b < world_size; b++)
            edges[a][b] = constructor == 0 && b < a ? edges[b][a] : is_sparse && draw(&shared, 3) ? 0 : draw(&shared, most + 1);
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION / 100000 == 401
    if (constructor == 1) constructor = 2; /* MVAPICH, which has this number, hangs in MPI_Dist_graph_create. */
#endif
    if (constructor == 2) {
        int in = list_edges(&edges[0][me], MAX_RANKS, from, &own), out = list_edges(edges[me], 1, to, &own);
        MPI_Dist_graph_create_adjacent(parent, in, from, MPI_UNWEIGHTED, out, to, MPI_UNWEIGHTED, MPI_INFO_NULL, reorder, &graph);
        return graph;
    }
    int degrees[MAX_RANKS], weights[MAX_RANKS * MAX_RANKS] = {0};
    for (int a = 0, end = 0; a < world_size; a++)
        from[a] = a, degrees[a] = list_edges(edges[a], 1, to + end, &shared), ends[a] = end += degrees[a];
    if (constructor == 0) MPI_Graph_create(parent, world_size, ends, to, reorder, &graph);
    /* One rank gives all the edges, since MPICH mixes up the lists that come from several hosts. */
    else MPI_Dist_graph_create(parent, me ? 0 : world_size, from, degrees, to, weights, MPI_INFO_NULL, reorder, &graph);
    return graph;
}

static MPI_Comm draw_topology(void) {
    MPI_Comm parent, comm, copy;
    int kind = draw(&shared, 6);
    MPI_Comm_split(MPI_COMM_WORLD, 0, draw(&shared, 2) ? -world_rank : 0, &parent);
    comm = kind < 3 ? draw_graph(parent, kind) : draw_grid(parent);
    MPI_Comm_free(&parent);
    if (draw(&shared, 3)) return comm;
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&comm);
    return copy;
}

static void count_neighbors(MPI_Comm comm, int *in, int *out) {
    int kind, rank;
    MPI_Topo_test(comm, &kind);
    MPI_Comm_rank(comm, &rank);
    if (kind == MPI_CART) MPI_Cartdim_get(comm, in), *out = *in *= 2;
    if (kind == MPI_GRAPH) MPI_Graph_neighbors_count(comm, rank, in), *out = *in;
    if (kind == MPI_DIST_GRAPH) MPI_Dist_graph_neighbors_count(comm, in, out, &(int){0});
}

#define EITHER(function) (on_host ? (__typeof__(function) *)host_function("P" SPELT(function)) : function)
#define SPELT(name) #name
#define MAKE(name, ...)                                                                                      \
    if (form == BLOCKING) EITHER(MPI_Neighbor_##name)(__VA_ARGS__, comm);                                    \
    if (form == NONBLOCKING) EITHER(MPI_Ineighbor_##name)(__VA_ARGS__, comm, &request);                      \
    if (form == PERSISTENT) EITHER(INIT(Neighbor_##name))(__VA_ARGS__, comm, MPI_INFO_NULL, &request);       \
    if (!on_host) tally((const char *[]){"neighbor_" #name, "ineighbor_" #name, "neighbor_" #name "_init"}[form], 0); \
    break

static void make(Collective collective, Form form, int on_host, const Buffer *s, const Buffer *r, MPI_Comm comm) {
    void *send = address(s, on_host), *recv = address(r, on_host);
    MPI_Aint from[MAX_RANKS], to[MAX_RANKS];
    MPI_Request request;
    for (int i = 0; i < MAX_RANKS; i++) from[i] = s->starts[i], to[i] = r->starts[i];
    switch (collective) {
    case ALLGATHER: MAKE(allgather, send, ONE(s), recv, ONE(r));
    case ALLGATHERV: MAKE(allgatherv, send, ONE(s), recv, MANY(r));
    case ALLTOALL: MAKE(alltoall, send, ONE(s), recv, ONE(r));
    case ALLTOALLV: MAKE(alltoallv, send, MANY(s), recv, MANY(r));
    default: MAKE(alltoallw, send, s->counts, from, s->types, recv, r->counts, to, r->types);
    }
    if (form == PERSISTENT) MPI_Start(&request);
    if (form != BLOCKING) MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(&request);
}

/* Has the host tell each rank how much it gets, along the very edges that the data will take. */
static void announce(Collective collective, Form form, int *sent, int *received, MPI_Comm comm) {
    Buffer lists[2] = {{.lowest = MARGIN, .memory[1] = (char *)sent}, {.lowest = MARGIN, .memory[1] = (char *)received}};
    for (Buffer *list = lists; list < lists + 2; list++)
        for (int i = 0; i < MAX_RANKS; i++)
            list->counts[i] = 1, list->types[i] = MPI_INT, list->starts[i] = collective == ALLTOALLW ? i * (int)sizeof(int) : i;
    make(collective, form, 1, &lists[0], &lists[1], comm);
}

static void compare_a_call(MPI_Comm comm, int number) {
    const MPI_Datatype leaves[] = {MPI_INT, MPI_DOUBLE_INT, MPI_CHAR, MPI_DOUBLE};
    const int units[] = {1, 6, 24, 360};
    Call call = {.collective = ALLGATHER + draw(&shared, 5)};
    call.leaf = leaves[draw(&shared, 4)], call.unit = units[draw(&shared, 4)];
    Form form = draw(&shared, ON_HOST);
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION / 10000000 == 4
    /* MPICH 4's own alltoallw loses data if a rank has not as many sources as destinations. */
    int kind;
    MPI_Topo_test(comm, &kind);
    if (call.collective == ALLTOALLW && kind == MPI_DIST_GRAPH) call.collective = ALLTOALLV;
#endif
    int is_ragged = call.collective != ALLGATHER && call.collective != ALLTOALL, gathers = call.collective < ALLTOALL;
    int scale = draw(&shared, 8) ? 4 : 100, same = draw(&shared, scale), sent[MAX_RANKS], received[MAX_RANKS], in, out;
    for (int i = 0; i < MAX_RANKS; i++) {
        sent[i] = is_ragged ? draw(&own, scale) : same;
        received[i] = is_ragged ? draw(&own, scale) : same;
    }
    announce(call.collective, form, sent, received, comm);
    count_neighbors(comm, &in, &out);
    /* A rank without neighbours gets one block, which nothing may touch. */
    call.send = lay_out(&call, sent, gathers || !out ? 1 : out, is_ragged && !gathers);
    call.recv = lay_out(&call, received, in ? in : 1, is_ragged);
    fill(&call.send);
    fill(&call.recv);

    Buffer send = plain(&call.send, call.leaf), recv = plain(&call.recv, call.leaf);
    Buffer send_bytes = as_bytes(send), recv_bytes = as_bytes(recv);
    make(call.collective, form, 1, &send_bytes, &recv_bytes, comm);
    convert(&recv, &call.recv);
    release(&send, call.leaf, 0);
    release(&recv, call.leaf, 0);
    make(call.collective, form, 0, &call.send, &call.recv, comm);
    require_same_bytes(&call, number, form);
    release(&call.send, call.leaf, 1);
    release(&call.recv, call.leaf, 1);
}

void random_neighbors(void) {
    for (int number = 0; number < TOPOLOGIES * setting("FABCOLL_TEST_EFFORT"); number++) {
        seed(number);
        MPI_Comm comm = draw_topology();
        for (int call = 0; call < CALLS_ON_EACH; call++) compare_a_call(comm, number);
        if (number % 2) require_size_by_allreduce(comm, 0);
        MPI_Comm_free(&comm);
    }
}
