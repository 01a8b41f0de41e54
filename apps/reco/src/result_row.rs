//! A reconstructed event as a row of table `results`, and the datasets that its columns become.

use std::fmt::Display;
use std::sync::LazyLock;

use spidercube::{Bytes, Column, ColumnType, Number, Record, Schema};
use spidercube_durable::{Dataset, Source};
use spidercube_events::RECO_VERSION;
use spidercube_tracking::{
    Detector, DutCrossing, RawEvent, RecoEvent, Remarks, Settings, TrackFit, V0, status,
};

use crate::input::Input;
use crate::raw_row::{Origin, RawRow};

/// A column's name, and the name and units of the dataset of its values. That has none if its name is empty.
type Label = (&'static str, &'static str, &'static str);

const PARAMETERS: [Label; 5] = [
    ("track_d0", "tracks/d0", "mm"),
    ("track_z0", "tracks/z0", "mm"),
    ("track_phi", "tracks/phi", "rad"),
    ("track_theta", "tracks/theta", "rad"),
    ("track_qop", "tracks/qop", "e/GeV"),
];
const PLANE_PARAMETERS: [Label; 5] = [
    ("track_x", "tracks/x", "mm"),
    ("track_y", "tracks/y", "mm"),
    ("track_tx", "tracks/tx", ""),
    ("track_ty", "tracks/ty", ""),
    ("track_qop", "tracks/qop", "e/GeV"),
];
/// In the order of [`DutCrossing::values`].
const DUT: [Label; 9] = [
    ("dut_x", "tracks/dut_x", "mm"),
    ("dut_y", "tracks/dut_y", "mm"),
    ("dut_z", "tracks/dut_z", "mm"),
    ("dut_u", "tracks/dut_u", "mm"),
    ("dut_v", "tracks/dut_v", "mm"),
    ("dut_sigma_u", "tracks/dut_sigma_u", "mm"),
    ("dut_sigma_v", "tracks/dut_sigma_v", "mm"),
    ("dut_residual_u", "tracks/dut_residual_u", "mm"),
    ("dut_residual_v", "tracks/dut_residual_v", "mm"),
];
const RESIDUALS: [Label; 4] = [
    ("residual_u", "track_hits/residual_u", "mm"),
    ("residual_v", "track_hits/residual_v", "mm"),
    ("residual_sigma_u", "track_hits/residual_sigma_u", "mm"),
    ("residual_sigma_v", "track_hits/residual_sigma_v", "mm"),
];
const BEAM: [Label; 3] =
    [("beam_x", "events/beam_x", "mm"), ("beam_y", "events/beam_y", "mm"), ("beam_z", "events/beam_z", "mm")];
const VERTEX: [Label; 3] =
    [("vertex_x", "vertices/x", "mm"), ("vertex_y", "vertices/y", "mm"), ("vertex_z", "vertices/z", "mm")];
const V0_POSITION: [Label; 3] = [("v0_x", "v0s/x", "mm"), ("v0_y", "v0s/y", "mm"), ("v0_z", "v0s/z", "mm")];
const V0_MOMENTUM: [Label; 3] =
    [("v0_px", "v0s/px", "GeV"), ("v0_py", "v0s/py", "GeV"), ("v0_pz", "v0s/pz", "GeV")];
const V0_DAUGHTERS: [[Label; 3]; 2] = [
    [
        ("v0_positive_px", "v0s/positive_px", "GeV"),
        ("v0_positive_py", "v0s/positive_py", "GeV"),
        ("v0_positive_pz", "v0s/positive_pz", "GeV"),
    ],
    [
        ("v0_negative_px", "v0s/negative_px", "GeV"),
        ("v0_negative_py", "v0s/negative_py", "GeV"),
        ("v0_negative_pz", "v0s/negative_pz", "GeV"),
    ],
];
/// Column `remarks` has an event's flags above this many bits of its status, so that one count gives both.
const STATUS_BITS: u32 = 8;

/// The status and flags in a value of the column that results are counted by.
pub(crate) fn unpacked(counted: i64) -> (u32, u32) {
    (counted as u32 % (1 << STATUS_BITS), (counted >> STATUS_BITS) as u32)
}

/// Which columns and datasets the results of a job have.
#[derive(Clone, Default)]
pub(crate) struct Format {
    /// Work that was begun in an earlier version is finished in it.
    pub version: i64,
    pub settings: Settings,
    /// Whether tracks have the parameters of planes.
    has_planes: bool,
    /// The layers that are devices under test.
    duts: Vec<u32>,
}

/// Makes the rows of a job.
#[derive(Clone)]
pub(crate) struct ResultRows {
    pub format: Format,
    pub input: Input,
}

/// One event's result, with what it came from.
#[derive(Clone, Copy)]
struct ResultRow<'a> {
    origin: Origin,
    file: u32,
    raw: &'a RawEvent,
    event: &'a RecoEvent,
}

