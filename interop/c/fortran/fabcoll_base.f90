! Constants, handles and errors. Programs use the module fabcoll, which gathers its parts.
module fabcoll_base
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private
  public :: address, conclude, fabcoll_last_error, fabcoll_fail, fabcoll_comm_rank, fabcoll_comm_size

  ! As in fabcoll.h: status codes, element types and operators.
  integer, parameter, public :: &
    FABCOLL_SUCCESS = 0, FABCOLL_ERROR_ARGUMENT = 1, FABCOLL_ERROR_CONFIG = 2, &
    FABCOLL_ERROR_STARTUP = 3, FABCOLL_ERROR_FABRIC = 4, FABCOLL_ERROR_SYSTEM = 5, &
    FABCOLL_ERROR_PEER = 6, FABCOLL_ERROR_MISMATCH = 7, FABCOLL_ERROR_TIMEOUT = 8, &
    FABCOLL_ERROR_INTERNAL = 9
  integer, parameter, public :: &
    FABCOLL_INT8 = 1, FABCOLL_INT16 = 2, FABCOLL_INT32 = 3, FABCOLL_INT64 = 4, FABCOLL_UINT8 = 5, &
    FABCOLL_UINT16 = 6, FABCOLL_UINT32 = 7, FABCOLL_UINT64 = 8, FABCOLL_FLOAT16 = 9, &
    FABCOLL_BFLOAT16 = 10, FABCOLL_FLOAT = 11, FABCOLL_DOUBLE = 12, FABCOLL_FLOAT_COMPLEX = 13, &
    FABCOLL_DOUBLE_COMPLEX = 14, FABCOLL_BOOL = 15, FABCOLL_FLOAT_INT = 16, FABCOLL_DOUBLE_INT = 17, &
    FABCOLL_INT64_INT = 18, FABCOLL_INT32_INT = 19, FABCOLL_BYTE = 20, FABCOLL_USER_TYPE = 21
  integer, parameter, public :: &
    FABCOLL_SUM = 101, FABCOLL_PRODUCT = 102, FABCOLL_MIN = 103, FABCOLL_MAX = 104, FABCOLL_BIT_AND = 105, &
    FABCOLL_BIT_OR = 106, FABCOLL_BIT_XOR = 107, FABCOLL_LOGICAL_AND = 108, FABCOLL_LOGICAL_OR = 109, &
    FABCOLL_LOGICAL_XOR = 110, FABCOLL_MIN_LOC = 111, FABCOLL_MAX_LOC = 112, FABCOLL_EXACT_SUM = 113, &
    FABCOLL_AVERAGE = 114, FABCOLL_WIDE_SUM = 115
  integer, parameter, public :: FABCOLL_NO_RANK = -1

  type, public :: fabcoll_comm
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: fabcoll_request
    type(c_ptr) :: handle = c_null_ptr
  end type

  interface
    type(c_ptr) function c_last_error() bind(c, name='fabcoll_last_error')
      import
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
    integer(c_int) function c_fail(comm, reason) bind(c, name='fabcoll_fail')
      import
      type(c_ptr), value :: comm
      character(kind=c_char), intent(in) :: reason(*)
    end function
    pure integer(c_int) function c_rank(comm) bind(c, name='fabcoll_comm_rank')
      import
      type(c_ptr), value :: comm
    end function
    pure integer(c_int) function c_size(comm) bind(c, name='fabcoll_comm_size')
      import
      type(c_ptr), value :: comm
    end function
  end interface

contains

  !> Hands a status to the caller's `stat`, or stops the program on an error if there is none.
  subroutine conclude(status, stat)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    if (present(stat)) then
      stat = status
    else if (status /= FABCOLL_SUCCESS) then
      write (error_unit, '(2a)') 'fabcoll: ', fabcoll_last_error()
      error stop 1
    end if
  end subroutine

  !> c_loc may not be given an empty array.
  type(c_ptr) function address(array)
    type(*), intent(in), target :: array(..)
    address = c_null_ptr
    if (size(array, kind=c_size_t) /= 0) address = c_loc(array)
  end function

  function fabcoll_last_error() result(message)
    character(len=:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(c_last_error(), letters, [c_strlen(c_last_error())])
    message = transfer(letters, repeat(' ', size(letters)))
  end function

  subroutine fabcoll_fail(comm, reason, stat)
    type(fabcoll_comm), intent(in) :: comm
    character(len=*), intent(in) :: reason
    integer, intent(out), optional :: stat
    call conclude(c_fail(comm%handle, trim(reason)//c_null_char), stat)
  end subroutine

  pure integer function fabcoll_comm_rank(comm)
    type(fabcoll_comm), intent(in) :: comm
    fabcoll_comm_rank = c_rank(comm%handle)
  end function

  pure integer function fabcoll_comm_size(comm)
    type(fabcoll_comm), intent(in) :: comm
    fabcoll_comm_size = c_size(comm%handle)
  end function
end module
