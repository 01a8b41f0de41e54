//! A reconstructed event as a row of table `results`, and the datasets that its columns become.

use std::sync::LazyLock;

use spidercube::{Bytes, Column, ColumnType, Number, Record, Schema};
use spidercube_durable::{Dataset, Source};
use spidercube_tracking::{RawEvent, RecoEvent, status};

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
const RESIDUALS: [Label; 4] = [
    ("residual_u", "track_hits/residual_u", "mm"),
    ("residual_v", "track_hits/residual_v", "mm"),
    ("residual_sigma_u", "track_hits/residual_sigma_u", "mm"),
    ("residual_sigma_v", "track_hits/residual_sigma_v", "mm"),
];
const VERTEX: [Label; 3] =
    [("vertex_x", "vertices/x", "mm"), ("vertex_y", "vertices/y", "mm"), ("vertex_z", "vertices/z", "mm")];
const V0: [Label; RecoEvent::V0_VALUES] = [
    ("v0_mass", "v0s/mass", "GeV"),
    ("v0_x", "v0s/x", "mm"),
    ("v0_y", "v0s/y", "mm"),
    ("v0_z", "v0s/z", "mm"),
    ("v0_px", "v0s/px", "GeV"),
    ("v0_py", "v0s/py", "GeV"),
    ("v0_pz", "v0s/pz", "GeV"),
    ("v0_chi2", "v0s/chi2", ""),
    ("v0_flight_significance", "v0s/flight_significance", ""),
];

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

    /// Deals the first values of each run of `stride` out to one column each.
    fn interleaved<T: Number>(&mut self, labels: &[Label], stride: usize, values: &[T]) {
        for (place, &label) in labels.iter().enumerate() {
            self.list(label, values.chunks_exact(stride).map(|run| run[place]));
        }
    }
}

