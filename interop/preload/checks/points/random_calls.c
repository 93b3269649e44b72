/* Draws calls in every form, with datatypes that differ from rank to rank. Each runs on the host and through
 * the layer, and every byte of both buffers, holes and margins included, must come out the same.
 * FABCOLL_TEST_SEED draws other calls, and FABCOLL_TEST_EFFORT more.
 *
 * Hosts' collectives overrun their own scratch for many such types. So the host's call is on plain arrays,
 * which its MPI_Pack and MPI_Unpack convert. */
#include "random_calls.h"

#include <stdio.h>
#include <string.h>

enum { CALLS = 400 };

Random shared, own;

/* Widens the buffer to hold `count` elements at `offset`. */
static void cover(Buffer *buffer, MPI_Aint offset, MPI_Aint count, MPI_Datatype type) {
    MPI_Aint extent = extent_of(type), first, span;
    if (count == 0) return;
    MPI_Type_get_true_extent(type, &first, &span);
    MPI_Aint to_last = (count - 1) * extent, low = offset + first + (to_last < 0 ? to_last : 0);
    MPI_Aint high = low + labs(to_last) + span, end = buffer->lowest + buffer->bytes;
    if (low < buffer->lowest) buffer->lowest = low & -16;
    buffer->bytes = (high > end ? high : end) - buffer->lowest;
}

static MPI_Datatype type_for(const Call *call, int *leaves) {
    int reduces = call->collective >= REDUCE;
    if (reduces ? !call->is_users : draw(&own, 4) == 0) return *leaves = 1, call->leaf;
    *leaves = draw_divisor(reduces ? &shared : &own, call->unit);
    return draw_type(reduces ? &shared : &own, call->leaf, *leaves);
}

/* Blocks of so many units: back to back, or if `is_placed` in another order and with gaps. */
Buffer lay_out(const Call *call, const int *units, int blocks, int is_placed) {
    Buffer buffer = {.blocks = blocks, .is_typed = call->collective == ALLTOALLW};
    int leaves = 1, next = is_placed ? -draw(&own, 5) : 0, first = is_placed ? draw(&own, blocks) : 0;
    for (int placed = 0; placed < blocks; placed++) {
        int i = (first + placed) % blocks;
        buffer.types[i] = placed == 0 || buffer.is_typed ? type_for(call, &leaves) : buffer.types[first];
        buffer.counts[i] = units[i] * (call->unit / leaves);
        if (buffer.is_typed) {
            Buffer alone = {.lowest = 0};
            cover(&alone, 0, buffer.counts[i], buffer.types[i]);
            buffer.starts[i] = (buffer.lowest + buffer.bytes - alone.lowest + 15 + 16 * draw(&own, 2)) & -16;
        } else {
            buffer.starts[i] = next;
            next += buffer.counts[i] + (is_placed ? draw(&own, 2) : 0);
        }
        cover(&buffer, buffer.starts[i] * (buffer.is_typed ? 1 : extent_of(buffer.types[i])), buffer.counts[i], buffer.types[i]);
    }
    return buffer;
}

/* Small bytes, so that they are ordinary numbers of every type. */
void fill(Buffer *buffer) {
    size_t bytes = buffer->bytes + 2 * MARGIN;
    for (int copy = 0; copy < 2; copy++) buffer->memory[copy] = malloc(bytes);
    for (size_t i = 0; i < bytes; i++) buffer->memory[0][i] = 1 + draw(&own, 15);
    memcpy(buffer->memory[1], buffer->memory[0], bytes);
}

char *address(const Buffer *buffer, int copy) { return buffer->memory[copy] + MARGIN - buffer->lowest; }

static char *hosts_block(const Buffer *buffer, int i) {
    return address(buffer, 1) + buffer->starts[i] * (buffer->is_typed ? 1 : extent_of(buffer->types[i]));
}

/* Copies each block of the host's memory to that of another buffer. */
void convert(const Buffer *from, const Buffer *to) {
    for (int i = 0, size; i < from->blocks; i++) {
        MPI_Pack_size(from->counts[i], from->types[i], MPI_COMM_SELF, &size);
        char *packed = malloc(size + 1);
        MPI_Pack(hosts_block(from, i), from->counts[i], from->types[i], packed, size, &(int){0}, MPI_COMM_SELF);
        MPI_Unpack(packed, size, &(int){0}, hosts_block(to, i), to->counts[i], to->types[i], MPI_COMM_SELF);
        free(packed);
    }
}

/* The same data as adjacent arrays of `leaf`. */
Buffer plain(const Buffer *buffer, MPI_Datatype leaf) {
    Buffer plain = {.blocks = buffer->blocks, .is_typed = buffer->is_typed};
    for (int i = 0, size, leaf_size; i < plain.blocks; i++) {
        MPI_Type_size(buffer->types[i], &size);
        MPI_Type_size(plain.types[i] = leaf, &leaf_size);
        plain.counts[i] = buffer->counts[i] * (size / leaf_size);
        plain.starts[i] = plain.bytes / (plain.is_typed ? 1 : extent_of(leaf));
        plain.bytes += plain.counts[i] * extent_of(leaf);
    }
    plain.memory[1] = calloc(plain.bytes + 2 * MARGIN, 1);
    convert(buffer, &plain);
    return plain;
}

