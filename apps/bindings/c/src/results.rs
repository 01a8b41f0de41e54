//! Results as C reads them. Each thread keeps its latest, so the caller frees nothing.

use std::cell::RefCell;

use spidercube_tracking::{DutCrossing, PlaneState, RecoEvent, TrackFit, V0, Vertex, status};

use crate::arguments::spc_hit_lists;

/// A track, with the columns of a result file.
#[repr(C)]
pub struct spc_track {
    d0: f64,
    z0: f64,
    phi: f64,
    theta: f64,
    qop: f64,
    /// The lower triangle of those five's covariance, row by row. Among planes it is that of x, y, tx, ty and qop.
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
    /// Its hits without outliers, along its flight, as places in the arrays of `spc_hits`.
    hits: *const u64,
    hit_count: usize,
    /// Among planes: the track at `z`. The perigee above is that of its tangent there.
    x: f64,
    y: f64,
    tx: f64,
    ty: f64,
    z: f64,
    /// +1 or -1 for a flight towards greater or smaller z; 0 in a detector without planes.
    direction: i32,
}

/// Where a track crosses the plane of a device under test.
#[repr(C)]
pub struct spc_dut_crossing {
    x: f64,
    y: f64,
    z: f64,
    /// The same along the plane's axes, and the errors of that.
    u: f64,
    v: f64,
    sigma_u: f64,
    sigma_v: f64,
    /// The nearest hit less the track; NaN without a hit.
    residual_u: f64,
    residual_v: f64,
    /// That hit's place in the arrays of `spc_hits`, or -1.
    hit: i64,
    /// 1 if the device covers the point.
    inside: i32,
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

/// A displaced pair of opposite charges.
#[repr(C)]
pub struct spc_v0 {
    /// As two pions.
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
    /// As p and pi-, as pi+ and anti-p, and as e+ and e-.
    mass_lambda: f64,
    mass_antilambda: f64,
    mass_photon: f64,
    /// The daughters' momenta at the vertex.
    positive_p: [f64; 3],
    negative_p: [f64; 3],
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
    /// For each track in turn, its fit as each further particle that the tracker was given, lightest first.
    /// The hits are those of the first fit.
    refits: *const spc_track,
    refit_count: usize,
    /// The centre of the beam that its vertices rest on.
    beam: [f64; 3],
    /// 0 unless something was left out, as in a result's `events/flags`.
    flags: u32,
    /// How many of its hits were stray or repeated.
    dropped_hits: u32,
    /// For each track in turn, one for each device under test, in the order of the layers.
    dut_crossings: *const spc_dut_crossing,
    dut_crossing_count: usize,
}

#[derive(Default)]
struct Kept {
    result: RecoEvent,
    tracks: Vec<spc_track>,
    refits: Vec<spc_track>,
    vertices: Vec<spc_vertex>,
    v0s: Vec<spc_v0>,
    dut_crossings: Vec<spc_dut_crossing>,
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
    if result.remarks.status != status::OK {
        return Err(result.remarks.status);
    }
    EVENT.with_borrow_mut(|kept| {
        kept.result = result;
        let Kept { result, tracks, refits, vertices, v0s, dut_crossings } = kept;
        let sources = Vec::from_iter(result.track_hits().zip(lists));
        *tracks = result.tracks.iter().zip(&sources).map(track).collect();
        let each = sources
            .iter()
            .flat_map(|source| std::iter::repeat_n(source, result.refits.len() / sources.len()));
        *refits = result.refits.iter().zip(each).map(track).collect();
        let vertex = |&Vertex { position: [x, y, z], covariance: cov, .. }| spc_vertex { x, y, z, cov };
        *vertices = result.vertices.iter().map(vertex).collect();
        *v0s = result.v0s.iter().map(v0).collect();
        *dut_crossings = result.dut_crossings.iter().map(dut_crossing).collect();
        Ok(spc_event {
            tracks: tracks.as_ptr(),
            track_count: tracks.len(),
            vertices: vertices.as_ptr(),
            vertex_count: vertices.len(),
            v0s: v0s.as_ptr(),
            v0_count: v0s.len(),
            refits: refits.as_ptr(),
            refit_count: refits.len(),
            beam: result.beam,
            flags: result.remarks.flags,
            dropped_hits: result.remarks.dropped_hits,
            dut_crossings: dut_crossings.as_ptr(),
            dut_crossing_count: dut_crossings.len(),
        })
    })
}

fn track((fit, &(hits, list)): (&TrackFit, &(&[u64], usize))) -> spc_track {
    let TrackFit { perigee, plane, covariance: cov, chi2, ndf, flags } = *fit;
    let PlaneState { x, y, tx, ty, z, direction, .. } = plane.unwrap_or_default();
    let ([d0, z0, phi, theta, qop], pt, eta) = (perigee.to_array(), perigee.pt(), perigee.eta());
    let (charge, hit_count, hits) = (perigee.charge().into(), hits.len(), hits.as_ptr());
    spc_track {
        d0,
        z0,
        phi,
        theta,
        qop,
        cov,
        pt,
        eta,
        chi2,
        ndf,
        charge,
        flags,
        list,
        hits,
        hit_count,
        x,
        y,
        tx,
        ty,
        z,
        direction: direction.into(),
    }
}

fn dut_crossing(own: &DutCrossing) -> spc_dut_crossing {
    let [x, y, z, u, v, sigma_u, sigma_v, residual_u, residual_v] = own.values();
    let (hit, inside) = (own.hit_id.map_or(-1, u64::cast_signed), own.is_inside.into());
    spc_dut_crossing { x, y, z, u, v, sigma_u, sigma_v, residual_u, residual_v, hit, inside }
}

fn v0(pair: &V0) -> spc_v0 {
    let ([x, y, z], [px, py, pz]) = (pair.position, pair.momentum());
    spc_v0 {
        mass: pair.mass(),
        x,
        y,
        z,
        px,
        py,
        pz,
        chi2: pair.chi2,
        flight_significance: pair.flight_significance,
        positive_track: pair.tracks[0],
        negative_track: pair.tracks[1],
        mass_lambda: pair.mass_lambda(),
        mass_antilambda: pair.mass_antilambda(),
        mass_photon: pair.mass_photon(),
        positive_p: pair.momenta[0],
        negative_p: pair.momenta[1],
    }
}
