/* Preloaded, it keeps rank 0 listening within MPI_Init while the other ranks go ahead. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int lingers;

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    const char *rank = getenv("PMIX_RANK");
    lingers = rank && strcmp(rank, "0") == 0;
    int status = PMPI_Init_thread(argc, argv, required, provided);
    lingers = 0;
    return status;
}

/* Open MPI calls this whenever it waits. */
void opal_progress(void) {
    void (*progress)(void);
    *(void **)&progress = dlsym(RTLD_NEXT, "opal_progress");
    progress();
    for (int milliseconds = 0; lingers && milliseconds < 1000; milliseconds++) {
        usleep(1000);
        progress();
    }
}
