import numpy as np

import spidercube

job = spidercube.Job("exchange.toml")
rows = spidercube.Table("rows")
both, own = spidercube.Group("producer", "consumer"), spidercube.Group()


def row_of(i):
    numbers = {"id": i, "small": -i, "big": 2**40 + i, "x": i / 4, "flag": i % 2 == 1}
    return numbers | {"name": f"é'{i}", "list": [0, 0.5, 1][: i % 4], "blob": bytes([i] * (i % 3))}


def checked_id(row):
    assert row | {"list": list(row["list"]), "blob": bytes(row["blob"])} == row_of(int(row["id"])), row
    return int(row["id"])


@job.role
def producer():
    for i in range(50):
        rows.insert(row_of(i), x=np.float32(i / 4), flag=np.bool_(i % 2), id=np.int16(i))
    batch = {name: [row_of(i)[name] for i in range(50, 100)] for name in rows.columns}
    rows.insert_batch(
        batch, id=np.arange(50, 100, dtype=">i4"), small=np.arange(-50, -100, -0.5).astype(int)[::2]
    )
    both.barrier()


@job.role
def consumer():
    both.barrier()
    assert sum(checked_id(row) for row in rows.select("id < 10")) == 45
    assert sum(batch["id"].sum() for batch in rows.select_batches("id < 10", rows=3, flag=True)) == 25
    assert checked_id(rows.select_one(name="é'77")) == 77
    assert rows.select_one(name="' or id > 0 or name == '") is None
    copy = spidercube.Table("copy")
    assert rows.save("saved") == copy.load("saved") == 100
    assert [checked_id(row) for row in copy.select("20 <= id < 70")] == list(range(20, 70))
    assert checked_id(copy.select_last("id <= 41.5", flag=False)) == 40
    assert copy.select_last("id > 99") is None
    own.barrier()
    deleted = own.sum(rows.delete("id >= 90"))
    total = sum(map(checked_id, iter(lambda: rows.select_and_delete("id < 40"), None)))
    for batch in rows.batches(rows=8):
        assert (batch["id"].dtype, batch["x"].dtype, batch["flag"].dtype) == (np.uint32, np.float32, bool)
        total += sum(checked_id({name: batch[name][at] for name in batch}) for at in range(len(batch["id"])))
    total, place = own.sum(total), spidercube.place().role_rank
    assert own.prefix_sum([[1.5], [2]]).tolist() == [[1.5 * place], [2 * place]]
    assert own.broadcast({"run": 7} if place == 1 else None) == {"run": 7}
    if spidercube.rank() == 1:
        print(f"{deleted} deleted, sum {total}")


job.run()