trait Columns {
    fn number<T: Number>(&mut self, label: Label, value: T);
    fn list<T: Number>(&mut self, label: Label, values: impl Iterator<Item = T>);
    fn slice<T: Number>(&mut self, label: Label, values: &[T]);

    /// The names of the columns that follow, and of their datasets, end in this: a particle or a layer.
    fn end_names_in(&mut self, _: impl Display) {}

    /// Deals the values of each item out to one column each.
    fn each<T: Number, const N: usize>(
        &mut self,
        labels: [Label; N],
        items: impl Iterator<Item = [T; N]> + Clone,
    ) {
        for (place, label) in labels.into_iter().enumerate() {
            self.list(label, items.clone().map(|values| values[place]));
        }
    }

    fn fits<'a>(&mut self, has_planes: bool, fits: impl Iterator<Item = &'a TrackFit> + Clone) {
        self.each(
            if has_planes { PLANE_PARAMETERS } else { PARAMETERS },
            fits.clone().map(TrackFit::parameters),
        );
        if has_planes {
            self.list(
                ("track_z", "tracks/z", "mm"),
                fits.clone().flat_map(|fit| &fit.plane).map(|plane| plane.z),
            );
        }
        self.list(("track_cov", "", ""), fits.clone().flat_map(|fit| fit.covariance));
        self.list(("track_chi2", "tracks/chi2", ""), fits.clone().map(|fit| fit.chi2));
        self.list(("track_ndf", "tracks/ndf", ""), fits.clone().map(|fit| fit.ndf));
        self.list(("track_flags", "tracks/flags", ""), fits.map(|fit| fit.flags));
    }
}

