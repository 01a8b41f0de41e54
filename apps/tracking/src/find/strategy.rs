//! Derives from a detector's geometry where to look for seeds, and what to ask of a track.

use std::collections::BTreeMap;

use crate::Detector;
use crate::beam::Beam;
use crate::detector::{BENDING, Layer, MAX_SEED_DEPTH, PassEntry, Rays, Shape, is_stereo_pair};

/// The finder's settings, as docs/detectors-reference.md describes them.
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
    pub min_pt: f64,
    /// How far from the axis a track may start, beyond what the errors explain.
    pub max_d0: f64,
    /// Nor may that be more than this share of the radius of a seed's middle point.
    pub max_d0_share: f64,
    pub max_z0: f64,
    /// The first and the last of a track's stations, counted from 0, at which seeds start: a round each.
    pub seed_starts: [usize; 2],
    /// Whether a seed may miss a station.
    pub seed_skips: bool,
    /// How many sigma a seed's points may be off.
    pub seed_sigmas: f64,
    pub min_hits: usize,
    pub max_holes: u32,
    /// Whether the layers after the last hit are no holes.
    pub may_end_early: bool,
    /// See [`super::odds`].
    pub min_evidence: f64,
    /// The least evidence with which a seed is followed, and goes on being followed.
    pub min_seed_evidence: f64,
    /// The share of a track's hits that other tracks may have too.
    pub max_shared: f64,
    pub max_chi2_per_ndf: f64,
    /// The factor on the variance of scattering.
    pub scattering_scale: f64,
    /// What each layer after the seed must add to `min_seed_evidence`, until that is 0.
    pub evidence_a_layer: f64,
    /// Seeds start at every so many stations.
    pub seed_stride: usize,
    /// The pass is for events whose number of free hits is in this range.
    pub free_hits: [usize; 2],
}

/// A source of points for seeds: a layer, or two whose strips cross.
#[derive(Clone, Copy, Debug)]
pub struct Station {
    pub layer: usize,
    pub partner: Option<usize>,
    /// Whether its points lack z.
    pub without_z: bool,
}

/// The stations in which a seed's other two points may lie, for a middle point in a given one.
#[derive(Clone, Debug)]
pub struct Neighbours {
    pub middle: usize,
    /// Each with the range of z on the middle cylinder, or of r on the middle disc, in which tracks lead to it.
    pub inner: Vec<(usize, Range)>,
    pub outer: Vec<(usize, Range)>,
    /// Whether z is ignored.
    pub without_z: bool,
}

/// Seeds that are followed together and compete for hits. Each track has about one of them.
pub struct Round {
    pub pass: Pass,
    pub neighbours: Vec<Neighbours>,
}

/// What tracks are looked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    AllTracks,
    /// Only a sample of the easiest, from which to measure the beam.
    BeamSurvey,
}

impl Round {
    /// Whether it is for an event with so many free hits. A track may share one of the fewest hits that it can have.
    pub fn searches(&self, free_hits: usize) -> bool {
        let [least, most] = self.pass.free_hits;
        free_hits + 1 >= self.pass.min_hits && (least..most).contains(&free_hits)
    }
}

pub struct Strategy {
    pub cuts: Cuts,
    /// The least `min_hits` of any pass.
    pub fewest_hits: usize,
    pub stations: Vec<Station>,
    pub rounds: Vec<Round>,
}

/// An event is crowded while it has this many free hits.
const CROWD: usize = 1500;
/// With fewer stations that give z, seeds are also made without it, unless any track must have so many of them.
const ENOUGH_STATIONS: usize = 5;
const ENOUGH_POINTS: usize = 4;

/// By default a track needs this share of a typical track's layers, within this range, and may miss one in so many.
const HITS_SHARE: f64 = 0.6;
const MIN_HITS: [usize; 2] = [3, 12];
const LAYERS_A_HOLE: u32 = 4;
/// The least default `min_pt`, in GeV.
const LEAST_PT: f64 = 0.01;
/// Tracks from the beam start within this many of its sigma, and along it this many mm more.
const BEAM_SIGMAS: f64 = 5.0;
const Z0_SLACK: f64 = 1.0;
/// The default `hit_chi2`.
const HIT_CHI2: f64 = 25.0;

