"""`spidercube bench stream` through Python: prints the rows a second of each round, in NumPy batches."""

import sys
import time

import numpy as np

import spidercube

ROWS_A_CALL = 256
row_bytes, rows, rounds = map(int, sys.argv[1:])
job, records = spidercube.Job("stream.toml"), spidercube.Table("records")
both = spidercube.Group("consumer", "producer")


@job.role
def producer() -> None:
    payloads = np.ones((ROWS_A_CALL, row_bytes), np.uint8)
    both.barrier()
    for sent in range(0, rows, ROWS_A_CALL):
        records.insert_batch(payload=payloads[: rows - sent])


@job.role
def consumer() -> None:
    both.barrier()
    start, taken = time.perf_counter(), 0
    for batch in records.batches(rows=ROWS_A_CALL):
        taken += np.count_nonzero(batch["payload"].values[row_bytes - 1 :: row_bytes])
    assert taken == rows, "rows were lost"
    print("batches", rows / (time.perf_counter() - start))


for _ in range(rounds):
    job.run()
