! The body of one module for each type and rank of NUMBERS.
! Assumed rank would not do: gfortran cannot tell an empty array expression from an assumed-size array.
    use spidercube_base
    implicit none
    private
    public :: spc_set, spc_get, spc_where, spc_add, spc_get_column, spc_sum, spc_prefix_sum, spc_broadcast

    interface spc_set
        module procedure set
    end interface
    interface spc_get
        module procedure get
    end interface
    interface spc_where
        module procedure require
    end interface
    interface spc_add
        module procedure add
    end interface
    interface spc_get_column
        module procedure get_column
    end interface
    interface spc_sum
        module procedure sum_all
    end interface
    interface spc_prefix_sum
        module procedure sum_earlier
    end interface
    interface spc_broadcast
        module procedure broadcast
    end interface

contains

    integer(c_size_t) function count_of(values)
        NUMBERS, intent(in) :: values

        count_of = product(shape(values, c_size_t))
    end function

    ! Sets a column of this thread's next row.
    subroutine set(table, column, values, stat)
        character(*), intent(in) :: table, column
        NUMBERS, intent(in), target :: values
        integer, intent(out), optional :: stat

        call conclude(c_set(c_text(table), c_text(column), KIND_CODE, c_loc(values), count_of(values)), stat)
    end subroutine

    ! Reads a column of the current row. With `count`, it may fill only the start of `values`.
    subroutine get(table, column, values, count, stat)
        character(*), intent(in) :: table, column
        NUMBERS, intent(inout), target :: values
        integer, intent(out), optional :: count, stat
        integer(c_size_t), target :: copied

        copied = 0
        call conclude(c_get(c_text(table), c_text(column), KIND_CODE, c_loc(values), count_of(values), &
                            merge(c_loc(copied), c_null_ptr, present(count))), stat)
        if (present(count)) count = int(copied)
    end subroutine

    ! Adds a condition to the next call with a predicate: call spc_where('runs', 'run', '==', run).
    subroutine require(table, column, comparison, value, stat)
        character(*), intent(in) :: table, column, comparison
        NUMBERS, intent(in), target :: value
        integer, intent(out), optional :: stat

        call conclude(c_where(c_text(table), c_text(column), c_text(comparison), KIND_CODE, c_loc(value), &
                              count_of(value)), stat)
    end subroutine

    ! Copies a column into a batch. Its last dimension runs over the rows, unless `counts` gives their lengths.
    subroutine add(batch, column, values, counts)
        type(spc_batch), intent(inout) :: batch
        character(*), intent(in) :: column
        NUMBERS, intent(in), target :: values
        integer, intent(in), optional :: counts(:)
        integer(c_int8_t), pointer :: bytes(:)

        call c_f_pointer(c_loc(values), bytes, [count_of(values)*(storage_size(values)/8)])
        call add_column(batch, column, KIND_CODE, bytes, shape(values, c_size_t), counts)
    end subroutine

    ! Reads a column of all the rows of the latest batch into the start of `values`.
    subroutine get_column(table, column, values, stat)
        character(*), intent(in) :: table, column
        NUMBERS, intent(inout), target :: values
        integer, intent(out), optional :: stat

        call conclude(c_get_column(c_text(table), c_text(column), KIND_CODE, c_loc(values), count_of(values), &
                                   c_null_ptr), stat)
    end subroutine

    ! Replaces values with their sums over the threads of `roles`, or else of this role.
    subroutine sum_all(values, roles, stat)
        NUMBERS, intent(inout), target :: values
        character(*), intent(in), optional :: roles
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: group

        call to_c_text(roles, group)
        call conclude(c_sum(group, KIND_CODE, c_loc(values), count_of(values)), stat)
    end subroutine

    ! The same over the threads before this one along the sequence.
    subroutine sum_earlier(values, roles, stat)
        NUMBERS, intent(inout), target :: values
        character(*), intent(in), optional :: roles
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: group

        call to_c_text(roles, group)
        call conclude(c_prefix_sum(group, KIND_CODE, c_loc(values), count_of(values)), stat)
    end subroutine

    ! Gives every thread the values of the one that `sends`.
    subroutine broadcast(values, sends, roles, stat)
        NUMBERS, intent(inout), target :: values
        logical, intent(in) :: sends
        character(*), intent(in), optional :: roles
        integer, intent(out), optional :: stat
        character(:, c_char), allocatable :: group

        call to_c_text(roles, group)
        call conclude(c_broadcast(group, logical(sends, c_bool), KIND_CODE, c_loc(values), count_of(values)), stat)
    end subroutine
#undef NUMBERS
