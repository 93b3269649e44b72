! Counts and types that fit their arrays, and some that do not. On one rank, where an error ends nothing;
! with the name of a call, on two ranks, whose blocks its larger array cannot hold.
program arrays
  use, intrinsic :: iso_c_binding
  use fabcoll
  implicit none
  integer, parameter :: F8 = FABCOLL_DOUBLE, F4 = FABCOLL_FLOAT, I4 = FABCOLL_INT32, SUM = FABCOLL_SUM
  type, bind(c) :: pair
    real(c_double) :: value = 0
    integer(c_int) :: index = 0
  end type
  type(fabcoll_comm) :: world
  real(c_double), asynchronous :: x(8) = 1, y(8) = 0, grid(2, 4) = 0
  real(c_float) :: singles(8) = 1
  complex(c_double) :: waves(4) = 0
  integer(c_int8_t) :: bytes(64) = 0
  integer(c_int16_t) :: halves(4) = 0
  integer(c_int) :: whole(2, 4) = 0
  integer(c_int64_t) :: long(4) = 0
  logical :: flags(4) = .true.
  character(len=5) :: words(2) = 'hello'
  type(pair) :: pairs(2)
  character(len=30) :: name
  integer :: stat

  call fabcoll_init(world)
  call get_command_argument(1, name)
  if (name == '') then
    call sizes()
    call types()
    call neighbors()
    call fitting()
    call fabcoll_finalize(world)
  else
    call blocks()
  end if

