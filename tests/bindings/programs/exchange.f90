module exchange_roles
    use spidercube
    use, intrinsic :: iso_fortran_env, only: int8, int64, real64
    implicit none
    real(real64), parameter :: HALVES(3) = [0.0_real64, 0.5_real64, 1.0_real64]

contains

    subroutine expect(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what

        if (.not. condition) call spc_fail('wrong '//what)
    end subroutine

    character(12) function name_of(i)
        integer, intent(in) :: i

        write (name_of, '(a, i0)') "é'", i
    end function

    subroutine producer()
        type(spc_batch) :: batch
        integer :: i, k, ids(50), spaced(2, 50)

        do i = 0, 49
            call spc_set('rows', 'id', i)
            call spc_set('rows', 'small', -i)
            call spc_set('rows', 'big', 2_int64**40 + i)
            call spc_set('rows', 'x', i/4.0)
            call spc_set('rows', 'flag', mod(i, 2) == 1)
            call spc_set('rows   ', 'name   ', name_of(i))
            call spc_set('rows', 'list', HALVES(:mod(i, 4)))
            call spc_set('rows', 'blob', [(i, k=1, mod(i, 3))])
            call spc_insert('rows')
        end do
        ids = [(i, i=50, 99)]
        spaced = 0
        spaced(2, :) = -ids
        call spc_add(batch, 'id', ids)
        call spc_add(batch, 'small', spaced(2, :))
        call spc_add(batch, 'big', 2_int64**40 + ids)
        call spc_add(batch, 'x', ids/4.0_real64)
        call spc_add(batch, 'flag', mod(ids, 2) == 1)
        call spc_add(batch, 'name', [(name_of(i), i=50, 99)])
        call spc_add(batch, 'list', [((0.5*k, k=0, mod(i, 4) - 1), i=50, 99)], counts=mod(ids, 4))
        call spc_add(batch, 'blob', [((int(i, int8), k=1, mod(i, 3)), i=50, 99)], counts=mod(ids, 3))
        call spc_insert_batch('rows', batch)
        call spc_barrier('producer, consumer')
    end subroutine

    integer function checked_id() result(i)
        integer(int8) :: small
        integer(int64) :: big
        integer, allocatable :: blob(:)
        real :: x, list(2, 3)
        logical :: flag
        character(12) :: name
        integer :: length

        i = -1
        list = -1
        call spc_get('rows', 'id', i)
        call spc_get('rows', 'small', small)
        call spc_get('rows', 'big', big)
        call spc_get('rows', 'x', x)
        call spc_get('rows', 'flag', flag)
        call spc_get('rows', 'name', name)
        call spc_get('rows', 'list', list(1, :), count=length)
        allocate (blob(spc_length('rows', 'blob')))
        call spc_get('rows', 'blob', blob)
        call expect(small == -i .and. big == 2_int64**40 + i .and. nint(4*x) == i, 'numbers')
        call expect(name == name_of(i) .and. (flag .eqv. mod(i, 2) == 1), 'text or flag')
        call expect(length == mod(i, 4) .and. all(abs(list(1, :length) - HALVES(:length)) < 1e-9), 'list')
        call expect(all(list(2, :) < 0) .and. size(blob) == mod(i, 3) .and. all(blob == i), 'bytes')
    end function

    subroutine consumer()
        integer :: selected, total, rows, row, ids(8), stat, place, words(2, 2, 2)
        integer(int64) :: deleted
        character(200) :: message

        selected = 0
        total = 0
        call spc_barrier('producer, consumer')
        call spc_select('rows', 'id < 10')
        do while (spc_next('rows'))
            selected = selected + checked_id()
        end do
        call spc_where('rows', 'name', '==', name_of(77))
        call expect(spc_select_one('rows'), 'lookup')
        call expect(checked_id() == 77, 'row')
        call spc_get('rows', 'colour', row, stat=stat)
        call spc_last_error(message)
        call expect(selected == 45 .and. stat == SPC_ERROR_NAME .and. index(message, '`colour`') > 0, 'error')
        call spc_save('rows', 'saved')
        call spc_save('rows', 'saved', replaces=.true.)
        call spc_load('copy', 'saved')
        call expect(spc_select_last('copy', 'id <= 41.5'), 'last')
        call spc_get('copy', 'id', place)
        call expect(place == 41, 'last row')
        call spc_select('copy', '20 <= id < 70')
        do row = 20, 69
            call expect(spc_next('copy'), 'range')
            call spc_get('copy', 'id', place)
            call expect(place == row, 'order')
        end do
        call spc_barrier()
        call spc_where('rows', 'id', '>=', 90)
        call spc_delete('rows', deleted=deleted)
        call spc_sum(deleted)
        do while (spc_select_and_delete('rows', 'id < 40'))
            total = total + checked_id()
        end do
        do
            rows = spc_select_and_delete_batch('rows', 8, stat=stat)
            if (stat == SPC_ENDED) exit
            call spc_get_column('rows', 'id', ids)
            do row = 1, rows
                call spc_seek('rows', row)
                call expect(checked_id() == ids(row), 'batch')
            end do
            total = total + sum(ids(:rows))
        end do
        call spc_sum(total, 'consumer')
        place = 1
        call spc_prefix_sum(place)
        words = 7*place
        call spc_broadcast(words, place == 1)
        call expect(place == spc_role_rank() .and. all(words == 7), 'collectives')
        if (place == 0) print '(i0, a, i0)', deleted, ' deleted, sum ', total
    end subroutine

    subroutine stops()
        stop
    end subroutine

    subroutine misspells()
        call spc_set('rows', 'colour', 1)
    end subroutine
end module

program exchange
    use exchange_roles
    implicit none
    character(10) :: mistake

    call get_command_argument(1, mistake)
    if (mistake == '') call spc_role('producer', producer)
    if (mistake == 'stop') call spc_role('producer', stops)
    if (mistake == 'misspell') call spc_role('producer', misspells)
    call spc_role('consumer', consumer)
    call spc_run('exchange.toml')
end program
