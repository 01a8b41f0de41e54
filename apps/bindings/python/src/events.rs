//! Raw events from arrays.

use std::ops::Range;
use std::path::PathBuf;

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use spidercube_events::{Error, Provenance, RawContent, RawWriter};
use spidercube_tracker_arrays::{Hits, ranges};
use spidercube_tracking::{Detector, RawEvent};

use crate::columns::column;
use crate::truth::Truth;

/// The columns of a raw file. The package has given each its type, and left out the absent ones.
pub struct Events {
    event_ids: Vec<u64>,
    runs: Vec<u64>,
    /// The hits of each event.
    pub ranges: Vec<Range<usize>>,
    ids: Vec<u64>,
    layers: Vec<u32>,
    modules: Vec<u32>,
    positions: [Vec<f64>; 3],
    errors: [Vec<f32>; 2],
}

impl Events {
    pub fn new(columns: &Bound<'_, PyDict>, detector: &Detector) -> PyResult<Self> {
        let mut events = Self {
            event_ids: column(columns, "event_id")?,
            runs: column(columns, "run")?,
            ranges: Vec::new(),
            ids: column(columns, "id")?,
            layers: column(columns, "layer")?,
            modules: column(columns, "module")?,
            positions: [column(columns, "x")?, column(columns, "y")?, column(columns, "z")?],
            errors: [column(columns, "sigma_u")?, column(columns, "sigma_v")?],
        };
        let offsets = column(columns, "hit_offsets")?;
        events.ranges =
            (events.hits().count(detector).and_then(|count| ranges("hit_offsets", &offsets, count)))
                .map_err(PyValueError::new_err)?;
        let count = events.ranges.len();
        for (name, length) in [("event_id", events.event_ids.len()), ("run", events.runs.len())] {
            if ![0, count].contains(&length) {
                return Err(PyValueError::new_err(format!(
                    "`{name}` has {length} entries for {count} events"
                )));
            }
        }
        Ok(events)
    }

    fn hits(&self) -> Hits<'_> {
        Hits {
            ids: &self.ids,
            layers: &self.layers,
            modules: &self.modules,
            positions: self.positions.each_ref().map(Vec::as_slice),
            errors: self.errors.each_ref().map(Vec::as_slice),
        }
    }

    pub fn id(&self, at: usize) -> u64 {
        self.event_ids.get(at).map_or(at as u64, |&id| id)
    }

    pub fn iter(&self) -> impl Iterator<Item = RawEvent> {
        self.ranges.iter().enumerate().map(|(at, hits)| RawEvent {
            id: self.id(at),
            run: self.runs.get(at).map_or(0, |&run| run),
            ..self.hits().event(hits.clone())
        })
    }
}

#[pyfunction]
pub fn write_raw(
    path: PathBuf,
    detector: PathBuf,
    tesla: Option<f64>,
    columns: &Bound<'_, PyDict>,
    truth: Option<&Bound<'_, PyDict>>,
    force: bool,
) -> PyResult<()> {
    let detector = spidercube_tracker_arrays::detector(&detector, tesla).map_err(PyValueError::new_err)?;
    let (py, events) = (columns.py(), Events::new(columns, &detector)?);
    let truth = truth.map(Truth::new).transpose()?;
    let errors = events.errors.iter().any(|axis| !axis.is_empty());
    let content = RawContent { errors, truth: truth.is_some() };
    let unwritten = |error: Error| PyOSError::new_err(error.to_string());
    py.detach(|| {
        if !force && path.is_file() {
            return Err(unwritten(Error::input(&path, "the output exists; give force=True to replace it")));
        }
        let provenance = Provenance::of_this_process(&[]);
        let mut writer =
            RawWriter::create(&path, force, &provenance, &detector, content).map_err(unwritten)?;
        for (at, event) in events.iter().enumerate() {
            let particles = truth.as_ref().map(|truth| truth.particles(at, events.ranges[at].clone()));
            let refused = |cause| PyValueError::new_err(format!("event {}: {cause}", event.id));
            let particles = particles.transpose().map_err(refused)?.unwrap_or_default();
            writer.append(&event, &particles).map_err(unwritten)?;
        }
        writer.finish().map(drop).map_err(unwritten)
    })
}
