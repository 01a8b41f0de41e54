! The electron spectrum of polarised muon decay, in 100 bins of energy and 4 of angle: histograms.h5.
program histograms
    use spidercube
    external :: generator, worker
    call spc_role('generator', generator)
    call spc_role('worker', worker)
    call spc_durable('histograms.h5', 'tasks', 'results', key='seed')
    call spc_run('histograms.toml')
end program

subroutine generator
    use spidercube
    do iseed = 1, 200
        call spc_set('tasks', 'seed', iseed)
        call spc_insert('tasks')
    end do
end subroutine

subroutine worker
    use spidercube
    double precision :: spectrum(100, 4), x, c
    call random_seed(size=nseed)
    do while (spc_select_and_delete('tasks'))
        call spc_get('tasks', 'seed', iseed)
        call random_seed(put=[(iseed + 1000*i, i=1, nseed)])
        spectrum = 0
        do i = 1, 10000
            call random_number(x)
            call random_number(c)
            associate (bin => spectrum(1 + int(100*x), 1 + int(4*c)))
                bin = bin + 2*x**2*(3 - 2*x + (2*c - 1)*(2*x - 1))
            end associate
        end do
        call spc_set('results', 'seed', iseed)
        call spc_set('results', 'decays', 10000)
        call spc_set('results', 'spectrum', spectrum)
        call spc_insert('results')
    end do
end subroutine
