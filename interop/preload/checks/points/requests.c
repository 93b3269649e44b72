/* Non-blocking and persistent collectives, among the host's own requests. */
#include "points.h"

#include <pthread.h>

enum { OURS = 0, RECEIVE = 1, NOTHING = 2, PERSISTENT = 3, SEND = 4, MIXED = 5, TAG = 9, UNTOUCHED = 77 };

typedef enum { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, LOOK, LOOK_ALL, LOOK_ANY,
               LOOK_SOME, WAYS } Way;

/* Makes one call of this way, and returns how many requests it reported, or MPI_UNDEFINED if none is active. */
static int complete(Way way, MPI_Request *requests, int next, int *indices, MPI_Status *statuses) {
    int count = 1, done = 1;
    indices[0] = next;
    switch (way) {
    case WAIT: MPI_Wait(&requests[next], statuses); break;
    case TEST: MPI_Test(&requests[next], &done, statuses); break;
    case LOOK: MPI_Request_get_status(requests[next], &done, statuses); break;
    case WAITALL: MPI_Waitall(count = MIXED, requests, statuses); break;
    case TESTALL: MPI_Testall(count = MIXED, requests, &done, statuses); break;
    case WAITANY: MPI_Waitany(MIXED, requests, indices, statuses); break;
    case TESTANY: MPI_Testany(MIXED, requests, indices, &done, statuses); break;
    case WAITSOME: MPI_Waitsome(MIXED, requests, &count, indices, statuses); break;
    case TESTSOME: MPI_Testsome(MIXED, requests, &count, indices, statuses); break;
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
    case LOOK_ALL: MPI_Request_get_status_all(count = MIXED, requests, &done, statuses); break;
    case LOOK_ANY: MPI_Request_get_status_any(MIXED, requests, indices, &done, statuses); break;
    case LOOK_SOME: MPI_Request_get_status_some(MIXED, requests, &count, indices, statuses); break;
#endif
    default: abort();
    }
    if (way == WAITALL || way == TESTALL || way == LOOK_ALL)
        for (int i = 0; i < MIXED; i++) indices[i] = i;
    return !done ? 0 : indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : count;
}

static void one_way(Way way, MPI_Request persistent, const int *largest) {
    int sum = 1, received = -1, left = (world_rank + world_size - 1) % world_size, seen = 1 << NOTHING;
    int indices[MIXED];
    MPI_Status statuses[MIXED];
    MPI_Request requests[MIXED] = {[NOTHING] = MPI_REQUEST_NULL, [PERSISTENT] = persistent};
    /* Rank 0 finds its collectives unfinished after its messages are done. */
    MPI_Irecv(&received, 1, MPI_INT, left, TAG, MPI_COMM_WORLD, &requests[RECEIVE]);
    MPI_Isend(&world_rank, 1, MPI_INT, (world_rank + 1) % world_size, TAG, MPI_COMM_WORLD, &requests[SEND]);
    for (double until = MPI_Wtime() + 0.003; world_rank == 1 && MPI_Wtime() < until;) continue;
    TAKEN("iallreduce", MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[OURS]));
    TAKEN("allreduce_init", MPI_Start(&requests[PERSISTENT]));
    while (seen != (1 << MIXED) - 1) {
        statuses[0].MPI_ERROR = UNTOUCHED;
        int count = complete(way, requests, __builtin_ctz(~seen), indices, statuses);
        if (way == WAIT && indices[0] == OURS) REQUIRE(statuses[0].MPI_ERROR == UNTOUCHED);
        REQUIRE(count != MPI_UNDEFINED);
        for (int i = 0; i < count; i++) {
            int index = indices[i], cancelled = 0;
            REQUIRE(index == NOTHING || way >= LOOK || !(seen >> index & 1));
            seen |= 1 << index;
            if (index == OURS) REQUIRE(sum == world_size), MPI_Test_cancelled(&statuses[i], &cancelled);
            if (index == PERSISTENT) REQUIRE(*largest == world_size - 1);
            if (index == RECEIVE) REQUIRE(received == left && statuses[i].MPI_SOURCE == left);
            REQUIRE(!cancelled && (way < LOOK || index == NOTHING || requests[index] != MPI_REQUEST_NULL));
        }
        for (int i = 0; i < count && way >= LOOK; i++) MPI_Wait(&requests[indices[i]], MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < MIXED; i++) REQUIRE(requests[i] == (i == PERSISTENT ? persistent : MPI_REQUEST_NULL));
    if (way == WAITANY || way == WAITSOME || way == TESTANY || way == TESTSOME)
        REQUIRE(complete(way, requests, 0, indices, statuses) == MPI_UNDEFINED);
}

void mixed_requests(void) {
    MPI_Request persistent;
    int largest;
    INIT(Allreduce)(&world_rank, &largest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, &persistent);
    for (Way way = WAIT; way < (MPI_VERSION * 10 + MPI_SUBVERSION >= 41 ? WAYS : LOOK_ALL); way++)
        largest = -1, one_way(way, persistent, &largest);
    MPI_Request_free(&persistent);
    REQUIRE(persistent == MPI_REQUEST_NULL);
}

