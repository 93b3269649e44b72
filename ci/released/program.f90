! A program for three ranks, written against the released Fortran module. It names the arguments.
program released
  use, intrinsic :: iso_c_binding
  use fabcoll
  implicit none
  integer, parameter :: I4 = FABCOLL_INT32, ones(3) = 1, back(3) = [2, 1, 0]
  type(fabcoll_comm) :: w, other(4)
  type(fabcoll_request) :: request
  type(c_ptr) :: memory
  integer, asynchronous :: s(3), r(3)
  integer :: rank, stat, i
  logical :: done
  real(c_double) :: total

  call fabcoll_init(world=w, stat=stat)
  rank = fabcoll_comm_rank(comm=w)
  s = 10*rank + [1, 2, 3]
  r = rank
  call fabcoll_barrier(comm=w)
  call fabcoll_bcast(buffer=r, count=3, datatype=I4, root=2, comm=w)
  call got('bcast', [2, 2, 2])
  call fabcoll_reduce(send=s, recv=r, count=1, datatype=I4, op=FABCOLL_MAX, root=0, comm=w)
  if (rank == 0) call got('reduce', [21])
  call fabcoll_allgather(send=s, recv=r, count=1, datatype=I4, comm=w)
  call got('allgather', [1, 11, 21])
  call fabcoll_allgatherv(send=s, send_count=1, recv=r, counts=ones, displacements=back, datatype=I4, comm=w)
  call got('allgatherv', [21, 11, 1])
  call fabcoll_gather(send=s, recv=r, count=1, datatype=I4, root=0, comm=w)
  if (rank == 0) call got('gather', [1, 11, 21])
  call fabcoll_gatherv(send=s, send_count=1, recv=r, counts=ones, displacements=back, datatype=I4, root=0, comm=w)
  if (rank == 0) call got('gatherv', [21, 11, 1])
  call fabcoll_scatter(send=s, recv=r, count=1, datatype=I4, root=1, comm=w)
  call got('scatter', [11 + rank])
  call fabcoll_scatterv(send=s, counts=ones, displacements=back, recv=r, recv_count=1, datatype=I4, root=1, comm=w)
  call got('scatterv', [13 - rank])
  call fabcoll_alltoall(send=s, recv=r, count=1, datatype=I4, comm=w)
  call got('alltoall', [1, 11, 21] + rank)
  call fabcoll_alltoallv(send=s, send_counts=ones, send_displacements=back, recv=r, recv_counts=ones, &
    recv_displacements=back, datatype=I4, comm=w)
  call got('alltoallv', [23, 13, 3] - rank)
  call fabcoll_reduce_scatter(send=s, recv=r, count=1, datatype=I4, op=FABCOLL_SUM, comm=w)
  call got('reduce_scatter', [33 + 3*rank])
  call fabcoll_reduce_scatterv(send=s, recv=r, counts=ones, datatype=I4, op=FABCOLL_MIN, comm=w)
  call got('reduce_scatterv', [1 + rank])
  call fabcoll_scan(send=s, recv=r, count=1, datatype=I4, op=FABCOLL_MAX, comm=w)
  call got('scan', [10*rank + 1])
  call fabcoll_exscan(send=s, recv=r, count=1, datatype=I4, op=FABCOLL_MAX, comm=w, request=request)
  call fabcoll_wait(request=request)
  if (rank > 0) call got('exscan', [10*rank - 9])

  r = 1
  call fabcoll_allreduce(send=FABCOLL_IN_PLACE, recv=r, count=3_c_size_t, datatype=I4, op=FABCOLL_SUM, comm=w, &
    persistent=request)
  call fabcoll_start(request=request)
  done = .false.
  do while (.not. done)
    call fabcoll_test(request=request, done=done)
  end do
  call fabcoll_request_free(request=request)
  call got('allreduce', [3, 3, 3])

  call fabcoll_comm_split(comm=w, color=0, key=-rank, part=other(1))
  call fabcoll_comm_from_ranks(comm=w, ranks=back, part=other(2))
  call fabcoll_comm_dup(comm=other(1), copy=other(3))
  call fabcoll_comm_split_by_node(comm=w, node=other(4))
  if (fabcoll_comm_rank(other(3)) /= 2 - rank .or. fabcoll_comm_size(comm=other(2)) /= 3) error stop 'communicators'
  do i = 1, 4
    call fabcoll_comm_free(comm=other(i))
  end do
  call fabcoll_alloc(comm=w, bytes=8_c_size_t, memory=memory)
  call fabcoll_free(memory=memory)
  call fabcoll_global_sum(values=[1d16, 1d0, -1d16], total=total, comm=w)
  if (nint(total) /= 3) error stop 'global sum'
  call fabcoll_global_dot(x=[2d0], y=[3d0], total=total, comm=w)
  if (nint(total) /= 18) error stop 'global dot'
  call fabcoll_finalize(world=w)
  print '(a)', 'finished'

contains

  subroutine got(name, wanted)
    character(len=*), intent(in) :: name
    integer, intent(in) :: wanted(:)
    if (any(r(:size(wanted)) /= wanted)) error stop name
  end subroutine
end program
