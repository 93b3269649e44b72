/* The reducing collectives, with predefined and user operators. */
#include "points.h"

#include <complex.h>
#include <stdbool.h>
#include <string.h>

/* The map x -> scale * x + shift. Composition does not commute. */
typedef struct {
    unsigned scale, hole, shift;
} Affine;

enum { HOLE = 7777 };

static Affine compose(Affine first, Affine then) {
    return (Affine){first.scale * then.scale, then.hole, first.shift * then.scale + then.shift};
}

static void compose_all(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((Affine *)right)[i] = compose(((Affine *)left)[i], ((Affine *)right)[i]);
}

/* One way to reduce arrays of Affine; each rank's element i is made by `value`. */
typedef struct {
    MPI_Datatype type;
    int per_element;
    MPI_Op op;
} Method;

static Affine value(int rank, int i) { return (Affine){3 + 2 * rank, HOLE, rank * 1000 + i}; }

static void require_reduced(Method m, const Affine *got, int first, int count, int ranks) {
    for (int i = 0; i < count; i++) {
        Affine wanted = value(0, first + i);
        for (int r = 1; r < ranks; r++) {
            Affine next = value(r, first + i);
            Affine sum = {wanted.scale + next.scale, wanted.hole + next.hole, wanted.shift + next.shift};
            wanted = m.op == MPI_SUM ? sum : compose(wanted, next);
        }
        REQUIRE(memcmp(&got[i], &wanted, sizeof wanted) == 0);
    }
}

static void every_reduction(Method m, int count, int in_place) {
    int me = world_rank, n = count * m.per_element, counts[8], first = 0, root = count % world_size;
    size_t length = (size_t)count * world_size * 2 + 1;
    Affine *mine = malloc(length * sizeof *mine), *got = malloc(length * sizeof *got);
    for (size_t i = 0; i < length; i++) mine[i] = value(me, i);
    for (int r = 0; r < world_size; r++) counts[r] = n * ((r + 1) % 3);
    for (int r = 0; r < me; r++) first += counts[r] / m.per_element;
    void *send = in_place ? MPI_IN_PLACE : mine;
    MPI_Comm all = MPI_COMM_WORLD;
#define FRESH (memcpy(got, mine, length * sizeof *got))

    TAKEN("allreduce", MPI_Allreduce(send, FRESH, n, m.type, m.op, all));
    require_reduced(m, got, 0, count, world_size);
    TAKEN("reduce", MPI_Reduce(me == root ? send : mine, me == root ? FRESH : NULL, n, m.type, m.op, root, all));
    if (me == root) require_reduced(m, got, 0, count, world_size);
    TAKEN("scan", MPI_Scan(send, FRESH, n, m.type, m.op, all));
    require_reduced(m, got, 0, count, me + 1);
    TAKEN("exscan", MPI_Exscan(send, FRESH, n, m.type, m.op, all));
    if (me > 0) require_reduced(m, got, 0, count, me);
    TAKEN("reduce_scatter", MPI_Reduce_scatter_block(send, FRESH, n, m.type, m.op, all));
    require_reduced(m, got, me * count, count, world_size);
    TAKEN("reduce_scatterv", MPI_Reduce_scatter(send, FRESH, counts, m.type, m.op, all));
    require_reduced(m, got, first, counts[me] / m.per_element, world_size);
    free(mine);
    free(got);
}

void reductions(void) {
    MPI_Datatype whole, holed;
    MPI_Op ordered;
    MPI_Type_contiguous(3, MPI_UNSIGNED, &whole);
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &holed);
    MPI_Type_commit(&whole);
    MPI_Type_commit(&holed);
    MPI_Op_create(compose_all, 0, &ordered);
    const Method methods[] = {{MPI_UNSIGNED, 3, MPI_SUM}, {whole, 1, ordered}, {holed, 1, ordered}};
    const int counts[] = {0, 1, 101, 20001};
    for (int m = 0; m < 3; m++)
        for (int c = 0; c < 4; c++)
            for (int in_place = 0; in_place < 2; in_place++) every_reduction(methods[m], counts[c], in_place);
    MPI_Op_free(&ordered);
    MPI_Type_free(&whole);
    MPI_Type_free(&holed);
}

