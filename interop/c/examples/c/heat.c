/* Relaxes the heat equation on a plate whose north edge is hot, by Jacobi's method.
 *
 * Each rank holds a tile of the plate. A persistent halo exchange runs while the tile's interior is updated, and
 * the residual is an exact sum, so every process grid prints the same bits. An argument sets the number of rows
 * of ranks:
 *
 *   cc heat.c $(pkg-config --cflags --libs fabcoll) -lm -o heat && fabcoll run -n 6 -- ./heat 2
 */
#include <fabcoll.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PLATE_ROWS = 61, PLATE_COLUMNS = 47, STEPS_PER_CHECK = 100 };
static const double HOT = 100, TOLERANCE = 0.05;

/* A rank's cells, in rows 1 to `rows` and columns 1 to `columns`, inside a frame that holds their halo. */
typedef struct {
    int rows, columns;
    double *cells;
} Tile;

#define AT(tile, row, column) (tile).cells[(size_t)(row) * ((tile).columns + 2) + (column)]

static void check(fabcoll_status status) {
    if (status == FABCOLL_SUCCESS) return;
    fprintf(stderr, "heat: %s\n", fabcoll_last_error());
    exit(1);
}

static double *zeros(fabcoll_comm *comm, size_t count) {
    double *memory = calloc(count, sizeof *memory);
    if (!memory) check(fabcoll_fail(comm, "out of memory"));
    return memory;
}

/* Neighbours reach this memory without a copy. */
static double *shared(fabcoll_comm *comm, size_t count) {
    void *memory;
    check(fabcoll_alloc(comm, count * sizeof(double), &memory));
    return memory;
}

/* How many of `cells` go to the rank at `place` of `ranks`. */
static int share(int cells, int ranks, int place) { return cells / ranks + (place < cells % ranks); }

/* The north, south, west and east sides in turn, which is the order of a grid's neighbours. */
static void pack_rim(Tile tile, double *sent) {
    for (int column = 1; column <= tile.columns; column++) *sent++ = AT(tile, 1, column);
    for (int column = 1; column <= tile.columns; column++) *sent++ = AT(tile, tile.rows, column);
    for (int row = 1; row <= tile.rows; row++) *sent++ = AT(tile, row, 1);
    for (int row = 1; row <= tile.rows; row++) *sent++ = AT(tile, row, tile.columns);
}

static void unpack_frame(Tile tile, const double *received) {
    for (int column = 1; column <= tile.columns; column++) AT(tile, 0, column) = *received++;
    for (int column = 1; column <= tile.columns; column++) AT(tile, tile.rows + 1, column) = *received++;
    for (int row = 1; row <= tile.rows; row++) AT(tile, row, 0) = *received++;
    for (int row = 1; row <= tile.rows; row++) AT(tile, row, tile.columns + 1) = *received++;
}

static void relax(Tile old, Tile next, int top, int bottom, int left, int right) {
    for (int row = top; row <= bottom; row++) {
        for (int column = left; column <= right; column++) {
            double vertical = AT(old, row - 1, column) + AT(old, row + 1, column);
            double horizontal = AT(old, row, column - 1) + AT(old, row, column + 1);
            AT(next, row, column) = (vertical + horizontal) / 4;
        }
    }
}

static void relax_rim(Tile old, Tile next) {
    relax(old, next, 1, 1, 1, old.columns);
    relax(old, next, old.rows, old.rows, 1, old.columns);
    relax(old, next, 2, old.rows - 1, 1, 1);
    relax(old, next, 2, old.rows - 1, old.columns, old.columns);
}

/* The library gets the terms themselves: a rank's own partial sum would depend on the shape of its tile. */
static void measure(fabcoll_comm *plate, Tile tile, Tile previous, double *residual, double *heat) {
    size_t count = (size_t)tile.rows * tile.columns, index = 0;
    double *values = zeros(plate, count), *changes = zeros(plate, count);
    for (int row = 1; row <= tile.rows; row++) {
        for (int column = 1; column <= tile.columns; column++, index++) {
            values[index] = AT(tile, row, column);
            changes[index] = values[index] - AT(previous, row, column);
        }
    }
    check(fabcoll_global_dot(changes, changes, count, FABCOLL_DOUBLE, residual, plate));
    check(fabcoll_global_sum(values, count, FABCOLL_DOUBLE, heat, plate));
    *residual = sqrt(*residual);
    free(values);
    free(changes);
}

int main(int argc, char **argv) {
    fabcoll_comm *world, *plate;
    check(fabcoll_init(&world));
    int rank = fabcoll_comm_rank(world), dims[2] = {0, 0}, place[2];
    char extra;
    if (argc > 1 && sscanf(argv[1], "%9d %c", &dims[0], &extra) != 1)
        check(fabcoll_fail(world, "the argument must be the number of rows of ranks"));
    check(fabcoll_comm_with_grid(world, dims, NULL, 2, &plate));
    check(fabcoll_comm_grid(plate, dims, NULL, 2));
    check(fabcoll_comm_coordinates(plate, rank, place, 2));
    int rows = share(PLATE_ROWS, dims[0], place[0]), columns = share(PLATE_COLUMNS, dims[1], place[1]);
    if (rows == 0 || columns == 0) check(fabcoll_fail(plate, "this grid leaves a rank without a cell"));
    size_t framed = (size_t)(rows + 2) * (columns + 2);
    Tile tile = {rows, columns, zeros(plate, framed)}, next = {rows, columns, zeros(plate, framed)};

    /* A side that has no neighbour is never written, so it keeps the boundary's temperature. */
    size_t counts[4] = {columns, columns, rows, rows}, perimeter = 2 * (counts[0] + counts[2]);
    double *sent = shared(plate, perimeter), *received = shared(plate, perimeter);
    for (size_t index = 0; index < perimeter; index++) received[index] = index < counts[0] ? HOT : 0;
    fabcoll_request *halo;
    check(fabcoll_neighbor_alltoallv_init(sent, counts, NULL, received, counts, NULL, FABCOLL_DOUBLE, plate, &halo));

    int steps = 0;
    double residual = INFINITY, heat = 0;
    while (residual >= TOLERANCE) {
        pack_rim(tile, sent);
        check(fabcoll_start(halo));
        relax(tile, next, 2, rows - 1, 2, columns - 1);
        check(fabcoll_wait(&halo));
        unpack_frame(tile, received);
        relax_rim(tile, next);

        Tile previous = tile;
        tile = next;
        next = previous;
        if (++steps % STEPS_PER_CHECK == 0) measure(plate, tile, previous, &residual, &heat);
    }
    if (rank == 0) printf("after %d steps the residual is %.17g and the heat is %.17g\n", steps, residual, heat);

    check(fabcoll_request_free(&halo));
    check(fabcoll_free(sent));
    check(fabcoll_free(received));
    free(tile.cells);
    free(next.cells);
    check(fabcoll_comm_free(&plate));
    check(fabcoll_finalize(&world));
}