impl ResultRow<'_> {
    /// The one list of the columns, which both encodes a row and describes the table.
    fn visit(self, pts: &mut Vec<f64>, out: &mut impl Columns) {
        let Self { origin, file, raw, event } = self;
        pts.clear();
        pts.extend(event.perigees().map(|perigee| perigee.pt()));
        let v0s = event.v0s.as_chunks::<{ RecoEvent::V0_VALUES }>().0;
        let farthest = v0s.iter().max_by(|[.., one], [.., other]| one.total_cmp(other));
        out.number(("position", "", ""), origin.position);
        out.number(("due_ns", "", ""), origin.due_ns);
        out.number(("status", "events/status", ""), event.status);
        out.number(("run", "events/run", ""), raw.run);
        out.number(("id", "events/id", ""), event.id);
        out.number(("file", "events/file", ""), file);
        out.number(("nhits", "", ""), raw.hit_count() as u32);
        out.number(("ntracks", "", ""), event.track_count() as u32);
        out.number(("nvertices", "", ""), event.vertex_track_counts.len() as u32);
        out.number(("nv0s", "", ""), v0s.len() as u32);
        out.number(
            ("charge", "", ""),
            event.perigees().map(|perigee| i32::from(perigee.charge())).sum::<i32>(),
        );
        out.number(("pt", "", ""), pts.iter().copied().fold(0.0, f64::max));
        out.number(("sum_pt", "", ""), pts.iter().sum::<f64>());
        out.number(("mass", "", ""), farthest.map_or(0.0, |[mass, ..]| *mass));

        out.interleaved(&PARAMETERS, PARAMETERS.len(), &event.parameters);
        out.slice(("track_cov", "", ""), &event.covariances);
        out.slice(("track_chi2", "tracks/chi2", ""), &event.chi2);
        out.slice(("track_ndf", "tracks/ndf", ""), &event.ndf);
        out.slice(("track_flags", "tracks/flags", ""), &event.flags);
        out.slice(("track_pt", "tracks/pt", "GeV"), pts);
        out.list(("track_eta", "tracks/eta", ""), event.perigees().map(|perigee| perigee.eta()));
        out.list(("track_charge", "tracks/charge", "e"), event.perigees().map(|perigee| perigee.charge()));
        out.slice(("track_hit_counts", "", ""), &event.hit_counts);
        out.slice(("hit_ids", "track_hits/hit_id", ""), &event.hit_ids);
        out.interleaved(&RESIDUALS, RESIDUALS.len(), &event.residuals);

        out.interleaved(&VERTEX, RecoEvent::VERTEX_VALUES, &event.vertices);
        let vertices = event.vertices.chunks_exact(RecoEvent::VERTEX_VALUES);
        out.list(("vertex_cov", "", ""), vertices.flat_map(|vertex| &vertex[VERTEX.len()..]).copied());
        out.slice(("vertex_tracks", "vertices/tracks", ""), &event.vertex_track_counts);
        out.interleaved(&V0, V0.len(), &event.v0s);
        out.interleaved(&[("v0_positive_track", "", ""), ("v0_negative_track", "", "")], 2, &event.v0_tracks);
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

pub(crate) fn result_rows(
    input: &Input,
    origins: &[Origin],
    events: &[RawEvent],
    results: &[RecoEvent],
) -> Vec<Record> {
    let rows = origins.iter().zip(events).zip(results);
    encode(rows.map(|((&origin, raw), event)| ResultRow {
        origin,
        file: input.file_in_result(origin.position),
        raw,
        event,
    }))
}

/// The result of an event that is set aside.
pub(crate) fn stand_in(input: &Input, row: &Record) -> Record {
    let (origin, event) = row.to::<RawRow>().split();
    let result = RecoEvent { id: event.id, status: status::SET_ASIDE, ..RecoEvent::default() };
    result_rows(input, &[origin], &[event], &[result]).swap_remove(0)
}

/// Encodes rows into one buffer, which they share.
fn encode<'a>(rows: impl Iterator<Item = ResultRow<'a>> + Clone) -> Vec<Record> {
    let size = |ResultRow { event, .. }| 512 + 200 * event.track_count() + size_of_val(&event.hit_ids[..]);
    let (mut buffer, mut pts) = (Vec::with_capacity(rows.clone().map(size).sum()), Vec::new());
    let mut span = |row: ResultRow<'_>| {
        let start = buffer.len();
        row.visit(&mut pts, &mut buffer);
        start..buffer.len()
    };
    let spans: Vec<_> = rows.map(&mut span).collect();
    let buffer = Bytes::from(buffer);
    spans.into_iter().map(|span| Record(buffer.slice(span))).collect()
}

#[derive(Default)]
struct Description {
    schema: Schema,
    datasets: Vec<Dataset>,
}

impl Description {
    fn add(&mut self, (name, dataset, units): Label, kind: ColumnType) {
        self.datasets.extend(
            (!dataset.is_empty()).then(|| Dataset::new(dataset, units, Source::Values(self.schema.0.len()))),
        );
        self.schema.0.push(Column::new(name, kind));
    }
}

impl Columns for Description {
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

static DESCRIPTION: LazyLock<Description> = LazyLock::new(|| {
    let mut description = Description::default();
    let row = ResultRow {
        origin: Origin::default(),
        file: 0,
        raw: &RawEvent::default(),
        event: &RecoEvent::default(),
    };
    row.visit(&mut Vec::new(), &mut description);
    description
});

/// The columns of tables `results` and `copies`. `docs/online.md` describes them.
pub fn result_columns() -> &'static Schema {
    &DESCRIPTION.schema
}

pub(crate) fn column(name: &str) -> usize {
    result_columns().find(name).expect("the row has it")
}

pub(crate) fn datasets(has_residuals: bool) -> Vec<Dataset> {
    let mut datasets = DESCRIPTION.datasets.clone();
    datasets.retain(|dataset| has_residuals || RESIDUALS.iter().all(|label| label.1 != dataset.name));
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
        Dataset::new(
            "tracks/cov",
            "products of the parameters' units",
            Source::Matrix(column("track_cov"), 15),
        ),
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
