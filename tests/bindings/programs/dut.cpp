// Prints a straight track through the detector of the first argument, and where it crosses the device under test.
#include <cstdio>

#include "spidercube_tracker.hpp"

int main(int, char **arguments) {
    spidercube::Hits hits;
    for (uint32_t layer = 0; layer < 5; ++layer) {
        const double z = layer < 4 ? 100.0 * layer : 150.0;
        hits.layer.push_back(layer);
        hits.x.push_back(1 + 0.002 * z + (layer < 4 ? 0 : 0.03));
        hits.y.push_back(-2);
        hits.z.push_back(z);
    }
    const spidercube::Event event = spidercube::Tracker(arguments[1]).reconstruct(hits);
    const spc_track &track = event.tracks.at(0);
    const spc_dut_crossing &crossing = event.dut_crossings.at(0);
    std::printf("%f %f %f %f %d\n", track.x, track.y, track.tx, track.z, track.direction);
    std::printf("%f %f %ld %d\n", crossing.u, crossing.residual_u, static_cast<long>(crossing.hit), crossing.inside);
}
