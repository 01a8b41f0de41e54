! A farm whose tasks draw random numbers, keep 96 MB on the stack, and give up with STOP.
program as_alone
    use spidercube
    external :: generator, worker
    integer :: size
    real :: x

    call random_seed(size=size)
    call random_seed(put=[(n, n=1, size)])
    call random_number(x)
    print *, int(x*1e9)
    call random_seed(put=[(n, n=1, size)])
    call spc_role('generator', generator)
    call spc_role('worker', worker)
    call spc_durable('primes.h5', 'tasks', 'results', key='start')
    call spc_run('durable.toml')
end program

subroutine generator
    use spidercube
    do n = 0, 4
        call spc_set('tasks', 'start', n)
        call spc_insert('tasks')
    end do
end subroutine

recursive subroutine worker
    use spidercube
    double precision, volatile :: grid(12000000)
    real :: x

    do while (spc_select_and_delete('tasks'))
        call spc_get('tasks', 'start', n)
        grid = n
        if (mod(n, 2) == 1) then
            write (6, *) 'NO CONVERGENCE'
            write (20, *) 'NO CONVERGENCE'
            stop
        end if
        call random_number(x)
        call spc_set('results', 'start', n)
        call spc_set('results', 'primes', int(x*1e9))
        call spc_insert('results')
    end do
end subroutine