/* Another view of a plain buffer. MPICH 4.0 cannot scatter long arrays of pairs that have padding. */
Buffer as_bytes(Buffer plain) {
    for (int i = 0; i < plain.blocks; i++) {
        int extent = extent_of(plain.types[i]);
        plain.counts[i] *= extent;
        plain.starts[i] *= plain.is_typed ? 1 : extent;
        plain.types[i] = MPI_BYTE;
    }
    return plain;
}

void release(Buffer *buffer, MPI_Datatype leaf, int has_own_types) {
    for (int i = 0; i < (buffer->is_typed ? buffer->blocks : 1) && has_own_types; i++)
        if (buffer->types[i] != leaf) MPI_Type_free(&buffer->types[i]);
    for (int copy = 0; copy < 2; copy++) free(buffer->memory[copy]);
}

/* It does not commute, and takes ints in any layout. */
static void keep_left(void *left, void *right, int *count, MPI_Datatype *type) {
    MPI_Aint extent = extent_of(*type);
    int size;
    MPI_Type_size(*type, &size);
    char *packed = malloc(size);
    for (int i = 0; i < *count; i++) {
        MPI_Pack((char *)left + i * extent, 1, *type, packed, size, &(int){0}, MPI_COMM_SELF);
        MPI_Unpack(packed, size, &(int){0}, (char *)right + i * extent, 1, *type, MPI_COMM_SELF);
    }
    free(packed);
}

static Call draw_call(MPI_Op users) {
    const MPI_Datatype leaves[] = {MPI_INT, MPI_DOUBLE_INT, MPI_SHORT_INT, MPI_CHAR, MPI_DOUBLE};
    const int units[] = {1, 6, 24, 60, 360};
    Call call = {.collective = draw(&shared, COLLECTIVES), .root = draw(&shared, world_size)};
    Collective is = call.collective;
    int reduces = is >= REDUCE, me = world_rank, scale = draw(&shared, 8) ? 4 : 100;
    int is_ragged = is == GATHERV || is == SCATTERV || is == ALLGATHERV || is == ALLTOALLV || is == ALLTOALLW;
    call.in_place = draw(&shared, 3) == 0;
    call.unit = units[draw(&shared, 5)];
    call.is_users = reduces && draw(&shared, 3) == 0;
    call.leaf = leaves[call.is_users ? 0 : draw(&shared, reduces ? 3 : 5)];
    call.op = call.is_users ? users : call.leaf == MPI_INT ? MPI_SUM : MPI_MAXLOC;

    /* What each rank has for each other, and what it has if it has one block. */
    int sent[MAX_RANKS][MAX_RANKS], received[MAX_RANKS], each[MAX_RANKS], same = draw(&shared, scale);
    for (int from = 0; from < world_size; from++) {
        each[from] = is_ragged || is == REDUCE_SCATTER ? draw(&shared, scale) : same;
        for (int to = 0; to < world_size; to++)
            sent[from][to] = !is_ragged ? same : call.in_place && to < from ? sent[to][from] : draw(&shared, scale);
    }
    for (int from = 0; from < world_size; from++) received[from] = sent[from][me];
    int exchanges = is >= ALLTOALL && is <= ALLTOALLW, gathers = is == GATHER || is == GATHERV || is == ALLGATHER || is == ALLGATHERV;
    int scatters = is == SCATTER || is == SCATTERV || is >= REDUCE_SCATTER_BLOCK;
    call.send = exchanges || scatters ? lay_out(&call, exchanges ? sent[me] : each, world_size, is_ragged)
                                      : lay_out(&call, &each[me], 1, 0);
    call.recv = reduces                ? call.send
                : exchanges || gathers ? lay_out(&call, exchanges ? received : each, world_size, is_ragged)
                                       : lay_out(&call, &each[me], 1, 0);
    fill(&call.send);
    fill(&call.recv);
    if (is <= SCATTERV || is == REDUCE) call.in_place &= me == call.root;
    return call;
}