/* Rank 1 sends only once its collective is over, which needs rank 0, which is blocked in the receive. */
void blocked_elsewhere(void) {
    enum { INTS = 1 << 19 };
    static int data[INTS];
    MPI_Op add;
    MPI_Op_create(add_ints, 1, &add);
    for (int round = 0; round < 4; round++) {
        MPI_Request request, receive;
        int is_users = round & 1;
        for (int i = 0; i < INTS; i++) data[i] = i;
        tally("iallreduce", is_users);
        MPI_Iallreduce(MPI_IN_PLACE, data, INTS, MPI_INT, is_users ? add : MPI_SUM, MPI_COMM_WORLD, &request);
        if (world_rank == 0 && round < 2) MPI_Recv(NULL, 0, MPI_INT, 1, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (world_rank == 0 && round >= 2) {
            MPI_Irecv(NULL, 0, MPI_INT, 1, TAG, MPI_COMM_WORLD, &receive);
            MPI_Wait(&receive, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (world_rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_WORLD);
        for (int i = 0; i < INTS; i++) REQUIRE(data[i] == i * world_size);
    }
    MPI_Op_free(&add);
}

/* Rank 1 enters the barrier only after rank 0 has come back from starting it. */
void first_call_is_local(void) {
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, TAG, comm, MPI_STATUS_IGNORE);
    TAKEN("ibarrier", MPI_Ibarrier(comm, &request));
    if (world_rank == 0) {
        int done;
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        REQUIRE(!done);
        MPI_Send(NULL, 0, MPI_INT, 1, TAG, comm);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

/* Each rank starts them in an order of its own, as MPI allows, and then with a request of the host's. */
void persistent_calls(void) {
    enum { CALLS = 3 };
    double sums[CALLS];
    MPI_Request requests[CALLS + 1];
    for (int i = 0; i < CALLS; i++)
        INIT(Allreduce)(MPI_IN_PLACE, &sums[i], 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]);
    MPI_Send_init(NULL, 0, MPI_INT, world_rank, TAG, MPI_COMM_WORLD, &requests[CALLS]);
    for (int round = 0; round < 4; round++) {
        MPI_Request receive;
        for (int i = 0; i < CALLS; i++) sums[i] = round + 10 * i, tally("allreduce_init", 0);
        MPI_Irecv(NULL, 0, MPI_INT, world_rank, TAG, MPI_COMM_WORLD, &receive);
        if (round % 2) MPI_Startall(CALLS + 1, requests);
        else for (int i = 0; i <= CALLS; i++) MPI_Start(&requests[(i + world_rank) % (CALLS + 1)]);
        require_size_by_allreduce(MPI_COMM_WORLD, 0);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        MPI_Waitall(CALLS + 1, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < CALLS; i++) REQUIRE(sums[i] == (round + 10 * i) * world_size);
    }
    for (int i = 0; i <= CALLS; i++) MPI_Request_free(&requests[i]);
}

/* The communicator and the datatype are freed, and their handles reused, while the call is open. */
void with_handles_freed_early(int may_free_comm) {
    enum { INTS = 100000 };
    static int data[2 * INTS];
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Datatype type;
    MPI_Request request;
    for (int i = 0; i < 2 * INTS; i++) data[i] = world_rank;
    if (may_free_comm) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(INTS, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    TAKEN("ibcast", MPI_Ibcast(data, 1, type, 0, comm, &request));
    MPI_Type_free(&type);
    if (may_free_comm) MPI_Comm_free(&comm);
    MPI_Type_vector(3, 1, 5, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2 * INTS; i++) REQUIRE(data[i] == (i % 2 ? world_rank : 0));
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
}

void handles_freed_early(void) { with_handles_freed_early(1); }

void many_requests(void) {
    enum { CALLS = 1000 };
    static int sums[CALLS];
    static MPI_Request requests[CALLS];
    for (int i = 0; i < CALLS; i++) {
        sums[i] = i;
        TAKEN("iallreduce", MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]));
    }
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < CALLS; i++) REQUIRE(sums[i] == i * world_size && requests[i] == MPI_REQUEST_NULL);
}

static void *reduce_repeatedly(void *comm) {
    for (int i = 0; i < 100; i++) {
        long double sum = i; /* This type is added by the host, from whichever thread is waiting. */
        TAKEN("allreduce", MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, *(MPI_Comm *)comm));
        REQUIRE(sum == i * world_size);
        MPI_Request request;
        TAKEN("ibarrier", MPI_Ibarrier(*(MPI_Comm *)comm, &request));
        require_size_by_allreduce(*(MPI_Comm *)comm, 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(comm);
    return NULL;
}

/* Ranks start their threads in different orders, on communicators with the same members. */
void threads(void) {
    enum { THREADS = 3 };
    MPI_Comm comms[THREADS];
    pthread_t ids[THREADS];
    require_size_by_allreduce(MPI_COMM_WORLD, 0);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&ids[i], NULL, reduce_repeatedly, &comms[(i + world_rank) % THREADS]) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(ids[i], NULL);
}
