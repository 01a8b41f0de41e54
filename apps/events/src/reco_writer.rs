//! Writes a file of reconstructed events.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::path::Path;

use spidercube_tracking::{Detector, RecoEvent, Settings, status};

use crate::Result;
use crate::columns::{Columns, Label};
use crate::header::{self, Provenance};

const PARAMETERS: [Label; 5] = [
    ("tracks/d0", "mm"),
    ("tracks/z0", "mm"),
    ("tracks/phi", "rad"),
    ("tracks/theta", "rad"),
    ("tracks/qop", "e/GeV"),
];
const RESIDUALS: [Label; 4] = [
    ("track_hits/residual_u", "mm"),
    ("track_hits/residual_v", "mm"),
    ("track_hits/residual_sigma_u", "mm"),
    ("track_hits/residual_sigma_v", "mm"),
];
const VERTEX: [Label; 3] = [("vertices/x", "mm"), ("vertices/y", "mm"), ("vertices/z", "mm")];
const V0: [Label; RecoEvent::V0_VALUES] = [
    ("v0s/mass", "GeV"),
    ("v0s/x", "mm"),
    ("v0s/y", "mm"),
    ("v0s/z", "mm"),
    ("v0s/px", "GeV"),
    ("v0s/py", "GeV"),
    ("v0s/pz", "GeV"),
    ("v0s/chi2", ""),
    ("v0s/flight_significance", ""),
];

/// What a result file holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecoTotals {
    /// The number of events, failed ones included.
    pub events: u64,
    /// The number of tracks.
    pub tracks: u64,
    /// The number of primary vertices.
    pub vertices: u64,
    /// The number of displaced pairs.
    pub v0s: u64,
    /// How many events failed with each [`status`].
    pub failed: BTreeMap<u32, u64>,
}

/// A result file being written. Unless it is finished, nothing is left of it.
pub struct RecoWriter {
    columns: Columns,
    residuals: bool,
    totals: RecoTotals,
}

impl RecoWriter {
    /// Starts a file, after [`crate::check_output`], and records the detector and settings in it.
    pub fn create(
        path: &Path,
        force: bool,
        provenance: &Provenance,
        detector: &Detector,
        settings: Settings,
    ) -> Result<Self> {
        let columns = Columns::create(path, force, header::RECO, detector, provenance)?;
        header::set_text(&columns.file, "mass", settings.mass.name)
            .and_then(|()| {
                header::set_text(&columns.file, "hits", if settings.true_hits { "true" } else { "found" })
            })
            .map_err(|error| columns.failure(error))?;
        let mut writer = Self { columns, residuals: settings.residuals, totals: RecoTotals::default() };
        writer.append(0, &[])?;
        Ok(writer)
    }

    /// Adds the next events in input order, all from the input numbered `file`. Longer slices cost less an event.
    pub fn append(&mut self, file: u32, events: &[RecoEvent]) -> Result<()> {
        self.columns.put(("events/id", ""), events.iter().map(|event| event.id))?;
        self.columns.put(("events/file", ""), repeat_n(file, events.len()))?;
        self.columns.put(("events/status", ""), events.iter().map(|event| event.status))?;
        self.put_tracks(events)?;
        self.put_vertices(events)?;
        self.put_v0s(events)?;
        for event in events {
            self.totals.events += 1;
            self.totals.tracks += event.track_count() as u64;
            self.totals.vertices += event.vertex_track_counts.len() as u64;
            self.totals.v0s += event.v0_tracks.len() as u64 / 2;
            if event.status != status::OK {
                *self.totals.failed.entry(event.status).or_default() += 1;
            }
        }
        Ok(())
    }

    /// What has been appended so far.
    pub fn totals(&self) -> &RecoTotals {
        &self.totals
    }

    /// Completes the file and gives it its name.
    pub fn finish(self) -> Result<RecoTotals> {
        self.columns.finish().map(|()| self.totals)
    }

