! What the other modules share: statuses, strings, timeouts and batches.
module spidercube_base
    use spidercube_c
    use, intrinsic :: ieee_arithmetic, only: ieee_positive_inf, ieee_value
    implicit none

    type :: batch_column
        character(kind=c_char), allocatable :: name(:)
        integer(c_int) :: kind = 0
        integer(c_size_t) :: count = 0
        integer(c_int8_t), allocatable :: bytes(:)
        integer(c_int64_t), allocatable :: offsets(:)
    end type

    ! Columns on their way into a table. spc_add fills it, and spc_insert_batch empties it.
    type :: spc_batch
        integer(c_size_t) :: rows = 0
        type(batch_column), allocatable :: columns(:)
    end type

contains

    ! Hands a status to the caller. As with Fortran's own statements, an error without `stat` is fatal.
    subroutine conclude(status, stat)
        integer(c_int), intent(in) :: status
        integer, intent(out), optional :: stat
        character(kind=c_char), pointer :: message(:)

        if (present(stat)) then
            stat = c_status()
            if (stat == 0) stat = status
        else if (status < 0) then
            call c_f_pointer(c_last_error(), message, [c_strlen(c_last_error()) + 1])
            call c_fail(message)
        end if
    end subroutine

    logical function succeeds(status, stat)
        integer(c_int), intent(in) :: status
        integer, intent(out), optional :: stat

        call conclude(status, stat)
        succeeds = status == SPC_OK
    end function

    ! Its length is not deferred, which gfortran would keep in a variable that all threads share.
    pure function c_text(text)
        character(*), intent(in) :: text
        character(len_trim(text) + 1, c_char) :: c_text

        c_text = trim(text)//c_null_char
    end function

    pure subroutine to_c_text(text, converted)
        character(*), intent(in), optional :: text
        character(:, c_char), allocatable, intent(out) :: converted

        converted = c_null_char
        if (present(text)) converted = c_text(text)
    end subroutine

    real(c_double) function forever_unless(timeout)
        real, intent(in), optional :: timeout

        forever_unless = ieee_value(forever_unless, ieee_positive_inf)
        if (present(timeout)) forever_unless = real(timeout, c_double)
    end function

    ! Without `counts`, the last dimension of `extents` runs over the rows.
    subroutine add_column(batch, name, kind, bytes, extents, counts)
        type(spc_batch), intent(inout) :: batch
        character(*), intent(in) :: name
        integer(c_int), intent(in) :: kind
        integer(c_int8_t), intent(in) :: bytes(:)
        integer(c_size_t), intent(in) :: extents(:)
        integer, intent(in), optional :: counts(:)
        type(batch_column), allocatable :: columns(:)
        integer(c_size_t) :: rows, row
        integer :: last

        rows = product(extents(max(1, size(extents)):))
        if (present(counts)) rows = size(counts, kind=c_size_t)
        last = 1
        if (allocated(batch%columns)) last = size(batch%columns) + 1
        if (last > 1 .and. rows /= batch%rows) &
            call c_fail(c_text('spc_add: column `'//trim(name)//'` has not as many rows as those before it'))
        allocate (columns(last))
        if (last > 1) columns(:last - 1) = batch%columns
        columns(last)%name = transfer(c_text(name), [c_null_char])
        columns(last)%kind = kind
        columns(last)%count = product(extents)
        columns(last)%bytes = bytes
        if (present(counts)) then
            allocate (columns(last)%offsets(0:rows), source=0_c_int64_t)
            do row = 1, rows
                columns(last)%offsets(row) = columns(last)%offsets(row - 1) + counts(row)
            end do
        end if
        call move_alloc(columns, batch%columns)
        batch%rows = rows
    end subroutine
end module
