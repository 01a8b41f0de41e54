// Two durable jobs in turn: the second adds up the results of the first.
#include <stdlib.h>

#include "expect.h"

static void count(void *context) {
    (void)context;
    for (int n = 0; n < atoi(getenv("COUNT")); ++n) {
        spc_set_int("tasks", "n", n);
        spc_insert("tasks");
    }
}

static void load(void *context) {
    (void)context;
    EXPECT(spc_load("tasks", "squares.h5", NULL) == SPC_OK);
}

static void work(void *column) {
    while (spc_select_and_delete("tasks", NULL) == SPC_OK) {
        int64_t n = spc_get_int("tasks", "n");
        spc_set_int("results", "n", n);
        spc_set_int("results", "square", column ? spc_get_int("tasks", column) : n * n);
        spc_insert("results");
    }
}

static int stage(const char *layout, const char *output, void (*generator)(void *), char *column) {
    spc_role("generator", generator, NULL);
    spc_role("worker", work, column);
    spc_durable(output, "tasks", "results", "n");
    return spc_run(layout);
}

int main(void) {
    spc_start();
    int status = stage("squares.toml", "squares.h5", count, NULL);
    if (status == 0) status = stage("total.toml", "total.h5", load, "square");
    spc_finish();
    return status;
}
