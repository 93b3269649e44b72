! fabcoll for Fortran 2018. Routines are named as in fabcoll.h, and take an optional `stat`:
! without it, an error prints its message and stops the program.
module fabcoll
  use fabcoll_base
  use fabcoll_handles
  use fabcoll_collectives
  use fabcoll_sums
  implicit none
  private :: address, conclude
end module