/* Allreduces VALUE, an expression in the rank r, and compares with MPI_Reduce_local's fold. */
#define AGREES(ctype, datatype, op, VALUE)                                                   \
    do {                                                                                     \
        int r = 0;                                                                           \
        ctype wanted = VALUE, got;                                                           \
        for (r = 1; r < world_size; r++) MPI_Reduce_local(&(ctype){VALUE}, &wanted, 1, datatype, op); \
        r = world_rank;                                                                      \
        TAKEN("allreduce", MPI_Allreduce(&(ctype){VALUE}, &got, 1, datatype, op, MPI_COMM_WORLD)); \
        REQUIRE(got == wanted);                                                              \
    } while (0)

void add_ints(void *left, void *right, int *count, MPI_Datatype *type) {
    int size;
    MPI_Type_size(*type, &size);
    for (size_t i = 0; i < *count * (size / sizeof(int)); i++) ((int *)right)[i] += ((int *)left)[i];
}

static void one_large_element(void) {
    enum { INTS = 300000 };
    static int data[INTS];
    MPI_Datatype large;
    MPI_Op add;
    MPI_Type_contiguous(INTS, MPI_INT, &large);
    MPI_Type_commit(&large);
    MPI_Op_create(add_ints, 1, &add);
    for (int i = 0; i < INTS; i++) data[i] = i;
    PASSED("allreduce", MPI_Allreduce(MPI_IN_PLACE, data, 1, large, add, MPI_COMM_WORLD));
    for (int i = 0; i < INTS; i++) REQUIRE(data[i] == i * world_size);
    MPI_Op_free(&add);
    MPI_Type_free(&large);
}

void operators(void) {
    const MPI_Op ops[] = {MPI_SUM,  MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                          MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    for (int i = 0; i < 10; i++) {
        AGREES(signed char, MPI_SIGNED_CHAR, ops[i], 2 * r - 1);
        AGREES(short, MPI_SHORT, ops[i], 3 * r - 2);
        AGREES(int, MPI_INT, ops[i], 5 * r - 3);
        AGREES(unsigned, MPI_UNSIGNED, ops[i], 5u * r + 3);
        AGREES(long long, MPI_LONG_LONG, ops[i], r == 1 ? -(1LL << 40) : r + 1);
    }
    for (int i = 0; i < 4; i++) {
        AGREES(float, MPI_FLOAT, ops[i], r - 0.5f);
        AGREES(double, MPI_DOUBLE, ops[i], r - 0.5);
        AGREES(long double, MPI_LONG_DOUBLE, ops[i], r - 0.5L);
    }
    for (int i = 0; i < 2; i++) AGREES(double complex, MPI_C_DOUBLE_COMPLEX, ops[i], r + 2.0 * I);
    for (int i = 4; i < 7; i++) AGREES(unsigned char, MPI_BYTE, ops[i], 3 << r);
    for (int i = 7; i < 10; i++) AGREES(bool, MPI_C_BOOL, ops[i], r == 1);

    struct {
        double value;
        int rank;
    } pairs[2] = {{world_rank, world_rank}, {1.0, world_rank}};
    TAKEN("allreduce", MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD));
    REQUIRE(pairs[0].value == world_size - 1 && pairs[0].rank == world_size - 1 && pairs[1].rank == 0);
    one_large_element();
}

