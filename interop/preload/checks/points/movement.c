/* The collectives that only move data, with ranks describing the same data in different ways. */
#include "points.h"

#include <sys/resource.h>

enum { UNTOUCHED = -1 };

/* An array of ints as one rank sees it: adjacent, or with a hole after each. */
typedef struct {
    int *ints;
    int stride, length;
    MPI_Datatype type;
} View;

/* Blocks of a View. Ragged ones lie in reverse rank order, with a gap after each. */
typedef struct {
    int counts[MAX_RANKS], starts[MAX_RANKS], length;
} Blocks;

static MPI_Datatype spaced_int;
static int spaced_ranks; /* a bit per rank */

static View view(int length) {
    int stride = spaced_ranks >> world_rank & 1 ? 2 : 1;
    View v = {malloc(sizeof(int) * (length * stride + 1)), stride, length, stride == 2 ? spaced_int : MPI_INT};
    for (int i = 0; i <= length * stride; i++) v.ints[i] = UNTOUCHED;
    return v;
}

static void fill(View v, int start, int count, int from, int to) {
    for (int i = 0; i < count; i++) v.ints[(start + i) * v.stride] = i * 64 + from * 8 + to;
}

/* Compares every int, holes and guard included, and frees both. */
static void require_equal(View got, View wanted) {
    for (int i = 0; i <= got.length * got.stride; i++) REQUIRE(got.ints[i] == wanted.ints[i]);
    free(got.ints);
    free(wanted.ints);
}

static Blocks blocks(int count, int ragged, int shift) {
    Blocks b = {.length = 0};
    for (int i = 0; i < world_size; i++) {
        int rank = ragged ? world_size - 1 - i : i;
        b.counts[rank] = ragged ? count * ((rank + shift) % 3) : count;
        b.starts[rank] = b.length;
        b.length += b.counts[rank] + ragged;
    }
    return b;
}

static void bcast(int count, int root) {
    View got = view(count), wanted = view(count);
    fill(wanted, 0, count, root, 0);
    if (world_rank == root) fill(got, 0, count, root, 0);
    TAKEN("bcast", MPI_Bcast(got.ints, count, got.type, root, MPI_COMM_WORLD));
    require_equal(got, wanted);
}

/* A negative root means all ranks. Arguments that MPI ignores are given as nulls. */
static void gather(int count, int ragged, int in_place, int root) {
    Blocks b = blocks(count, ragged, 1);
    int me = world_rank, receives = root < 0 || root == me, own = b.counts[me];
    View mine = view(own), got = view(b.length), wanted = view(b.length);
    fill(mine, 0, own, me, 0);
    for (int r = 0; r < world_size && receives; r++) fill(wanted, b.starts[r], b.counts[r], r, 0);
    in_place &= receives;
    if (in_place) fill(got, b.starts[me], own, me, 0);
    void *send = in_place ? MPI_IN_PLACE : mine.ints, *recv = receives ? got.ints : NULL;
    MPI_Datatype from = in_place ? MPI_DATATYPE_NULL : mine.type, to = receives ? got.type : MPI_DATATYPE_NULL;
    const int *counts = receives ? b.counts : NULL, *starts = receives ? b.starts : NULL;
    MPI_Comm all = MPI_COMM_WORLD;
    if (root < 0 && ragged) TAKEN("allgatherv", MPI_Allgatherv(send, own, from, recv, counts, starts, to, all));
    else if (root < 0) TAKEN("allgather", MPI_Allgather(send, own, from, recv, count, to, all));
    else if (ragged) TAKEN("gatherv", MPI_Gatherv(send, own, from, recv, counts, starts, to, root, all));
    else TAKEN("gather", MPI_Gather(send, own, from, recv, count, to, root, all));
    require_equal(got, wanted);
    free(mine.ints);
}

static void scatter(int count, int ragged, int in_place, int root) {
    Blocks b = blocks(count, ragged, 2);
    int me = world_rank, own = b.counts[me];
    View whole = view(b.length), got = view(own), wanted = view(own);
    for (int r = 0; r < world_size; r++) fill(whole, b.starts[r], b.counts[r], root, r);
    in_place &= me == root;
    if (!in_place) fill(wanted, 0, own, root, me);
    void *send = me == root ? whole.ints : NULL, *recv = in_place ? MPI_IN_PLACE : got.ints;
    MPI_Comm all = MPI_COMM_WORLD;
    if (ragged) TAKEN("scatterv", MPI_Scatterv(send, b.counts, b.starts, whole.type, recv, own, got.type, root, all));
    else TAKEN("scatter", MPI_Scatter(send, count, whole.type, recv, own, got.type, root, all));
    require_equal(got, wanted);
    free(whole.ints);
}

