//! Reconstructed events as flat arrays with a result file's names.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use spidercube_python::to_array;
use spidercube_tracking::{Detector, DutCrossing, Hypotheses, RecoEvent, TrackFit, V0, event_flags, status};

#[pyfunction]
pub fn describe_status(status: u32) -> &'static str {
    status::describe(status)
}

/// Each of `events/flags`, with words that fit after "events".
#[pyfunction]
pub fn event_flag_meanings() -> Vec<(u32, &'static str)> {
    event_flags::ALL.map(|(flag, _, words)| (flag, words)).into()
}

pub fn offsets(lengths: impl IntoIterator<Item = usize>) -> Vec<i64> {
    let ends = lengths.into_iter().scan(0, |end, length| {
        *end += length as i64;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

pub fn datasets<'py>(
    py: Python<'py>,
    detector: &Detector,
    mass: Hypotheses,
    events: &[RecoEvent],
    hits: &[usize],
) -> PyResult<Bound<'py, PyDict>> {
    let (datasets, each) = (PyDict::new(py), || events.iter());
    macro_rules! put {
        ($($name:literal = $values:expr),* $(,)?) => {
            $(datasets.set_item(format!($name), to_array(py, &Vec::from_iter($values))?)?;)*
        };
    }
    let (tracks, vertices) =
        (|| each().flat_map(|event| &event.tracks), || each().flat_map(|event| &event.vertices));
    let v0s = || each().flat_map(|event| &event.v0s);
    put! {
        "events/id" = each().map(|event| event.id),
        "events/status" = each().map(|event| event.remarks.status),
        "events/flags" = each().map(|event| event.remarks.flags),
        "events/hits" = hits.iter().map(|&count| count as u32),
        "events/dropped_hits" = each().map(|event| event.remarks.dropped_hits),
        "events/hits_on_tracks" = each().map(|event| event.hits_on_tracks),
        "events/track_offsets" = offsets(each().map(|event| event.tracks.len())),
        "events/vertex_offsets" = offsets(each().map(|event| event.vertices.len())),
        "events/v0_offsets" = offsets(each().map(|event| event.v0s.len())),
        "tracks/eta" = tracks().map(|track| track.perigee.eta()),
        "tracks/charge" = tracks().map(|track| track.perigee.charge()),
        "tracks/hit_offsets" = offsets(each().flat_map(|event| &event.hit_counts).map(|&count| count as usize)),
        "track_hits/hit_id" = each().flat_map(|event| &event.hit_ids).copied(),
        "vertices/cov" = vertices().flat_map(|vertex| vertex.covariance),
        "vertices/tracks" = vertices().map(|vertex| vertex.tracks),
        "v0s/mass" = v0s().map(V0::mass),
        "v0s/mass_lambda" = v0s().map(V0::mass_lambda),
        "v0s/mass_antilambda" = v0s().map(V0::mass_antilambda),
        "v0s/mass_photon" = v0s().map(V0::mass_photon),
        "v0s/chi2" = v0s().map(|v0| v0.chi2),
        "v0s/flight_significance" = v0s().map(|v0| v0.flight_significance),
        "v0s/positive_track" = v0s().map(|v0| v0.tracks[0]),
        "v0s/negative_track" = v0s().map(|v0| v0.tracks[1]),
    }
    for (at, axis) in ["x", "y", "z"].into_iter().enumerate() {
        put! {
            "events/beam_{axis}" = each().map(|event| event.beam[at]),
            "vertices/{axis}" = vertices().map(|vertex| vertex.position[at]),
            "v0s/{axis}" = v0s().map(|v0| v0.position[at]),
            "v0s/p{axis}" = v0s().map(|v0| v0.momentum()[at]),
            "v0s/positive_p{axis}" = v0s().map(|v0| v0.momenta[0][at]),
            "v0s/negative_p{axis}" = v0s().map(|v0| v0.momenta[1][at]),
        }
    }
    let duts = detector.duts();
    for (place, layer) in duts.iter().enumerate() {
        let crossings = || each().flat_map(|event| &event.dut_crossings).skip(place).step_by(duts.len());
        for (at, name) in DutCrossing::NAMES.into_iter().enumerate() {
            put! { "tracks/dut_{name}_{layer}" = crossings().map(|own| own.values()[at]) }
        }
        put! {
            "tracks/dut_inside_{layer}" = crossings().map(|own| i8::from(own.is_inside)),
            "tracks/dut_hit_id_{layer}" = crossings().map(|own| own.hit_id.map_or(-1, u64::cast_signed)),
        }
    }
    let mut names = ["d0", "z0", "phi", "theta", "qop"];
    if detector.has_planes() {
        names = ["x", "y", "tx", "ty", "qop"];
        put! { "tracks/direction" = tracks().flat_map(|track| &track.plane).map(|plane| plane.direction) }
    }
    let refits = mass.others().enumerate().map(|(place, species)| {
        let all = each().flat_map(|event| &event.refits);
        (format!("_{}", species.name), Vec::from_iter(all.skip(place).step_by(mass.others().count())))
    });
    for (suffix, fits) in [(String::new(), Vec::<&TrackFit>::from_iter(tracks()))].into_iter().chain(refits) {
        for (at, name) in names.into_iter().enumerate() {
            put! { "tracks/{name}{suffix}" = fits.iter().map(|fit| fit.parameters()[at]) }
        }
        if detector.has_planes() {
            put! { "tracks/z{suffix}" = fits.iter().flat_map(|fit| &fit.plane).map(|plane| plane.z) }
        }
        put! {
            "tracks/cov{suffix}" = fits.iter().flat_map(|fit| fit.covariance),
            "tracks/chi2{suffix}" = fits.iter().map(|fit| fit.chi2),
            "tracks/ndf{suffix}" = fits.iter().map(|fit| fit.ndf),
            "tracks/flags{suffix}" = fits.iter().map(|fit| fit.flags),
            "tracks/pt{suffix}" = fits.iter().map(|fit| fit.perigee.pt()),
        }
    }
    Ok(datasets)
}