    /// The columns that tie a group's rows to their events: offsets, event ids and event rows.
    fn put_links(
        &mut self,
        names: [&'static str; 3],
        events: &[RecoEvent],
        count: fn(&RecoEvent) -> usize,
    ) -> Result<()> {
        let rows = events.iter().zip(self.totals.events as i64..);
        self.columns.put_offsets(names[0], events.iter().map(count))?;
        self.columns.put((names[1], ""), events.iter().flat_map(|event| repeat_n(event.id, count(event))))?;
        self.columns.put((names[2], ""), rows.flat_map(|(event, row)| repeat_n(row, count(event))))
    }

    fn put_tracks(&mut self, events: &[RecoEvent]) -> Result<()> {
        self.put_links(
            ["events/track_offsets", "tracks/event", "tracks/event_index"],
            events,
            RecoEvent::track_count,
        )?;
        let (out, each) = (&mut self.columns, || events.iter());
        put_interleaved(out, &PARAMETERS, PARAMETERS.len(), each().map(|event| &event.parameters[..]))?;
        out.put_slices(
            ("tracks/cov", "products of the parameters' units"),
            15,
            each().map(|event| &event.covariances[..]),
        )?;
        out.put_slices(("tracks/chi2", ""), 1, each().map(|event| &event.chi2[..]))?;
        out.put_slices(("tracks/ndf", ""), 1, each().map(|event| &event.ndf[..]))?;
        out.put_slices(("tracks/flags", ""), 1, each().map(|event| &event.flags[..]))?;
        let perigees = || each().flat_map(RecoEvent::perigees);
        out.put(("tracks/pt", "GeV"), perigees().map(|perigee| perigee.pt()))?;
        out.put(("tracks/eta", ""), perigees().map(|perigee| perigee.eta()))?;
        out.put(("tracks/charge", "e"), perigees().map(|perigee| perigee.charge()))?;
        out.put_offsets(
            "tracks/hit_offsets",
            each().flat_map(|event| &event.hit_counts).map(|&count| count as usize),
        )?;
        out.put_slices(("track_hits/hit_id", ""), 1, each().map(|event| &event.hit_ids[..]))?;
        if self.residuals {
            put_interleaved(out, &RESIDUALS, RESIDUALS.len(), each().map(|event| &event.residuals[..]))?;
        }
        Ok(())
    }

    fn put_vertices(&mut self, events: &[RecoEvent]) -> Result<()> {
        let names = ["events/vertex_offsets", "vertices/event", "vertices/event_index"];
        self.put_links(names, events, |event| event.vertex_track_counts.len())?;
        let (out, values) = (&mut self.columns, events.iter().map(|event| &event.vertices[..]));
        put_interleaved(out, &VERTEX, RecoEvent::VERTEX_VALUES, values.clone())?;
        let vertices = values.flat_map(|values| values.chunks_exact(RecoEvent::VERTEX_VALUES));
        out.put_slices(("vertices/cov", "mm^2"), 6, vertices.map(|vertex| &vertex[VERTEX.len()..]))?;
        out.put_slices(("vertices/tracks", ""), 1, events.iter().map(|event| &event.vertex_track_counts[..]))
    }

    fn put_v0s(&mut self, events: &[RecoEvent]) -> Result<()> {
        self.put_links(["events/v0_offsets", "v0s/event", "v0s/event_index"], events, |event| {
            event.v0_tracks.len() / 2
        })?;
        put_interleaved(&mut self.columns, &V0, V0.len(), events.iter().map(|event| &event.v0s[..]))?;
        for (side, name) in ["v0s/positive_track", "v0s/negative_track"].into_iter().enumerate() {
            let mut tracks = self.totals.tracks as i64;
            let rows = events.iter().flat_map(|event| {
                let first = tracks;
                tracks += event.track_count() as i64;
                event.v0_tracks.chunks_exact(2).map(move |pair| first + i64::from(pair[side]))
            });
            self.columns.put((name, ""), rows)?;
        }
        Ok(())
    }
}

/// Deals the first values of each run of `stride` out to one column each.
fn put_interleaved<'a, T: hdf5::H5Type + Copy + Send>(
    out: &mut Columns,
    labels: &[Label],
    stride: usize,
    slices: impl Iterator<Item = &'a [T]> + Clone,
) -> Result<()> {
    labels.iter().enumerate().try_for_each(|(place, &label)| {
        out.put(label, slices.clone().flat_map(|slice| slice.chunks_exact(stride)).map(|run| run[place]))
    })
}