static void alltoall(int count, int ragged, int in_place) {
    Blocks b = blocks(count, ragged, world_rank);
    View mine = view(b.length), got = view(b.length), wanted = view(b.length);
    for (int r = 0; r < world_size; r++) {
        fill(in_place ? got : mine, b.starts[r], b.counts[r], world_rank, r);
        fill(wanted, b.starts[r], b.counts[r], r, world_rank);
    }
    void *send = in_place ? MPI_IN_PLACE : mine.ints;
    MPI_Comm all = MPI_COMM_WORLD;
    if (ragged)
        TAKEN("alltoallv",
              MPI_Alltoallv(send, b.counts, b.starts, mine.type, got.ints, b.counts, b.starts, got.type, all));
    else TAKEN("alltoall", MPI_Alltoall(send, count, mine.type, got.ints, count, got.type, all));
    require_equal(got, wanted);
    free(mine.ints);
}

static void every_form(int count, int root) {
    bcast(count, root);
    for (int ragged = 0; ragged < 2; ragged++)
        for (int in_place = 0; in_place < 2; in_place++) {
            gather(count, ragged, in_place, -1);
            gather(count, ragged, in_place, root);
            scatter(count, ragged, in_place, root);
            alltoall(count, ragged, in_place);
        }
}

void data_movement(void) {
    const int counts[] = {0, 1, 301, 40001}, spacings[] = {0x00, 0x55, 0xaa};
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced_int);
    MPI_Type_commit(&spaced_int);
    for (int c = 0; c < 4; c++)
        for (int s = 0; s < 3; s++) {
            spaced_ranks = spacings[s];
            every_form(counts[c], (c + s) % world_size);
        }
    MPI_Type_free(&spaced_int);
}

/* Rank 0 broadcasts {10, 11, 12, 13} as one element of `type`; the others receive four ints. */
static void bcast_as(MPI_Datatype type, void *address, const int wanted[4]) {
    int got[4] = {0};
    MPI_Type_commit(&type);
    if (world_rank == 0) TAKEN("bcast", MPI_Bcast(address, 1, type, 0, MPI_COMM_WORLD));
    else TAKEN("bcast", MPI_Bcast(got, 4, MPI_INT, 0, MPI_COMM_WORLD));
    for (int i = 0; i < 4 && world_rank != 0; i++) REQUIRE(got[i] == wanted[i]);
    MPI_Type_free(&type);
}

/* An exchange within one array and with one list of counts, which hosts accept if the lists of types are two. */
static void halo_in_one_array(void) {
    MPI_Datatype sent_types[MAX_RANKS], received_types[MAX_RANKS];
    int halo[2 * MAX_RANKS], ones[MAX_RANKS], even[MAX_RANKS], odd[MAX_RANKS];
    for (int r = 0; r < world_size; r++) {
        halo[2 * r] = world_rank, ones[r] = 1, sent_types[r] = received_types[r] = MPI_INT;
        even[r] = 2 * r * sizeof(int), odd[r] = even[r] + sizeof(int);
    }
    TAKEN("alltoallw", MPI_Alltoallw(halo, ones, even, sent_types, halo, ones, odd, received_types, MPI_COMM_WORLD));
    for (int r = 0; r < world_size; r++) REQUIRE(halo[2 * r] == world_rank && halo[2 * r + 1] == r);
}