impl ResultRow<'_> {
    /// The one list of the columns, which both encodes a row and describes the table.
    fn visit(self, format: &Format, pts: &mut Vec<f64>, out: &mut impl Columns) {
        let Self { origin, file, raw, event } = self;
        let (perigees, v0s) = (event.tracks.iter().map(|track| track.perigee), event.v0s.iter());
        pts.clear();
        pts.extend(perigees.clone().map(|perigee| perigee.pt()));
        let farthest =
            v0s.clone().max_by(|one, other| one.flight_significance.total_cmp(&other.flight_significance));
        let Remarks { status, flags, dropped_hits } = event.remarks;
        out.number(("position", "", ""), origin.position);
        out.number(("due_ns", "", ""), origin.due_ns);
        out.number(("status", "events/status", ""), status);
        out.number(("run", "events/run", ""), raw.run);
        out.number(("id", "events/id", ""), event.id);
        out.number(("file", "events/file", ""), file);
        out.number(
            ("nhits", if format.version > 1 { "events/hits" } else { "" }, ""),
            raw.hit_count() as u32,
        );
        out.number(("ntracks", "", ""), event.tracks.len() as u32);
        out.number(("nvertices", "", ""), event.vertices.len() as u32);
        out.number(("nv0s", "", ""), v0s.len() as u32);
        out.number(
            ("charge", "", ""),
            perigees.clone().map(|perigee| i32::from(perigee.charge())).sum::<i32>(),
        );
        out.number(("pt", "", ""), pts.iter().copied().fold(0.0, f64::max));
        out.number(("sum_pt", "", ""), pts.iter().sum::<f64>());
        out.number(("mass", "", ""), farthest.map_or(0.0, V0::mass));

        out.fits(format.has_planes, event.tracks.iter());
        out.slice(("track_pt", "tracks/pt", "GeV"), pts);
        out.list(("track_eta", "tracks/eta", ""), perigees.clone().map(|perigee| perigee.eta()));
        out.list(("track_charge", "tracks/charge", "e"), perigees.map(|perigee| perigee.charge()));
        out.slice(("track_hit_counts", "", ""), &event.hit_counts);
        out.slice(("hit_ids", "track_hits/hit_id", ""), &event.hit_ids);
        out.each(RESIDUALS, event.residuals.iter().copied());

        out.each(VERTEX, event.vertices.iter().map(|vertex| vertex.position));
        out.list(("vertex_cov", "", ""), event.vertices.iter().flat_map(|vertex| vertex.covariance));
        out.list(("vertex_tracks", "vertices/tracks", ""), event.vertices.iter().map(|vertex| vertex.tracks));
        out.list(("v0_mass", "v0s/mass", "GeV"), v0s.clone().map(V0::mass));
        out.each(V0_POSITION, v0s.clone().map(|v0| v0.position));
        out.each(V0_MOMENTUM, v0s.clone().map(V0::momentum));
        out.list(("v0_chi2", "v0s/chi2", ""), v0s.clone().map(|v0| v0.chi2));
        out.list(
            ("v0_flight_significance", "v0s/flight_significance", ""),
            v0s.clone().map(|v0| v0.flight_significance),
        );
        out.each(
            [("v0_positive_track", "", ""), ("v0_negative_track", "", "")],
            v0s.clone().map(|v0| v0.tracks),
        );
        if format.version == 1 {
            return;
        }

        out.number(("flags", "events/flags", ""), flags);
        out.number(("remarks", "", ""), status.min((1 << STATUS_BITS) - 1) | flags << STATUS_BITS);
        out.number(("dropped_hits", "events/dropped_hits", ""), dropped_hits);
        out.number(("hits_on_tracks", "events/hits_on_tracks", ""), event.hits_on_tracks);
        BEAM.into_iter().zip(event.beam).for_each(|(label, mm)| out.number(label, mm));
        out.list(("v0_mass_lambda", "v0s/mass_lambda", "GeV"), v0s.clone().map(V0::mass_lambda));
        out.list(("v0_mass_antilambda", "v0s/mass_antilambda", "GeV"), v0s.clone().map(V0::mass_antilambda));
        out.list(("v0_mass_photon", "v0s/mass_photon", "GeV"), v0s.clone().map(V0::mass_photon));
        for (side, labels) in V0_DAUGHTERS.into_iter().enumerate() {
            out.each(labels, v0s.clone().map(|v0| v0.momenta[side]));
        }
        if format.has_planes {
            let planes = event.tracks.iter().flat_map(|track| &track.plane);
            out.list(("track_direction", "tracks/direction", ""), planes.map(|plane| plane.direction));
        }
        for (place, layer) in format.duts.iter().enumerate() {
            let crossings = event.dut_crossings.iter().skip(place).step_by(format.duts.len());
            out.end_names_in(layer);
            out.each(DUT, crossings.clone().map(DutCrossing::values));
            out.list(
                ("dut_inside", "tracks/dut_inside", ""),
                crossings.clone().map(|own| i8::from(own.is_inside)),
            );
            out.list(
                ("dut_hit_id", "tracks/dut_hit_id", ""),
                crossings.map(|own| own.hit_id.map_or(-1, u64::cast_signed)),
            );
        }
        let others = format.settings.mass.others();
        for (place, species) in others.clone().enumerate() {
            let refits = event.refits.iter().skip(place).step_by(others.clone().count());
            out.end_names_in(species.name);
            out.fits(format.has_planes, refits.clone());
            out.list(("track_pt", "tracks/pt", "GeV"), refits.map(|fit| fit.perigee.pt()));
        }
    }
}

impl Columns for Vec<u8> {
    #[inline]
    fn number<T: Number>(&mut self, _: Label, value: T) {
        self.extend_from_slice(bytemuck::bytes_of(&value));
    }

    #[inline]
    fn list<T: Number>(&mut self, label: Label, values: impl Iterator<Item = T>) {
        self.number(label, 0_u32);
        let start = self.len();
        values.for_each(|value| self.number(label, value));
        let bytes = (self.len() - start) as u32;
        self[start - size_of::<u32>()..start].copy_from_slice(&bytes.to_le_bytes());
    }

    #[inline]
    fn slice<T: Number>(&mut self, label: Label, values: &[T]) {
        self.number(label, size_of_val(values) as u32);
        self.extend_from_slice(bytemuck::cast_slice(values));
    }
}

impl ResultRows {
    /// Encodes rows into one buffer, which they share.
    pub fn encode(&self, origins: &[Origin], events: &[RawEvent], results: &[RecoEvent]) -> Vec<Record> {
        let size = |event: &RecoEvent| {
            512 + 200 * (event.tracks.len() + event.refits.len() + event.v0s.len())
                + size_of_val(&event.hit_ids[..])
        };
        let (mut buffer, mut pts) = (Vec::with_capacity(results.iter().map(size).sum()), Vec::new());
        let span = |((&origin, raw), event): ((&Origin, _), _)| {
            let (start, file) = (buffer.len(), self.input.file_in_result(origin.position));
            ResultRow { origin, file, raw, event }.visit(&self.format, &mut pts, &mut buffer);
            start..buffer.len()
        };
        let spans: Vec<_> = origins.iter().zip(events).zip(results).map(span).collect();
        let buffer = Bytes::from(buffer);
        spans.into_iter().map(|span| Record(buffer.slice(span))).collect()
    }

