// Finds and fits the tracks of one event, from lines of "layer x y z" on standard input.
#include <cstdio>
#include <iostream>
#include <spidercube_tracker.hpp>

int main() {
    spidercube::Hits hits;
    uint32_t layer;
    for (double x, y, z; std::cin >> layer >> x >> y >> z;) {
        hits.layer.push_back(layer);
        hits.x.push_back(x);
        hits.y.push_back(y);
        hits.z.push_back(z);
    }
    const spidercube::Tracker tracker("cplear");
    const spidercube::Event event = tracker.fit(hits, tracker.find(hits));
    for (const spc_track &track : event.tracks) std::printf("%.17g GeV, %zu hits\n", track.pt, track.hit_count);
}
