! The farm as durable work. Run it again after any failure, until it has written primes.h5.
program durable
    use spidercube
    external :: generator, worker
    call spc_role('generator', generator)
    call spc_role('worker', worker)
    call spc_durable('primes.h5', 'tasks', 'results', key='start')
    call spc_run('durable.toml')
end program

subroutine generator
    use spidercube
    do istart = 0, 999000, 1000
        call spc_set('tasks', 'start', istart)
        call spc_insert('tasks')
    end do
end subroutine

subroutine worker
    use spidercube
    common /tally/ nprime
    do while (spc_select_and_delete('tasks'))
        call spc_get('tasks', 'start', istart)
        nprime = 0
        call primes(istart)
        call spc_set('results', 'start', istart)
        call spc_set('results', 'primes', nprime)
        call spc_insert('results')
    end do
end subroutine