    /// The result of an event that is set aside.
    pub fn stand_in(&self, row: &Record) -> Record {
        let (origin, event) = row.to::<RawRow>().split();
        let result = RecoEvent::failed(event.id, status::SET_ASIDE);
        self.encode(&[origin], &[event], &[result]).swap_remove(0)
    }
}

#[derive(Default)]
struct Description {
    schema: Schema,
    datasets: Vec<Dataset>,
    suffix: String,
}

impl Description {
    fn add(&mut self, (name, dataset, units): Label, kind: ColumnType) {
        let (values, suffix) = (Source::Values(self.schema.0.len()), &self.suffix);
        self.datasets.extend(
            (!dataset.is_empty()).then(|| Dataset::new(&format!("{dataset}{suffix}"), units, values)),
        );
        self.schema.0.push(Column::new(format!("{name}{suffix}"), kind));
    }
}

impl Columns for Description {
    fn end_names_in(&mut self, suffix: impl Display) {
        self.suffix = format!("_{suffix}");
    }

    fn number<T: Number>(&mut self, label: Label, _: T) {
        self.add(label, ColumnType::Scalar(T::SCALAR));
    }

    fn list<T: Number>(&mut self, label: Label, _: impl Iterator<Item = T>) {
        self.add(label, ColumnType::Array(T::SCALAR));
    }

    fn slice<T: Number>(&mut self, label: Label, _: &[T]) {
        self.add(label, ColumnType::Array(T::SCALAR));
    }
}

/// The columns of tables `results` and `copies` with one mass hypothesis and no planes. See `docs/reconstruction-reference.md`.
pub fn result_columns() -> &'static Schema {
    static COLUMNS: LazyLock<Schema> =
        LazyLock::new(|| Format { version: RECO_VERSION, ..Format::default() }.columns());
    &COLUMNS
}

impl Format {
    pub fn new(version: i64, settings: Settings, detector: &Detector) -> Self {
        Self { version, settings, has_planes: detector.has_planes(), duts: detector.duts() }
    }

    fn describe(&self) -> Description {
        let (raw, event, mut description) =
            (&RawEvent::default(), &RecoEvent::default(), Description::default());
        ResultRow { origin: Origin::default(), file: 0, raw, event }.visit(
            self,
            &mut Vec::new(),
            &mut description,
        );
        description
    }

    pub fn columns(&self) -> Schema {
        self.describe().schema
    }

    /// The column by which results are counted: see [`unpacked`].
    pub fn counted(&self) -> &'static str {
        if self.version == 1 { "status" } else { "remarks" }
    }

    /// The columns that are added up: all hits, those on tracks, and those that were dropped.
    pub fn added_up(&self) -> &'static [&'static str] {
        if self.version == 1 { &[] } else { &["nhits", "hits_on_tracks", "dropped_hits"] }
    }

    pub fn datasets(&self) -> Vec<Dataset> {
        let Description { schema, mut datasets, .. } = self.describe();
        let column = |name: &str| schema.find(name).expect("the row has it");
        datasets.retain(|dataset| {
            self.settings.residuals || RESIDUALS.iter().all(|label| label.1 != dataset.name)
        });
        let others = self.settings.mass.others().filter(|_| self.version > 1);
        for suffix in [String::new()].into_iter().chain(others.map(|species| format!("_{}", species.name))) {
            let matrix = Source::Matrix(column(&format!("track_cov{suffix}")), 15);
            datasets.push(Dataset::new(
                &format!("tracks/cov{suffix}"),
                "products of the parameters' units",
                matrix,
            ));
        }
        let groups =
            [("tracks", "track", "track_chi2"), ("vertices", "vertex", "vertex_x"), ("v0s", "v0", "v0_mass")];
        for (group, one, counted) in groups.map(|(group, one, counted)| (group, one, column(counted))) {
            datasets.extend([
                Dataset::new(&format!("events/{one}_offsets"), "", Source::Offsets(counted)),
                Dataset::new(&format!("{group}/event"), "", Source::Repeated(column("id"), counted)),
                Dataset::new(&format!("{group}/event_index"), "", Source::RowNumbers(counted)),
            ]);
        }
        datasets.extend([
            Dataset::new("tracks/hit_offsets", "", Source::RunningSum(column("track_hit_counts"))),
            Dataset::new("vertices/cov", "mm^2", Source::Matrix(column("vertex_cov"), 6)),
            Dataset::new(
                "v0s/positive_track",
                "",
                Source::Indices(column("v0_positive_track"), column("track_chi2")),
            ),
            Dataset::new(
                "v0s/negative_track",
                "",
                Source::Indices(column("v0_negative_track"), column("track_chi2")),
            ),
        ]);
        datasets
    }
}
