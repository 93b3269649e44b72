#include "random_types.h"

#include <string.h>

enum { DEEPEST = 4, MOST_BLOCKS = 6 };

/* Knuth's MMIX generator. */
int draw(Random *random, int limit) {
    *random = *random * 6364136223846793005UL + 1442695040888963407UL;
    return (int)(*random >> 33) % limit;
}

int draw_divisor(Random *random, int number) {
    int divisor = 1 + draw(random, number);
    while (number % divisor) divisor--;
    return divisor;
}

MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

/* Replaces a type by one whose bounds are its data's, and `gap` more. Everything stays aligned to 8 bytes
 * if it was. */
static MPI_Datatype fitted(MPI_Datatype type, int gap, int sign) {
    MPI_Aint first, span;
    MPI_Datatype resized;
    MPI_Type_get_true_extent(type, &first, &span);
    MPI_Type_create_resized(type, first, sign * ((span + 7) / 8 * 8 + 8 * gap), &resized);
    MPI_Type_free(&type);
    return resized;
}

/* Blocks of `copies` elements in all, some empty, in any order in memory. */
static MPI_Datatype listed(Random *random, MPI_Datatype inner, int copies) {
    int kind = draw(random, 4), is_even = kind >= 2, lengths[MOST_BLOCKS], starts[MOST_BLOCKS], end = -draw(random, 3);
    int blocks = 1 + draw(random, MOST_BLOCKS), left = copies;
    MPI_Aint offsets[MOST_BLOCKS];
    MPI_Datatype type;
    while (is_even && copies % blocks) blocks--;
    for (int i = 0; i < blocks; i++)
        left -= lengths[i] = is_even ? copies / blocks : i == blocks - 1 ? left : draw(random, left + 1);
    for (int placed = 0, first = draw(random, blocks); placed < blocks; placed++) {
        int i = (first + placed) % blocks;
        starts[i] = end + draw(random, 2);
        offsets[i] = starts[i] * extent_of(inner);
        end = starts[i] + lengths[i];
    }
    if (kind == 0) MPI_Type_indexed(blocks, lengths, starts, inner, &type);
    if (kind == 1) MPI_Type_create_hindexed(blocks, lengths, offsets, inner, &type);
    if (kind == 2) MPI_Type_create_indexed_block(blocks, lengths[0], starts, inner, &type);
    if (kind == 3) MPI_Type_create_hindexed_block(blocks, lengths[0], offsets, inner, &type);
    return type;
}

/* Intel MPI packs some of them from other places than its own true extent gives. */
static int misreads_darrays(void) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    if (!*version) MPI_Get_library_version(version, &(int){0});
    return strstr(version, "Intel") != NULL;
}

/* `copies` elements of a two-dimensional array. */
static MPI_Datatype grid(Random *random, MPI_Datatype inner, int copies) {
    int rows = draw_divisor(random, copies), taken[2] = {rows, copies / rows}, sizes[2], starts[2];
    int order = draw(random, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    MPI_Datatype type;
    if (draw(random, 2) || misreads_darrays()) {
        for (int d = 0; d < 2; d++) starts[d] = draw(random, 2), sizes[d] = starts[d] + taken[d] + draw(random, 2);
        MPI_Type_create_subarray(2, sizes, taken, starts, order, inner, &type);
        return type;
    }
    int ways[2], arguments[2], parts[2], rank = 0;
    for (int d = 0; d < 2; d++) {
        int way = draw(random, 3), length = way == 2 ? 1 + draw(random, 3) : taken[d];
        int place = draw(random, parts[d] = way ? 2 : 1);
        ways[d] = way == 0 ? MPI_DISTRIBUTE_NONE : way == 1 ? MPI_DISTRIBUTE_BLOCK : MPI_DISTRIBUTE_CYCLIC;
        arguments[d] = way < 2 || length == 1 ? MPI_DISTRIBUTE_DFLT_DARG : length;
        sizes[d] = taken[d] / length * length * parts[d] + (taken[d] % length ? place * length + taken[d] % length : 0);
        rank = rank * parts[d] + place;
    }
    MPI_Type_create_darray(parts[0] * parts[1], rank, 2, sizes, ways, arguments, parts, order, inner, &type);
    return type;
}

static MPI_Datatype nested(Random *random, MPI_Datatype leaf, int leaves, int depth) {
    MPI_Datatype type;
    if (depth == DEEPEST || draw(random, 5) == 0) {
        if (leaves == 1) MPI_Type_dup(leaf, &type);
        else MPI_Type_contiguous(leaves, leaf, &type);
        return type;
    }
    if (leaves > 1 && draw(random, 5) == 0) {
        int first = 1 + draw(random, leaves - 1);
        MPI_Datatype parts[2] = {nested(random, leaf, first, depth + 1)};
        MPI_Aint starts[2], spans[2];
        parts[1] = nested(random, leaf, leaves - first, depth + 1);
        for (int i = 0; i < 2; i++) MPI_Type_get_true_extent(parts[i], &starts[i], &spans[i]);
        MPI_Aint after = starts[0] + spans[0] - starts[1] + 7, before = starts[0] - starts[1] - spans[1];
        MPI_Aint offset = (draw(random, 2) ? after : before) & -8;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offset}, parts, &type);
        for (int i = 0; i < 2; i++) MPI_Type_free(&parts[i]);
        return fitted(type, 0, 1);
    }
    int copies = draw_divisor(random, leaves), length = draw_divisor(random, copies), kind = draw(random, 7);
    int stride = (length + draw(random, 3)) * (draw(random, 3) ? 1 : -1);
    MPI_Datatype inner = nested(random, leaf, leaves / copies, depth + 1);
    if (kind < 5 && draw(random, 3) == 0) inner = fitted(inner, draw(random, 3), draw(random, 2) ? 1 : -1);
    if (kind == 0) MPI_Type_contiguous(copies, inner, &type);
    /* Open MPI takes a stride of -1 byte for no stride at all. */
    else if (kind < 3 && stride * extent_of(inner) == -1) MPI_Type_vector(copies / length, length, -2, inner, &type);
    else if (kind == 1) MPI_Type_vector(copies / length, length, stride, inner, &type);
    else if (kind == 2) MPI_Type_create_hvector(copies / length, length, stride * extent_of(inner), inner, &type);
    else type = kind < 5 ? listed(random, inner, copies) : grid(random, inner, copies);
    MPI_Aint first, span;
    MPI_Type_get_true_extent(type, &first, &span);
    MPI_Type_free(&inner);
    return extent_of(type) < span ? fitted(type, 0, 1) : type;
}

MPI_Datatype draw_type(Random *random, MPI_Datatype leaf, int leaves) {
    MPI_Datatype type = nested(random, leaf, leaves, 0);
    if (draw(random, 4) == 0) type = fitted(type, draw(random, 3), draw(random, 2) ? 1 : -1);
    MPI_Type_commit(&type);
    return type;
}