type Range = [f64; 2];
/// The lists of stations from which tracks can be seeded, whether each ignores z, and where it crosses each.
type Routes = BTreeMap<(bool, Vec<usize>), Vec<Range>>;

fn widen(range: &mut Range, other: Range) {
    *range = [range[0].min(other[0]), range[1].max(other[1])];
}

impl Strategy {
    pub fn new(detector: &Detector, beam: &Beam, purpose: Purpose) -> Self {
        let rays = Rays::new(detector, beam);
        let cuts = cuts(detector, beam, &rays);
        let stations = stations(detector.layers());
        let mut sequences: BTreeMap<Vec<usize>, Vec<Range>> = BTreeMap::new();
        for ray in &rays.0 {
            let places = || ray.iter().map(|&(.., along)| [along; 2]);
            let ranges = sequences
                .entry(ray.iter().map(|&(_, layer, _)| layer).collect())
                .or_insert_with(|| places().collect());
            ranges.iter_mut().zip(places()).for_each(|(range, place)| widen(range, place));
        }
        let passes = passes(detector, beam, &cuts, purpose);
        let fewest_hits = passes.iter().map(|pass| pass.min_hits).min().unwrap_or(cuts.min_hits);
        let mut all_routes = Routes::new();
        for (layers, ranges) in &sequences {
            for route in routes(detector.layers(), &stations, layers, fewest_hits) {
                let crossed =
                    |&station: &usize| layers.iter().position(|&layer| layer == stations[station].layer);
                let own: Vec<Range> = route.1.iter().filter_map(crossed).map(|place| ranges[place]).collect();
                let known = all_routes.entry(route).or_insert_with(|| own.clone());
                known.iter_mut().zip(own).for_each(|(range, own)| widen(range, own));
            }
        }

        let mut rounds = Vec::new();
        for pass in passes {
            let [first, last] = pass.seed_starts;
            let depths = (0..=first.abs_diff(last))
                .step_by(pass.seed_stride)
                .map(|step| if first < last { first + step } else { first - step });
            // Seeds with z and without would each find the same track, so they have a round each.
            let at_depths = depths.flat_map(|depth| {
                let all = neighbours(&all_routes, depth, pass.seed_skips).into_iter();
                let (first, second) = all.partition(|around| !around.without_z);
                [first, second].map(|neighbours| Round { pass, neighbours })
            });
            rounds.extend(at_depths.filter(|round| !round.neighbours.is_empty()));
        }
        Self { cuts, fewest_hits, stations, rounds }
    }

    /// Whether so many free hits can make a track, which may share one.
    #[inline]
    pub fn may_have_track(&self, free_hits: usize) -> bool {
        free_hits + 1 >= self.fewest_hits
    }

    /// Whether each station gives seeds in any of these rounds.
    pub fn stations_of(&self, rounds: &[Round]) -> Vec<bool> {
        let mut is_used = vec![false; self.stations.len()];
        for around in rounds.iter().flat_map(|round| &round.neighbours) {
            let others = around.inner.iter().chain(&around.outer).map(|&(station, _)| station);
            others.chain([around.middle]).for_each(|station| is_used[station] = true);
        }
        is_used
    }

    /// The first round, and the one without z that goes with it. Then the others.
    pub fn stages(&self) -> [&[Round]; 2] {
        let without_z = |round: usize| self.rounds.get(round).map(|round| round.neighbours[0].without_z);
        let first = if [without_z(0), without_z(1)] == [Some(false), Some(true)] { 2 } else { 1 };
        self.rounds.split_at(first.min(self.rounds.len())).into()
    }
}