static void finish(Form form, const char *const names[], MPI_Request *request) {
    if (form == ON_HOST) return;
    tally(names[form], 0);
    if (form == PERSISTENT) MPI_Start(request);
    if (form != BLOCKING) MPI_Wait(request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(request);
}

#define AS(Name, name, reported, ...)                                                            \
    if (form == ON_HOST) HOST(Name)(__VA_ARGS__, MPI_COMM_WORLD);                                \
    if (form == BLOCKING) MPI_##Name(__VA_ARGS__, MPI_COMM_WORLD);                               \
    if (form == NONBLOCKING) MPI_I##name(__VA_ARGS__, MPI_COMM_WORLD, &request);                 \
    if (form == PERSISTENT) INIT(Name)(__VA_ARGS__, MPI_COMM_WORLD, MPI_INFO_NULL, &request);    \
    finish(form, (const char *[]){reported, "i" #name, #name "_init"}, &request);                \
    break
#define MAKE(Name, name, ...) AS(Name, name, #name, __VA_ARGS__)

static void make(const Call *call, Form form) {
    const Buffer *s = &call->send, *r = &call->recv;
    void *send = address(s, form == ON_HOST), *recv = address(r, form == ON_HOST);
    int scatters = call->collective == SCATTER || call->collective == SCATTERV, root = call->root;
    MPI_Request request;
    if (call->in_place && call->collective != BCAST) *(scatters ? &recv : &send) = MPI_IN_PLACE;
    switch (call->collective) {
    case BCAST: MAKE(Bcast, bcast, recv, ONE(r), root);
    case GATHER: MAKE(Gather, gather, send, ONE(s), recv, ONE(r), root);
    case GATHERV: MAKE(Gatherv, gatherv, send, ONE(s), recv, MANY(r), root);
    case SCATTER: MAKE(Scatter, scatter, send, ONE(s), recv, ONE(r), root);
    case SCATTERV: MAKE(Scatterv, scatterv, send, MANY(s), recv, ONE(r), root);
    case ALLGATHER: MAKE(Allgather, allgather, send, ONE(s), recv, ONE(r));
    case ALLGATHERV: MAKE(Allgatherv, allgatherv, send, ONE(s), recv, MANY(r));
    case ALLTOALL: MAKE(Alltoall, alltoall, send, ONE(s), recv, ONE(r));
    case ALLTOALLV: MAKE(Alltoallv, alltoallv, send, MANY(s), recv, MANY(r));
    case ALLTOALLW: MAKE(Alltoallw, alltoallw, send, s->counts, s->starts, s->types, recv, r->counts, r->starts, r->types);
    case REDUCE: MAKE(Reduce, reduce, send, recv, ONE(s), call->op, root);
    case ALLREDUCE: MAKE(Allreduce, allreduce, send, recv, ONE(s), call->op);
    case SCAN: MAKE(Scan, scan, send, recv, ONE(s), call->op);
    case EXSCAN: MAKE(Exscan, exscan, send, recv, ONE(s), call->op);
    case REDUCE_SCATTER_BLOCK: AS(Reduce_scatter_block, reduce_scatter_block, "reduce_scatter", send, recv, ONE(s), call->op);
    default: AS(Reduce_scatter, reduce_scatter, "reduce_scatterv", send, recv, s->counts, s->types[0], call->op);
    }
}

/* MPI leaves open what else an in-place reduction changes, and what an exscan gives rank 0. The layer may
 * change neither. */
static void make_on_host(const Call *call) {
    Call same = *call;
    int reads_recv = call->in_place && call->collective >= ALLTOALL;
    same.in_place &= !reads_recv;
    same.send = plain(reads_recv ? &call->recv : &call->send, call->leaf);
    same.recv = plain(&call->recv, call->leaf);
    Call moved = same;
    moved.send = as_bytes(same.send), moved.recv = as_bytes(same.recv);
    make(call->collective < REDUCE ? &moved : &same, ON_HOST);
    if (call->collective != EXSCAN || world_rank > 0) convert(&same.recv, &call->recv);
    release(&same.send, call->leaf, 0);
    release(&same.recv, call->leaf, 0);
}

int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 1; }

void seed(int number) {
    shared = (Random)setting("FABCOLL_TEST_SEED") << 32 | number;
    own = shared * 31 + world_rank + 1;
    for (int warm = 0; warm < 3; warm++) draw(&shared, 1), draw(&own, 1);
}

void require_same_bytes(const Call *call, int number, Form form) {
    for (const Buffer *buffer = &call->send; buffer; buffer = buffer == &call->send ? &call->recv : NULL) {
        int is_same = memcmp(buffer->memory[0], buffer->memory[1], buffer->bytes + 2 * MARGIN) == 0;
        if (!is_same) fprintf(stderr, "call %d: collective %d, form %d, in place %d\n", number, call->collective, form, call->in_place);
        REQUIRE(is_same);
    }
}

void random_calls(void) {
    MPI_Op users;
    MPI_Op_create(keep_left, 0, &users);
    for (int number = 0; number < CALLS * setting("FABCOLL_TEST_EFFORT"); number++) {
        seed(number);
        Call call = draw_call(users);
        /* A user's operator would send the other two forms to the host as well. */
        Form form = call.is_users ? BLOCKING : draw(&shared, ON_HOST);
        make_on_host(&call);
        make(&call, form);
        require_same_bytes(&call, number, form);
        release(&call.send, call.leaf, 1);
        release(&call.recv, call.leaf, call.collective < REDUCE);
    }
    MPI_Op_free(&users);
}
