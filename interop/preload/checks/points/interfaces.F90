! Calls collectives through the Fortran interface chosen by -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08.
! -DEXTENSION is for Open MPI 4, whose persistent collectives begin with MPIX_. It needs two ranks.
#if defined(EXTENSION)
#define BCAST_INIT MPIX_Bcast_init
#else
#define BCAST_INIT MPI_Bcast_init
#endif
program interfaces
#if defined(EXTENSION) && defined(USE_MPI_F08)
  use mpi_f08_ext
#endif
#if defined(USE_MPI_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if defined(MPIF_H)
  include 'mpif.h'
#endif
#if defined(USE_MPI_F08)
  type(MPI_Request) :: requests(3)
  type(MPI_Status) :: status, statuses(3)
  type(MPI_Comm) :: chain
  type(MPI_Datatype), allocatable :: types(:)
#else
  integer :: requests(3), status(MPI_STATUS_SIZE), statuses(MPI_STATUS_SIZE, 3)
  integer :: chain
  integer, allocatable :: types(:)
#endif
  integer, parameter :: ways = 9
  integer :: rank, ranks, error, i
  integer, asynchronous :: largest(1), neighbour(1), word_of_one(1)
  integer, allocatable :: ones(:), offsets(:)
  integer(MPI_ADDRESS_KIND) :: places(2) = [0, 4]
  logical :: done
  integer, allocatable, asynchronous :: sent(:), received(:)
  double precision :: total(2), located(2)
  complex(kind(1d0)) :: wave(1)
  logical :: anyone(1)
  character(len=5) :: word(1)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)

  total = [1d0, 2d0]
  call MPI_Allreduce(MPI_IN_PLACE, total, 2, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  if (any(nint(total) /= [ranks, 2*ranks])) error stop 'sum'
  wave = (1d0, -1d0)
  call MPI_Allreduce(MPI_IN_PLACE, wave, 1, MPI_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD, error)
  if (nint(aimag(wave(1))) /= -ranks) error stop 'complex sum'
  anyone = rank == 1
  call MPI_Allreduce(MPI_IN_PLACE, anyone, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, error)
  if (.not. anyone(1)) error stop 'logical or'
  located = [-dble(rank), dble(rank)]
  call MPI_Allreduce(MPI_IN_PLACE, located, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, MPI_COMM_WORLD, error)
  if (nint(located(2)) /= ranks - 1) error stop 'minloc'

  word = merge('hello', '     ', rank == 0)
  call MPI_Bcast(word, 5, MPI_CHARACTER, 0, MPI_COMM_WORLD, error)
  if (word(1) /= 'hello') error stop 'bcast'

  sent = [(10*rank + i, i=0, ranks - 1)]
  allocate (received(ranks))
  call MPI_Alltoall(sent, 1, MPI_INTEGER, received, 1, MPI_INTEGER, MPI_COMM_WORLD, error)
  if (any(received /= [(10*i + rank, i=0, ranks - 1)])) error stop 'alltoall'

  received = -1
  ones = [(1, i=1, ranks)]
  offsets = [(4*i, i=0, ranks - 1)]
  types = [(MPI_INTEGER, i=1, ranks)]
  call MPI_Ialltoallw(sent, ones, offsets, types, received, ones, offsets, types, MPI_COMM_WORLD, requests(1), error)
  call MPI_Wait(requests(1), status, error)
  if (any(received /= [(10*i + rank, i=0, ranks - 1)])) error stop 'ialltoallw'

  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .false., chain, error)
  received = -1
  call MPI_Neighbor_alltoall(sent, 1, MPI_INTEGER, received, 1, MPI_INTEGER, chain, error)
  if (any(received /= merge([-1, 10], [1, -1], rank == 0))) error stop 'neighbor_alltoall'
  call MPI_Comm_free(chain, error)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, [rank, 1 - rank], ones, 2, [1 - rank, rank], ones, &
                                      MPI_INFO_NULL, .false., chain, error)
  call MPI_Ineighbor_alltoallw(sent, ones, places, types, received, ones, places, types, chain, requests(1), error)
  call MPI_Wait(requests(1), status, error)
  if (any(received /= [10*rank + 1, 10*(1 - rank)])) error stop 'ineighbor_alltoallw'
  call MPI_Comm_free(chain, error)

  call BCAST_INIT(word_of_one, 1, MPI_INTEGER, 1, MPI_COMM_WORLD, MPI_INFO_NULL, requests(3), error)
  do i = 1, ways
    call complete_mixed(i)
  end do
  call MPI_Request_free(requests(3), error)
  if (requests(3) /= MPI_REQUEST_NULL) error stop 'request_free'

  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
  if (rank == 0) print '(a)', 'expect: allreduce handled=4 passed=0', 'expect: bcast handled=1 passed=0', &
    'expect: alltoall handled=1 passed=0', 'expect: barrier handled=1 passed=0', &
    'expect: iallreduce handled=9 passed=0', 'expect: ialltoallw handled=1 passed=0', &
    'expect: neighbor_alltoall handled=1 passed=0', 'expect: ineighbor_alltoallw handled=1 passed=0', &
    'expect: bcast_init handled=9 passed=0', 'finished'

contains

  ! Completes a non-blocking collective, a receive and a persistent collective with one of MPI's functions.
  ! Rank 1 is late, so rank 0 asks before its collectives are over.
  subroutine complete_mixed(way)
    integer, intent(in) :: way
    integer :: left, over, index, indices(3)
    double precision :: until

    largest = way*rank
    word_of_one = way*rank
    neighbour = -1
    call MPI_Irecv(neighbour, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), error)
    call MPI_Send(sent, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, error)
    until = MPI_Wtime() + 0.003d0*rank
    do while (MPI_Wtime() < until)
    end do
    call MPI_Iallreduce(MPI_IN_PLACE, largest, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, requests(1), error)
    if (mod(way, 2) == 0) call MPI_Start(requests(3), error)
    if (mod(way, 2) == 1) call MPI_Startall(1, requests(3:3), error)

    left = 3
    do while (left > 0)
      done = .true.
      over = merge(3, 1, way == 2 .or. way == 6)
      index = 1
      select case (way)
      case (1); call MPI_Wait(requests(left), MPI_STATUS_IGNORE, error)
      case (2); call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, error)
      case (3); call MPI_Waitany(3, requests, index, status, error)
      case (4); call MPI_Waitsome(3, requests, over, indices, statuses, error)
      case (5); call MPI_Test(requests(left), done, status, error)
      case (6); call MPI_Testall(3, requests, done, statuses, error)
      case (7); call MPI_Testany(3, requests, index, done, MPI_STATUS_IGNORE, error)
      case (8); call MPI_Testsome(3, requests, over, indices, MPI_STATUSES_IGNORE, error)
      case (9); call MPI_Request_get_status(requests(left), done, status, error)
      end select
      if (error /= MPI_SUCCESS .or. over < 0 .or. done .and. index < 0) error stop 'a request was lost'
      if (done) left = left - over
    end do
    if (largest(1) /= way .or. word_of_one(1) /= way .or. neighbour(1) /= 10*(1 - rank)) error stop 'an early end'
    if (way == 9) call MPI_Waitall(3, requests, statuses, error)
    if (requests(1) /= MPI_REQUEST_NULL .or. requests(2) /= MPI_REQUEST_NULL) error stop 'a handle was kept'
  end subroutine
end program
