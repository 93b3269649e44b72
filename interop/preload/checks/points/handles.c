/* Communicators, datatypes and operators as they come and go. MPI gives a freed handle to the next one. */
#include "points.h"

static void intercommunicator(void) {
    MPI_Comm half, inter, merged;
    int side = world_rank % 2, one = 1, others = 0, remote_size;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - side, 0, &inter);
    MPI_Comm_remote_size(inter, &remote_size);
    PASSED("allreduce", MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, inter));
    REQUIRE(others == remote_size);
    MPI_Intercomm_merge(inter, side, &merged);
    require_size_by_allreduce(merged, 0);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* MPI reuses a freed handle at once, here for a communicator of another size or order. */
void communicators(void) {
    for (int round = 0; round < 24; round++) {
        MPI_Comm part, copy;
        int colors = 1 + round % 3, reversed = round % 2, first = world_rank, wanted = world_rank % colors;
        MPI_Comm_split(MPI_COMM_WORLD, world_rank % colors, reversed ? -world_rank : world_rank, &part);
        while (reversed && wanted + colors < world_size) wanted += colors;
        TAKEN("bcast", MPI_Bcast(&first, 1, MPI_INT, 0, part));
        REQUIRE(first == wanted);
        MPI_Comm_dup(part, &copy);
        MPI_Comm_free(&part);
        require_size_by_allreduce(copy, 0);
        if (round > 0) MPI_Comm_free(&copy); /* The first is left for MPI_Finalize. */
    }
    require_size_by_allreduce(MPI_COMM_SELF, 0);
    intercommunicator();
}

static int parting_call(MPI_Comm comm, int keyval, void *value, void *extra) {
    (void)keyval, (void)value, (void)extra;
    require_size_by_allreduce(comm, 0);
    return MPI_SUCCESS;
}

/* An attribute's callback uses the communicator that is being freed, whose handle the next one then gets.
 * The attribute is older than the first collective, or newer, or the callback makes the first. */
void call_during_free(void) {
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, parting_call, &keyval, NULL);
    for (int round = 0; round < 6; round++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, round % 2 ? world_rank : 0, 0, &comm);
        if (round % 3 == 1) require_size_by_allreduce(comm, 0);
        MPI_Comm_set_attr(comm, keyval, NULL);
        if (round % 3 == 0) require_size_by_allreduce(comm, 0);
        MPI_Comm_free(&comm);
    }
    MPI_Comm_free_keyval(&keyval);
}

/* An unused request makes MPICH put off the callbacks: on every rank, or on rank 0 alone. */
void call_during_late_free(void) {
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, parting_call, &keyval, NULL);
    for (int round = 0; round < 8; round++) {
        MPI_Comm comm, next;
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Comm_set_attr(comm, keyval, NULL);
        if (round & 1) require_size_by_allreduce(comm, 0);
        if (round & 2 || world_rank == 0) MPI_Send_init(NULL, 0, MPI_INT, 0, 0, comm, &request);
        MPI_Comm_free(&comm);
        if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
        /* The layer does not see the second constructor, and must not mistake its result for the old one. */
        (round & 4 ? HOST(Comm_split) : MPI_Comm_split)(MPI_COMM_WORLD, world_rank, 0, &next);
        require_size_by_allreduce(next, round / 4);
        MPI_Comm_free(&next);
    }
    MPI_Comm_free_keyval(&keyval);
}

static int last_words(MPI_Comm comm, int keyval, void *value, void *extra) {
    require_size_by_allreduce(MPI_COMM_WORLD, 0);
    return parting_call(comm, keyval, value, extra);
}

/* Libraries clean up from an attribute of MPI_COMM_SELF. */
void call_during_finalize(void) {
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_words, &keyval, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
}

static void require_nonblocking_call(MPI_Comm comm, int passed) {
    int size, sum = 1;
    MPI_Request request;
    MPI_Comm_size(comm, &size);
    tally("iallreduce", passed);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(sum == size);
}

