// A program that owns MPI, and runs two jobs on its last four ranks. With an argument it calls MPI_Init.
#include <spidercube_mpi.h>
#include <stdio.h>

#include "expect.h"

static void alone(void *total) {
    *(int *)total = spc_rank() + 1;
    spc_sum(NULL, SPC_I32, total, 1);
}

static int rank_in(MPI_Comm communicator, int expected_size) {
    int rank, size;
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    MPI_Comm_free(&communicator);
    EXPECT(size == expected_size);
    return rank;
}

int main(int count, char **arguments) {
    int provided, rank, received = 0, total = 0;
    MPI_Comm part, made;
    MPI_Request pending;
    if (count > 1) {
        MPI_Init(&count, &arguments);
        const int status = spc_run("alone.toml");
        MPI_Finalize();
        return status;
    }
    MPI_Init_thread(&count, &arguments, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 1, rank, &part);
    if (rank == 0) {
        EXPECT(spc_adopt(part) < 0 && spc_status() == SPC_ERROR_STATE);
    } else {
        MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, part, &pending);
        spc_adopt(part);
        for (int job = 0; job < 2; ++job) {
            spc_role("alone", alone, &total);
            EXPECT(spc_run("alone.toml") == 0 && total == 10);
        }
        // The nodes are 00 01 11 10, and in the other order 00 10 11 01.
        const uint32_t order[] = {2, 1};
        const int along[] = {0, 3, 2, 1}, own = spc_rank();
        EXPECT(spc_communicator(&made) == SPC_OK && rank_in(made, 4) == own && own == rank - 1);
        EXPECT(spc_sub_cube_communicator(1, &made) == SPC_OK && rank_in(made, 2) == own % 2);
        EXPECT(spc_communicator_along(NULL, order, 2, 0, &made) == SPC_OK && rank_in(made, 4) == along[own]);
        spc_finish();
        MPI_Send(&rank, 1, MPI_INT, own, 0, part);
        MPI_Wait(&pending, MPI_STATUS_IGNORE);
        EXPECT(received == rank);
    }
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d\n", total);
    return MPI_Finalize();
}
