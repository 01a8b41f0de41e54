! The C library's functions and codes, as in spidercube.h.
module spidercube_c
    use, intrinsic :: iso_c_binding
    implicit none

    integer, parameter :: SPC_OK = 0, SPC_ENDED = 1, SPC_NOT_YET = 2, SPC_STOPPING = 3
    integer, parameter :: SPC_ERROR_ARGUMENT = -1, SPC_ERROR_NAME = -2, SPC_ERROR_TYPE = -3
    integer, parameter :: SPC_ERROR_STATE = -4, SPC_ERROR_CLOSED = -5, SPC_ERROR_DEADLOCK = -6
    integer, parameter :: SPC_ERROR_FILE = -7, SPC_ERROR_INTERNAL = -8
    integer(c_int), parameter :: SPC_BOOL = 1, SPC_I8 = 2, SPC_I16 = 3, SPC_I32 = 4, SPC_I64 = 5
    integer(c_int), parameter :: SPC_F32 = 10, SPC_F64 = 11, SPC_TEXT = 12

    type, bind(c) :: c_column
        type(c_ptr) :: name
        integer(c_int) :: kind
        type(c_ptr) :: values
        integer(c_size_t) :: count
        type(c_ptr) :: offsets
    end type

    interface
        integer(c_int) function c_start() bind(c, name='spc_start')
            import
        end function
        integer(c_int) function c_adopt_f(communicator) bind(c, name='spc_adopt_f')
            import
            integer(c_int), value :: communicator
        end function
        subroutine c_runtime_f(flush, reseed) bind(c, name='spc_runtime_f')
            import
            type(c_funptr), value :: flush, reseed
        end subroutine
        integer(c_int) function c_finish() bind(c, name='spc_finish')
            import
        end function
        integer(c_int) function c_rank() bind(c, name='spc_rank')
            import
        end function
        integer(c_int) function c_ranks() bind(c, name='spc_ranks')
            import
        end function
        integer(c_int) function c_communicator_f(communicator) bind(c, name='spc_communicator_f')
            import
            integer(c_int), intent(out) :: communicator
        end function
        integer(c_int) function c_sub_cube_communicator_f(level, communicator) &
            bind(c, name='spc_sub_cube_communicator_f')
            import
            integer(c_int), value :: level
            integer(c_int), intent(out) :: communicator
        end function
        integer(c_int) function c_communicator_along_f(job_order, order, dimension, start, communicator) &
            bind(c, name='spc_communicator_along_f')
            import
            type(c_ptr), value :: job_order, order
            integer(c_size_t), value :: dimension
            integer(c_int), value :: start
            integer(c_int), intent(out) :: communicator
        end function
        integer(c_int) function c_role(role, code, context) bind(c, name='spc_role')
            import
            character(kind=c_char), intent(in) :: role(*)
            type(c_funptr), value :: code
            type(c_ptr), value :: context
        end function
        integer(c_int) function c_threaded_role(role, code, context) bind(c, name='spc_threaded_role')
            import
            character(kind=c_char), intent(in) :: role(*)
            type(c_funptr), value :: code
            type(c_ptr), value :: context
        end function
        integer(c_int) function c_run(layout) bind(c, name='spc_run')
            import
            character(kind=c_char), intent(in) :: layout(*)
        end function
        integer(c_int) function c_thread() bind(c, name='spc_thread')
            import
        end function
        integer(c_int) function c_role_rank() bind(c, name='spc_role_rank')
            import
        end function
        integer(c_int) function c_role_ranks() bind(c, name='spc_role_ranks')
            import
        end function
        integer(c_int) function c_set(table, column, kind, values, count) bind(c, name='spc_set')
            import
            character(kind=c_char), intent(in) :: table(*), column(*)
            integer(c_int), value :: kind
            type(c_ptr), value :: values
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_try_insert(table, timeout) bind(c, name='spc_try_insert')
            import
            character(kind=c_char), intent(in) :: table(*)
            real(c_double), value :: timeout
        end function
        integer(c_int) function c_insert_batch(table, rows, columns, count, timeout, inserted) &
            bind(c, name='spc_insert_batch')
            import
            character(kind=c_char), intent(in) :: table(*)
            integer(c_size_t), value :: rows, count
            type(c_ptr), value :: columns
            real(c_double), value :: timeout
            integer(c_size_t), intent(out) :: inserted
        end function
        integer(c_int) function c_flush(table) bind(c, name='spc_flush')
            import
            character(kind=c_char), intent(in) :: table(*)
        end function
        integer(c_int) function c_close(table) bind(c, name='spc_close')
            import
            character(kind=c_char), intent(in) :: table(*)
        end function
        integer(c_int) function c_where(table, column, comparison, kind, values, count) &
            bind(c, name='spc_where')
            import
            character(kind=c_char), intent(in) :: table(*), column(*), comparison(*)
            integer(c_int), value :: kind
            type(c_ptr), value :: values
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_select_and_delete_batch(table, predicate, most, timeout, taken) &
            bind(c, name='spc_select_and_delete_batch')
            import
            character(kind=c_char), intent(in) :: table(*), predicate(*)
            integer(c_size_t), value :: most
            real(c_double), value :: timeout
            integer(c_size_t), intent(out) :: taken
        end function
        integer(c_int) function c_select_one(table, predicate, timeout) bind(c, name='spc_select_one')
            import
            character(kind=c_char), intent(in) :: table(*), predicate(*)
            real(c_double), value :: timeout
        end function
        integer(c_int) function c_select_last(table, predicate) bind(c, name='spc_select_last')
            import
            character(kind=c_char), intent(in) :: table(*), predicate(*)
        end function
        integer(c_int) function c_select(table, predicate) bind(c, name='spc_select')
            import
            character(kind=c_char), intent(in) :: table(*), predicate(*)
        end function
        integer(c_int) function c_next(table) bind(c, name='spc_next')
            import
            character(kind=c_char), intent(in) :: table(*)
        end function
        integer(c_int) function c_end_select(table) bind(c, name='spc_end_select')
            import
            character(kind=c_char), intent(in) :: table(*)
        end function
        integer(c_int) function c_delete(table, predicate, deleted) bind(c, name='spc_delete')
            import
            character(kind=c_char), intent(in) :: table(*), predicate(*)
            integer(c_int64_t), intent(out) :: deleted
        end function
        integer(c_int) function c_get(table, column, kind, values, capacity, count) bind(c, name='spc_get')
            import
            character(kind=c_char), intent(in) :: table(*), column(*)
            integer(c_int), value :: kind
            type(c_ptr), value :: values, count
            integer(c_size_t), value :: capacity
        end function
        integer(c_size_t) function c_length(table, column) bind(c, name='spc_length')
            import
            character(kind=c_char), intent(in) :: table(*), column(*)
        end function
        integer(c_int) function c_seek(table, row) bind(c, name='spc_seek')
            import
            character(kind=c_char), intent(in) :: table(*)
            integer(c_size_t), value :: row
        end function
        integer(c_size_t) function c_column_length(table, column) bind(c, name='spc_column_length')
            import
            character(kind=c_char), intent(in) :: table(*), column(*)
        end function
        integer(c_int) function c_get_column(table, column, kind, values, capacity, offsets) &
            bind(c, name='spc_get_column')
            import
            character(kind=c_char), intent(in) :: table(*), column(*)
            integer(c_int), value :: kind
            type(c_ptr), value :: values, offsets
            integer(c_size_t), value :: capacity
        end function
        integer(c_int) function c_barrier(roles) bind(c, name='spc_barrier')
            import
            character(kind=c_char), intent(in) :: roles(*)
        end function
        integer(c_int) function c_sum(roles, kind, values, count) bind(c, name='spc_sum')
            import
            character(kind=c_char), intent(in) :: roles(*)
            integer(c_int), value :: kind
            type(c_ptr), value :: values
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_prefix_sum(roles, kind, values, count) bind(c, name='spc_prefix_sum')
            import
            character(kind=c_char), intent(in) :: roles(*)
            integer(c_int), value :: kind
            type(c_ptr), value :: values
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_broadcast(roles, sends, kind, values, count) bind(c, name='spc_broadcast')
            import
            character(kind=c_char), intent(in) :: roles(*)
            logical(c_bool), value :: sends
            integer(c_int), value :: kind
            type(c_ptr), value :: values
            integer(c_size_t), value :: count
        end function
        integer(c_int) function c_status() bind(c, name='spc_status')
            import
        end function
        type(c_ptr) function c_last_error() bind(c, name='spc_last_error')
            import
        end function
        integer(c_int) function c_durable(output, tasks, results, key) bind(c, name='spc_durable')
            import
            character(kind=c_char), intent(in) :: output(*), tasks(*), results(*), key(*)
        end function
        integer(c_int) function c_option(name, value) bind(c, name='spc_option')
            import
            character(kind=c_char), intent(in) :: name(*), value(*)
        end function
        logical(c_bool) function c_is_done(key) bind(c, name='spc_is_done')
            import
            integer(c_int64_t), value :: key
        end function
        logical(c_bool) function c_is_stopping() bind(c, name='spc_is_stopping')
            import
        end function
        integer(c_int) function c_save(table, folder, roles, replaces) bind(c, name='spc_save')
            import
            character(kind=c_char), intent(in) :: table(*), folder(*), roles(*)
            logical(c_bool), value :: replaces
        end function
        integer(c_int) function c_load(table, folder, roles) bind(c, name='spc_load')
            import
            character(kind=c_char), intent(in) :: table(*), folder(*), roles(*)
        end function
        subroutine c_fail(message) bind(c, name='spc_fail')
            import
            character(kind=c_char), intent(in) :: message(*)
        end subroutine
        subroutine c_exit(status) bind(c, name='exit')
            import
            integer(c_int), value :: status
        end subroutine
        integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
            import
            type(c_ptr), value :: text
        end function
    end interface
end module
