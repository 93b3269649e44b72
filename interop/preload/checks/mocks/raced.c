/* For FABCOLL_CROSSCHECK with FABCOLL_SEGMENT=1000. Only fabcoll hands an operator pieces that short, so an operator
 * can choose which library it slows down. With an argument, SIGTERM ends the job. */
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

enum { COUNT = 2000, PIECE = 250, CALLS = 16 };

static void add(int *from, int *to, int count) {
    while (count--) to[count] += from[count];
}

static void slow_in_host(void *from, void *to, int *count, MPI_Datatype *type) {
    if (*count > PIECE) usleep(20000);
    add(from, to, *count);
}

static void slow_in_fabcoll(void *from, void *to, int *count, MPI_Datatype *type) {
    if (*count <= PIECE) usleep(3000);
    add(from, to, *count);
}

int main(int argc, char **argv) {
    static int input[COUNT], output[COUNT];
    MPI_Op wins, loses;
    MPI_Init(NULL, NULL);
    MPI_Op_create(slow_in_host, 1, &wins);
    MPI_Op_create(slow_in_fabcoll, 1, &loses);
    for (int call = 0; call < CALLS; call++) {
        MPI_Allreduce(input, output, COUNT, MPI_INT, wins, MPI_COMM_WORLD);
        MPI_Reduce(input, output, COUNT, MPI_INT, loses, 0, MPI_COMM_WORLD);
    }
    if (argc > 1) raise(SIGTERM);
    return MPI_Finalize();
}
