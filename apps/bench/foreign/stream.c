// `spidercube bench stream` through C: prints the rows a second of each round, in batch calls, singly,
// and packed by hand into large MPI messages.
#define _POSIX_C_SOURCE 199309L
#include <mpi.h>
#include <spidercube.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROWS_A_CALL = 256, PACKED_BYTES = 63 << 10 };

static size_t row_bytes, rows;
static bool in_batches;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void producer(void *payloads) {
    spc_barrier("consumer, producer");
    for (size_t sent = 0, count = 1; sent < rows; sent += count) {
        if (in_batches) {
            count = rows - sent < ROWS_A_CALL ? rows - sent : ROWS_A_CALL;
            const spc_column column = {"payload", SPC_U8, payloads, count * row_bytes, NULL};
            spc_insert_batch("records", count, &column, 1, SPC_FOREVER, NULL);
        } else {
            spc_set("records", "payload", SPC_U8, payloads, row_bytes);
            spc_insert("records");
        }
    }
}

static void consumer(void *context) {
    (void)context;
    spc_bytes views[ROWS_A_CALL];
    size_t taken = 0, count;
    spc_barrier("consumer, producer");
    const double start = seconds();
    while (spc_select_and_delete_batch("records", NULL, in_batches ? ROWS_A_CALL : 1, SPC_FOREVER, &count) == SPC_OK) {
        spc_view_column("records", "payload", views, ROWS_A_CALL);
        for (size_t row = 0; row < count; ++row) taken += views[row].data[row_bytes - 1];
    }
    if (taken != rows) spc_fail("rows were lost");
    printf("%s %f\n", in_batches ? "batches" : "single", (double)rows / (seconds() - start));
}

static void packed_by_hand(const unsigned char *row) {
    const size_t most = row_bytes < PACKED_BYTES ? PACKED_BYTES / row_bytes : 1;
    unsigned char *message = malloc(most * row_bytes);
    size_t taken = 0;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = seconds();
    for (size_t sent = 0, count; sent < rows; sent += count) {
        count = rows - sent < most ? rows - sent : most;
        if (rank == 1) {
            for (size_t at = 0; at < count; ++at) memcpy(message + at * row_bytes, row, row_bytes);
            MPI_Send(message, (int)(count * row_bytes), MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(message, (int)(count * row_bytes), MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            for (size_t at = 1; at <= count; ++at) taken += message[at * row_bytes - 1];
        }
    }
    if (rank == 0 && taken != rows) spc_fail("rows were lost");
    if (rank == 0) printf("packed %f\n", (double)rows / (seconds() - start));
    free(message);
}

int main(int count, char **arguments) {
    if (count != 4) spc_fail("give the bytes of a row, the rows of a round, and the rounds");
    row_bytes = strtoul(arguments[1], NULL, 10);
    rows = strtoul(arguments[2], NULL, 10);
    void *payloads = memset(malloc(ROWS_A_CALL * row_bytes), 1, ROWS_A_CALL * row_bytes);
    spc_start();
    for (int round = 0; round < 2 * atoi(arguments[3]); ++round) {
        in_batches = round % 2 == 0;
        if (in_batches) packed_by_hand(payloads);
        spc_role("producer", producer, payloads);
        spc_role("consumer", consumer, NULL);
        if (spc_run("stream.toml") != 0) return 1;
    }
    free(payloads);
    return spc_finish();
}
