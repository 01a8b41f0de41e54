// spidercube's tracker for C. `make headers` generates this file; docs/tracker-library.md explains it.
//
// It needs no MPI. Lengths are in mm, momenta in GeV and angles in rad. Threads may share a tracker.
// A call returns 0, or -1 with the cause in spc_tracker_last_error(). What it points to stays
// valid until the same thread's next find, or for tracks its next fit or reconstruction.

#ifndef SPIDERCUBE_TRACKER_H
#define SPIDERCUBE_TRACKER_H

#include <stddef.h>
#include <stdint.h>

// Finds and fits the tracks of one detector.
typedef struct spc_tracker spc_tracker;

// The hits of one event, as in a raw file.
typedef struct spc_hits {
    // The length of each array.
    size_t count;
    // Counted from 0 in the order of the detector file.
    const uint32_t *layer;
    const double *x;
    const double *y;
    const double *z;
    // Null if the detector has no modules.
    const uint32_t *module;
    // The errors along the layer's measuring axes, or null for its resolution.
    const float *sigma_u;
    const float *sigma_v;
} spc_hits;

// Lists of hits, each as places in the arrays of `spc_hits`.
typedef struct spc_hit_lists {
    // How many lists there are.
    size_t count;
    // Where each starts in `hits`, and where the last ends.
    const int64_t *offsets;
    const uint32_t *hits;
} spc_hit_lists;

// A track, with the columns of a result file.
typedef struct spc_track {
    double d0;
    double z0;
    double phi;
    double theta;
    double qop;
    // The lower triangle of those five's covariance, row by row. Among planes it is that of x, y, tx, ty and qop.
    double cov[15];
    double pt;
    double eta;
    double chi2;
    int32_t ndf;
    int32_t charge;
    // 0 for a sound fit.
    uint32_t flags;
    // Which of the hit lists it was fitted to. A list with too few hits gives no track.
    size_t list;
    // Its hits without outliers, along its flight, as places in the arrays of `spc_hits`.
    const uint64_t *hits;
    size_t hit_count;
    // Among planes: the track at `z`. The perigee above is that of its tangent there.
    double x;
    double y;
    double tx;
    double ty;
    double z;
    // +1 or -1 for a flight towards greater or smaller z; 0 in a detector without planes.
    int32_t direction;
} spc_track;

// A primary vertex.
typedef struct spc_vertex {
    double x;
    double y;
    double z;
    // The lower triangle of their covariance.
    double cov[6];
} spc_vertex;

// A displaced pair of opposite charges.
typedef struct spc_v0 {
    // As two pions.
    double mass;
    double x;
    double y;
    double z;
    double px;
    double py;
    double pz;
    double chi2;
    double flight_significance;
    // Places among the event's tracks.
    uint32_t positive_track;
    uint32_t negative_track;
    // As p and pi-, as pi+ and anti-p, and as e+ and e-.
    double mass_lambda;
    double mass_antilambda;
    double mass_photon;
    // The daughters' momenta at the vertex.
    double positive_p[3];
    double negative_p[3];
} spc_v0;

// Where a track crosses the plane of a device under test.
typedef struct spc_dut_crossing {
    double x;
    double y;
    double z;
    // The same along the plane's axes, and the errors of that.
    double u;
    double v;
    double sigma_u;
    double sigma_v;
    // The nearest hit less the track; NaN without a hit.
    double residual_u;
    double residual_v;
    // That hit's place in the arrays of `spc_hits`, or -1.
    int64_t hit;
    // 1 if the device covers the point.
    int32_t inside;
} spc_dut_crossing;

// The tracks and vertices of one event.
typedef struct spc_event {
    const struct spc_track *tracks;
    size_t track_count;
    const struct spc_vertex *vertices;
    size_t vertex_count;
    const struct spc_v0 *v0s;
    size_t v0_count;
    // For each track in turn, its fit as each further particle that the tracker was given, lightest first.
    // The hits are those of the first fit.
    const struct spc_track *refits;
    size_t refit_count;
    // The centre of the beam that its vertices rest on.
    double beam[3];
    // 0 unless something was left out, as in a result's `events/flags`.
    uint32_t flags;
    // How many of its hits were stray or repeated.
    uint32_t dropped_hits;
    // For each track in turn, one for each device under test, in the order of the layers.
    const struct spc_dut_crossing *dut_crossings;
    size_t dut_crossing_count;
} spc_event;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The text of this thread's latest error, valid until its next.
const char *spc_tracker_last_error(void);

// A tracker for a built-in detector or a detector file, or null after an error. `mass` names the
// particle to assume, or several as in "pion,proton", or is null for "pion". `tesla`, unless null,
// replaces the detector's field.
struct spc_tracker *spc_tracker_new(const char *detector, const char *mass, const double *tesla);

// Frees a tracker. Null is ignored.
void spc_tracker_free(struct spc_tracker *tracker);

// Gives the centre of the beam: x, y and z in mm.
int spc_tracker_set_beam(struct spc_tracker *tracker, const double *centre);

// Measures the beam for all later calls from an array of events, as the command does from its first 500,
// unless the centre is given. Without this, each event is on its own.
int spc_tracker_measure_beam(struct spc_tracker *tracker, const struct spc_hits *events, size_t count);

// Finds the hits of each track of one event.
int spc_tracker_find(const struct spc_tracker *tracker,
                     const struct spc_hits *hits,
                     struct spc_hit_lists *lists);

// Fits lists of hits, which may be the program's own, and finds the vertices of their tracks.
int spc_tracker_fit(const struct spc_tracker *tracker,
                    const struct spc_hits *hits,
                    const struct spc_hit_lists *lists,
                    struct spc_event *event);

// Finds and fits in one call, which is faster. The result is that of `spidercube reconstruct`.
int spc_tracker_reconstruct(const struct spc_tracker *tracker,
                            const struct spc_hits *hits,
                            struct spc_event *event);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SPIDERCUBE_TRACKER_H */
