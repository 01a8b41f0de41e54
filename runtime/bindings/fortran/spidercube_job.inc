! Starting MPI, roles and jobs. A communicator is an integer; with mpi_f08 it is `comm%MPI_VAL`.
module spidercube_job
    use spidercube_base
    implicit none
    private
    public :: spc_start, spc_adopt, spc_finish, spc_role, spc_threaded_role, spc_run, spc_barrier, spc_fail
    public :: spc_rank, spc_ranks, spc_role_rank, spc_role_ranks, spc_thread, spc_last_error
    public :: spc_communicator, spc_sub_cube_communicator, spc_communicator_along
    public :: spc_durable, spc_option, spc_is_done, spc_is_stopping

    abstract interface
        subroutine role_code()
        end subroutine
    end interface

    ! C cannot call a plain Fortran subroutine, so it calls `enter` with one of these.
    type :: declared_role
        procedure(role_code), pointer, nopass :: code => null()
        type(declared_role), pointer :: earlier => null()
    end type
    type(declared_role), pointer :: latest_role => null()

contains

    ! Starts MPI or joins the program's. It is needed only for several jobs, or for communicators.
    subroutine spc_start(stat)
        integer, intent(out), optional :: stat

        call conclude(c_start(), stat)
    end subroutine

    ! The same on the ranks of the program's own communicator. Call spc_finish before MPI_Finalize.
    subroutine spc_adopt(communicator, stat)
        integer, intent(in) :: communicator
        integer, intent(out), optional :: stat

        call conclude(c_adopt_f(communicator), stat)
    end subroutine

    subroutine spc_finish(stat)
        integer, intent(out), optional :: stat

        call conclude(c_finish(), stat)
    end subroutine

    ! Gives a role of the next job its code, which one thread runs on each of the role's ranks.
    subroutine spc_role(role, code)
        character(*), intent(in) :: role
        procedure(role_code) :: code

        call conclude(c_role(c_text(role), c_funloc(enter), kept(code)))
    end subroutine

    ! The same for thread-safe code, which runs on as many threads as the layout says.
    subroutine spc_threaded_role(role, code)
        character(*), intent(in) :: role
        procedure(role_code) :: code

        call conclude(c_threaded_role(c_text(role), c_funloc(enter), kept(code)))
    end subroutine

    type(c_ptr) function kept(code)
        procedure(role_code) :: code
        type(declared_role), pointer :: role

        allocate (role)
        role%code => code
        role%earlier => latest_role
        latest_role => role
        kept = c_loc(role)
    end function

    recursive subroutine enter(context) bind(c, name='')
        type(c_ptr), value :: context
        type(declared_role), pointer :: role

        call c_f_pointer(context, role)
        call role%code()
    end subroutine

#ifndef __GFORTRAN__
    ! A worker would otherwise print again what the program had buffered. NEWUNIT gives negative numbers.
    recursive subroutine flush_units() bind(c, name='')
        integer :: unit, is_not_open

        do unit = -999, 999
            flush (unit, iostat=is_not_open)
        end do
    end subroutine

    ! Every worker would otherwise draw the same numbers.
    subroutine reseed(seed) bind(c, name='')
        integer(c_int64_t), value :: seed
        integer :: words, word

        call random_seed(size=words)
        call random_seed(put=[(1 + int(ibits(ishftc(seed, modulo(29*word, 64)), 0, 30)), word=1, words)])
    end subroutine
