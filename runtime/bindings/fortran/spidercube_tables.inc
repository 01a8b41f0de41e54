! The calls on a table that take no values. A `timeout` is in seconds; `stat` then tells SPC_NOT_YET apart.
module spidercube_tables
    use spidercube_base
    implicit none
    private
    public :: spc_insert, spc_try_insert, spc_insert_batch, spc_flush, spc_close, spc_delete, spc_save, spc_load
    public :: spc_select_and_delete, spc_select_and_delete_batch, spc_select_one, spc_select_last
    public :: spc_select, spc_next, spc_end_select, spc_seek, spc_length, spc_column_length

contains

    ! Inserts the row whose every column has been set, waiting while the table is full.
    subroutine spc_insert(table, stat)
        character(*), intent(in) :: table
        integer, intent(out), optional :: stat

        call conclude(c_try_insert(c_text(table), forever_unless()), stat)
    end subroutine

    ! The same, but false if the table stays full. The columns then stay set.
    logical function spc_try_insert(table, timeout, stat)
        character(*), intent(in) :: table
        real, intent(in) :: timeout
        integer, intent(out), optional :: stat

        spc_try_insert = succeeds(c_try_insert(c_text(table), forever_unless(timeout)), stat)
    end function

    ! Inserts the rows of a batch, and empties it. With a timeout, only the first `inserted` may go in.
    subroutine spc_insert_batch(table, batch, timeout, inserted, stat)
        character(*), intent(in) :: table
        type(spc_batch), intent(inout), target :: batch
        real, intent(in), optional :: timeout
        integer, intent(out), optional :: inserted, stat
        type(c_column), allocatable, target :: columns(:)
        integer(c_size_t) :: accepted
        integer :: at

        if (present(timeout) .and. .not. present(inserted)) &
            call c_fail(c_text('spc_insert_batch: with a timeout, ask for `inserted` too'))
        if (.not. allocated(batch%columns)) allocate (batch%columns(0))
        allocate (columns(size(batch%columns)))
        do at = 1, size(columns)
            associate (column => batch%columns(at))
                columns(at) = c_column(c_loc(column%name), column%kind, c_loc(column%bytes), column%count, c_null_ptr)
                if (allocated(column%offsets)) columns(at)%offsets = c_loc(column%offsets)
            end associate
        end do
        accepted = 0
        call conclude(c_insert_batch(c_text(table), batch%rows, c_loc(columns), size(columns, kind=c_size_t), &
                                     forever_unless(timeout), accepted), stat)
        if (present(inserted)) inserted = int(accepted)
        deallocate (batch%columns)
        batch%rows = 0
    end subroutine

    subroutine spc_flush(table, stat)
        character(*), intent(in) :: table
        integer, intent(out), optional :: stat

        call conclude(c_flush(c_text(table)), stat)
    end subroutine

    subroutine spc_close(table, stat)
        character(*), intent(in) :: table
        integer, intent(out), optional :: stat

        call conclude(c_close(c_text(table)), stat)
    end subroutine

    ! Takes a row, which no other caller gets. It is false once no match can come any more.
    logical function spc_select_and_delete(table, predicate, timeout, stat)
        character(*), intent(in) :: table
        character(*), intent(in), optional :: predicate
        real, intent(in), optional :: timeout
        integer, intent(out), optional :: stat

        spc_select_and_delete = spc_select_and_delete_batch(table, 1, predicate, timeout, stat) > 0
    end function

    ! Takes up to `most` rows, and says how many.
    integer function spc_select_and_delete_batch(table, most, predicate, timeout, stat) result(rows)
        character(*), intent(in) :: table
        integer, intent(in) :: most
        character(*), intent(in), optional :: predicate
        real, intent(in), optional :: timeout
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: condition
        integer(c_size_t) :: taken

        call to_c_text(predicate, condition)
        call conclude(c_select_and_delete_batch(c_text(table), condition, int(max(most, 0), c_size_t), &
                                                forever_unless(timeout), taken), stat)
        rows = int(taken)
    end function

    ! Reads one row and leaves it in the table. It waits only if given a timeout.
    logical function spc_select_one(table, predicate, timeout, stat)
        character(*), intent(in) :: table
        character(*), intent(in), optional :: predicate
        real, intent(in), optional :: timeout
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: condition
        real(c_double) :: seconds

        call to_c_text(predicate, condition)
        seconds = merge(forever_unless(timeout), 0.0_c_double, present(timeout))
        spc_select_one = succeeds(c_select_one(c_text(table), condition, seconds), stat)
    end function

    ! Reads the match with the highest key in an ordered table.
    logical function spc_select_last(table, predicate, stat)
        character(*), intent(in) :: table
        character(*), intent(in), optional :: predicate
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: condition

        call to_c_text(predicate, condition)
        spc_select_last = succeeds(c_select_last(c_text(table), condition), stat)
    end function

    ! Starts to read every matching row, to which spc_next then steps.
    subroutine spc_select(table, predicate, stat)
        character(*), intent(in) :: table
        character(*), intent(in), optional :: predicate
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: condition

        call to_c_text(predicate, condition)
        call conclude(c_select(c_text(table), condition), stat)
    end subroutine

    logical function spc_next(table, stat)
        character(*), intent(in) :: table
        integer, intent(out), optional :: stat

        spc_next = succeeds(c_next(c_text(table)), stat)
    end function

    subroutine spc_end_select(table, stat)
        character(*), intent(in) :: table
        integer, intent(out), optional :: stat

        call conclude(c_end_select(c_text(table)), stat)
    end subroutine

    subroutine spc_delete(table, predicate, deleted, stat)
        character(*), intent(in) :: table
        character(*), intent(in), optional :: predicate
        integer(c_int64_t), intent(out), optional :: deleted
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: condition
        integer(c_int64_t) :: count

        call to_c_text(predicate, condition)
        count = 0
        call conclude(c_delete(c_text(table), condition, count), stat)
        if (present(deleted)) deleted = count
    end subroutine

    ! Saves a table in a folder. Every thread of `roles`, or else of this role, calls it.
    subroutine spc_save(table, folder, roles, replaces, stat)
        character(*), intent(in) :: table, folder
        character(*), intent(in), optional :: roles
        logical, intent(in), optional :: replaces
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: group
        logical(c_bool) :: may_replace

        call to_c_text(roles, group)
        may_replace = .false.
        if (present(replaces)) may_replace = logical(replaces, c_bool)
        call conclude(c_save(c_text(table), c_text(folder), group, may_replace), stat)
    end subroutine

    ! Inserts the rows saved in a folder, in the same way.
    subroutine spc_load(table, folder, roles, stat)
        character(*), intent(in) :: table, folder
        character(*), intent(in), optional :: roles
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: group

        call to_c_text(roles, group)
        call conclude(c_load(c_text(table), c_text(folder), group), stat)
    end subroutine

    ! Makes this row of the latest batch, counted from 1, the current row.
    subroutine spc_seek(table, row, stat)
        character(*), intent(in) :: table
        integer, intent(in) :: row
        integer, intent(out), optional :: stat

        call conclude(c_seek(c_text(table), int(row - 1, c_size_t)), stat)
    end subroutine

    ! How many values or bytes a column of the current row has.
    integer function spc_length(table, column, stat)
        character(*), intent(in) :: table, column
        integer, intent(out), optional :: stat

        spc_length = int(c_length(c_text(table), c_text(column)))
        call conclude(c_status(), stat)
    end function

    ! The same for all the rows of the latest batch.
    integer(c_int64_t) function spc_column_length(table, column, stat)
        character(*), intent(in) :: table, column
        integer, intent(out), optional :: stat

        spc_column_length = c_column_length(c_text(table), c_text(column))
        call conclude(c_status(), stat)
    end function
end module
