// Counts the primes below a million on any number of ranks: mpirun -n 8 farm
#include <spidercube.h>
#include <stdio.h>

static bool is_prime(int64_t n) {
    for (int64_t divisor = 2; divisor * divisor <= n; ++divisor)
        if (n % divisor == 0) return false;
    return n > 1;
}

static void generator(void *context) {
    (void)context;
    for (int start = 0; start < 1000000; start += 1000) {
        spc_set_int("tasks", "start", start);
        spc_insert("tasks");
    }
}

static void worker(void *context) {
    (void)context;
    int primes = 0;
    while (spc_select_and_delete("tasks", NULL) == SPC_OK) {
        int64_t start = spc_get_int("tasks", "start");
        for (int64_t n = start; n < start + 1000; ++n) primes += is_prime(n);
    }
    spc_sum("worker", SPC_I32, &primes, 1);
    if (spc_role_rank() == 0) printf("%d primes\n", primes);
}

int main(void) {
    spc_role("generator", generator, NULL);
    spc_role("worker", worker, NULL);
    return spc_run("farm.toml");
}
