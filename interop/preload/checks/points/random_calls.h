/* What random_calls.c shares with random_neighbors.c. */
#ifndef RANDOM_CALLS_H
#define RANDOM_CALLS_H

#include "random_types.h"

enum { MARGIN = 64 };

typedef enum { BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW,
               REDUCE, ALLREDUCE, SCAN, EXSCAN, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, COLLECTIVES } Collective;
typedef enum { BLOCKING, NONBLOCKING, PERSISTENT, ON_HOST } Form;

/* One buffer's description, and two copies of its memory: the layer's and the host's. */
typedef struct {
    int counts[MAX_RANKS], starts[MAX_RANKS], blocks, is_typed;
    MPI_Datatype types[MAX_RANKS];
    MPI_Aint lowest, bytes;
    char *memory[2];
} Buffer;

typedef struct {
    Collective collective;
    int root, in_place, unit, is_users;
    MPI_Datatype leaf;
    MPI_Op op;
    Buffer send, recv;
} Call;

#define ONE(b) b->counts[0], b->types[0]
#define MANY(b) b->counts, b->starts, b->types[0]

/* All ranks draw alike from the first. */
extern Random shared, own;

int setting(const char *name);
void seed(int number);
Buffer lay_out(const Call *call, const int *units, int blocks, int is_placed);
void fill(Buffer *buffer);
char *address(const Buffer *buffer, int copy);
void convert(const Buffer *from, const Buffer *to);
Buffer plain(const Buffer *buffer, MPI_Datatype leaf);
Buffer as_bytes(Buffer plain);
void release(Buffer *buffer, MPI_Datatype leaf, int has_own_types);
void require_same_bytes(const Call *call, int number, Form form);

#endif
