// spidercube for C and C++ programs that call MPI themselves: the same calls with an MPI_Comm.
#ifndef SPIDERCUBE_MPI_H
#define SPIDERCUBE_MPI_H

#include <mpi.h>

#include "spidercube.h"

// Runs on the ranks of the program's own communicator, which may be part of the world.
// MPI must have been started with MPI_THREAD_MULTIPLE. Call spc_finish() before MPI_Finalize().
static inline int spc_adopt(MPI_Comm communicator) {
    int is_running = 0, is_over = 0;
    MPI_Initialized(&is_running);
    MPI_Finalized(&is_over);
    return spc_adopt_f(is_running && !is_over ? MPI_Comm_c2f(communicator) : -1);
}

static inline int spc_communicator_of_(int status, const int *handle, MPI_Comm *communicator) {
    if (status == SPC_OK) *communicator = MPI_Comm_f2c(*handle);
    return status;
}

// Each gives a new communicator, which the program frees; spidercube.h describes their `_f` forms.
static inline int spc_communicator(MPI_Comm *communicator) {
    int handle = 0;
    return spc_communicator_of_(spc_communicator_f(communicator ? &handle : NULL), &handle, communicator);
}

static inline int spc_sub_cube_communicator(uint32_t level, MPI_Comm *communicator) {
    int handle = 0;
    int status = spc_sub_cube_communicator_f(level, communicator ? &handle : NULL);
    return spc_communicator_of_(status, &handle, communicator);
}

static inline int spc_communicator_along(const uint32_t *job_order, const uint32_t *order, size_t dimension,
                                         uint32_t start, MPI_Comm *communicator) {
    int handle = 0;
    int status = spc_communicator_along_f(job_order, order, dimension, start, communicator ? &handle : NULL);
    return spc_communicator_of_(status, &handle, communicator);
}

#endif
