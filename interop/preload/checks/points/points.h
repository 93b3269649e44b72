/* An ordinary MPI program that exercises the preload layer, in the scenarios that its arguments name.
 * Rank 0 ends by printing the report lines that the layer should print. */
#ifndef POINTS_H
#define POINTS_H

#define _GNU_SOURCE
#include <fenv.h>
#include <mpi.h>
#include <stdlib.h>

#if MPI_VERSION >= 4 || !defined(OPEN_MPI) || OMPI_MAJOR_VERSION >= 5
#define INIT(Name) MPI_##Name##_init
#else
#include <mpi-ext.h>
#define INIT(Name) MPIX_##Name##_init
#endif

enum { MAX_RANKS = 8, TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };

extern int world_rank, world_size;

_Noreturn void fail(const char *file, int line, const char *condition);
void tally(const char *function, int passed);
void *host_function(const char *name);
void add_ints(void *left, void *right, int *count, MPI_Datatype *type);
void with_handles_freed_early(int may_free_comm);
void require_size_by_allreduce(MPI_Comm comm, int passed);

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
/* Makes a call that the layer should take, or should leave to the host. */
#define TAKEN(function, call) (tally(function, 0), REQUIRE((call) == MPI_SUCCESS))
#define PASSED(function, call) (tally(function, 1), REQUIRE((call) == MPI_SUCCESS))
/* The host's own MPI_Name, which the layer never sees. */
#define HOST(Name) ((__typeof__(MPI_##Name) *)host_function("PMPI_" #Name))

#define SCENARIOS(X)                                                                                           \
    /* movement.c */ X(data_movement) X(unusual_datatypes) X(deep_datatype) X(huge_element) X(little_memory)   \
    /* reductions.c */ X(reductions) X(operators) X(beside_the_result) X(large_counts) X(erratic_operator)     \
    /* random_calls.c */ X(random_calls)                                                                       \
    /* random_neighbors.c */ X(random_neighbors)                                                               \
    /* neighbors.c */ X(halo_exchanges) X(crossed_neighbor_starts) X(only_neighbors_wait) X(skipped_neighbors) \
    /* handles.c */ X(communicators) X(every_constructor) X(many_communicators) X(call_during_free)            \
    X(call_during_late_free) X(call_during_finalize) X(reused_handles) X(dying_datatype)                       \
    /* requests.c */ X(mixed_requests) X(blocked_elsewhere) X(first_call_is_local) X(persistent_calls)         \
    X(handles_freed_early) X(many_requests) X(threads)                                                         \
    /* errors.c */ X(refusals) X(neighbor_refusals) X(jumping_handler) X(disagreement)                         \
    /* coexistence.c */ X(pending_send) X(late_rank) X(file_output) X(float_traps) X(skipped)                  \
    X(gpu_before_first_call) X(gpu_after_first_call) X(gpu_with_host_buffers)

#define DECLARE(name) void name(void);
SCENARIOS(DECLARE)

#endif
