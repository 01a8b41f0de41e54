// Counts the primes below a million on any number of ranks: mpirun -n 8 farm
#include <iostream>
#include <spidercube.hpp>

static bool is_prime(int n) {
    for (int divisor = 2; divisor * divisor <= n; ++divisor)
        if (n % divisor == 0) return false;
    return n > 1;
}

int main() {
    spidercube::Job job("farm.toml");
    spidercube::Table tasks("tasks");
    job.role("generator", [&] {
        for (int start = 0; start < 1'000'000; start += 1000) tasks.set("start", start).insert();
    });
    job.role("worker", [&] {
        int primes = 0;
        while (tasks.select_and_delete()) {
            const int start = tasks.get<int>("start");
            for (int n = start; n < start + 1000; ++n) primes += is_prime(n);
        }
        primes = spidercube::sum(primes);
        if (spidercube::role_rank() == 0) std::cout << primes << " primes\n";
    });
    return job.run();
}
