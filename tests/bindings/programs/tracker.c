// Reads "layer x y z" lines, and prints each track, vertex and pair, and then some errors.
#include <spidercube_tracker.h>
#include <stdio.h>

enum { MOST = 1000 };

int main(void) {
    uint32_t layer[MOST];
    double x[MOST], y[MOST], z[MOST];
    size_t n = 0;
    while (n < MOST && scanf("%u %lf %lf %lf", &layer[n], &x[n], &y[n], &z[n]) == 4) ++n;
    spc_hits hits = {n, layer, x, y, z, NULL, NULL, NULL};
    spc_tracker *tracker = spc_tracker_new("cplear", NULL, NULL);
    spc_event event;
    if (spc_tracker_reconstruct(tracker, &hits, &event) != 0) return 1;
    for (const spc_track *t = event.tracks; t < event.tracks + event.track_count; ++t)
        printf("%.17g %.17g %.17g %.17g %d\n", t->d0, t->qop, t->cov[14], t->chi2, (int)t->hits[0]);
    for (size_t at = 0; at < event.vertex_count; ++at) printf("%.17g\n", event.vertices[at].z);
    for (size_t at = 0; at < event.v0_count; ++at) printf("%.17g\n", event.v0s[at].mass);

    if (!spc_tracker_new("atlas", NULL, NULL)) fprintf(stderr, "%s\n", spc_tracker_last_error());
    if (spc_tracker_fit(tracker, &hits, NULL, &event)) fprintf(stderr, "%s\n", spc_tracker_last_error());
    layer[0] = 99;
    if (spc_tracker_reconstruct(tracker, &hits, &event)) fprintf(stderr, "%s\n", spc_tracker_last_error());
    spc_tracker_free(tracker);
    spc_tracker_free(tracker);
    if (spc_tracker_reconstruct(tracker, &hits, &event)) fprintf(stderr, "%s\n", spc_tracker_last_error());
    tracker = spc_tracker_new("trackml", NULL, NULL);
    if (spc_tracker_reconstruct(tracker, &hits, &event)) fprintf(stderr, "%s\n", spc_tracker_last_error());
    spc_tracker_free(tracker);
    return 0;
}
