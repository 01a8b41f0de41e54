! Unlike MPI's own module, this suits any version of the compiler.
module mpi_header
    include 'mpif.h'
end module

! A program that owns MPI, and runs a job on its last four ranks.
program host
    use mpi_header
    use spidercube
    implicit none
    external :: alone
    integer :: provided, rank, part, made, pair, turned, ierror, total
    common /result/ total

    total = 0
    call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided, ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call MPI_Comm_split(MPI_COMM_WORLD, min(rank, 1), rank, part, ierror)
    if (rank > 0) then
        call spc_adopt(part)
        call spc_role('alone', alone)
        call spc_run('alone.toml')
        call spc_sub_cube_communicator(1, made)
        call MPI_Comm_rank(made, pair, ierror)
        call spc_communicator_along([2, 1], 0, made)
        call MPI_Comm_rank(made, turned, ierror)
        if (pair /= mod(rank - 1, 2) .or. turned /= mod(5 - rank, 4)) call spc_fail('wrong communicator')
        call spc_finish()
    end if
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    if (rank == 0) print '(i0)', total
    call MPI_Finalize(ierror)
end program

subroutine alone
    use spidercube
    implicit none
    integer :: total
    common /result/ total

    total = spc_rank() + 1
    call spc_sum(total)
end subroutine
