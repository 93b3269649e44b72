/* An ordinary MPI program that exercises the preload layer, one scenario a run.
 * Rank 0 ends by printing the report lines that the layer should print. */
#ifndef POINTS_H
#define POINTS_H

#include <mpi.h>
#include <stdlib.h>

extern int world_rank, world_size;

_Noreturn void fail(const char *file, int line, const char *condition);
void tally(const char *collective, int passed);

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
/* Makes a call that the layer should take, or should leave to the host. */
#define TAKEN(collective, call) (tally(collective, 0), REQUIRE((call) == MPI_SUCCESS))
#define PASSED(collective, call) (tally(collective, 1), REQUIRE((call) == MPI_SUCCESS))

void data_movement(void);
void unusual_datatypes(void);
void reductions(void);
void operators(void);
void reused_handles(void);
void large_counts(void);
void communicators(void);
void call_during_free(void);
void pending_send(void);
void threads(void);
void file_output(void);
void call_during_finalize(void);
void invalid_arguments(void);
void disagreement(void);
void unpackable_element(void);
void skipped(void);
void gpu_before_first_call(void);
void gpu_after_first_call(void);
void erratic_operator(void);

#endif