/* Each result is ready for a non-blocking call, except that of MPI_Comm_idup. */
void every_constructor(void) {
    MPI_Comm world = MPI_COMM_WORLD, made[16], *next = made;
    MPI_Group group;
    MPI_Request request;
    int none[MAX_RANKS] = {0}, one = 1;
    MPI_Comm_group(world, &group);
    MPI_Comm_dup_with_info(world, MPI_INFO_NULL, next++);
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, next++);
    MPI_Comm_create(world, group, next++);
    MPI_Comm_create_group(world, group, 5, next++);
    MPI_Cart_create(world, 2, (int[]){world_size, 1}, none, 1, next++);
    MPI_Cart_sub(next[-1], (int[]){1, 0}, next), next++;
    MPI_Graph_create(world, world_size, none, none, 0, next++);
    MPI_Dist_graph_create(world, 1, &world_rank, &one, none, &one, MPI_INFO_NULL, 0, next++);
    MPI_Dist_graph_create_adjacent(world, 1, &world_rank, &one, 1, &world_rank, &one, MPI_INFO_NULL, 0, next++);
    MPI_Comm_idup(world, next, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require_nonblocking_call(*next, 1);
    require_size_by_allreduce(*next++, 0);
    while (next-- > made) {
        require_nonblocking_call(*next, 0);
        MPI_Comm_free(next);
    }
#if MPI_VERSION >= 4
    /* The host keeps the requests of what may be a session's communicator, since they may outlive MPI_Finalize. */
    MPI_Comm_create_from_group(group, "every constructor", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made[0]);
    MPI_Comm_dup(made[0], &made[1]);
    for (int index = 1; index >= 0; index--) {
        require_size_by_allreduce(made[index], 0);
        require_nonblocking_call(made[index], 1);
        MPI_Comm_free(&made[index]);
    }
#endif
    MPI_Group_free(&group);
}

/* More than fabcoll can have at once. */
void many_communicators(void) {
    for (int round = 0; round < 66000; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        if (round % 1000 == 999) require_size_by_allreduce(comm, 0);
        MPI_Comm_free(&comm);
    }
}

static void multiply_ints(void *left, void *right, int *count, MPI_Datatype *type) {
    int size;
    MPI_Type_size(*type, &size);
    for (size_t i = 0; i < *count * (size / sizeof(int)); i++) ((int *)right)[i] *= ((int *)left)[i];
}

/* MPI gives a freed handle to the next operator or datatype, which must not pass for the last one. */
void reused_handles(void) {
    for (int round = 0; round < 6; round++) {
        int length = 1 + round % 3, data[4] = {3, 3, 3, 3}, wanted = 3;
        MPI_Datatype type;
        MPI_Op op;
        MPI_Type_contiguous(length, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Op_create(round % 2 ? multiply_ints : add_ints, 1, &op);
        for (int r = 1; r < world_size; r++) wanted = round % 2 ? wanted * 3 : wanted + 3;
        TAKEN("allreduce", MPI_Allreduce(MPI_IN_PLACE, data, 1, type, op, MPI_COMM_WORLD));
        TAKEN("allreduce", MPI_Allreduce(MPI_IN_PLACE, data + 3, 1, MPI_INT, op, MPI_COMM_WORLD));
        for (int i = 0; i < 4; i++) REQUIRE(data[i] == (i < length || i == 3 ? wanted : 3));
        for (int i = 0; i < 4; i++) data[i] = world_rank;
        TAKEN("bcast", MPI_Bcast(data, 1, type, 0, MPI_COMM_WORLD));
        for (int i = 0; i < 4; i++) REQUIRE(data[i] == (i < length ? 0 : world_rank));
        MPI_Op_free(&op);
        MPI_Type_free(&type);
    }
}

static void require_spacing(MPI_Datatype pair, int stride) {
    int data[8];
    for (int i = 0; i < 8; i++) data[i] = world_rank;
    TAKEN("bcast", MPI_Bcast(data, 1, pair, 0, MPI_COMM_WORLD));
    for (int i = 0; i < 8; i++) REQUIRE(data[i] == (i == 0 || i == stride ? 0 : world_rank));
}

static int last_use(MPI_Datatype pair, int keyval, void *stride, void *extra) {
    (void)keyval, (void)extra;
    require_spacing(pair, (int)(size_t)stride);
    return MPI_SUCCESS;
}

/* A datatype is used by its own attribute's callback, which a type built on it may put off.
 * Open MPI itself does not survive that. */
void dying_datatype(void) {
    int keyval;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, last_use, &keyval, NULL);
    for (int round = 0; round < 8; round++) {
        MPI_Datatype pair, user;
        size_t stride = 1 + round % 7;
        MPI_Type_vector(2, 1, stride, MPI_INT, &pair);
        if (round & 1) MPI_Type_set_attr(pair, keyval, (void *)stride);
        MPI_Type_commit(&pair);
        if (~round & 1) MPI_Type_set_attr(pair, keyval, (void *)stride);
        if (round & 2) require_spacing(pair, stride);
        if (round & 4) MPI_Type_contiguous(2, pair, &user);
        MPI_Type_free(&pair);
        if (round & 4) MPI_Type_free(&user);
    }
    MPI_Type_free_keyval(&keyval);
}
