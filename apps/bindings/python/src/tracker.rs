//! Finding and fitting.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use spidercube_python::to_array;
use spidercube_tracker_arrays::{ranges, with_default_floats};
use spidercube_tracking::{Detector, RawEvent, RecoEvent, status};

use crate::columns::column;
use crate::events::Events;
use crate::results::{datasets, offsets};

#[pyclass(frozen, module = "spidercube._native")]
pub struct Tracker(spidercube_tracker_arrays::Tracker);

#[pymethods]
impl Tracker {
    #[new]
    fn new(detector: PathBuf, mass: &str, tesla: Option<f64>, beam: Option<[f64; 3]>) -> PyResult<Self> {
        let detector = spidercube_tracker_arrays::detector(&detector, tesla);
        let tracker = detector.and_then(|detector| spidercube_tracker_arrays::Tracker::new(&detector, mass));
        let tracker = match beam {
            Some(centre) => tracker.and_then(|tracker| tracker.with_beam(centre)),
            None => tracker,
        };
        tracker.map(Self).map_err(PyValueError::new_err)
    }

    /// What is odd about its detector, unless that is the built-in one of this name.
    fn warnings(&self, name: PathBuf) -> Vec<String> {
        let is_built_in = name.to_str().and_then(Detector::built_in_text).is_some();
        if is_built_in { Vec::new() } else { with_default_floats(|| self.0.detector().warnings()) }
    }

    fn with_beam_of(&self, columns: &Bound<'_, PyDict>) -> PyResult<Self> {
        let events = Events::new(columns, self.0.detector())?;
        Ok(Self(columns.py().detach(|| self.0.with_beam_of(&events.iter().collect::<Vec<_>>()))))
    }

    fn reconstruct<'py>(&self, columns: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let (py, events) = (columns.py(), Events::new(columns, self.0.detector())?);
        self.datasets(py, &events, &py.detach(|| self.0.reconstruct(&events.iter().collect::<Vec<_>>())))
    }

    /// Gives the places of the tracks' hits in the columns, and the offsets of each track among them.
    fn find<'py>(&self, columns: &Bound<'py, PyDict>) -> PyResult<[Bound<'py, PyAny>; 2]> {
        let (py, events) = (columns.py(), Events::new(columns, self.0.detector())?);
        let found = py.detach(|| self.0.find(&events.iter().collect::<Vec<_>>()));
        let (mut places, mut lengths) = (Vec::new(), Vec::new());
        for (at, (lists, hits)) in found.into_iter().zip(&events.ranges).enumerate() {
            let refuse = |why| {
                let number = events.id(at);
                PyValueError::new_err(format!("event {number} is one of those {}", status::describe(why)))
            };
            for list in lists.map_err(refuse)? {
                places.extend(list.iter().map(|&hit| hits.start as i64 + i64::from(hit)));
                lengths.push(list.len());
            }
        }
        Ok([to_array(py, &places)?, to_array(py, &offsets(lengths))?])
    }

    /// The lists are in the columns `list_hits` and `list_offsets`, as `find` gives them.
    fn fit<'py>(&self, columns: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let (py, events) = (columns.py(), Events::new(columns, self.0.detector())?);
        let mut raw: Vec<RawEvent> = events.iter().collect();
        let numbers =
            deal_lists(&events, &mut raw, &column(columns, "list_hits")?, &column(columns, "list_offsets")?);
        let numbers = numbers.map_err(PyValueError::new_err)?;
        let (results, sources): (Vec<RecoEvent>, Vec<Vec<usize>>) =
            py.detach(|| self.0.fit(&raw)).into_iter().unzip();
        let lists =
            sources.iter().zip(&numbers).flat_map(|(own, numbers)| own.iter().map(|&list| numbers[list]));
        let datasets = self.datasets(py, &events, &results)?;
        datasets.set_item("tracks/list", to_array(py, &lists.collect::<Vec<i64>>())?)?;
        Ok(datasets)
    }
}

impl Tracker {
    fn datasets<'py>(
        &self,
        py: Python<'py>,
        events: &Events,
        results: &[RecoEvent],
    ) -> PyResult<Bound<'py, PyDict>> {
        let hits = Vec::from_iter(events.ranges.iter().map(ExactSizeIterator::len));
        with_default_floats(|| datasets(py, self.0.detector(), self.0.mass(), results, &hits))
    }
}

/// Gives each list to the event of its hits, and says which lists each event got.
fn deal_lists(
    events: &Events,
    raw: &mut [RawEvent],
    places: &[i64],
    offsets: &[i64],
) -> Result<Vec<Vec<i64>>, String> {
    let mut numbers = vec![Vec::new(); raw.len()];
    for (number, list) in ranges("offsets", offsets, places.len())?.into_iter().enumerate() {
        let list = &places[list];
        let Some(&first) = list.first() else { continue };
        let event = events.ranges.partition_point(|hits| hits.end as i64 <= first);
        let hits =
            events.ranges.get(event).filter(|hits| list.iter().all(|&hit| hits.contains(&(hit as usize))));
        let hits = hits.ok_or_else(|| {
            format!("list {number} names a hit that does not exist, or hits of several events")
        })?;
        raw[event].true_hits.extend(list.iter().map(|&hit| (hit as usize - hits.start) as u32));
        raw[event].true_hit_counts.push(list.len() as u32);
        numbers[event].push(number as i64);
    }
    Ok(numbers)
}
