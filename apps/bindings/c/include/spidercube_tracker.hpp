// spidercube's tracker for C++17: the C interface with ownership and exceptions.
#ifndef SPIDERCUBE_TRACKER_HPP
#define SPIDERCUBE_TRACKER_HPP

#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "spidercube_tracker.h"

namespace spidercube {

// The hits of one event, as in a raw file. The last three columns may be empty.
struct Hits {
    std::vector<uint32_t> layer;
    std::vector<double> x, y, z;
    std::vector<uint32_t> module;
    std::vector<float> sigma_u, sigma_v;
};

// Each track's hits, as places in the columns of Hits.
using HitLists = std::vector<std::vector<uint32_t>>;

// The tracks and vertices of one event. The tracks point into it, so it can be moved but not copied.
class Event {
public:
    std::vector<spc_track> tracks;
    std::vector<spc_vertex> vertices;
    std::vector<spc_v0> v0s;
    // For each track in turn, its fit as each further particle.
    std::vector<spc_track> refits;
    // For each track in turn, where it crosses each device under test.
    std::vector<spc_dut_crossing> dut_crossings;
    std::array<double, 3> beam;
    uint32_t flags, dropped_hits;

    explicit Event(const spc_event &event)
        : tracks(event.tracks, event.tracks + event.track_count),
          vertices(event.vertices, event.vertices + event.vertex_count),
          v0s(event.v0s, event.v0s + event.v0_count),
          refits(event.refits, event.refits + event.refit_count),
          dut_crossings(event.dut_crossings, event.dut_crossings + event.dut_crossing_count),
          beam{event.beam[0], event.beam[1], event.beam[2]},
          flags(event.flags),
          dropped_hits(event.dropped_hits) {
        for (spc_track &track : tracks)
            track.hits = hits_.emplace_back(track.hits, track.hits + track.hit_count).data();
        for (size_t at = 0; at < refits.size(); ++at)
            refits[at].hits = tracks[at / (refits.size() / tracks.size())].hits;
    }
    Event(Event &&) = default;
    Event &operator=(Event &&) = default;

private:
    std::vector<std::vector<uint64_t>> hits_;
};

// Finds and fits the tracks of one detector. Threads may share it. Errors are std::invalid_argument.
class Tracker {
public:
    // `detector` is a built-in name or a file. `tesla` replaces its field.
    explicit Tracker(const std::string &detector, const std::string &mass = "pion",
                     std::optional<double> tesla = {})
        : tracker_(spc_tracker_new(detector.c_str(), mass.c_str(), tesla ? &*tesla : nullptr),
                   spc_tracker_free) {
        check(tracker_ ? 0 : -1);
    }

    void set_beam(const std::array<double, 3> &centre) {
        check(spc_tracker_set_beam(tracker_.get(), centre.data()));
    }

    // Measures the beam for all later calls, as the command does from its first 500 events.
    void measure_beam(const std::vector<Hits> &events) {
        std::vector<spc_hits> columns;
        for (const Hits &hits : events) columns.push_back(view(hits));
        check(spc_tracker_measure_beam(tracker_.get(), columns.data(), columns.size()));
    }

    HitLists find(const Hits &hits) const {
        const spc_hits columns = view(hits);
        spc_hit_lists found;
        check(spc_tracker_find(tracker_.get(), &columns, &found));
        HitLists lists;
        for (size_t list = 0; list < found.count; ++list)
            lists.emplace_back(found.hits + found.offsets[list], found.hits + found.offsets[list + 1]);
        return lists;
    }

    Event fit(const Hits &hits, const HitLists &lists) const {
        std::vector<int64_t> offsets{0};
        std::vector<uint32_t> places;
        for (const auto &list : lists) {
            places.insert(places.end(), list.begin(), list.end());
            offsets.push_back(static_cast<int64_t>(places.size()));
        }
        const spc_hits columns = view(hits);
        const spc_hit_lists flat{lists.size(), offsets.data(), places.data()};
        spc_event event;
        check(spc_tracker_fit(tracker_.get(), &columns, &flat, &event));
        return Event(event);
    }

    // The same as fit(hits, find(hits)), and faster.
    Event reconstruct(const Hits &hits) const {
        const spc_hits columns = view(hits);
        spc_event event;
        check(spc_tracker_reconstruct(tracker_.get(), &columns, &event));
        return Event(event);
    }

private:
    static void check(int status) {
        if (status != 0) throw std::invalid_argument(spc_tracker_last_error());
    }

    static spc_hits view(const Hits &hits) {
        const size_t count = hits.layer.size();
        auto column = [count](const auto &values, const std::string &name) {
            if (!values.empty() && values.size() != count)
                throw std::invalid_argument("`" + name + "` and `layer` differ in length");
            return values.empty() ? nullptr : values.data();
        };
        return {count,
                column(hits.layer, "layer"),
                column(hits.x, "x"),
                column(hits.y, "y"),
                column(hits.z, "z"),
                column(hits.module, "module"),
                column(hits.sigma_u, "sigma_u"),
                column(hits.sigma_v, "sigma_v")};
    }

    std::unique_ptr<spc_tracker, void (*)(spc_tracker *)> tracker_;
};

}  // namespace spidercube

#endif
