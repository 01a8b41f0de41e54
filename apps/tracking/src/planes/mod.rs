//! Tracks along z, through planes across the beam: telescopes, fixed-target spectrometers and vertex detectors.
//!
//! A track is x, y, its slopes tx and ty, and q/p at one z. The Kalman update, the smoother, the material and the
//! vector layer are those of [`crate::kalman`] and [`crate::simd`].

pub mod acceptance;
mod dut;
pub mod find;
pub mod fit;
pub mod hit;
mod loose;
mod perigee;
pub mod stack;
pub mod transport;
mod vertex;

use std::ops::Range;
use std::sync::Arc;

use find::{Finder, Workspace};
use fit::{Fits, Fitter, MAX_TRACK_HITS, Node, Wanted};
use hit::Hit;
use loose::Fitted;
pub use loose::LooseTrack;
use stack::Stack;

use crate::beam::Beam;
use crate::event::split_lists;
use crate::{
    Detector, InstructionSet, PlaneState, RawEvent, RawTrack, RecoEvent, Remarks, Settings, TrackFit, Vertex,
    event_flags, flags, status,
};

/// An event gets a beam position of its own if a vertex aside of the beam has this many more tracks than any in it.
const OWN_BEAM_TRACKS: u32 = 3;
/// The factor on the variance of such a position. The vertex fit uses the same tracks again, so it must weigh little.
const OWN_BEAM_INFLATION: f64 = 20.0;

/// Lists of hits, one after another.
#[derive(Default)]
pub struct HitLists {
    places: Vec<u32>,
    ends: Vec<usize>,
}

impl HitLists {
    fn len(&self) -> usize {
        self.ends.len()
    }

    fn push(&mut self, list: impl Iterator<Item = u32>) {
        self.places.extend(list);
        self.ends.push(self.places.len());
    }

    fn truncate(&mut self, lists: usize) {
        self.ends.truncate(lists);
        self.places.truncate(self.ends.last().copied().unwrap_or(0));
    }

    fn range(&self, list: usize) -> Range<usize> {
        list.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[list]
    }

    fn get(&self, list: usize) -> &[u32] {
        &self.places[self.range(list)]
    }

    fn get_mut(&mut self, list: usize) -> &mut [u32] {
        let range = self.range(list);
        &mut self.places[range]
    }
}

/// A found and fitted track as a linear model, for alignment.
pub struct Trajectory {
    /// Against the flight.
    pub nodes: Vec<Node>,
}

/// Reconstructs the events of a planar detector, for [`crate::Reconstructor`].
pub struct Tracker {
    detector: Detector,
    stack: Arc<Stack>,
    beam: Beam,
    /// None if the hit lists are the true ones.
    finder: Option<Finder>,
    fitter: Fitter,
    /// Those of the further hypotheses.
    refitters: Vec<Fitter>,
    residuals: bool,
    /// Whether its strips have only two directions, so that nothing tells which x goes with which y.
    has_ghosts: bool,
}

/// The hits and hit lists of some events, which are fitted together.
#[derive(Default)]
struct Found {
    hits: Vec<Hit>,
    lists: HitLists,
    /// Each event's remarks, its places in `hits`, and its lists.
    events: Vec<(Remarks, Range<usize>, Range<usize>)>,
}

/// All fits of some hit lists.
struct Outcome {
    /// With each hit as its number within its event.
    lists: HitLists,
    fits: Fits,
    refits: Vec<TrackFit>,
}

impl Tracker {
    pub fn new(detector: &Detector, settings: Settings, instruction_set: InstructionSet, beam: Beam) -> Self {
        let stack = Arc::new(Stack::new(detector, beam));
        let fitter = |species| Fitter::new(detector, stack.clone(), species, instruction_set);
        Self {
            detector: detector.clone(),
            beam,
            finder: (!settings.true_hits).then(|| Finder::new(detector, stack.clone(), settings.mass.first)),
            fitter: fitter(settings.mass.first),
            refitters: settings.mass.others().map(fitter).collect(),
            residuals: settings.residuals,
            has_ghosts: !settings.true_hits && detector.views() == 2,
            stack,
        }
    }

    pub fn reconstruct(&self, events: &[RawEvent], with_vertices: bool) -> Vec<RecoEvent> {
        let Found { hits, lists, events: found } = self.hit_lists(events, self.finder.as_ref());
        let outcome = self.fit_lists(&hits, lists);
        let result = |(event, (remarks, _, lists)): (&RawEvent, (Remarks, _, Range<usize>))| {
            self.result(event, remarks, lists.filter_map(|list| outcome.track(list)), with_vertices)
        };
        events.iter().zip(found).map(result).collect()
    }

    pub fn find(&self, events: &[RawEvent]) -> Vec<(Remarks, Vec<RawTrack>)> {
        let Found { hits, mut lists, events: found } = self.hit_lists(events, self.finder.as_ref());
        lists.places.iter_mut().for_each(|place| *place = hits[*place as usize].number);
        let tracks = |(event, (remarks, _, own)): (&RawEvent, (Remarks, _, Range<usize>))| {
            (remarks, own.map(|list| RawTrack::new(event, lists.get(list))).collect())
        };
        events.iter().zip(found).map(tracks).collect()
    }

