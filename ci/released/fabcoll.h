// The declarations of the released header, without its comments.
#ifndef FABCOLL_H
#define FABCOLL_H
#include <stddef.h>
#include <stdint.h>
#define FABCOLL_IN_PLACE ((void *)1)
#define fabcoll_init_from_mpi(mpi_comm,world) fabcoll_init_from_mpi_handle((size_t)(mpi_comm), world)
typedef struct fabcoll_comm fabcoll_comm;
typedef struct fabcoll_request fabcoll_request;
typedef int fabcoll_status;
typedef int fabcoll_collective;
typedef int fabcoll_type;
typedef int fabcoll_op;
typedef struct fabcoll_buffer {
  void *data;
  size_t count;
  const size_t *counts;
  const size_t *displacements;
} fabcoll_buffer;
typedef struct fabcoll_call {
  fabcoll_collective collective;
  fabcoll_type datatype;
  fabcoll_op op;
  int root;
  struct fabcoll_buffer send;
  struct fabcoll_buffer recv;
} fabcoll_call;
typedef int fabcoll_mode;
typedef void (*fabcoll_combine)(const void *left, void *right, size_t count, void *context);
typedef int (*fabcoll_exchange)(const void *mine, void *all, size_t bytes, void *context);
#define FABCOLL_BLOCKING 0
#define FABCOLL_NONBLOCKING 1
#define FABCOLL_PERSISTENT 2
#define FABCOLL_SUCCESS 0
#define FABCOLL_ERROR_ARGUMENT 1
#define FABCOLL_ERROR_CONFIG 2
#define FABCOLL_ERROR_STARTUP 3
#define FABCOLL_ERROR_FABRIC 4
#define FABCOLL_ERROR_SYSTEM 5
#define FABCOLL_ERROR_PEER 6
#define FABCOLL_ERROR_MISMATCH 7
#define FABCOLL_ERROR_TIMEOUT 8
#define FABCOLL_ERROR_INTERNAL 9
#define FABCOLL_INT8 1
#define FABCOLL_INT16 2
#define FABCOLL_INT32 3
#define FABCOLL_INT64 4
#define FABCOLL_UINT8 5
#define FABCOLL_UINT16 6
#define FABCOLL_UINT32 7
#define FABCOLL_UINT64 8
#define FABCOLL_FLOAT16 9
#define FABCOLL_BFLOAT16 10
#define FABCOLL_FLOAT 11
#define FABCOLL_DOUBLE 12
#define FABCOLL_FLOAT_COMPLEX 13
#define FABCOLL_DOUBLE_COMPLEX 14
#define FABCOLL_BOOL 15
#define FABCOLL_FLOAT_INT 16
#define FABCOLL_DOUBLE_INT 17
#define FABCOLL_INT64_INT 18
#define FABCOLL_INT32_INT 19
#define FABCOLL_BYTE 20
#define FABCOLL_USER_TYPE 21
#define FABCOLL_SUM 101
#define FABCOLL_PRODUCT 102
#define FABCOLL_MIN 103
#define FABCOLL_MAX 104
#define FABCOLL_BIT_AND 105
#define FABCOLL_BIT_OR 106
#define FABCOLL_BIT_XOR 107
#define FABCOLL_LOGICAL_AND 108
#define FABCOLL_LOGICAL_OR 109
#define FABCOLL_LOGICAL_XOR 110
#define FABCOLL_MIN_LOC 111
#define FABCOLL_MAX_LOC 112
#define FABCOLL_EXACT_SUM 113
#ifdef __cplusplus
extern "C" {
#endif
fabcoll_status fabcoll_submit(const struct fabcoll_call *call, struct fabcoll_comm *comm, fabcoll_mode mode, struct fabcoll_request **request);
fabcoll_status fabcoll_barrier(struct fabcoll_comm *comm);
fabcoll_status fabcoll_ibarrier(struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_barrier_init(struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_bcast(void *buffer, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm);
fabcoll_status fabcoll_ibcast(void *buffer, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_bcast_init(void *buffer, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_reduce(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, int root, struct fabcoll_comm *comm);
fabcoll_status fabcoll_ireduce(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_reduce_init(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_allreduce(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm);
fabcoll_status fabcoll_iallreduce(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_allreduce_init(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_allgather(const void *send, void *recv, size_t count, fabcoll_type datatype, struct fabcoll_comm *comm);
fabcoll_status fabcoll_iallgather(const void *send, void *recv, size_t count, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_allgather_init(const void *send, void *recv, size_t count, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_allgatherv(const void *send, size_t send_count, void *recv, const size_t *counts, const size_t *displacements, fabcoll_type datatype, struct fabcoll_comm *comm);
fabcoll_status fabcoll_iallgatherv(const void *send, size_t send_count, void *recv, const size_t *counts, const size_t *displacements, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_allgatherv_init(const void *send, size_t send_count, void *recv, const size_t *counts, const size_t *displacements, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_gather(const void *send, void *recv, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm);
fabcoll_status fabcoll_igather(const void *send, void *recv, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_gather_init(const void *send, void *recv, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_gatherv(const void *send, size_t send_count, void *recv, const size_t *counts, const size_t *displacements, fabcoll_type datatype, int root, struct fabcoll_comm *comm);
fabcoll_status fabcoll_igatherv(const void *send, size_t send_count, void *recv, const size_t *counts, const size_t *displacements, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_gatherv_init(const void *send, size_t send_count, void *recv, const size_t *counts, const size_t *displacements, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_scatter(const void *send, void *recv, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm);
fabcoll_status fabcoll_iscatter(const void *send, void *recv, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_scatter_init(const void *send, void *recv, size_t count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_scatterv(const void *send, const size_t *counts, const size_t *displacements, void *recv, size_t recv_count, fabcoll_type datatype, int root, struct fabcoll_comm *comm);
fabcoll_status fabcoll_iscatterv(const void *send, const size_t *counts, const size_t *displacements, void *recv, size_t recv_count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_scatterv_init(const void *send, const size_t *counts, const size_t *displacements, void *recv, size_t recv_count, fabcoll_type datatype, int root, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_alltoall(const void *send, void *recv, size_t count, fabcoll_type datatype, struct fabcoll_comm *comm);
fabcoll_status fabcoll_ialltoall(const void *send, void *recv, size_t count, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_alltoall_init(const void *send, void *recv, size_t count, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_alltoallv(const void *send, const size_t *send_counts, const size_t *send_displacements, void *recv, const size_t *recv_counts, const size_t *recv_displacements, fabcoll_type datatype, struct fabcoll_comm *comm);
fabcoll_status fabcoll_ialltoallv(const void *send, const size_t *send_counts, const size_t *send_displacements, void *recv, const size_t *recv_counts, const size_t *recv_displacements, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_alltoallv_init(const void *send, const size_t *send_counts, const size_t *send_displacements, void *recv, const size_t *recv_counts, const size_t *recv_displacements, fabcoll_type datatype, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_reduce_scatter(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm);
fabcoll_status fabcoll_ireduce_scatter(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_reduce_scatter_init(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_reduce_scatterv(const void *send, void *recv, const size_t *counts, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm);
fabcoll_status fabcoll_ireduce_scatterv(const void *send, void *recv, const size_t *counts, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_reduce_scatterv_init(const void *send, void *recv, const size_t *counts, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_scan(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm);
fabcoll_status fabcoll_iscan(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_scan_init(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_exscan(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm);
fabcoll_status fabcoll_iexscan(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
fabcoll_status fabcoll_exscan_init(const void *send, void *recv, size_t count, fabcoll_type datatype, fabcoll_op op, struct fabcoll_comm *comm, struct fabcoll_request **request);
int fabcoll_comm_rank(const struct fabcoll_comm *comm);
int fabcoll_comm_size(const struct fabcoll_comm *comm);
fabcoll_status fabcoll_comm_split(struct fabcoll_comm *comm, int color, int key, struct fabcoll_comm **part);
fabcoll_status fabcoll_comm_split_by_node(struct fabcoll_comm *comm, struct fabcoll_comm **node);
fabcoll_status fabcoll_comm_dup(struct fabcoll_comm *comm, struct fabcoll_comm **copy);
fabcoll_status fabcoll_comm_from_ranks(struct fabcoll_comm *comm, const int *ranks, size_t count, struct fabcoll_comm **part);
fabcoll_status fabcoll_comm_free(struct fabcoll_comm **comm);
fabcoll_status fabcoll_fail(struct fabcoll_comm *comm, const char *reason);
fabcoll_status fabcoll_global_sum(const void *values, size_t count, fabcoll_type datatype, void *result, struct fabcoll_comm *comm);
fabcoll_status fabcoll_global_dot(const void *x, const void *y, size_t count, fabcoll_type datatype, void *result, struct fabcoll_comm *comm);
fabcoll_status fabcoll_alloc(struct fabcoll_comm *comm, size_t bytes, void **memory);
fabcoll_status fabcoll_free(void *memory);
fabcoll_status fabcoll_op_create(fabcoll_combine combine, void *context, size_t element_size, int commutative, fabcoll_op *op);
fabcoll_status fabcoll_op_free(fabcoll_op op);
fabcoll_status fabcoll_start(struct fabcoll_request *request);
fabcoll_status fabcoll_test(struct fabcoll_request **request, int *done);
fabcoll_status fabcoll_wait(struct fabcoll_request **request);
fabcoll_status fabcoll_request_free(struct fabcoll_request **request);
fabcoll_status fabcoll_init(struct fabcoll_comm **world);
fabcoll_status fabcoll_init_with_allgather(int rank, int size, fabcoll_exchange exchange, void *context, struct fabcoll_comm **world);
fabcoll_status fabcoll_init_from_mpi_handle(size_t mpi_comm, struct fabcoll_comm **world);
fabcoll_status fabcoll_init_from_mpi_fortran(int mpi_comm, struct fabcoll_comm **world);
fabcoll_status fabcoll_finalize(struct fabcoll_comm **world);
const char *fabcoll_last_error(void);
const char *fabcoll_version(void);
#ifdef __cplusplus
}
#endif
#endif