/* MPI 4's large-count calls must meet the classic ones of other ranks. */
void large_counts(void) {
#if MPI_VERSION >= 4
    int sum = 1, all[8], ones[8], starts[8];
    MPI_Count wide_ones[8];
    MPI_Aint wide_starts[8];
    for (int r = 0; r < world_size; r++) wide_ones[r] = ones[r] = 1, wide_starts[r] = starts[r] = r;
    MPI_Comm world = MPI_COMM_WORLD;
    if (world_rank == 0) {
        TAKEN("allreduce", MPI_Allreduce_c(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world));
        TAKEN("allgatherv", MPI_Allgatherv_c(&world_rank, 1, MPI_INT, all, wide_ones, wide_starts, MPI_INT, world));
    } else {
        TAKEN("allreduce", MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world));
        TAKEN("allgatherv", MPI_Allgatherv(&world_rank, 1, MPI_INT, all, ones, starts, MPI_INT, world));
    }
    REQUIRE(sum == world_size);
    for (int r = 0; r < world_size; r++) REQUIRE(all[r] == r);

    MPI_Datatype wide;
    MPI_Type_contiguous_c(1, MPI_INT, &wide);
    MPI_Type_commit(&wide);
    sum = world_rank;
    TAKEN("bcast", MPI_Bcast_c(&sum, 1, wide, 1, world));
    REQUIRE(sum == 1);
    MPI_Type_free(&wide);
#endif
}

/* What C leaves as padding in a pair may be another variable, and an in-place call has the rest of its buffer. */
void beside_the_result(void) {
    enum { PAIRS = 3000, MARK = 77 };
    static struct {
        double value;
        int rank, other;
    } longs[2][PAIRS];
    static struct {
        short value, other;
        int rank;
    } shorts[PAIRS];
    MPI_Request request;
    for (int i = 0; i < PAIRS; i++) {
        longs[0][i].value = shorts[i].value = (i + world_rank) % world_size;
        longs[0][i].rank = shorts[i].rank = world_rank;
        longs[1][i].other = shorts[i].other = MARK;
    }
    TAKEN("allreduce", MPI_Allreduce(longs[0], longs[1], PAIRS, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD));
    TAKEN("iallreduce", MPI_Iallreduce(MPI_IN_PLACE, shorts, PAIRS, MPI_SHORT_INT, MPI_MINLOC, MPI_COMM_WORLD, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < PAIRS; i++) {
        REQUIRE(longs[1][i].value == 0 && (i + longs[1][i].rank) % world_size == 0 && longs[1][i].other == MARK);
        REQUIRE(shorts[i].value == 0 && (i + shorts[i].rank) % world_size == 0 && shorts[i].other == MARK);
    }

    int counts[MAX_RANKS], buffer[MAX_RANKS * MAX_RANKS], first = world_rank * (world_rank + 1) / 2;
    for (int r = 0; r < MAX_RANKS; r++) counts[r] = r + 1;
    for (int i = 0; i < MAX_RANKS * MAX_RANKS; i++) buffer[i] = 100 * i + world_rank;
    TAKEN("reduce_scatterv", MPI_Reduce_scatter(MPI_IN_PLACE, buffer, counts, MPI_INT, MPI_MIN, MPI_COMM_WORLD));
    for (int i = 0; i < MAX_RANKS * MAX_RANKS; i++)
        REQUIRE(buffer[i] == (i <= world_rank ? 100 * (first + i) : 100 * i + world_rank));
}

static void never_the_same(void *left, void *right, int *count, MPI_Datatype *type) {
    static int calls;
    (void)left, (void)type;
    for (int i = 0; i < *count; i++) ((double *)right)[i] = ++calls * 100 + world_rank;
}

/* Gives FABCOLL_CROSSCHECK something to find. */
void erratic_operator(void) {
    MPI_Op erratic;
    double x = 0;
    MPI_Op_create(never_the_same, 1, &erratic);
    TAKEN("allreduce", MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_DOUBLE, erratic, MPI_COMM_WORLD));
    MPI_Op_free(&erratic);

    /* The root changes its buffer while the call is open, after the others have their data. */
    static int late[1];
    MPI_Request request;
    TAKEN("ibcast", MPI_Ibcast(late, 1, MPI_INT, 0, MPI_COMM_WORLD, &request));
    if (world_rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), late[0]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
}
