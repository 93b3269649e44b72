! The collectives and messages, with the arguments of fabcoll.h. Counts and displacements (from 0) are integers of
! 32 or 64 bits. `request=` makes a call non-blocking, and `persistent=` prepares it instead.
module fabcoll_collectives
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: compiler_version, int32, int64
  use fabcoll_base
  use fabcoll_handles, only: fabcoll_comm_destination_count, fabcoll_comm_source_count
  implicit none
  private
  public :: fabcoll_barrier, fabcoll_bcast, fabcoll_reduce, fabcoll_allreduce, fabcoll_allgather, &
    fabcoll_allgatherv, fabcoll_gather, fabcoll_gatherv, fabcoll_scatter, fabcoll_scatterv, &
    fabcoll_alltoall, fabcoll_alltoallv, fabcoll_reduce_scatter, fabcoll_reduce_scatterv, fabcoll_scan, &
    fabcoll_exscan, fabcoll_neighbor_allgather, fabcoll_neighbor_allgatherv, fabcoll_neighbor_alltoall, &
    fabcoll_neighbor_alltoallv, fabcoll_send, fabcoll_recv, fabcoll_sendrecv

  !> As the send buffer (for a scatter, the root's receive buffer), makes a call in place.
  integer(c_int), public, target :: FABCOLL_IN_PLACE

  enum, bind(c)
    enumerator :: BARRIER, BCAST, REDUCE, ALLREDUCE, ALLGATHER, ALLGATHERV, GATHER, GATHERV, SCATTER, &
      SCATTERV, ALLTOALL, ALLTOALLV, REDUCE_SCATTER, REDUCE_SCATTERV, SCAN, EXSCAN, NEIGHBOR_ALLGATHER, &
      NEIGHBOR_ALLGATHERV, NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLV, SENDRECV
  end enum

  integer(c_int), parameter :: BLOCKING_MODE = 0, NONBLOCKING_MODE = 1, PERSISTENT_MODE = 2
  integer, parameter :: FAULT_LENGTH = 100
  !> The standard leaves it to the compiler where a descriptor has the type.
  logical(c_bool), parameter :: IS_GFORTRAN = index(compiler_version(), 'GCC') == 1

  type, bind(c) :: c_buffer
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: count = 0
    type(c_ptr) :: counts = c_null_ptr, displacements = c_null_ptr
  end type

  type, bind(c) :: c_call
    integer(c_int) :: collective, datatype = 0, op = 0, root = 0
    type(c_buffer) :: send, recv
  end type

  !> As in interop/c/src/arrays.rs.
  type, bind(c) :: c_array
    integer(c_intptr_t) :: bytes = 0
    integer(c_int) :: code = 0
  end type

  !> A buffer with its counts converted.
  type :: side
    type(c_buffer) :: buffer = c_buffer()
    type(c_array) :: array = c_array()
    integer(c_size_t), allocatable :: counts(:), displacements(:)
    logical :: is_contiguous = .true., is_in_place = .false.
  end type

  interface
    subroutine c_describe(data, elements, is_gfortran, array) bind(c, name='fabcoll_fortran_describe')
      import
      type(*), dimension(..), intent(in) :: data
      integer(c_intptr_t), value :: elements
      logical(c_bool), value :: is_gfortran
      type(c_array), intent(out) :: array
    end subroutine
    integer(c_int) function c_submit(description, send, recv, comm, mode, request) &
        bind(c, name='fabcoll_fortran_submit')
      import
      type(c_call), intent(in) :: description
      type(c_array), intent(in) :: send, recv
      type(c_ptr), value :: comm
      integer(c_int), value :: mode
      type(c_ptr), intent(out) :: request
    end function
    integer(c_int) function c_sendrecv(description, send, recv, peers, comm, mode, request) &
        bind(c, name='fabcoll_fortran_sendrecv')
      import
      type(c_call), intent(in) :: description
      type(c_array), intent(in) :: send, recv
      integer(c_int), intent(in) :: peers(2)
      type(c_ptr), value :: comm
      integer(c_int), value :: mode
      type(c_ptr), intent(out) :: request
    end function
  end interface

contains

  subroutine fabcoll_barrier(comm, request, persistent, stat)
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(BARRIER, side(), side(), comm, request, persistent, stat)
  end subroutine

  subroutine fabcoll_bcast(buffer, count, datatype, root, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous :: buffer
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, root
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(BCAST, side(), equal(buffer, count), comm, request, persistent, stat, datatype=datatype, &
                root=root)
  end subroutine

  subroutine fabcoll_reduce(send, recv, count, datatype, op, root, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, op, root
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(REDUCE, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype, op=op, root=root)
  end subroutine

  subroutine fabcoll_allreduce(send, recv, count, datatype, op, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, op
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(ALLREDUCE, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype, op=op)
  end subroutine

  subroutine fabcoll_allgather(send, recv, count, datatype, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(ALLGATHER, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype)
  end subroutine

  subroutine fabcoll_allgatherv(send, send_count, recv, counts, displacements, datatype, comm, request, &
      persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: send_count, counts(:), displacements(:)
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(ALLGATHERV, equal(send, send_count), ragged(recv, counts, displacements), comm, request, &
                persistent, stat, datatype=datatype)
  end subroutine

  subroutine fabcoll_gather(send, recv, count, datatype, root, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, root
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(GATHER, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype, root=root)
  end subroutine

  subroutine fabcoll_gatherv(send, send_count, recv, counts, displacements, datatype, root, comm, request, &
      persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: send_count, counts(:), displacements(:)
    integer, intent(in) :: datatype, root
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(GATHERV, equal(send, send_count), ragged(recv, counts, displacements), comm, request, &
                persistent, stat, datatype=datatype, root=root)
  end subroutine

  subroutine fabcoll_scatter(send, recv, count, datatype, root, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, root
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(SCATTER, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype, root=root)
  end subroutine

  subroutine fabcoll_scatterv(send, counts, displacements, recv, recv_count, datatype, root, comm, &
      request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: counts(:), displacements(:), recv_count
    integer, intent(in) :: datatype, root
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(SCATTERV, ragged(send, counts, displacements), equal(recv, recv_count), comm, request, &
                persistent, stat, datatype=datatype, root=root)
  end subroutine

  subroutine fabcoll_alltoall(send, recv, count, datatype, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(ALLTOALL, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype)
  end subroutine

  subroutine fabcoll_alltoallv(send, send_counts, send_displacements, recv, recv_counts, &
      recv_displacements, datatype, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: send_counts(:), send_displacements(:), recv_counts(:), recv_displacements(:)
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(ALLTOALLV, ragged(send, send_counts, send_displacements), ragged(recv, recv_counts, &
                recv_displacements), comm, request, persistent, stat, datatype=datatype)
  end subroutine

  subroutine fabcoll_reduce_scatter(send, recv, count, datatype, op, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, op
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(REDUCE_SCATTER, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype, op=op)
  end subroutine

  subroutine fabcoll_reduce_scatterv(send, recv, counts, datatype, op, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: counts(:)
    integer, intent(in) :: datatype, op
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(REDUCE_SCATTERV, ragged(send, counts), equal(recv, 0), comm, request, persistent, stat, &
                datatype=datatype, op=op)
  end subroutine

  subroutine fabcoll_scan(send, recv, count, datatype, op, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, op
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(SCAN, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype, op=op)
  end subroutine

  subroutine fabcoll_exscan(send, recv, count, datatype, op, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, op
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(EXSCAN, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype, op=op)
  end subroutine

  subroutine fabcoll_neighbor_allgather(send, recv, count, datatype, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(NEIGHBOR_ALLGATHER, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype)
  end subroutine

  subroutine fabcoll_neighbor_allgatherv(send, send_count, recv, counts, displacements, datatype, comm, &
      request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: send_count, counts(:), displacements(:)
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(NEIGHBOR_ALLGATHERV, equal(send, send_count), ragged(recv, counts, displacements), comm, &
                request, persistent, stat, datatype=datatype)
  end subroutine

  subroutine fabcoll_neighbor_alltoall(send, recv, count, datatype, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(NEIGHBOR_ALLTOALL, equal(send, count), equal(recv, count), comm, request, persistent, stat, &
                datatype=datatype)
  end subroutine

  subroutine fabcoll_neighbor_alltoallv(send, send_counts, send_displacements, recv, recv_counts, &
      recv_displacements, datatype, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: send_counts(:), send_displacements(:), recv_counts(:), recv_displacements(:)
    integer, intent(in) :: datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(NEIGHBOR_ALLTOALLV, ragged(send, send_counts, send_displacements), ragged(recv, recv_counts, &
                recv_displacements), comm, request, persistent, stat, datatype=datatype)
  end subroutine

  subroutine fabcoll_send(send, count, datatype, destination, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, destination
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(SENDRECV, equal(send, count), side(), comm, request, persistent, stat, datatype=datatype, &
                peers=[destination, FABCOLL_NO_RANK])
  end subroutine

  subroutine fabcoll_recv(recv, count, datatype, source, comm, request, persistent, stat)
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: count
    integer, intent(in) :: datatype, source
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(SENDRECV, side(), equal(recv, count), comm, request, persistent, stat, datatype=datatype, &
                peers=[FABCOLL_NO_RANK, source])
  end subroutine

  subroutine fabcoll_sendrecv(send, send_count, destination, recv, recv_count, source, datatype, comm, &
      request, persistent, stat)
    type(*), dimension(..), target, asynchronous, intent(in) :: send
    type(*), dimension(..), target, asynchronous :: recv
    class(*), intent(in) :: send_count, recv_count
    integer, intent(in) :: destination, source, datatype
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    call submit(SENDRECV, equal(send, send_count), equal(recv, recv_count), comm, request, persistent, stat, &
                datatype=datatype, peers=[destination, source])
  end subroutine

  subroutine submit(collective, send, recv, comm, request, persistent, stat, datatype, op, root, peers)
    integer(c_int), intent(in) :: collective
    type(side), intent(in), target :: send, recv
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_request), intent(out), optional :: request, persistent
    integer, intent(out), optional :: stat
    integer, intent(in), optional :: datatype, op, root
    !> The destination and the source of a sendrecv.
    integer, intent(in), optional :: peers(2)
    type(c_call) :: description
    type(c_ptr) :: unused
    character(len=FAULT_LENGTH) :: fault
    logical :: is_root, uses_send, uses_recv

    description = c_call(collective, send=with_lists(send), recv=with_lists(recv))
    if (present(datatype)) description%datatype = datatype
    if (present(op)) description%op = op
    if (present(root)) description%root = root
    ! What a call ignores on this rank may be anything. These follow `buffers` in interop/c/src/call.rs.
    is_root = description%root == fabcoll_comm_rank(comm)
    uses_send = (is_root .or. all(collective /= [SCATTER, SCATTERV])) .and. &
                (collective == REDUCE_SCATTERV .or. .not. send%is_in_place)
    uses_recv = (is_root .or. all(collective /= [REDUCE, GATHER, GATHERV])) .and. .not. recv%is_in_place
    if (present(peers)) then
      uses_send = peers(1) /= FABCOLL_NO_RANK
      uses_recv = peers(2) /= FABCOLL_NO_RANK
    end if
    fault = ''
    if (any(collective == [NEIGHBOR_ALLGATHERV, NEIGHBOR_ALLTOALLV])) then
      if (uses_send) fault = fault_of(send, fabcoll_comm_destination_count(comm), 'destination')
      if (uses_recv .and. fault == '') fault = fault_of(recv, fabcoll_comm_source_count(comm), 'source')
    else
      if (uses_send) fault = fault_of(send, fabcoll_comm_size(comm), 'rank')
      if (uses_recv .and. fault == '') fault = fault_of(recv, fabcoll_comm_size(comm), 'rank')
    end if
    if (fault /= '') then
      call fabcoll_fail(comm, fault, stat)
    else if (present(request) .and. present(persistent)) then
      call fabcoll_fail(comm, 'give request= or persistent=, not both', stat)
    else if (present(request)) then
      call make(NONBLOCKING_MODE, request%handle)
    else if (present(persistent)) then
      call make(PERSISTENT_MODE, persistent%handle)
    else
      call make(BLOCKING_MODE, unused)
    end if

  contains

    subroutine make(mode, handle)
      integer(c_int), intent(in) :: mode
      type(c_ptr), intent(out) :: handle
      if (present(peers)) then
        call conclude(c_sendrecv(description, send%array, recv%array, int(peers, c_int), comm%handle, mode, &
                                 handle), stat)
      else
        call conclude(c_submit(description, send%array, recv%array, comm%handle, mode, handle), stat)
      end if
    end subroutine
  end subroutine

  !> Blank if there is none. Its lists need so many `entries`, one for each `owner` of a block.
  character(len=FAULT_LENGTH) function fault_of(given, entries, owner) result(fault)
    type(side), intent(in) :: given
    integer, intent(in) :: entries
    character(len=*), intent(in) :: owner
    fault = ''
    if (.not. given%is_contiguous) then
      fault = 'a buffer is not contiguous: copy the section into an array of its own'
    else if (given%buffer%count < 0) then
      fault = 'a count must be a non-negative integer of 32 or 64 bits'
    else if (allocated(given%counts)) then
      fault = fault_of_list('counts', given%counts, entries, owner)
    end if
    if (fault == '' .and. allocated(given%displacements)) &
      fault = fault_of_list('displacements', given%displacements, entries, owner)
  end function

  character(len=FAULT_LENGTH) function fault_of_list(name, list, entries, owner) result(fault)
    character(len=*), intent(in) :: name, owner
    integer(c_size_t), intent(in) :: list(:)
    integer, intent(in) :: entries
    fault = ''
    if (size(list) < entries) then
      write (fault, '(2a, i0, 3a, i0)') name, ' has size ', size(list), '; give an entry for each ', owner, ', so ', &
        entries
    else if (any(list(:entries) < 0)) then
      fault = name//' must be non-negative integers of 32 or 64 bits'
    end if
  end function

  type(c_buffer) function with_lists(given)
    type(side), intent(in), target :: given
    with_lists = given%buffer
    if (allocated(given%counts)) with_lists%counts = address(given%counts)
    if (allocated(given%displacements)) with_lists%displacements = address(given%displacements)
  end function

  type(side) function equal(data, count)
    type(*), dimension(..), target, asynchronous, intent(in) :: data
    class(*), intent(in) :: count
    equal%buffer%count = as_size(count)
    if (size(data, kind=c_size_t) == 0) return
    equal%is_contiguous = is_contiguous(data)
    if (.not. equal%is_contiguous) return
    ! The size of an assumed-size array is negative.
    call c_describe(data, merge(-1_c_intptr_t, size(data, kind=c_intptr_t), rank(data) == 0), IS_GFORTRAN, &
                    equal%array)
    equal%is_in_place = c_associated(c_loc(data), c_loc(FABCOLL_IN_PLACE))
    equal%buffer%data = merge(transfer(1_c_intptr_t, c_null_ptr), c_loc(data), equal%is_in_place)
  end function

  type(side) function ragged(data, counts, displacements)
    type(*), dimension(..), target, asynchronous, intent(in) :: data
    class(*), intent(in) :: counts(:)
    class(*), intent(in), optional :: displacements(:)
    ragged = equal(data, 0)
    ragged%counts = as_sizes(counts)
    if (present(displacements)) ragged%displacements = as_sizes(displacements)
  end function

  !> Negative for anything but an integer.
  integer(c_size_t) function as_size(number)
    class(*), intent(in) :: number
    as_size = -1
    select type (number)
    type is (integer(int32))
      as_size = number
    type is (integer(int64))
      as_size = number
    end select
  end function

  function as_sizes(numbers) result(sizes)
    class(*), intent(in) :: numbers(:)
    integer(c_size_t), allocatable :: sizes(:)
    integer :: i
    sizes = [(as_size(numbers(i)), i=1, size(numbers))]
  end function
end module
