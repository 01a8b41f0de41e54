// Durable work on three threads a rank, which squares its keys. Arguments: safe or unsafe, and endless or not.
#include <spidercube.hpp>

#include "expect.h"

int main(int, char **arguments) {
    const bool is_safe = arguments[1] == std::string("safe"), is_endless = arguments[2] == std::string("endless");
    const spidercube::Table tasks("tasks"), results("results");
    spidercube::Job job("threads.toml");
    job.durable("squares.h5", "tasks", "results", "start");
    job.option("keep", "start < 100");
    job.option("setting", "function=square");
    if (is_endless) job.option("time_limit", "500 ms");
    job.role("generator", [&] {
        EXPECT(!is_endless || !spc_is_done(0));
        for (uint64_t start = 0; is_endless || start < 100; ++start)
            if (!spc_is_done(start)) tasks.set("start", start).insert();
    });
    const auto worker = [&] {
        EXPECT(spidercube::sum(spidercube::thread()) == 3 * spidercube::ranks());
        while (tasks.select_and_delete()) {
            const auto start = tasks.get<uint64_t>("start");
            results.set("start", start).set("primes", start * start).insert();
        }
    };
    is_safe ? job.threaded_role("worker", worker) : job.role("worker", worker);
    return job.run();
}
