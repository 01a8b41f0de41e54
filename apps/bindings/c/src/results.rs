//! Results as C reads them. Each thread keeps its latest, so the caller frees nothing.

use std::cell::RefCell;

use spidercube_tracking::{Perigee, RecoEvent, status};

use crate::arguments::spc_hit_lists;

/// A track at its perigee to the z axis, with the columns of a result file.
#[repr(C)]
pub struct spc_track {
    d0: f64,
    z0: f64,
    phi: f64,
    theta: f64,
    qop: f64,
    /// The lower triangle of those five's covariance, row by row.
    cov: [f64; 15],
    pt: f64,
    eta: f64,
    chi2: f64,
    ndf: i32,
    charge: i32,
    /// 0 for a sound fit.
    flags: u32,
    /// Which of the hit lists it was fitted to. A list with too few hits gives no track.
    list: usize,
    /// Its hits without outliers, inside out, as places in the arrays of `spc_hits`.
    hits: *const u64,
    hit_count: usize,
}

/// A primary vertex.
#[repr(C)]
pub struct spc_vertex {
    x: f64,
    y: f64,
    z: f64,
    /// The lower triangle of their covariance.
    cov: [f64; 6],
}

/// A displaced pair of opposite charges, as two pions.
#[repr(C)]
pub struct spc_v0 {
    mass: f64,
    x: f64,
    y: f64,
    z: f64,
    px: f64,
    py: f64,
    pz: f64,
    chi2: f64,
    flight_significance: f64,
    /// Places among the event's tracks.
    positive_track: u32,
    negative_track: u32,
}

/// The tracks and vertices of one event.
#[repr(C)]
pub struct spc_event {
    tracks: *const spc_track,
    track_count: usize,
    vertices: *const spc_vertex,
    vertex_count: usize,
    v0s: *const spc_v0,
    v0_count: usize,
}

#[derive(Default)]
struct Kept {
    result: RecoEvent,
    tracks: Vec<spc_track>,
    vertices: Vec<spc_vertex>,
    v0s: Vec<spc_v0>,
}

thread_local! {
    static LISTS: RefCell<(Vec<i64>, Vec<u32>)> = RefCell::default();
    static EVENT: RefCell<Kept> = RefCell::default();
}

pub(crate) fn keep_lists(lists: &[Vec<u32>]) -> spc_hit_lists {
    LISTS.with_borrow_mut(|(offsets, hits)| {
        (*offsets, *hits) = (vec![0], Vec::new());
        for list in lists {
            hits.extend(list);
            offsets.push(hits.len() as i64);
        }
        spc_hit_lists { count: lists.len(), offsets: offsets.as_ptr(), hits: hits.as_ptr() }
    })
}

/// Gives the status of an event that failed.
pub(crate) fn keep_event(
    result: RecoEvent,
    lists: impl IntoIterator<Item = usize>,
) -> Result<spc_event, u32> {
    if result.status != status::OK {
        return Err(result.status);
    }
    EVENT.with_borrow_mut(|kept| {
        kept.result = result;
        let Kept { result, tracks, vertices, v0s } = kept;
        let each = result.perigees().zip(result.track_hits()).zip(lists).enumerate();
        *tracks = each.map(|(at, ((perigee, hits), list))| track(result, at, perigee, hits, list)).collect();
        let vertex = |&[x, y, z, cov @ ..]: &[f64; RecoEvent::VERTEX_VALUES]| spc_vertex { x, y, z, cov };
        *vertices = result.vertices.as_chunks().0.iter().map(vertex).collect();
        *v0s = result.v0s.as_chunks().0.iter().zip(result.v0_tracks.as_chunks().0).map(v0).collect();
        Ok(spc_event {
            tracks: tracks.as_ptr(),
            track_count: tracks.len(),
            vertices: vertices.as_ptr(),
            vertex_count: vertices.len(),
            v0s: v0s.as_ptr(),
            v0_count: v0s.len(),
        })
    })
}

fn track(event: &RecoEvent, at: usize, perigee: Perigee, hits: &[u64], list: usize) -> spc_track {
    spc_track {
        d0: perigee.d0,
        z0: perigee.z0,
        phi: perigee.phi,
        theta: perigee.theta,
        qop: perigee.qop,
        cov: event.covariances.as_chunks().0[at],
        pt: perigee.pt(),
        eta: perigee.eta(),
        chi2: event.chi2[at],
        ndf: event.ndf[at],
        charge: perigee.charge().into(),
        flags: event.flags[at],
        list,
        hits: hits.as_ptr(),
        hit_count: hits.len(),
    }
}

fn v0((values, tracks): (&[f64; RecoEvent::V0_VALUES], &[u32; 2])) -> spc_v0 {
    let ([mass, x, y, z, px, py, pz, chi2, flight_significance], [positive_track, negative_track]) =
        (*values, *tracks);
    spc_v0 { mass, x, y, z, px, py, pz, chi2, flight_significance, positive_track, negative_track }
}
