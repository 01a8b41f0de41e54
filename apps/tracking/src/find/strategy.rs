//! Derives from a detector's geometry where to look for seeds, and what to ask of a track.

use std::collections::{BTreeMap, BTreeSet};

use crate::Detector;
use crate::detector::{BENDING, Layer, Shape};
use crate::fit::seed::is_stereo_pair;

/// The finder's settings, as docs/detectors.md describes them.
#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    pub min_hits: usize,
    pub max_holes: u32,
    pub min_pt: f64,
    pub max_d0: f64,
    pub max_z0: f64,
    pub hit_chi2: f64,
}

/// One search through the hits that are still free. Easy tracks go first, and take their hits with them.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// Whether it is the one that finds most tracks.
    pub first: bool,
    pub min_pt: f64,
    /// How far from the axis a track may start, beyond what the errors explain.
    pub max_d0: f64,
    pub displaced: bool,
    /// Holes between hits, and then those and the ones after the last hit together.
    pub max_holes: [u32; 2],
    /// The share of a track's hits that other tracks may have too.
    pub max_shared: f64,
    pub max_chi2_per_ndf: f64,
    /// The factor on the variance of scattering.
    pub scattering_scale: f64,
}

/// A source of points for seeds: a layer, or two whose strips cross.
#[derive(Clone, Copy, Debug)]
pub struct Station {
    pub layer: usize,
    pub partner: Option<usize>,
    /// Whether its points lack z.
    pub blind: bool,
}

/// The stations in which a seed's other two points may lie, for a middle point in a given one.
#[derive(Clone, Debug)]
pub struct Neighbours {
    pub middle: usize,
    pub inner: Vec<usize>,
    pub outer: Vec<usize>,
    /// Whether z is ignored.
    pub blind: bool,
}

/// Seeds that are followed together and compete for hits. Each track has about one of them.
pub struct Round {
    pub pass: Pass,
    pub neighbours: Vec<Neighbours>,
}

pub struct Strategy {
    pub cuts: Cuts,
    pub stations: Vec<Station>,
    pub rounds: Vec<Round>,
}

/// Seeds start in one of a track's first stations, this many at most.
const MAX_DEPTH: usize = 12;
/// With fewer stations that give z, seeds are also made without it.
const ENOUGH_STATIONS: usize = 5;

/// The layers that a straight track crosses, inside out, each with the radius there.
type Ray = Vec<(f64, usize)>;

impl Strategy {
    pub fn new(detector: &Detector) -> Self {
        let rays = rays(detector);
        let cuts = cuts(detector, &rays);
        let stations = stations(detector.layers());
        let sequences: BTreeSet<Vec<usize>> =
            rays.iter().map(|ray| ray.iter().map(|&(_, layer)| layer).collect()).collect();
        let routes: BTreeSet<_> =
            sequences.iter().flat_map(|layers| routes(detector.layers(), &stations, layers)).collect();

        let strict = Pass {
            first: true,
            min_pt: 4.0 * cuts.min_pt,
            max_d0: 5.0 * detector.beam().sigma_xy,
            displaced: false,
            max_holes: [cuts.max_holes.min(1); 2],
            max_shared: 0.1,
            max_chi2_per_ndf: 2.5,
            scattering_scale: 1.0,
        };
        let holes = cuts.max_holes;
        let slow = Pass {
            first: false,
            min_pt: cuts.min_pt,
            max_holes: [holes; 2],
            max_shared: 0.2,
            max_chi2_per_ndf: 3.0,
            ..strict
        };
        let displaced = Pass { min_pt: 1.5 * cuts.min_pt, max_d0: cuts.max_d0, displaced: true, ..slow };
        // What is left scattered hard, is heavier than assumed, or ended early.
        let rest = Pass { max_holes: [holes, u32::MAX], max_shared: 0.34, scattering_scale: 5.0, ..slow };
        let passes = [(strict, 3, false), (slow, 4, true), (displaced, MAX_DEPTH, true), (rest, 4, true)];

        let mut rounds = Vec::new();
        for (pass, depths, skips) in
            passes.into_iter().filter(|(pass, ..)| !pass.displaced || cuts.max_d0 > 0.0)
        {
            let at_depths =
                (0..depths).map(|depth| Round { pass, neighbours: neighbours(&routes, depth, skips) });
            rounds.extend(at_depths.filter(|round| !round.neighbours.is_empty()));
        }
        Self { cuts, stations, rounds }
    }
}

/// Straight tracks from the middle and the ends of the beam region, in all directions.
fn rays(detector: &Detector) -> Vec<Ray> {
    let ray = |z0: f64, slope: f64| {
        let crossing = |(number, Layer { shell, .. }): (usize, &Layer)| {
            let r = if shell.shape == Shape::Disc { (shell.position - z0) / slope } else { shell.position };
            let along = if shell.shape == Shape::Disc { r } else { z0 + slope * r };
            shell.spans(along, 0.0).then_some((r, number))
        };
        let mut ray: Ray = detector.layers().iter().enumerate().filter_map(crossing).collect();
        ray.sort_by(|a, b| a.0.total_cmp(&b.0));
        ray
    };
    let slopes = (-150..150).map(|step| libm::sinh((f64::from(step) + 0.5) / 25.0));
    let ends = [-3.0, 0.0, 3.0].map(|widths| widths * detector.beam().sigma_z);
    slopes.flat_map(|slope| ends.map(|z0| ray(z0, slope))).filter(|ray| ray.len() >= 3).collect()
}