    pub fn fit(&self, tracks: &[RawTrack]) -> Vec<Option<LooseTrack>> {
        let (mut hits, mut lists) = (Vec::new(), HitLists::default());
        for track in tracks {
            let first = hits.len() as u32;
            let made = track.hits().map(|raw| {
                Hit::new(&self.detector, raw.number, (raw.layer.into(), raw.module), raw.point, raw.errors)
            });
            hits.extend(made.flatten().filter(|hit| self.may_fit(hit)));
            lists.push(first..hits.len() as u32);
        }
        let outcome = self.fit_lists(&hits, lists);
        (0..tracks.len()).map(|list| outcome.track(list).map(Into::into)).collect()
    }

    pub fn assemble<'a>(
        &self,
        event: &RawEvent,
        remarks: Remarks,
        tracks: impl Iterator<Item = &'a LooseTrack> + Clone,
    ) -> RecoEvent {
        self.result(event, remarks, tracks.filter_map(LooseTrack::borrowed), true)
    }

    /// Each event's tracks, with the nearest hit of each device under test.
    pub fn trajectories(&self, events: &[RawEvent]) -> Vec<Vec<Trajectory>> {
        let Found { hits, mut lists, events } = self.hit_lists(events, self.finder.as_ref());
        let Fits { tracks, mut nodes, .. } =
            self.fitter.fit(&hits, &mut lists, Wanted { nodes: true, ..Wanted::default() });
        let mut trajectory = |list: usize, hits: &[Hit]| {
            let mut nodes = std::mem::take(&mut nodes[list]);
            for node in &mut nodes {
                let nearest = node.dut.and_then(|layer| dut::nearest(hits, layer, &node.state()));
                nearest.into_iter().for_each(|(hit, _)| node.set_hit(hit));
            }
            tracks[list].is_some().then_some(Trajectory { nodes })
        };
        events
            .into_iter()
            .map(|(_, own, lists)| lists.filter_map(|list| trajectory(list, &hits[own.clone()])).collect())
            .collect()
    }

    /// The largest vertex of each event that has one, found without relying on the beam's position.
    pub fn survey(&self, events: &[RawEvent]) -> Vec<Vertex> {
        let Some(beam) = self.stack.target.map(|beam| beam.widened()) else { return Vec::new() };
        let own_finder = self
            .finder
            .is_none()
            .then(|| Finder::new(&self.detector, self.stack.clone(), self.fitter.species));
        let Found { hits, mut lists, events } =
            self.hit_lists(events, self.finder.as_ref().or(own_finder.as_ref()));
        let tracks = self.fitter.fit(&hits, &mut lists, Wanted::default()).tracks;
        let vertices = |lists: Range<usize>| {
            vertex::find(&beam, &Vec::from_iter(tracks[lists].iter().flatten().copied()))
        };
        events.into_iter().filter_map(|(.., lists)| largest(&vertices(lists))).collect()
    }

    fn may_fit(&self, hit: &Hit) -> bool {
        !hit.is_stray && self.stack.sheets[self.stack.place_of(hit)].tracks
    }

    /// Those that `finder` finds, or else the true ones.
    fn hit_lists(&self, events: &[RawEvent], finder: Option<&Finder>) -> Found {
        let (mut found, mut workspace) = (Found::default(), Workspace::default());
        let Found { hits, lists, events: outcomes } = &mut found;
        hits.reserve(events.iter().map(|event| event.hit_count().min(self.detector.max_event_hits())).sum());
        outcomes.extend(events.iter().map(|event| {
            let (first_hit, first_list) = (hits.len(), lists.len());
            let mut remarks = hit::append(&self.detector, event, hits);
            match finder {
                _ if remarks.status != status::OK => {}
                Some(finder) => {
                    finder.find(&hits[first_hit..], first_hit as u32, &mut workspace, lists, &mut remarks)
                }
                None => {
                    for list in split_lists(&event.true_hits, &event.true_hit_counts) {
                        let places = list.iter().map(|hit| first_hit as u32 + hit);
                        lists.push(places.filter(|&place| self.may_fit(&hits[place as usize])));
                        remarks.flags |=
                            if list.len() > MAX_TRACK_HITS { event_flags::LONG_HIT_LIST } else { 0 };
                    }
                }
            }
            (remarks, first_hit..hits.len(), first_list..lists.len())
        }));
        found
    }

    fn fit_lists(&self, hits: &[Hit], mut lists: HitLists) -> Outcome {
        let wanted =
            Wanted { residuals: self.residuals, predictions: !self.stack.duts.is_empty(), nodes: false };
        let fits = self.fitter.fit(hits, &mut lists, wanted);
        let others = Vec::from_iter(
            self.refitters.iter().map(|fitter| fitter.fit(hits, &mut lists, Wanted::default())),
        );
        let failed = TrackFit { plane: Some(PlaneState::FAILED), ..TrackFit::FAILED };
        let refits = (0..lists.len())
            .flat_map(|list| others.iter().map(move |own| own.tracks[list].unwrap_or(failed)))
            .collect();
        lists.places.iter_mut().for_each(|place| *place = hits[*place as usize].number);
        Outcome { lists, fits, refits }
    }

    fn result<'a>(
        &self,
        event: &RawEvent,
        remarks: Remarks,
        tracks: impl Iterator<Item = Fitted<'a>> + Clone,
        with_vertices: bool,
    ) -> RecoEvent {
        let (count, hits) =
            tracks.clone().fold((0, 0), |(count, hits), track| (count + 1, hits + track.hits.len()));
        let mut result = RecoEvent {
            id: event.id,
            remarks,
            beam: self.beam.centre,
            tracks: Vec::with_capacity(count),
            hit_counts: Vec::with_capacity(count),
            hit_ids: Vec::with_capacity(hits),
            hits_on_tracks: hits as u32,
            ..RecoEvent::default()
        };
        let dut_hits = if self.stack.duts.is_empty() || count == 0 {
            Vec::new()
        } else {
            dut::hits(&self.detector, event)
        };
        let ghost = if self.has_ghosts && count > 1 { flags::AMBIGUOUS } else { 0 };
        for track in tracks.clone() {
            result.tracks.push(TrackFit { flags: track.fit.flags | ghost, ..*track.fit });
            result
                .refits
                .extend(track.refits.iter().map(|fit| TrackFit { flags: fit.flags | ghost, ..*fit }));
            result.hit_counts.push(track.hits.len() as u32);
            result.hit_ids.extend(track.hits.iter().map(|&hit| event.hit_ids[hit as usize]));
            result.residuals.extend(track.residuals);
            let predictions = track.predictions.iter().zip(&self.stack.duts);
            result
                .dut_crossings
                .extend(predictions.map(|(own, &sheet)| own.crossing(&self.stack, sheet, event, &dut_hits)));
        }
        if self.finder.is_none() {
            // Only given lists can share hits.
            let mut is_used = vec![false; event.hit_count()];
            tracks.flat_map(|track| track.hits).for_each(|&hit| is_used[hit as usize] = true);
            result.hits_on_tracks = is_used.into_iter().map(u32::from).sum();
        }
        if with_vertices && count > 1 && self.stack.target.is_some() {
            self.add_vertices(&mut result);
        }
        let keeps_plane = self.detector.has_planes();
        result.tracks.iter_mut().chain(&mut result.refits).for_each(|fit| fit.add_perigee(keeps_plane));
        result
    }

    /// An event whose tracks clearly meet aside of the beam gets a beam of its own. That keeps vertices right
    /// when the beam moves during a job, or could not be measured before it.
    fn add_vertices(&self, result: &mut RecoEvent) {
        let mut vertices = vertex::find(&self.beam, &result.tracks);
        let (assigned, most) = (
            vertices.iter().map(|vertex| vertex.tracks).sum::<u32>(),
            largest(&vertices).map_or(0, |vertex| vertex.tracks),
        );
        let count = result.tracks.len() as u32;
        if !self.beam.is_given && 2 * assigned < count && count >= most + OWN_BEAM_TRACKS {
            let aside = largest(&vertex::find(&self.beam.widened(), &result.tracks));
            if let Some(Vertex { position: [x, y, _], covariance: c, .. }) =
                aside.filter(|own| own.tracks >= 2 * most + OWN_BEAM_TRACKS)
            {
                result.beam = [x, y, self.beam.centre[2]];
                result.remarks.flags |= event_flags::OWN_BEAM;
                let sigma_xy = (self.beam.sigma_xy.powi(2) + OWN_BEAM_INFLATION * c[0].max(c[2])).sqrt();
                vertices = vertex::find(
                    &Beam { centre: result.beam, sigma_xy, ..self.beam.widened() },
                    &result.tracks,
                );
            }
        }
        vertices.sort_by(|a, b| a.position[2].total_cmp(&b.position[2]));
        result.vertices = vertices;
    }
}

fn largest(vertices: &[Vertex]) -> Option<Vertex> {
    vertices.iter().max_by_key(|vertex| vertex.tracks).copied()
}

impl Outcome {
    fn track(&self, list: usize) -> Option<Fitted<'_>> {
        fn share<T>(items: &[T], list: usize, lists: usize) -> &[T] {
            if items.is_empty() {
                items
            } else {
                &items[list * (items.len() / lists)..][..items.len() / lists]
            }
        }
        Some(Fitted {
            fit: self.fits.tracks[list].as_ref()?,
            refits: share(&self.refits, list, self.lists.len()),
            hits: self.lists.get(list),
            residuals: self.fits.residuals.get(self.lists.range(list)).unwrap_or_default(),
            predictions: share(&self.fits.predictions, list, self.lists.len()),
        })
    }
}