#endif

    ! Makes the next job durable: a row of `tasks` is done once `results` has its `key`; see spidercube.h.
    subroutine spc_durable(output, tasks, results, key)
        character(*), intent(in) :: output, tasks, results, key

        call conclude(c_durable(c_text(output), c_text(tasks), c_text(results), c_text(key)))
    end subroutine

    subroutine spc_option(name, value, stat)
        character(*), intent(in) :: name, value
        integer, intent(out), optional :: stat

        call conclude(c_option(c_text(name), c_text(value)), stat)
    end subroutine

    ! Whether an earlier run has done this key, which is an integer of 32 or 64 bits.
    logical function spc_is_done(key)
        class(*), intent(in) :: key

        spc_is_done = .false.
        select type (key)
        type is (integer(c_int32_t))
            spc_is_done = c_is_done(int(key, c_int64_t))
        type is (integer(c_int64_t))
            spc_is_done = c_is_done(key)
        class default
            call spc_fail('spc_is_done: a key is an integer of 32 or 64 bits')
        end select
    end function

    ! Whether durable work winds down, so that a generator may return.
    logical function spc_is_stopping()
        spc_is_stopping = c_is_stopping()
    end function

    ! Runs the job in a layout file. Without `status`, one that is not done stops the program with its status.
    subroutine spc_run(layout, status)
        character(*), intent(in) :: layout
        integer, intent(out), optional :: status
        type(declared_role), pointer :: role
        integer :: outcome, ignored

#ifndef __GFORTRAN__
        call c_runtime_f(c_funloc(flush_units), c_funloc(reseed))
#endif
        outcome = c_run(c_text(layout))
        do while (associated(latest_role))
            role => latest_role
            latest_role => role%earlier
            deallocate (role)
        end do
        if (present(status)) then
            status = outcome
        else if (outcome /= 0) then
            ! Finishing waits for the first rank's message. It fails if spc_run has finished by itself.
            call spc_finish(stat=ignored)
            call c_exit(outcome)
        end if
    end subroutine

    ! Returns once every thread of `roles`, or else of this role, has called it.
    subroutine spc_barrier(roles, stat)
        character(*), intent(in), optional :: roles
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: group

        call to_c_text(roles, group)
        call conclude(c_barrier(group), stat)
    end subroutine

    ! Fails the durable task in hand, or else ends the whole job at once, with this message.
    subroutine spc_fail(message)
        character(*), intent(in) :: message

        call c_fail(c_text(message))
    end subroutine

    ! The text of this thread's latest error.
    subroutine spc_last_error(message)
        character(*), intent(out) :: message
        character(kind=c_char), pointer :: text(:)
        integer :: at

        call c_f_pointer(c_last_error(), text, [c_strlen(c_last_error())])
        message = ''
        do at = 1, min(len(message), size(text))
            message(at:at) = text(at)
        end do
    end subroutine

    ! Ranks and threads count from 0, as in MPI.
    integer function spc_rank()
        spc_rank = checked(c_rank())
    end function

    integer function spc_ranks()
        spc_ranks = checked(c_ranks())
    end function

    integer function spc_role_rank()
        spc_role_rank = checked(c_role_rank())
    end function

    integer function spc_role_ranks()
        spc_role_ranks = checked(c_role_ranks())
    end function

    integer function spc_thread()
        spc_thread = checked(c_thread())
    end function

    integer function checked(number)
        integer(c_int), intent(in) :: number

        call conclude(number)
        checked = number
    end function

    ! A new communicator of all ranks, in the order of the sequence. The program frees it.
    subroutine spc_communicator(communicator, stat)
        integer, intent(out) :: communicator
        integer, intent(out), optional :: stat

        call conclude(c_communicator_f(communicator), stat)
    end subroutine

    ! The same for this rank's sub-cube of dimension `level`.
    subroutine spc_sub_cube_communicator(level, communicator, stat)
        integer, intent(in) :: level
        integer, intent(out) :: communicator
        integer, intent(out), optional :: stat

        call conclude(c_sub_cube_communicator_f(level, communicator), stat)
    end subroutine

    ! The same for all ranks in another order of the bit positions. `job_order` is the layout's `order`.
    subroutine spc_communicator_along(order, start, communicator, job_order, stat)
        integer(c_int), intent(in), contiguous, target :: order(:)
        integer, intent(in) :: start
        integer, intent(out) :: communicator
        integer(c_int), intent(in), optional, target :: job_order(size(order))
        integer, intent(out), optional :: stat
        type(c_ptr) :: of_the_job

        of_the_job = c_null_ptr
        if (present(job_order)) of_the_job = c_loc(job_order)
        call conclude(c_communicator_along_f(of_the_job, c_loc(order), size(order, kind=c_size_t), start, &
                                             communicator), stat)
    end subroutine
end module