/// Those of the detector's file, or else the usual ones.
fn passes(detector: &Detector, beam: &Beam, cuts: &Cuts, purpose: Purpose) -> Vec<Pass> {
    let slow = Pass {
        min_pt: cuts.min_pt,
        max_d0: BEAM_SIGMAS * beam.sigma_xy,
        max_z0: cuts.max_z0,
        seed_starts: [0, 3],
        seed_skips: true,
        seed_sigmas: 4.5,
        min_hits: cuts.min_hits,
        max_holes: cuts.max_holes,
        may_end_early: false,
        min_evidence: 5.0,
        min_seed_evidence: -10.0,
        max_shared: 0.2,
        max_chi2_per_ndf: 3.0,
        scattering_scale: 1.0,
        evidence_a_layer: 0.0,
        seed_stride: 1,
        max_d0_share: f64::INFINITY,
        free_hits: [0, usize::MAX],
    };
    let strict = Pass {
        min_pt: 4.0 * cuts.min_pt,
        seed_skips: false,
        seed_sigmas: 3.5,
        max_holes: cuts.max_holes.min(1),
        max_shared: 0.1,
        max_chi2_per_ndf: 2.5,
        ..slow
    };
    if purpose == Purpose::BeamSurvey {
        let (max_d0, max_z0) = (3.0 * beam.sigma_xy, 4.0 * beam.sigma_z);
        return vec![Pass { max_d0, max_z0, seed_starts: [1, 0], min_evidence: 10.0, ..strict }];
    }
    // A track that the first pass misses has other chances, so that pass spends little on doubtful seeds.
    let first = Pass { seed_starts: [0, 1], min_seed_evidence: -3.0, evidence_a_layer: 3.0, ..strict };
    let given = &detector.finder_overrides().passes;
    if !given.is_empty() {
        return given.iter().map(|entry| slow.changed_by(entry)).collect();
    }
    let displaced = (cuts.max_d0 > 0.0).then_some(Pass {
        min_pt: 1.5 * cuts.min_pt,
        max_d0: cuts.max_d0,
        seed_starts: [0, MAX_SEED_DEPTH - 1],
        seed_sigmas: 3.5,
        ..slow
    });
    // What is left scattered hard, is heavier than assumed, or ended early.
    let rest = Pass { may_end_early: true, max_shared: 0.34, scattering_scale: 5.0, ..slow };
    // Among many free hits, most of the work goes to chance. A track has several triplets and needs only one,
    // so only some are looked for there, and a candidate must soon show that it is more than chance.
    let crowded = |pass| Pass {
        free_hits: [CROWD, usize::MAX],
        seed_skips: false,
        may_end_early: true,
        evidence_a_layer: 1.5,
        ..pass
    };
    let in_crowds = [
        Some(Pass { seed_starts: [0, 1], min_seed_evidence: -5.0, min_evidence: 12.0, ..slow }),
        displaced.map(|pass| Pass { seed_stride: 2, max_d0_share: 0.2, min_seed_evidence: -8.0, ..pass }),
        Some(Pass { seed_stride: 2, min_seed_evidence: -6.0, min_evidence: 3.0, ..rest }),
    ];
    let elsewhere = [Some(slow), displaced, Some(rest)].into_iter().flatten();
    let later = in_crowds.into_iter().flatten().map(crowded);
    [first]
        .into_iter()
        .chain(later)
        .chain(elsewhere.map(|pass| Pass { free_hits: [0, CROWD], ..pass }))
        .collect()
}

impl Pass {
    fn changed_by(&self, entry: &PassEntry) -> Self {
        Self {
            min_pt: entry.min_pt.unwrap_or(self.min_pt),
            max_d0: entry.max_d0.unwrap_or(self.max_d0),
            max_z0: entry.max_z0.unwrap_or(self.max_z0),
            seed_starts: entry.seed_starts.map_or(self.seed_starts, |ends| ends.map(|end| end as usize)),
            seed_skips: entry.seed_skips.unwrap_or(self.seed_skips),
            min_hits: entry.min_hits.map_or(self.min_hits, |hits| hits as usize),
            max_holes: entry.max_holes.unwrap_or(self.max_holes),
            may_end_early: entry.may_end_early.unwrap_or(self.may_end_early),
            min_evidence: entry.min_evidence.unwrap_or(self.min_evidence),
            min_seed_evidence: entry.min_seed_evidence.unwrap_or(self.min_seed_evidence),
            seed_sigmas: entry.seed_errors.unwrap_or(self.seed_sigmas),
            max_shared: entry.max_shared.unwrap_or(self.max_shared),
            scattering_scale: entry.scattering_scale.unwrap_or(self.scattering_scale),
            max_d0_share: entry.max_d0_share.unwrap_or(self.max_d0_share),
            seed_stride: entry.seed_stride.map_or(self.seed_stride, |stride| stride as usize),
            evidence_a_layer: entry.evidence_a_layer.unwrap_or(self.evidence_a_layer),
            ..*self
        }
    }
}

