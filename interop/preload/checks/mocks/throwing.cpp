// An error handler that throws, through each kind of function that the layer defines.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <cstdlib>

struct Refusal {};

static void throw_refusal(MPI_Comm *, int *, ...) { throw Refusal(); }

template <typename Call> static void must_throw(Call call) {
    try {
        call();
    } catch (Refusal &) {
        return;
    }
    std::exit(1);
}

int main() {
    int rank, size, sum = 1, data[2] = {};
    MPI_Comm world = MPI_COMM_WORLD, made;
    MPI_Errhandler handler;
    MPI_Request ours, other;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    MPI_Comm_create_errhandler(throw_refusal, &handler);
    MPI_Comm_set_errhandler(world, handler);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world, &ours);
    if (rank == 1) MPI_Send(data, 2, MPI_INT, 0, 0, world);
    if (rank == 0) {
        must_throw([&] { MPI_Bcast(data, 1, MPI_INT, size, world); });
        must_throw([&] { MPI_Ibcast(data, 1, MPI_INT, size, world, &other); });
        must_throw([&] { MPI_Cart_sub(world, data, &made); });
        must_throw([&] { MPI_Start(&ours); });
        MPI_Irecv(data, 1, MPI_INT, 1, 0, world, &other);
        must_throw([&] { MPI_Wait(&other, MPI_STATUS_IGNORE); });
    }
    MPI_Wait(&ours, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world);
    MPI_Finalize();
    if (rank == 0) std::puts("expect: allreduce handled=1 passed=0\nexpect: iallreduce handled=1 passed=0\nfinished");
    return sum != size * size;
}