fn cuts(detector: &Detector, rays: &[Ray]) -> Cuts {
    let (given, longest) = (detector.finder_overrides(), rays.iter().map(Vec::len).max().unwrap_or(3));
    let accepted = || rays.iter().filter(|ray| 3 * ray.len() >= 2 * longest);
    let median = |of: &dyn Fn(&Ray) -> f64| {
        let mut values: Vec<f64> = accepted().map(of).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(0.0)
    };
    let typical = median(&|ray| ray.len() as f64);
    let min_hits =
        given.min_hits.map_or(((0.6 * typical).round() as usize).clamp(3, 12), |hits| hits as usize);
    // The slowest track turns back just as it has enough hits, and the most displaced starts just early enough.
    let reach = median(&|ray| ray[(min_hits - 2).max(2).min(ray.len() - 1)].0);
    let latest_start = median(&|ray| ray[ray.len().saturating_sub(min_hits)].0);
    Cuts {
        min_hits,
        max_holes: given.max_holes.unwrap_or((typical as u32 / 4).max(1)),
        min_pt: given.min_pt.unwrap_or((0.5 * BENDING * detector.field().strongest() * reach).max(0.01)),
        max_d0: given.max_d0.unwrap_or(0.5 * latest_start),
        max_z0: given.max_z0.unwrap_or(5.0 * detector.beam().sigma_z + 1.0),
        hit_chi2: given.hit_chi2.unwrap_or(25.0),
    }
}

fn stations(layers: &[Layer]) -> Vec<Station> {
    let mut inside_out: Vec<usize> = (0..layers.len()).collect();
    inside_out.sort_by(|&a, &b| layers[a].shell.position.abs().total_cmp(&layers[b].shell.position.abs()));
    let (mut stations, mut paired) = (Vec::new(), vec![false; layers.len()]);
    for (place, &layer) in inside_out.iter().enumerate() {
        let pairs = |&other: &usize| {
            !paired[layer] && !paired[other] && is_stereo_pair(&layers[layer], &layers[other])
        };
        if let Some(partner) = inside_out[place + 1..].iter().copied().find(pairs) {
            (paired[layer], paired[partner]) = (true, true);
            stations.push(Station { layer, partner: Some(partner), blind: false });
        } else if layers[layer].measures_v || (!paired[layer] && layers[layer].shell.shape == Shape::Cylinder)
        {
            stations.push(Station { layer, partner: None, blind: !layers[layer].measures_v });
        }
    }
    stations
}

/// The lists of stations from which a track through these layers can be seeded, and whether each is blind.
fn routes(layers: &[Layer], stations: &[Station], crossed: &[usize]) -> Vec<(bool, Vec<usize>)> {
    let all =
        || crossed.iter().filter_map(|&layer| stations.iter().position(|station| station.layer == layer));
    let mut routes = vec![(false, all().filter(|&station| !stations[station].blind).collect::<Vec<_>>())];
    if routes[0].1.len() < ENOUGH_STATIONS {
        // Seen along wires of one stereo angle, a track is still nearly a circle.
        let mut by_stereo: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for station in all() {
            let sin = if stations[station].blind { layers[stations[station].layer].stereo[1] } else { 0.0 };
            by_stereo.entry(i64::from(sin > 0.0) - i64::from(sin < 0.0)).or_default().push(station);
        }
        by_stereo.retain(|_, route| route.iter().any(|&station| stations[station].blind));
        let axial = by_stereo.get(&0).filter(|axial| axial.len() >= ENOUGH_STATIONS).cloned();
        routes.extend(
            axial
                .map_or_else(|| by_stereo.into_values().collect(), |axial| vec![axial])
                .into_iter()
                .map(|route| (true, route)),
        );
    }
    routes
}

/// The triples that start at the `depth`-th station of any route; with `skips`, also those that miss one station.
fn neighbours(routes: &BTreeSet<(bool, Vec<usize>)>, depth: usize, skips: bool) -> Vec<Neighbours> {
    let mut around: BTreeMap<(bool, usize), [BTreeSet<usize>; 2]> = BTreeMap::new();
    for (blind, route) in routes {
        // Many close stations would give seeds too short to tell a track from chance.
        let stride = route.len().div_ceil(MAX_DEPTH + 2).max(1);
        let station = |step: usize| route.get((depth + step) * stride + depth % stride).copied();
        for steps in [[0, 1, 2], [0, 1, 3], [0, 2, 3]].into_iter().take(if skips { 3 } else { 1 }) {
            if let [Some(a), Some(b), Some(c)] = steps.map(station) {
                let [inner, outer] = around.entry((*blind, b)).or_default();
                inner.insert(a);
                outer.insert(c);
            }
        }
    }
    let entry = |((blind, middle), sides): ((bool, usize), [BTreeSet<usize>; 2])| {
        let [inner, outer] = sides.map(Vec::from_iter);
        Neighbours { middle, inner, outer, blind }
    };
    around.into_iter().map(entry).collect()
}