impl Cuts {
    pub fn new(detector: &Detector, beam: &Beam) -> Self {
        cuts(detector, beam, &Rays::new(detector, beam))
    }
}

fn cuts(detector: &Detector, beam: &Beam, rays: &Rays) -> Cuts {
    let (given, typical) = (detector.finder_overrides(), rays.typical(|ray| ray.len() as f64));
    let min_hits = given
        .min_hits
        .map_or(((HITS_SHARE * typical).round() as usize).clamp(MIN_HITS[0], MIN_HITS[1]), |hits| {
            hits as usize
        });
    // The slowest track turns back just as it has enough hits, and the most displaced starts just early enough.
    let reach = rays.typical(|ray| ray[(min_hits - 2).max(2).min(ray.len() - 1)].0);
    let latest_start = rays.typical(|ray| ray[ray.len().saturating_sub(min_hits)].0);
    Cuts {
        min_hits,
        max_holes: given.max_holes.unwrap_or((typical as u32 / LAYERS_A_HOLE).max(1)),
        min_pt: given.min_pt.unwrap_or((0.5 * BENDING * detector.field().strongest() * reach).max(LEAST_PT)),
        max_d0: given.max_d0.unwrap_or(0.5 * latest_start),
        max_z0: given.max_z0.unwrap_or(BEAM_SIGMAS * beam.sigma_z + Z0_SLACK),
        hit_chi2: given.hit_chi2.unwrap_or(HIT_CHI2),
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
            stations.push(Station { layer, partner: Some(partner), without_z: false });
        } else if layers[layer].measures_v || (!paired[layer] && layers[layer].shell.shape == Shape::Cylinder)
        {
            stations.push(Station { layer, partner: None, without_z: !layers[layer].measures_v });
        }
    }
    stations
}

/// The lists of stations from which a track through these layers can be seeded, and whether each ignores z.
fn routes(
    layers: &[Layer],
    stations: &[Station],
    crossed: &[usize],
    min_hits: usize,
) -> Vec<(bool, Vec<usize>)> {
    let all =
        || crossed.iter().filter_map(|&layer| stations.iter().position(|station| station.layer == layer));
    let mut routes = vec![(false, all().filter(|&station| !stations[station].without_z).collect::<Vec<_>>())];
    let with_z = routes[0].1.len();
    if with_z < ENOUGH_STATIONS && min_hits < crossed.len() - with_z + ENOUGH_POINTS {
        // Seen along wires of one stereo angle, a track is still nearly a circle.
        let mut by_stereo: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for station in all() {
            let sin =
                if stations[station].without_z { layers[stations[station].layer].stereo[1] } else { 0.0 };
            by_stereo.entry(i64::from(sin > 0.0) - i64::from(sin < 0.0)).or_default().push(station);
        }
        by_stereo.retain(|_, route| route.iter().any(|&station| stations[station].without_z));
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
fn neighbours(routes: &Routes, depth: usize, skips: bool) -> Vec<Neighbours> {
    let mut around: BTreeMap<(bool, usize), [BTreeMap<usize, Range>; 2]> = BTreeMap::new();
    for ((without_z, route), ranges) in routes {
        // Many close stations would give seeds too short to tell a track from chance.
        let stride = route.len().div_ceil(MAX_SEED_DEPTH + 2).max(1);
        for steps in [[0, 1, 2], [0, 1, 3], [0, 2, 3]].into_iter().take(if skips { 3 } else { 1 }) {
            let [a, b, c] = steps.map(|step| (depth + step) * stride + depth % stride);
            if c < route.len() {
                for (side, other) in around.entry((*without_z, route[b])).or_default().iter_mut().zip([a, c])
                {
                    widen(side.entry(route[other]).or_insert(ranges[b]), ranges[b]);
                }
            }
        }
    }
    let entry = |((without_z, middle), sides): ((bool, usize), [BTreeMap<usize, Range>; 2])| {
        let [inner, outer] = sides.map(Vec::from_iter);
        Neighbours { middle, inner, outer, without_z }
    };
    around.into_iter().map(entry).collect()
}
