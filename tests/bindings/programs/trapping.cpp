// Reads "event layer x y z" lines, and reconstructs them while it traps every exception and rounds upwards.
// Prints four lines: q/p as kaons, masses as Lambdas, the negative daughters' py, and the vertices' x.
#include <cfenv>
#include <cstdio>
#include <spidercube_tracker.hpp>

int main() {
    std::vector<spidercube::Hits> events;
    size_t number;
    uint32_t layer;
    double x, y, z;
    while (std::scanf("%zu %u %lf %lf %lf", &number, &layer, &x, &y, &z) == 5) {
        events.resize(number + 1);
        events[number].layer.push_back(layer);
        events[number].x.push_back(x);
        events[number].y.push_back(y);
        events[number].z.push_back(z);
    }
    std::feclearexcept(FE_ALL_EXCEPT);
    // Some processors cannot trap.
    const int traps = feenableexcept(FE_ALL_EXCEPT) == -1 ? 0 : FE_ALL_EXCEPT;
    std::fesetround(FE_UPWARD);

    spidercube::Tracker tracker("cplear", "pion,kaon");
    tracker.measure_beam(events);
    std::vector<double> lines[4];
    for (const spidercube::Hits &hits : events) {
        const spidercube::Event event = tracker.fit(hits, tracker.find(hits));
        for (const spc_track &track : event.refits) lines[0].push_back(track.qop);
        for (const spc_v0 &v0 : event.v0s) lines[1].push_back(v0.mass_lambda);
        for (const spc_v0 &v0 : event.v0s) lines[2].push_back(v0.negative_p[1]);
        for (const spc_vertex &vertex : event.vertices) lines[3].push_back(vertex.x);
    }
    tracker.set_beam({1, 2, 3});
    const bool is_moved = tracker.reconstruct(events[0]).beam[2] > 2.5;
    const bool is_as_before =
        fegetexcept() == traps && std::fegetround() == FE_UPWARD && !std::fetestexcept(FE_ALL_EXCEPT);
    std::fesetenv(FE_DFL_ENV);
    for (const auto &line : lines) {
        for (const double value : line) std::printf("%a ", value);
        std::puts("");
    }
    return !(is_moved && is_as_before);
}
