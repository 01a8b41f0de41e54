"""Fills a histogram of pT from the events that `spidercube reconstruct` is working on."""

import numpy as np

import spidercube

job = spidercube.Job("analysis.toml")


@job.role
def analysis() -> None:
    counts = np.zeros(50, dtype=int)
    for events in spidercube.Table("copies").batches():
        counts += np.histogram(events["track_pt"].values, 50, (0, 1))[0]
    np.savetxt("pt.txt", counts, fmt="%d")


job.run()
