! Every routine of the Fortran module, on the three ranks of an MPI job.
module user_operator
  use, intrinsic :: iso_c_binding
  implicit none
contains
  !> Keeps the operand of the lowest rank.
  subroutine keep_left(left, right, count, context) bind(c)
    type(c_ptr), value :: left, right, context
    integer(c_size_t), value :: count
    integer(c_int), pointer :: from(:), to(:)
    if (c_associated(context)) error stop 'context'
    call c_f_pointer(left, from, [count])
    call c_f_pointer(right, to, [count])
    to = from
  end subroutine
end module

program api
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use fabcoll
  use user_operator
  implicit none
  integer, parameter :: I4 = FABCOLL_INT32, counts(3) = [2, 0, 1], starts(3) = [3, 0, 1]
  integer(c_int64_t), parameter :: ones(3) = 1, reversed(3) = [2, 1, 0]
  type(fabcoll_comm) :: world
  integer, asynchronous :: send(6), recv(6)
  integer :: rank, i

  call MPI_Init()
  call fabcoll_init_from_mpi(MPI_COMM_WORLD%MPI_VAL, world)
  rank = fabcoll_comm_rank(world)
  send = [(10*rank + i, i=0, 5)]
  recv = -1
  call collectives()
  call requests()
  call communicators()
  call neighbors()
  call messages()
  call operators()
  call mistakes()
  call strided_section()
  call MPI_Finalize()

