/* Programs whose process is in an unusual state. The argument names which.
 * Built with -DPLUGIN it is a library that runs a job while it is being loaded and unloaded. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fabcoll.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) REQUIRE((call) == FABCOLL_SUCCESS)

static fabcoll_comm *world;
static int rank, size, report = STDERR_FILENO;

static void fail(int line, const char *condition) {
    dprintf(report, "rank %d, line %d: not true: %s (%s)\n", rank, line, condition, fabcoll_last_error());
    _exit(1);
}

static void start(void) {
    OK(fabcoll_init(&world));
    rank = fabcoll_comm_rank(world);
    size = fabcoll_comm_size(world);
}

/* Brings every rank into contact with every other. */
static fabcoll_status greet_all(void) {
    enum { BLOCK = 1 << 14 };
    static int32_t blocks[16][BLOCK];
    for (int peer = 0; peer < size; peer++) blocks[peer][0] = rank;
    fabcoll_status status = fabcoll_alltoall(FABCOLL_IN_PLACE, blocks, BLOCK, FABCOLL_INT32, world);
    for (int peer = 0; peer < size && !status; peer++) REQUIRE(blocks[peer][0] == peer);
    return status;
}

#ifdef PLUGIN

__attribute__((constructor)) static void load(void) {
    fabcoll_request *request;
    start();
    OK(greet_all());
    OK(fabcoll_ibarrier(world, &request));
    OK(fabcoll_wait(&request));
    if (getenv("FINALIZE_AT_ONCE")) OK(fabcoll_finalize(&world));
}

#else

static void plugin(void) {
    void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
    REQUIRE(library && dlclose(library) == 0);
}

/* Doubles by their bits, so that this program raises no exception of its own. */
static const uint64_t ONE = 0x3ff0000000000000, LEAST = 1, MOST = 0x7fefffffffffffff, INFINITE = 0x7ff0000000000000,
                      SIGN = 0x8000000000000000, SIGNALLING = 0x7ff0000000000001;

static void flush_to_zero(void) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
}

/* What rank 0 and rank 1 give, and what must come of it. The other ranks give 0. */
static void sums_are_the_default_modes(size_t repeats, fabcoll_op op) {
    const uint64_t cases[][3] = {{ONE, LEAST, ONE}, {ONE, SIGN | LEAST, ONE}, {LEAST, LEAST, 2},
                                 {MOST, MOST, INFINITE}, {INFINITE, SIGN | INFINITE, 0}, {SIGNALLING, ONE, 0}};
    size_t kinds = sizeof cases / sizeof *cases, count = kinds * repeats;
    uint64_t *values = calloc(count, sizeof *values);
    fabcoll_request *request;
    for (size_t i = 0; i < count && rank < 2; i++) values[i] = cases[i % kinds][rank];
    OK(fabcoll_iallreduce(FABCOLL_IN_PLACE, values, count, FABCOLL_DOUBLE, op, world, &request));
    usleep(2000);
    OK(fabcoll_wait(&request));
    for (size_t i = 0; i < count; i++)
        REQUIRE(cases[i % kinds][2] ? values[i] == cases[i % kinds][2] : (values[i] & ~SIGN) > INFINITE);
    free(values);
}

static void every_collective(fabcoll_comm *comm, size_t count) {
    size_t ranks = fabcoll_comm_size(comm), counts[16];
    for (size_t peer = 0; peer < ranks; peer++) counts[peer] = count;
    fabcoll_buffer send = {calloc(ranks, 8 * count), count, counts, NULL};
    fabcoll_buffer recv = {calloc(ranks, 8 * count), count, counts, NULL};
    for (fabcoll_collective which = 0; which < 16; which++)
        OK(fabcoll_submit(&(fabcoll_call){which, FABCOLL_DOUBLE, FABCOLL_SUM, 0, send, recv}, comm, FABCOLL_BLOCKING, NULL));
    free(send.data);
    free(recv.data);
}