contains

  !> The rank is its own neighbour twice, and has none twice.
  subroutine neighbors()
    type(fabcoll_comm) :: plate
    call fabcoll_comm_with_grid(world, [1, 1], [.true.], plate, stat)
    call refused('dims and periodic differ in size')
    call fabcoll_comm_with_grid(world, [1, 1], [.true., .false.], plate)
    call fabcoll_neighbor_alltoall(x(:7), y, 2, F8, plate, stat=stat)
    call refused('`send` has 56 bytes, but the call needs 8 elements')
    call fabcoll_neighbor_allgather(x(:2), y(:7), 2, F8, plate, stat=stat)
    call refused('`recv` has 56 bytes, but the call needs 8 elements')
    call fabcoll_neighbor_allgatherv(x, 1, y, [1, 1, 1], [0, 1, 2, 3], F8, plate, stat=stat)
    call refused('counts has size 3; give an entry for each source, so 4')
    call fabcoll_neighbor_alltoallv(x, [1, 1, 1, 1], [0, 8, 0, 0], y, [1, 1, 1, 1], [0, 1, 2, 3], F8, plate, stat=stat)
    call refused('`send` has 64 bytes, but the call needs 9 elements')
    call fabcoll_sendrecv(x, 8, 0, y(:7), 8, 0, F8, plate, stat=stat)
    call refused('`recv` has 56 bytes, but the call needs 8 elements')
    ! What has no peer may be anything.
    call fabcoll_neighbor_alltoallv(x, [1, 1, 9, 9], [0, 7, 9, 9], y, [1, 1, 9, 9], [0, 1, 9, 9], F8, plate)
    call fabcoll_sendrecv(x(::2), 9, FABCOLL_NO_RANK, y, -1, FABCOLL_NO_RANK, F8, plate)
    if (any(nint(y) /= [1, 1, 0, 0, 0, 0, 0, 0])) error stop 'blocks without a peer'
    y = 0
    call fabcoll_comm_free(plate)
  end subroutine

  subroutine refused(cause)
    character(len=*), intent(in) :: cause
    if (stat == FABCOLL_SUCCESS .or. index(fabcoll_last_error(), cause) == 0) error stop cause
    if (stat /= FABCOLL_ERROR_ARGUMENT .and. name == '') error stop 'the status'
    if (any(nint(y) /= 0)) error stop 'a refused call has written'
  end subroutine

  subroutine sizes()
    type(fabcoll_request) :: request
    call fabcoll_allreduce(x, y(1:4), 5, F8, SUM, world, stat=stat)
    call refused('`recv` has 32 bytes, but the call needs 5 elements of 8 bytes')
    call fabcoll_scan(x(1:1), y, 2, F8, SUM, world, request=request, stat=stat)
    call refused('`send` has 8 bytes')
    call fabcoll_reduce(FABCOLL_IN_PLACE, grid, 9, F8, SUM, 0, world, persistent=request, stat=stat)
    call refused('`recv` has 64 bytes')
    call fabcoll_bcast(singles, 8, F8, 0, world, stat=stat)
    call refused('`buffer` has 32 bytes')
    call fabcoll_bcast(words, 11, FABCOLL_BYTE, 0, world, stat=stat)
    call refused('`buffer` has 10 bytes')
    call fabcoll_bcast(pairs, 33, FABCOLL_BYTE, 0, world, stat=stat)
    call refused('`buffer` has 32 bytes')
    call fabcoll_bcast(y(1:0), 1, F8, 0, world, stat=stat)
    call refused('`buffer` has 0 bytes')
    call fabcoll_allgatherv(x, 2, y, [2], [7], F8, world, stat=stat)
    call refused('`recv` has 64 bytes, but the call needs 9 elements')
    call fabcoll_scatterv(x, [2], [7], FABCOLL_IN_PLACE, 0, F8, 0, world, stat=stat)
    call refused('`send` has 64 bytes, but the call needs 9 elements')
    call fabcoll_reduce_scatterv(x, y(1:2), [3], F8, SUM, world, stat=stat)
    call refused('`recv` has 16 bytes')
    call fabcoll_reduce_scatterv(FABCOLL_IN_PLACE, y(1:3), [4], F8, SUM, world, stat=stat)
    call refused('`recv` has 24 bytes')
  end subroutine

  subroutine types()
    call fabcoll_allreduce(FABCOLL_IN_PLACE, singles, 4, F8, SUM, world, stat=stat)
    call refused('`recv` is real(4), but the call reduces it as f64')
    call fabcoll_allreduce(x(1), y(1), 1, F4, SUM, world, stat=stat)
    call refused('`send` is real(8)')
    call fabcoll_allreduce(singles, whole, 8, F4, FABCOLL_MAX, world, stat=stat)
    call refused('`recv` is integer(4)')
    call fabcoll_allreduce(FABCOLL_IN_PLACE, long, 4, I4, SUM, world, stat=stat)
    call refused('`recv` is integer(8)')
    call fabcoll_allreduce(FABCOLL_IN_PLACE, waves, 4, FABCOLL_FLOAT_COMPLEX, SUM, world, stat=stat)
    call refused('`recv` is complex(8)')
    call fabcoll_allreduce(FABCOLL_IN_PLACE, flags, 4, FABCOLL_BOOL, FABCOLL_LOGICAL_AND, world, stat=stat)
    call refused('`recv` is logical(4)')
  end subroutine

  !> Without `stat`, an error stops the program.
  subroutine fitting()
    call fabcoll_allreduce(x(1), grid(1, 1), 8, F8, SUM, world)
    call old_style(grid, y)
    if (any(nint(y) /= 1)) error stop 'a first element, and an assumed size'
    call fabcoll_bcast(x, 64, FABCOLL_BYTE, 0, world)
    call fabcoll_bcast(x, 16, I4, 0, world)
    call fabcoll_bcast(words, 10, FABCOLL_BYTE, 0, world)
    call fabcoll_allgatherv(x(1:0), 0, y, [0], [99], F8, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, x, 64, FABCOLL_BYTE, FABCOLL_MAX, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, x, 8, FABCOLL_INT64, FABCOLL_BIT_OR, world)
    call fabcoll_allreduce(waves, x, 8, F8, SUM, world)
    call fabcoll_allreduce(grid, waves, 4, FABCOLL_DOUBLE_COMPLEX, SUM, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, bytes, 8, F8, SUM, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, halves, 4, FABCOLL_BFLOAT16, SUM, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, whole, 4, FABCOLL_INT32_INT, FABCOLL_MIN_LOC, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, pairs, 2, FABCOLL_DOUBLE_INT, FABCOLL_MAX_LOC, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, flags, 4, I4, FABCOLL_LOGICAL_AND, world)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, long, 4, FABCOLL_UINT64, SUM, world)
    call untyped(x)
  end subroutine

  subroutine old_style(send, recv)
    real(c_double) :: send(2, 0:*), recv(-5:*)
    call fabcoll_allreduce(send, recv, 8, F8, SUM, world)
  end subroutine

  !> Only its descriptor still knows the type of this array.
  subroutine untyped(buffer)
    type(*) :: buffer(..)
    call fabcoll_allreduce(FABCOLL_IN_PLACE, buffer, 8, F8, SUM, world)
  end subroutine

  !> A rank without the larger array hears of the error at the barrier.
  subroutine blocks()
    select case (name)
    case ('allgather')
      call fabcoll_allgather(x, y(1:7), 4, F8, world, stat=stat)
    case ('alltoall')
      call fabcoll_alltoall(x(1:7), y, 4, F8, world, stat=stat)
    case ('gather')
      call fabcoll_gather(x, y(1:7), 4, F8, 0, world, stat=stat)
    case ('scatter')
      call fabcoll_scatter(x(1:7), y, 4, F8, 0, world, stat=stat)
    case ('reduce_scatter')
      call fabcoll_reduce_scatter(x(1:7), y, 4, F8, SUM, world, stat=stat)
    case ('scatter in place')
      if (fabcoll_comm_rank(world) == 0) then
        call fabcoll_scatter(x(1:7), FABCOLL_IN_PLACE, 4, F8, 0, world, stat=stat)
      else
        call fabcoll_scatter(x(1:1), y(1:4), 4, F8, 0, world, stat=stat)
      end if
    case ('reduce_scatter in place')
      call fabcoll_reduce_scatter(FABCOLL_IN_PLACE, y(1:7), 4, F8, SUM, world, stat=stat)
    end select
    if (stat == FABCOLL_SUCCESS) call fabcoll_barrier(world, stat=stat)
    call refused('has 56 bytes, but the call needs 8 elements')
    call fabcoll_finalize(world, stat)
  end subroutine
end program
