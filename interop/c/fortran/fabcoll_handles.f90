! Making and ending jobs, communicators, requests, operators and shared buffers.
module fabcoll_handles
  use, intrinsic :: iso_c_binding
  use fabcoll_base
  implicit none
  private
  public :: fabcoll_init, fabcoll_init_from_mpi, fabcoll_finalize, fabcoll_comm_split, &
    fabcoll_comm_split_by_node, fabcoll_comm_dup, fabcoll_comm_from_ranks, fabcoll_comm_free, &
    fabcoll_start, fabcoll_test, fabcoll_wait, fabcoll_request_free, fabcoll_combine, fabcoll_op_create, &
    fabcoll_op_free, fabcoll_alloc, fabcoll_free, fabcoll_comm_with_graph, fabcoll_comm_with_grid, &
    fabcoll_comm_source_count, fabcoll_comm_destination_count, fabcoll_comm_dimensions, &
    fabcoll_comm_neighbors, fabcoll_comm_grid, fabcoll_comm_coordinates

  abstract interface
    !> Sets each of the `count` elements at `right` to the one at `left` combined with it.
    subroutine fabcoll_combine(left, right, count, context) bind(c)
      import
      type(c_ptr), value :: left, right, context
      integer(c_size_t), value :: count
    end subroutine
    integer(c_int) function uses_handle(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end function
    pure integer(c_int) function counts_in_handle(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end function
    integer(c_int) function sets_handle(handle) bind(c)
      import
      type(c_ptr), intent(inout) :: handle
    end function
    integer(c_int) function derives_handle(comm, derived) bind(c)
      import
      type(c_ptr), value :: comm
      type(c_ptr), intent(out) :: derived
    end function
  end interface

  procedure(sets_handle), bind(c, name='fabcoll_init') :: c_init
  procedure(sets_handle), bind(c, name='fabcoll_finalize') :: c_finalize
  procedure(sets_handle), bind(c, name='fabcoll_comm_free') :: c_comm_free
  procedure(sets_handle), bind(c, name='fabcoll_wait') :: c_wait
  procedure(sets_handle), bind(c, name='fabcoll_request_free') :: c_request_free
  procedure(uses_handle), bind(c, name='fabcoll_start') :: c_start
  procedure(uses_handle), bind(c, name='fabcoll_free') :: c_free
  procedure(derives_handle), bind(c, name='fabcoll_comm_dup') :: c_dup
  procedure(derives_handle), bind(c, name='fabcoll_comm_split_by_node') :: c_split_by_node
  procedure(counts_in_handle), bind(c, name='fabcoll_comm_source_count') :: c_source_count
  procedure(counts_in_handle), bind(c, name='fabcoll_comm_destination_count') :: c_destination_count
  procedure(counts_in_handle), bind(c, name='fabcoll_comm_dimensions') :: c_dimensions

  interface
    integer(c_int) function c_from_mpi(mpi_comm, world) bind(c, name='fabcoll_init_from_mpi_fortran')
      import
      integer(c_int), value :: mpi_comm
      type(c_ptr), intent(out) :: world
    end function
    integer(c_int) function c_split(comm, color, key, part) bind(c, name='fabcoll_comm_split')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: color, key
      type(c_ptr), intent(out) :: part
    end function
    integer(c_int) function c_from_ranks(comm, ranks, count, part) bind(c, name='fabcoll_comm_from_ranks')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(in) :: ranks(*)
      integer(c_size_t), value :: count
      type(c_ptr), intent(out) :: part
    end function
    integer(c_int) function c_with_graph(comm, sources, source_count, destinations, destination_count, graph) &
        bind(c, name='fabcoll_comm_with_graph')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(in) :: sources(*), destinations(*)
      integer(c_size_t), value :: source_count, destination_count
      type(c_ptr), intent(out) :: graph
    end function
    integer(c_int) function c_with_grid(comm, dims, periodic, dimensions, grid) &
        bind(c, name='fabcoll_comm_with_grid')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(in) :: dims(*), periodic(*)
      integer(c_size_t), value :: dimensions
      type(c_ptr), intent(out) :: grid
    end function
    integer(c_int) function c_neighbors(comm, sources, source_room, destinations, destination_room) &
        bind(c, name='fabcoll_comm_neighbors')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(inout) :: sources(*), destinations(*)
      integer(c_size_t), value :: source_room, destination_room
    end function
    integer(c_int) function c_grid(comm, dims, periodic, room) bind(c, name='fabcoll_comm_grid')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(inout) :: dims(*), periodic(*)
      integer(c_size_t), value :: room
    end function
    integer(c_int) function c_coordinates(comm, rank, coordinates, room) bind(c, name='fabcoll_comm_coordinates')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: rank
      integer(c_int), intent(inout) :: coordinates(*)
      integer(c_size_t), value :: room
    end function
    integer(c_int) function c_test(request, done) bind(c, name='fabcoll_test')
      import
      type(c_ptr), intent(inout) :: request
      integer(c_int), intent(out) :: done
    end function
    integer(c_int) function c_op_create(combine, context, bytes, commutative, op) &
        bind(c, name='fabcoll_op_create')
      import
      type(c_funptr), value :: combine
      type(c_ptr), value :: context
      integer(c_size_t), value :: bytes
      integer(c_int), value :: commutative
      integer(c_int), intent(inout) :: op
    end function
    integer(c_int) function c_op_free(op) bind(c, name='fabcoll_op_free')
      import
      integer(c_int), value :: op
    end function
    integer(c_int) function c_alloc(comm, bytes, memory) bind(c, name='fabcoll_alloc')
      import
      type(c_ptr), value :: comm
      integer(c_size_t), value :: bytes
      type(c_ptr), intent(out) :: memory
    end function
  end interface

contains

  subroutine fabcoll_init(world, stat)
    type(fabcoll_comm), intent(out) :: world
    integer, intent(out), optional :: stat
    call conclude(c_init(world%handle), stat)
  end subroutine

  !> With `use mpi_f08`, pass `comm%MPI_VAL`.
  subroutine fabcoll_init_from_mpi(mpi_comm, world, stat)
    integer, intent(in) :: mpi_comm
    type(fabcoll_comm), intent(out) :: world
    integer, intent(out), optional :: stat
    call conclude(c_from_mpi(int(mpi_comm, c_int), world%handle), stat)
  end subroutine

  subroutine fabcoll_finalize(world, stat)
    type(fabcoll_comm), intent(inout) :: world
    integer, intent(out), optional :: stat
    call conclude(c_finalize(world%handle), stat)
  end subroutine

  subroutine fabcoll_comm_split(comm, color, key, part, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(in) :: color, key
    type(fabcoll_comm), intent(out) :: part
    integer, intent(out), optional :: stat
    call conclude(c_split(comm%handle, int(color, c_int), int(key, c_int), part%handle), stat)
  end subroutine

  subroutine fabcoll_comm_split_by_node(comm, node, stat)
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_comm), intent(out) :: node
    integer, intent(out), optional :: stat
    call conclude(c_split_by_node(comm%handle, node%handle), stat)
  end subroutine

  subroutine fabcoll_comm_dup(comm, copy, stat)
    type(fabcoll_comm), intent(in) :: comm
    type(fabcoll_comm), intent(out) :: copy
    integer, intent(out), optional :: stat
    call conclude(c_dup(comm%handle, copy%handle), stat)
  end subroutine

  subroutine fabcoll_comm_from_ranks(comm, ranks, part, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(in) :: ranks(:)
    type(fabcoll_comm), intent(out) :: part
    integer, intent(out), optional :: stat
    call conclude(c_from_ranks(comm%handle, int(ranks, c_int), size(ranks, kind=c_size_t), part%handle), stat)
  end subroutine

  subroutine fabcoll_comm_with_graph(comm, sources, destinations, graph, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(in) :: sources(:), destinations(:)
    type(fabcoll_comm), intent(out) :: graph
    integer, intent(out), optional :: stat
    call conclude(c_with_graph(comm%handle, int(sources, c_int), size(sources, kind=c_size_t), &
                               int(destinations, c_int), size(destinations, kind=c_size_t), graph%handle), stat)
  end subroutine

  subroutine fabcoll_comm_with_grid(comm, dims, periodic, grid, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(in) :: dims(:)
    logical, intent(in) :: periodic(:)
    type(fabcoll_comm), intent(out) :: grid
    integer, intent(out), optional :: stat
    if (size(periodic) /= size(dims)) then
      call fabcoll_fail(comm, 'dims and periodic differ in size; give each an entry for each dimension', stat)
    else
      call conclude(c_with_grid(comm%handle, int(dims, c_int), merge(1_c_int, 0_c_int, periodic), &
                                size(dims, kind=c_size_t), grid%handle), stat)
    end if
  end subroutine

  pure integer function fabcoll_comm_source_count(comm)
    type(fabcoll_comm), intent(in) :: comm
    fabcoll_comm_source_count = c_source_count(comm%handle)
  end function

  pure integer function fabcoll_comm_destination_count(comm)
    type(fabcoll_comm), intent(in) :: comm
    fabcoll_comm_destination_count = c_destination_count(comm%handle)
  end function

  pure integer function fabcoll_comm_dimensions(comm)
    type(fabcoll_comm), intent(in) :: comm
    fabcoll_comm_dimensions = c_dimensions(comm%handle)
  end function

  !> Entries beyond the last neighbour become FABCOLL_NO_RANK.
  subroutine fabcoll_comm_neighbors(comm, sources, destinations, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(out) :: sources(:), destinations(:)
    integer, intent(out), optional :: stat
    integer(c_int) :: from(size(sources)), to(size(destinations))
    from = FABCOLL_NO_RANK
    to = FABCOLL_NO_RANK
    call conclude(c_neighbors(comm%handle, from, size(from, kind=c_size_t), to, size(to, kind=c_size_t)), stat)
    sources = from
    destinations = to
  end subroutine

  !> Entries beyond the last dimension become 1 and false.
  subroutine fabcoll_comm_grid(comm, dims, periodic, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(out) :: dims(:)
    logical, intent(out), optional :: periodic(:)
    integer, intent(out), optional :: stat
    integer(c_int) :: lengths(size(dims)), flags(size(dims))
    integer :: room
    room = size(dims)
    if (present(periodic)) room = min(room, size(periodic))
    lengths = 1
    flags = 0
    call conclude(c_grid(comm%handle, lengths, flags, int(room, c_size_t)), stat)
    dims = lengths
    if (.not. present(periodic)) return
    periodic = .false.
    periodic(:room) = flags(:room) /= 0
  end subroutine

  !> Entries beyond the last dimension become 0.
  subroutine fabcoll_comm_coordinates(comm, rank, coordinates, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(in) :: rank
    integer, intent(out) :: coordinates(:)
    integer, intent(out), optional :: stat
    integer(c_int) :: place(size(coordinates))
    place = 0
    call conclude(c_coordinates(comm%handle, int(rank, c_int), place, size(place, kind=c_size_t)), stat)
    coordinates = place
  end subroutine

  subroutine fabcoll_comm_free(comm, stat)
    type(fabcoll_comm), intent(inout) :: comm
    integer, intent(out), optional :: stat
    call conclude(c_comm_free(comm%handle), stat)
  end subroutine

  subroutine fabcoll_start(request, stat)
    type(fabcoll_request), intent(in) :: request
    integer, intent(out), optional :: stat
    call conclude(c_start(request%handle), stat)
  end subroutine

  subroutine fabcoll_test(request, done, stat)
    type(fabcoll_request), intent(inout) :: request
    logical, intent(out) :: done
    integer, intent(out), optional :: stat
    integer(c_int) :: flag
    call conclude(c_test(request%handle, flag), stat)
    done = flag /= 0
  end subroutine

  subroutine fabcoll_wait(request, stat)
    type(fabcoll_request), intent(inout) :: request
    integer, intent(out), optional :: stat
    call conclude(c_wait(request%handle), stat)
  end subroutine

  subroutine fabcoll_request_free(request, stat)
    type(fabcoll_request), intent(inout) :: request
    integer, intent(out), optional :: stat
    call conclude(c_request_free(request%handle), stat)
  end subroutine

  subroutine fabcoll_op_create(combine, context, element_size, commutative, op, stat)
    procedure(fabcoll_combine) :: combine
    type(c_ptr), intent(in) :: context
    integer(c_size_t), intent(in) :: element_size
    logical, intent(in) :: commutative
    integer, intent(out) :: op
    integer, intent(out), optional :: stat
    integer(c_int) :: code
    code = 0
    call conclude(c_op_create(c_funloc(combine), context, element_size, merge(1_c_int, 0_c_int, commutative), &
                              code), stat)
    op = code
  end subroutine

  subroutine fabcoll_op_free(op, stat)
    integer, intent(in) :: op
    integer, intent(out), optional :: stat
    call conclude(c_op_free(int(op, c_int)), stat)
  end subroutine

  !> Make an array of the memory with c_f_pointer.
  subroutine fabcoll_alloc(comm, bytes, memory, stat)
    type(fabcoll_comm), intent(in) :: comm
    integer(c_size_t), intent(in) :: bytes
    type(c_ptr), intent(out) :: memory
    integer, intent(out), optional :: stat
    call conclude(c_alloc(comm%handle, bytes, memory), stat)
  end subroutine

  subroutine fabcoll_free(memory, stat)
    type(c_ptr), intent(in) :: memory
    integer, intent(out), optional :: stat
    call conclude(c_free(memory), stat)
  end subroutine
end module