/* Each rank rounds in its own way, and every other one flushes to zero. */
static void floating_point(int traps) {
    const int directions[] = {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST, FE_TOWARDZERO};
    int number = atoi(getenv("PMI_RANK"));
    femode_t before, after;
    fabcoll_comm *alone;
    void *memory;
    fesetround(directions[number % 4]);
    if (number % 2) flush_to_zero();
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(traps);
    memset(&before, 0, sizeof before);
    after = before;
    fegetmode(&before);

    start();
    OK(fabcoll_comm_split(world, rank, 0, &alone));
    OK(fabcoll_alloc(world, 1 << 20, &memory));
    OK(fabcoll_bcast(memory, 92168, FABCOLL_DOUBLE, 0, world));
    OK(fabcoll_free(memory));
    for (size_t count = 0; count < 200000; count = 7 * count + 1) {
        every_collective(world, count);
        every_collective(alone, count);
        sums_are_the_default_modes(count, FABCOLL_SUM);
        sums_are_the_default_modes(count % 1000, FABCOLL_EXACT_SUM);
    }
    uint64_t terms[] = {LEAST, ONE}, total = 0, greatest = rank ? 0 : LEAST, thirds = 0x3fd5555555555555;
    OK(fabcoll_global_sum(terms, 1, FABCOLL_DOUBLE, &total, world));
    REQUIRE(total == (uint64_t)size);
    OK(fabcoll_global_dot(&terms[0], &terms[1], 1, FABCOLL_DOUBLE, &total, world));
    REQUIRE(total == (uint64_t)size);
    OK(fabcoll_global_dot(&thirds, &thirds, 1, FABCOLL_FLOAT, &total, world));
    OK(fabcoll_allreduce(FABCOLL_IN_PLACE, &greatest, 1, FABCOLL_DOUBLE, FABCOLL_MAX, world));
    REQUIRE(greatest == LEAST);
    /* The second of each pair is the index. A comparison that flushed to zero would see a tie. */
    uint64_t pair[] = {rank == 1 ? LEAST : 0, rank};
    OK(fabcoll_allreduce(FABCOLL_IN_PLACE, pair, 1, FABCOLL_DOUBLE_INT, FABCOLL_MAX_LOC, world));
    REQUIRE(pair[0] == LEAST && (int)pair[1] == 1);
    OK(fabcoll_allreduce(FABCOLL_IN_PLACE, &thirds, 4, FABCOLL_FLOAT16, FABCOLL_PRODUCT, world));
    /* Long enough for the others to report a stall. */
    if (rank == 0 && getenv("FABCOLL_STALL_WARNING")) usleep(1500000);
    OK(fabcoll_barrier(world));
    OK(fabcoll_comm_free(&alone));
    OK(fabcoll_finalize(&world));

    fegetmode(&after);
    REQUIRE(fetestexcept(FE_ALL_EXCEPT) == 0 && memcmp(&before, &after, sizeof before) == 0);
}

static void traps(void) { floating_point(FE_ALL_EXCEPT); }
static void flags(void) { floating_point(0); }

static void close_standard_descriptors(void) {
    report = fcntl(STDERR_FILENO, F_DUPFD, 100);
    for (int number = 0; number < 3; number++) close(number);
}

static void they_act_as_closed(void) {
    char byte = 0;
    OK(greet_all());
    for (int number = 0; number < 3; number++)
        REQUIRE(write(number, &byte, 1) < 0 && errno == EBADF && read(number, &byte, 1) < 0 && errno == EBADF);
    OK(greet_all());
    OK(fabcoll_finalize(&world));
}

static void closed_before_init(void) {
    close_standard_descriptors();
    start();
    they_act_as_closed();
}

static void closed_after_init(void) {
    start();
    close_standard_descriptors();
    they_act_as_closed();
}

static void leave(int signal) { exit(signal == SIGALRM ? 0 : 1); }

/* Rank 0 exits in mid-call, and the others hear of it. */
static void exit_in_handler(void) {
    start();
    signal(SIGALRM, leave);
    if (rank == 0) ualarm(50000 + getpid() % 1000, 0);
    fabcoll_status status;
    while (!(status = greet_all())) {}
    REQUIRE(status == FABCOLL_ERROR_PEER && rank != 0);
}

/* The same between calls, while the others would keep it waiting for ever. */
static void exit_in_handler_while_idle(void) {
    start();
    signal(SIGALRM, leave);
    if (rank == 0) raise(SIGALRM);
    REQUIRE(fabcoll_barrier(world) == FABCOLL_ERROR_PEER);
}

