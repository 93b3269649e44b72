/* Times calls through the layer and on the host's own functions, in rounds that alternate between the two.
 * It needs two ranks. For each case that its arguments name, or for all, it prints the name, the median round's
 * microseconds a call on the host and through the layer, and the MiB that the layer's first call added. */
#define _GNU_SOURCE
#include <complex.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HOST, LAYER, MOST_ROUNDS = 201, SIDE = 128 };

#define FUNCTIONS(X) X(Allreduce) X(Alltoallw) X(Barrier) X(Bcast) X(Gatherv) X(Iallreduce) X(Wait)
#define FIELD(Name) __typeof__(MPI_##Name) *Name;
typedef struct {
    FUNCTIONS(FIELD)
} Way;

static Way ways[2];
static int rank;
static char *memory;
static MPI_Datatype types[2][2];

static void allocate(size_t bytes) {
    if (!(memory = malloc(bytes))) MPI_Abort(MPI_COMM_WORLD, 1);
    memset(memory, rank + 1, bytes);
}

/* Each rank has half of a cube, cut across axis `from`, and gets half of it cut across axis `to`. */
static void prepare_transpose(int from, int to) {
    allocate(sizeof(double complex) * SIDE * SIDE * SIDE);
    for (int side = 0; side < 2; side++)
        for (int peer = 0; peer < 2; peer++) {
            int sizes[] = {SIDE, SIDE, SIDE}, parts[] = {SIDE, SIDE, SIDE}, starts[3] = {0};
            sizes[side ? to : from] = parts[from] = parts[to] = SIDE / 2;
            starts[side ? from : to] = peer * SIDE / 2;
            MPI_Type_create_subarray(3, sizes, parts, starts, MPI_ORDER_C, MPI_C_DOUBLE_COMPLEX, &types[side][peer]);
            MPI_Type_commit(&types[side][peer]);
        }
}

static void prepare_slabs(void) { prepare_transpose(0, 1); }

static void prepare_pencils(void) { prepare_transpose(1, 2); }

/* Calls go there and back in turn, as a transform and its inverse do. */
static void transpose(const Way *way, int call) {
    const int ones[] = {1, 1}, zeros[] = {0, 0}, from = call % 2;
    char *halves[] = {memory, memory + sizeof(double complex) * SIDE * SIDE * SIDE / 2};
    way->Alltoallw(halves[from], ones, zeros, types[from], halves[!from], ones, zeros, types[!from], MPI_COMM_WORLD);
}

/* The left half of each row of a table of doubles. The next element is the right half. */
static void prepare_halves(int rows, int columns) {
    MPI_Datatype half;
    allocate(sizeof(double) * rows * columns);
    MPI_Type_vector(rows, columns / 2, columns, MPI_DOUBLE, &half);
    MPI_Type_create_resized(half, 0, sizeof(double) * columns / 2, &types[0][0]);
    MPI_Type_commit(&types[0][0]);
}

static void prepare_doubles(void) { prepare_halves(1 << 20, 2); }

static void prepare_rows(void) { prepare_halves(1 << 16, 128); }

static void prepare_tile(void) { prepare_halves(64, 128); }

static void prepare_columns(void) { prepare_halves(1 << 18, 256); }

static void bcast(const Way *way, int call) { way->Bcast(memory, 1, types[0][0], call % 2, MPI_COMM_WORLD); }

static void gather(const Way *way, int call) {
    (void)call;
    way->Gatherv(rank ? memory : MPI_IN_PLACE, 1, types[0][0], memory, (int[]){1, 1}, (int[]){0, 1}, types[0][0], 0,
                 MPI_COMM_WORLD);
}

static void allreduce(const Way *way, int call) {
    double term = call, sum;
    way->Allreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void iallreduce(const Way *way, int call) {
    double term = call, sum;
    MPI_Request request;
    way->Iallreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    way->Wait(&request, MPI_STATUS_IGNORE);
}

/* One message, so half of a round trip. */
static void ping_pong(const Way *way, int call) {
    double ball = call;
    MPI_Request request;
    if (call % 2 == rank) MPI_Isend(&ball, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, &request);
    else MPI_Irecv(&ball, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, &request);
    way->Wait(&request, MPI_STATUS_IGNORE);
}

static const struct Case {
    const char *name;
    void (*prepare)(void), (*call)(const Way *, int);
    int rounds, calls;
} cases[] = {
    {"alltoallw-slabs", prepare_slabs, transpose, 21, 2},
    {"alltoallw-pencils", prepare_pencils, transpose, 21, 2},
    {"bcast-doubles", prepare_doubles, bcast, 11, 2},
    {"bcast-rows", prepare_rows, bcast, 11, 2},
    {"bcast-tile", prepare_tile, bcast, 51, 200},
    {"gatherv-columns", prepare_columns, gather, 5, 1},
    {"allreduce", NULL, allreduce, MOST_ROUNDS, 1000},
    {"iallreduce", NULL, iallreduce, MOST_ROUNDS, 1000},
    {"ping-pong", NULL, ping_pong, MOST_ROUNDS, 2000},
};

static double largest(double value) {
    ways[HOST].Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

/* The process's peak of resident memory since the last call of this. */
static double peak_mib(void) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r"), *reset = fopen("/proc/self/clear_refs", "w");
    while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kib);
    if (kib < 0 || !reset || fputs("5", reset) < 0 || fclose(reset) || fclose(status)) MPI_Abort(MPI_COMM_WORLD, 1);
    return kib / 1024.0;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const struct Case *it) {
    double times[2][MOST_ROUNDS];
    if (it->prepare) it->prepare();
    peak_mib();
    double before = peak_mib();
    for (int call = 0; call < 2; call++) it->call(&ways[LAYER], call);
    double extra = largest(peak_mib() - before);
    for (int round = 0; round < it->rounds; round++)
        for (int turn = 0; turn < 2; turn++) {
            int way = (round + turn) % 2;
            ways[HOST].Barrier(MPI_COMM_WORLD);
            double start = MPI_Wtime();
            for (int call = 0; call < it->calls; call++) it->call(&ways[way], call);
            times[way][round] = largest(MPI_Wtime() - start) * 1e6 / it->calls;
        }
    for (int way = 0; way < 2; way++) qsort(times[way], it->rounds, sizeof(double), ascending);
    if (rank == 0)
        printf("timed: %s %.3f %.3f %.1f\n", it->name, times[HOST][it->rounds / 2], times[LAYER][it->rounds / 2], extra);
    free(memory);
    memory = NULL;
}

int main(int argc, char **argv) {
    Dl_info host;
    int ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2 || !dladdr(dlsym(RTLD_NEXT, "PMPI_Comm_rank"), &host)) MPI_Abort(MPI_COMM_WORLD, 1);
    void *library = dlopen(host.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
#define BIND(Name) ways[HOST].Name = dlsym(library, "PMPI_" #Name), ways[LAYER].Name = MPI_##Name;
    FUNCTIONS(BIND)
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int is_wanted = argc == 1;
        for (int arg = 1; arg < argc; arg++) is_wanted |= strcmp(argv[arg], cases[i].name) == 0;
        if (is_wanted) measure(&cases[i]);
    }
    return MPI_Finalize();
}
