//! Reconstructed events as flat arrays, which the package gives a result file's names.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use spidercube_python::to_array;
use spidercube_tracking::{RecoEvent, status};

#[pyfunction]
pub fn describe_status(status: u32) -> &'static str {
    status::describe(status)
}

pub fn offsets(lengths: impl IntoIterator<Item = usize>) -> Vec<i64> {
    let ends = lengths.into_iter().scan(0, |end, length| {
        *end += length as i64;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

pub fn datasets<'py>(py: Python<'py>, events: &[RecoEvent]) -> PyResult<Bound<'py, PyDict>> {
    let (datasets, each) = (PyDict::new(py), || events.iter());
    macro_rules! put {
        ($($name:literal = $values:expr),* $(,)?) => {
            $(datasets.set_item($name, to_array(py, &Vec::from_iter($values))?)?;)*
        };
    }
    macro_rules! joined {
        ($field:ident) => {
            each().flat_map(|event| event.$field.iter().copied())
        };
    }
    let perigees = || each().flat_map(RecoEvent::perigees);
    put! {
        "events/id" = each().map(|event| event.id),
        "events/status" = each().map(|event| event.status),
        "events/track_offsets" = offsets(each().map(RecoEvent::track_count)),
        "events/vertex_offsets" = offsets(each().map(|event| event.vertex_track_counts.len())),
        "events/v0_offsets" = offsets(each().map(|event| event.v0_tracks.len() / 2)),
        "tracks/parameters" = joined!(parameters),
        "tracks/cov" = joined!(covariances),
        "tracks/chi2" = joined!(chi2),
        "tracks/ndf" = joined!(ndf),
        "tracks/flags" = joined!(flags),
        "tracks/pt" = perigees().map(|perigee| perigee.pt()),
        "tracks/eta" = perigees().map(|perigee| perigee.eta()),
        "tracks/charge" = perigees().map(|perigee| perigee.charge()),
        "tracks/hit_offsets" = offsets(joined!(hit_counts).map(|count| count as usize)),
        "track_hits/hit_id" = joined!(hit_ids),
        "vertices/values" = joined!(vertices),
        "vertices/tracks" = joined!(vertex_track_counts),
        "v0s/values" = joined!(v0s),
        "v0s/tracks" = joined!(v0_tracks),
    }
    Ok(datasets)
}