static void exit_as_operator(const void *left, void *right, size_t count, void *context) {
    (void)left, (void)right, (void)count, (void)context;
    exit(0);
}

static void exit_in_operator(void) {
    fabcoll_op op;
    int value = 0;
    start();
    OK(fabcoll_op_create(exit_as_operator, NULL, sizeof value, 1, &op));
    REQUIRE(fabcoll_allreduce(FABCOLL_IN_PLACE, &value, 1, FABCOLL_USER_TYPE, op, world) == FABCOLL_ERROR_PEER);
}

/* Lets this process open only $FREE more descriptors. */
static void limit_descriptors(void) {
    rlim_t limit = 0;
    for (int left = atoi(getenv("FREE")); left > 0; limit++) left -= fcntl(limit, F_GETFD) < 0;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}) == 0);
}

/* Rank 0 prints "enough" or its error. */
static void few_descriptors(void) {
    int is_first = atoi(getenv("PMI_RANK")) == 0;
    if (is_first) limit_descriptors();
    fabcoll_status status = fabcoll_init(&world);
    rank = fabcoll_comm_rank(world), size = fabcoll_comm_size(world);
    if (!status) status = greet_all();
    if (!status) status = fabcoll_finalize(&world);
    if (is_first) puts(status ? fabcoll_last_error() : "enough");
}

/* The root only accepts connections, and no provider reports a failure to do that. */
static void few_descriptors_at_the_root(void) {
    int32_t all[16];
    size_t counts[16];
    start();
    for (int peer = 0; peer < size; peer++) counts[peer] = 1;
    if (rank == 0) limit_descriptors();
    fabcoll_status status = fabcoll_gatherv(&rank, 1, all, counts, NULL, FABCOLL_INT32, 0, world);
    REQUIRE((status || fabcoll_finalize(&world)) && strstr(fabcoll_last_error(), "ulimit -n"));
}

/* A rank that needs no more descriptors may have none left, however long it waits. */
static void just_enough_descriptors(void) {
    start();
    OK(greet_all());
    if (rank == 0) limit_descriptors();
    while (rank == 0 && dup(report) >= 0) {}
    if (rank == size - 1) usleep(2300000);
    OK(greet_all());
    OK(fabcoll_finalize(&world));
}

static atomic_bool has_started;

static void *read_the_environment(void *path) {
    while (!has_started) REQUIRE(getenv("PATH") == path && !getenv("NO_SUCH_VARIABLE"));
    return NULL;
}

/* Start-up neither frees nor changes an array that a reader may be on, and leaves no variable behind. */
static void environment_readers(void) {
    pthread_t reader;
    size_t count = 0;
    /* Only an array that `setenv` has made is ever freed by it. */
    REQUIRE(setenv("OWN_VARIABLE", "1", 1) == 0);
    while (environ[count++]) {}
    char **array = environ, **copy = memcpy(calloc(count, sizeof *copy), environ, count * sizeof *copy);
    REQUIRE(pthread_create(&reader, NULL, read_the_environment, getenv("PATH")) == 0);
    start();
    OK(greet_all());
    has_started = 1;
    REQUIRE(pthread_join(reader, NULL) == 0);
    REQUIRE(memcmp(array, copy, count * sizeof *copy) == 0 && memcmp(environ, copy, count * sizeof *copy) == 0);
    OK(fabcoll_finalize(&world));
}

/* A launcher must not end the job before this has had its say. */
static void slow_to_report(void) {
    REQUIRE(fabcoll_init(&world) != FABCOLL_SUCCESS);
    usleep(300000);
    printf("at last: %s\n", fabcoll_last_error());
    exit(1);
}

#define SCENARIO(name) if (strcmp(argv[1], #name) == 0) return name(), 0

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    SCENARIO(plugin);
    SCENARIO(traps);
    SCENARIO(flags);
    SCENARIO(closed_before_init);
    SCENARIO(closed_after_init);
    SCENARIO(exit_in_handler);
    SCENARIO(exit_in_handler_while_idle);
    SCENARIO(exit_in_operator);
    SCENARIO(few_descriptors);
    SCENARIO(few_descriptors_at_the_root);
    SCENARIO(just_enough_descriptors);
    SCENARIO(environment_readers);
    SCENARIO(slow_to_report);
    fail(__LINE__, "a scenario of that name");
}

#endif