contains

  !> Checks the start of recv, if this rank has a result, and clears it.
  subroutine got(name, wanted, has_result)
    character(len=*), intent(in) :: name
    integer, intent(in) :: wanted(:)
    logical, intent(in) :: has_result
    if (has_result .and. any(recv(:size(wanted)) /= wanted)) error stop name
    recv = -1
  end subroutine

  subroutine collectives()
    call fabcoll_barrier(world)
    recv(1) = rank
    call fabcoll_bcast(recv(1), 1_c_size_t, I4, 2, world)
    call got('bcast', [2, -1], .true.)
    call fabcoll_reduce(send, recv, 2, I4, FABCOLL_MAX, 1, world)
    call got('reduce', [20, 21, -1], rank == 1)
    call fabcoll_allgather(send, recv, 2, I4, world)
    call got('allgather', [0, 1, 10, 11, 20, 21], .true.)
    call fabcoll_allgatherv(send, counts(rank + 1), recv, counts, starts, I4, world)
    call got('allgatherv', [-1, 20, -1, 0, 1, -1], .true.)
    call fabcoll_gather(send, recv, 1, I4, 1, world)
    call got('gather', [0, 10, 20, -1], rank == 1)
    call fabcoll_gatherv(send, counts(rank + 1), recv, merge(counts, -1, rank == 1), starts, I4, 1, world)
    call got('gatherv', [-1, 20, -1, 0, 1, -1], rank == 1)
    call fabcoll_scatter(send, recv, 2, I4, 1, world)
    call got('scatter', [10 + 2*rank, 11 + 2*rank, -1], .true.)
    call fabcoll_scatterv(send, counts, starts, recv, counts(rank + 1), I4, 1, world)
    call got('scatterv', [10 + starts(rank + 1)], rank /= 1)
    call fabcoll_alltoall(send, recv, 1, I4, world)
    call got('alltoall', [0, 10, 20] + rank, .true.)
    call fabcoll_alltoallv(send, ones, reversed, recv, ones, reversed, I4, world)
    call got('alltoallv', [22, 12, 2] - rank, .true.)
    call fabcoll_reduce_scatter(send, recv, 2, I4, FABCOLL_SUM, world)
    call got('reduce_scatter', [30, 33] + 6*rank, .true.)
    call fabcoll_reduce_scatterv(send, recv, counts, I4, FABCOLL_SUM, world)
    call got('reduce_scatterv', [30 + 3*rank], rank /= 1)
    call fabcoll_scan(send, recv, 1, I4, FABCOLL_SUM, world)
    call got('scan', [5*rank*(rank + 1), -1], .true.)
    call fabcoll_exscan(send, recv, 1, I4, FABCOLL_SUM, world)
    call got('exscan', [10*(rank - 1), -1], rank > 0)
  end subroutine

  subroutine requests()
    type(fabcoll_request) :: request
    type(c_ptr) :: memory
    integer, pointer, asynchronous :: shared(:, :)
    logical :: done
    call fabcoll_allreduce(send, recv, 2, I4, FABCOLL_SUM, world, request=request)
    done = .false.
    do while (.not. done)
      call fabcoll_test(request, done)
    end do
    call got('non-blocking', [30, 33, -1], .true.)

    call fabcoll_alloc(world, 24_c_size_t, memory)
    call c_f_pointer(memory, shared, [2, 3])
    shared = 1
    call fabcoll_allreduce(FABCOLL_IN_PLACE, shared, size(shared), I4, FABCOLL_SUM, world, persistent=request)
    do i = 1, 2
      call fabcoll_start(request)
      call fabcoll_wait(request)
    end do
    if (any(shared /= 9)) error stop 'persistent'
    call fabcoll_request_free(request)
    call fabcoll_free(memory)
  end subroutine

  subroutine communicators()
    type(fabcoll_comm) :: comm(4)
    call fabcoll_comm_split(world, 0, -rank, comm(1))
    call fabcoll_comm_from_ranks(world, [2, 1, 0], comm(2))
    call fabcoll_comm_dup(comm(1), comm(3))
    call fabcoll_comm_split_by_node(comm(1), comm(4))
    do i = 1, 4
      if (fabcoll_comm_rank(comm(i)) /= 2 - rank) error stop 'communicators'
      call fabcoll_comm_free(comm(i))
    end do
  end subroutine

  subroutine neighbors()
    type(fabcoll_comm) :: ring, chain
    type(fabcoll_request) :: request
    integer :: next, previous, sources(3), destinations(2), dims(1), place(1), stat
    logical :: periodic(1)
    next = mod(rank + 1, 3)
    previous = mod(rank + 2, 3)
    call fabcoll_comm_with_graph(world, [previous], [next], ring)
    if (fabcoll_comm_source_count(ring) /= 1 .or. fabcoll_comm_destination_count(ring) /= 1) error stop 'degrees'
    call fabcoll_comm_neighbors(ring, sources, destinations)
    if (any(sources /= [previous, FABCOLL_NO_RANK, FABCOLL_NO_RANK]) .or. destinations(1) /= next) error stop 'ring'
    call fabcoll_neighbor_allgather(send, recv, 2, I4, ring)
    call got('neighbor_allgather', [10*previous, 10*previous + 1, -1], .true.)
    call fabcoll_neighbor_allgatherv(send, rank + 1, recv, [previous + 1], [1], I4, ring, request=request)
    call fabcoll_wait(request)
    call got('neighbor_allgatherv', [-1, (10*previous + i, i=0, previous), -1], .true.)
    call fabcoll_comm_free(ring)

    call fabcoll_comm_with_grid(world, [0], [.false.], chain)
    call fabcoll_comm_grid(chain, dims, periodic)
    call fabcoll_comm_coordinates(chain, next, place)
    if (fabcoll_comm_dimensions(chain) /= 1 .or. dims(1) /= 3 .or. periodic(1) .or. place(1) /= next) error stop 'grid'
    call fabcoll_comm_neighbors(chain, sources(:1), destinations, stat)
    call refused(stat, '`sources` has room for 1 entries; give it 2')
    call fabcoll_neighbor_alltoall(send, recv, 1, I4, chain)
    call got('neighbor_alltoall', [merge(10*rank - 9, -1, rank > 0), merge(10*next, -1, rank < 2), -1], .true.)
    call fabcoll_neighbor_alltoallv(send, [1, 2], [5, 0], recv, [2, 1], [1, 0], I4, chain, persistent=request)
    do i = 1, 2
      call fabcoll_start(request)
      call fabcoll_wait(request)
      call got('neighbor_alltoallv', [merge(10*next + 5, -1, rank < 2), merge(10*previous + [0, 1], -1, rank > 0)], &
               .true.)
    end do
    call fabcoll_request_free(request)
    call fabcoll_comm_free(chain)
  end subroutine

  subroutine messages()
    type(fabcoll_request) :: request
    call fabcoll_recv(recv, 2, I4, mod(rank + 1, 3), world, request=request)
    call fabcoll_send(send, 2, I4, mod(rank + 2, 3), world)
    call fabcoll_wait(request)
    call got('send and recv', [10*mod(rank + 1, 3) + [0, 1], -1], .true.)
    call fabcoll_sendrecv(send(2), 1, merge(rank + 1, FABCOLL_NO_RANK, rank < 2), recv, 1, &
                          merge(rank - 1, FABCOLL_NO_RANK, rank > 0), I4, world)
    call got('sendrecv', [merge(10*rank - 9, -1, rank > 0), -1], .true.)
  end subroutine

  subroutine operators()
    real(c_double), parameter :: terms(3) = [1d16, 1d0, -1d16]
    real(c_double) :: double, field(3, 3)
    real(c_float) :: single
    integer :: op
    call fabcoll_op_create(keep_left, c_null_ptr, 4_c_size_t, .false., op)
    call fabcoll_allreduce(send, recv, 2, I4, op, world)
    call got('user operator', [0, 1, -1], .true.)
    call fabcoll_op_free(op)
    call fabcoll_allreduce(terms(rank + 1), double, 1, FABCOLL_DOUBLE, FABCOLL_EXACT_SUM, world)
    if (nint(double) /= 1) error stop 'exact sum'
    call fabcoll_allreduce(3d0 * rank**2, double, 1, FABCOLL_DOUBLE, FABCOLL_AVERAGE, world)
    call fabcoll_allreduce(real(rank), single, 1, FABCOLL_FLOAT, FABCOLL_WIDE_SUM, world)
    if (nint(double) /= 5 .or. nint(single) /= 3) error stop 'average and wide sum'
    call fabcoll_global_sum(terms, double, world)
    call fabcoll_global_dot(real(terms), [1., 2., 1.], single, world)
    if (nint(double) /= 3 .or. nint(single) /= 6) error stop 'global sum and dot'
    field = 100
    field(1:3:2, :) = spread(terms, 1, 2)
    call fabcoll_global_sum(field(1:3:2, :), double, world)
    if (nint(double) /= 6) error stop 'sum of a section'
    call fabcoll_global_dot(field(1:3:2, 2:2), field(2, 1:2), double, world)
    if (nint(double) /= 600) error stop 'dot of sections'
    call fabcoll_global_sum(field(:, :rank), double, world)
    if (nint(double/1d16) /= 4) error stop 'sum with an empty part'
  end subroutine

  !> A mistake leaves the job running if no other rank is in the call.
  subroutine mistakes()
    type(fabcoll_comm) :: alone, unmade
    integer :: stat
    call fabcoll_comm_split(world, rank, 0, alone)
    call fabcoll_allgatherv(send, 1, recv, ones(:0), [0], I4, alone, stat=stat)
    call refused(stat, 'counts has size 0; give an entry for each rank, so 1')
    call fabcoll_allgatherv(send, 1, recv, [1], ones(:0), I4, alone, stat=stat)
    call refused(stat, 'displacements has size 0')
    call fabcoll_scatterv(send, [1], [-1], recv, 1, I4, 0, alone, stat=stat)
    call refused(stat, 'displacements must be non-negative integers')
    call fabcoll_reduce_scatterv(FABCOLL_IN_PLACE, recv, [1.], I4, FABCOLL_SUM, alone, stat=stat)
    call refused(stat, 'counts must be non-negative integers')
    call fabcoll_allreduce(FABCOLL_IN_PLACE, recv, -1, I4, FABCOLL_SUM, alone, stat=stat)
    call refused(stat, 'a count must be a non-negative integer')
    call fabcoll_barrier(unmade, stat=stat)
    call refused(stat, 'it has not been made')
    call fabcoll_alltoallv(FABCOLL_IN_PLACE, [-1], ones(:0), recv, [1], [0], I4, alone)
    call fabcoll_comm_free(alone)
    if (rank == 0) call fabcoll_gatherv(send, 1, recv, ones, reversed, I4, 0, world)
    if (rank /= 0) call fabcoll_gatherv(send, 1, recv(::2), [-1], [1.], I4, 0, world)
    call got('what only the root needs', [20, 10, 0, -1], rank == 0)
  end subroutine

  subroutine refused(stat, cause)
    integer, intent(in) :: stat
    character(len=*), intent(in) :: cause
    if (stat /= FABCOLL_ERROR_ARGUMENT .or. index(fabcoll_last_error(), cause) == 0) error stop cause
  end subroutine

  !> This ends the job on every rank.
  subroutine strided_section()
    integer :: stat
    call fabcoll_barrier(world)
    call MPI_Barrier(MPI_COMM_WORLD)
    call fabcoll_bcast(recv(::2), 3, I4, 0, world, stat=stat)
    if (stat == FABCOLL_SUCCESS .or. index(fabcoll_last_error(), 'not contiguous') == 0) error stop 'section'
    call fabcoll_finalize(world, stat)
  end subroutine
end program
