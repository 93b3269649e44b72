/* Random datatypes for random_calls.c. */
#ifndef RANDOM_TYPES_H
#define RANDOM_TYPES_H

#include "points.h"

typedef unsigned long Random;

/* A number below `limit`. */
int draw(Random *random, int limit);
int draw_divisor(Random *random, int number);
MPI_Aint extent_of(MPI_Datatype type);
/* A committed type of `leaves` elements of `leaf`. No two share a byte, even in an array of the type. */
MPI_Datatype draw_type(Random *random, MPI_Datatype leaf, int leaves);

#endif
