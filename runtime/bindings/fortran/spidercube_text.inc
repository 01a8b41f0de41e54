! The generic procedures for strings and logicals. Blanks at the end of a string are padding.
module spidercube_text
    use spidercube_base
    implicit none
    private
    public :: spc_set, spc_get, spc_where, spc_add

    interface spc_set
        module procedure set_text, set_logical
    end interface
    interface spc_get
        module procedure get_text, get_logical
    end interface
    interface spc_where
        module procedure require_text
    end interface
    interface spc_add
        module procedure add_text, add_logical
    end interface

contains

    subroutine set_text(table, column, text, stat)
        character(*), intent(in) :: table, column
        character(*), intent(in), target :: text
        integer, intent(out), optional :: stat

        call conclude(c_set(c_text(table), c_text(column), SPC_TEXT, c_loc(text), len_trim(text, c_size_t)), stat)
    end subroutine

    subroutine set_logical(table, column, value, stat)
        character(*), intent(in) :: table, column
        logical, intent(in) :: value
        integer, intent(out), optional :: stat
        logical(c_bool), target :: byte

        byte = logical(value, c_bool)
        call conclude(c_set(c_text(table), c_text(column), SPC_BOOL, c_loc(byte), 1_c_size_t), stat)
    end subroutine

    ! Text that is longer than the variable is an error.
    subroutine get_text(table, column, text, stat)
        character(*), intent(in) :: table, column
        character(*), intent(out), target :: text
        integer, intent(out), optional :: stat
        integer(c_size_t), target :: length

        text = ''
        call conclude(c_get(c_text(table), c_text(column), SPC_TEXT, c_loc(text), len(text, c_size_t), &
                            c_loc(length)), stat)
    end subroutine

    subroutine get_logical(table, column, value, stat)
        character(*), intent(in) :: table, column
        logical, intent(out) :: value
        integer, intent(out), optional :: stat
        integer(c_int8_t), target :: byte

        byte = 0
        call conclude(c_get(c_text(table), c_text(column), SPC_BOOL, c_loc(byte), 1_c_size_t, c_null_ptr), stat)
        value = byte /= 0
    end subroutine

    subroutine require_text(table, column, comparison, text, stat)
        character(*), intent(in) :: table, column, comparison
        character(*), intent(in), target :: text
        integer, intent(out), optional :: stat

        call conclude(c_where(c_text(table), c_text(column), c_text(comparison), SPC_TEXT, c_loc(text), &
                              len_trim(text, c_size_t)), stat)
    end subroutine

    subroutine add_text(batch, column, texts)
        type(spc_batch), intent(inout) :: batch
        character(*), intent(in) :: column, texts(:)
        integer(c_int8_t), allocatable :: bytes(:)
        integer :: row, at

        allocate (bytes(sum(len_trim(texts))))
        at = 0
        do row = 1, size(texts)
            bytes(at + 1:at + len_trim(texts(row))) = transfer(texts(row), bytes, len_trim(texts(row)))
            at = at + len_trim(texts(row))
        end do
        call add_column(batch, column, SPC_TEXT, bytes, shape(bytes, c_size_t), len_trim(texts))
    end subroutine

    subroutine add_logical(batch, column, values)
        type(spc_batch), intent(inout) :: batch
        character(*), intent(in) :: column
        logical, intent(in) :: values(:)

        call add_column(batch, column, SPC_BOOL, merge(1_c_int8_t, 0_c_int8_t, values), shape(values, c_size_t))
    end subroutine
end module