void unusual_datatypes(void) {
    int data[4] = {10, 11, 12, 13}, four = 4;
    MPI_Datatype type, swapped;
    MPI_Type_contiguous(4, MPI_INT, &type);
    bcast_as(type, data, data);

    /* These have no holes, yet are not in memory order. */
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &swapped);
    MPI_Type_contiguous(2, swapped, &type);
    MPI_Type_free(&swapped);
    bcast_as(type, data, (int[]){11, 10, 13, 12});
    MPI_Type_vector(4, 1, -1, MPI_INT, &type);
    bcast_as(type, &data[3], (int[]){13, 12, 11, 10});

    MPI_Aint address;
    MPI_Get_address(data, &address);
    MPI_Type_create_hindexed(1, &four, &address, MPI_INT, &type);
    bcast_as(type, MPI_BOTTOM, data);

    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    TAKEN("gather", MPI_Gather(MPI_IN_PLACE, 0, MPI_INT, data, 1, type, 0, MPI_COMM_SELF));
    REQUIRE(data[0] == 10 && data[2] == 12);
    MPI_Type_free(&type);

    int all[MAX_RANKS], ones[MAX_RANKS], backwards[MAX_RANKS], zeros[MAX_RANKS] = {0};
    for (int r = 0; r < world_size; r++) ones[r] = 1, backwards[r] = -r;
    int *last = &all[world_size - 1];
    TAKEN("allgatherv", MPI_Allgatherv(&world_rank, 1, MPI_INT, last, ones, backwards, MPI_INT, MPI_COMM_WORLD));
    for (int r = 0; r < world_size; r++) REQUIRE(last[-r] == r);

    /* Every rank is sent the same int. */
    TAKEN("alltoallv",
          MPI_Alltoallv(&world_rank, ones, zeros, MPI_INT, last, ones, backwards, MPI_INT, MPI_COMM_WORLD));
    for (int r = 0; r < world_size; r++) REQUIRE(last[-r] == r);
    halo_in_one_array();
}

/* It is nested too deeply to flatten, so the host packs it. */
void deep_datatype(void) {
    MPI_Datatype type, outer, types[MAX_RANKS], ints[MAX_RANKS];
    MPI_Request request;
    int sent[3] = {world_rank, UNTOUCHED, 7}, got[2 * MAX_RANKS], ones[MAX_RANKS], twos[MAX_RANKS];
    int zeros[MAX_RANKS] = {0}, offsets[MAX_RANKS];
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    for (int depth = 0; depth < 100; depth++, type = outer) {
        MPI_Type_contiguous(1, type, &outer);
        MPI_Type_free(&type);
    }
    MPI_Type_commit(&type);
    for (int r = 0; r < world_size; r++)
        ones[r] = 1, twos[r] = 2, offsets[r] = 2 * r * sizeof(int), types[r] = type, ints[r] = MPI_INT;
    TAKEN("alltoallw", MPI_Alltoallw(sent, ones, zeros, types, got, twos, offsets, ints, MPI_COMM_WORLD));
    for (int r = 0; r < world_size; r++) REQUIRE(got[2 * r] == r && got[2 * r + 1] == 7);
    TAKEN("ibcast", MPI_Ibcast(sent, 1, type, 1, MPI_COMM_WORLD, &request));
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(sent[0] == 1 && sent[1] == UNTOUCHED);
}

/* One element of over 2 GiB. The root sends the same MiB again and again, and the others need no holes. */
void huge_element(void) {
    enum { MIB = 1 << 20, COPIES = 2049 };
    MPI_Datatype mib, type;
    char *data = calloc(world_rank ? COPIES : 1, MIB);
    REQUIRE(data);
    MPI_Type_contiguous(MIB, MPI_BYTE, &mib);
    if (world_rank == 0) MPI_Type_vector(COPIES, 1, 0, mib, &type), data[MIB - 1] = 5;
    else
        MPI_Type_create_struct(2, (int[]){COPIES - 1, MIB}, (MPI_Aint[]){0, (COPIES - 1L) * MIB},
                               (MPI_Datatype[]){mib, MPI_BYTE}, &type);
    MPI_Type_commit(&type);
    TAKEN("bcast", MPI_Bcast(data, 1, type, 0, MPI_COMM_WORLD));
    for (long copy = 1; copy <= COPIES && world_rank; copy++) REQUIRE(data[copy * MIB - 1] == 5);
    MPI_Type_free(&type);
    MPI_Type_free(&mib);
    free(data);
}

static long peak_mib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
}

/* 64 MiB of every other row travel with no packed copy. It must come before any scenario that needs more. */
void little_memory(void) {
    enum { ROWS = 1 << 17, ROW = 128 };
    MPI_Datatype rows;
    int(*table)[2][ROW] = malloc(ROWS * sizeof *table);
    for (int i = 0; i < ROWS * 2 * ROW; i++) ((int *)table)[i] = world_rank;
    MPI_Type_vector(ROWS, ROW, 2 * ROW, MPI_INT, &rows);
    MPI_Type_commit(&rows);
    long before = peak_mib();
    TAKEN("bcast", MPI_Bcast(table, 1, rows, 0, MPI_COMM_WORLD));
    REQUIRE(peak_mib() - before < 32);
    for (int i = 0; i < ROWS; i++) REQUIRE(table[i][0][i % ROW] == 0 && table[i][1][i % ROW] == world_rank);
    MPI_Type_free(&rows);
    free(table);
}
