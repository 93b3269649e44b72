! Sums over distributed arrays that are exact until one final rounding, for real32 and real64
! arrays of any rank.
module fabcoll_sums
  use, intrinsic :: iso_c_binding
  use fabcoll_base
  implicit none
  private
  public :: fabcoll_global_sum, fabcoll_global_dot

  interface fabcoll_global_sum
    module procedure sum_float, sum_double
  end interface

  interface fabcoll_global_dot
    module procedure dot_float, dot_double
  end interface

  interface
    integer(c_int) function c_sum(values, count, datatype, total, comm) bind(c, name='fabcoll_global_sum')
      import
      type(c_ptr), value :: values
      integer(c_size_t), value :: count
      integer(c_int), value :: datatype
      type(*) :: total
      type(c_ptr), value :: comm
    end function
    integer(c_int) function c_dot(x, y, count, datatype, total, comm) bind(c, name='fabcoll_global_dot')
      import
      type(c_ptr), value :: x, y
      integer(c_size_t), value :: count
      integer(c_int), value :: datatype
      type(*) :: total
      type(c_ptr), value :: comm
    end function
  end interface

  character(len=*), parameter :: UNEQUAL = 'the arrays of a dot product differ in size'

contains

  subroutine sum_float(values, total, comm, stat)
    real(c_float), intent(in), contiguous, target :: values(..)
    real(c_float), intent(out) :: total
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    call conclude(c_sum(address(values), size(values, kind=c_size_t), int(FABCOLL_FLOAT, c_int), &
                        total, comm%handle), stat)
  end subroutine

  subroutine dot_float(x, y, total, comm, stat)
    real(c_float), intent(in), contiguous, target :: x(..), y(..)
    real(c_float), intent(out) :: total
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    if (size(x, kind=c_size_t) /= size(y, kind=c_size_t)) then
      call fabcoll_fail(comm, UNEQUAL, stat)
    else
      call conclude(c_dot(address(x), address(y), size(x, kind=c_size_t), int(FABCOLL_FLOAT, c_int), &
                          total, comm%handle), stat)
    end if
  end subroutine

  subroutine sum_double(values, total, comm, stat)
    real(c_double), intent(in), contiguous, target :: values(..)
    real(c_double), intent(out) :: total
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    call conclude(c_sum(address(values), size(values, kind=c_size_t), int(FABCOLL_DOUBLE, c_int), &
                        total, comm%handle), stat)
  end subroutine

  subroutine dot_double(x, y, total, comm, stat)
    real(c_double), intent(in), contiguous, target :: x(..), y(..)
    real(c_double), intent(out) :: total
    type(fabcoll_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    if (size(x, kind=c_size_t) /= size(y, kind=c_size_t)) then
      call fabcoll_fail(comm, UNEQUAL, stat)
    else
      call conclude(c_dot(address(x), address(y), size(x, kind=c_size_t), int(FABCOLL_DOUBLE, c_int), &
                          total, comm%handle), stat)
    end if
  end subroutine
end module
