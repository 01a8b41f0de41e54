! Counts the primes below a million on any number of ranks: mpirun -n 8 farm
program farm
    use spidercube
    external :: generator, worker
    call spc_role('generator', generator)
    call spc_role('worker', worker)
    call spc_run('farm.toml')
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
    nprime = 0
    do while (spc_select_and_delete('tasks'))
        call spc_get('tasks', 'start', istart)
        call primes(istart)
    end do
    call spc_sum(nprime)
    if (spc_role_rank() == 0) print '(i0, a)', nprime, ' primes'
end subroutine
