//! From raw events to tracks and vertices.

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::beam::Beam;
use crate::duplicates::Duplicates;
use crate::event::{HitLists, split_lists};
use crate::find::{Finder, Purpose};
use crate::fit::{Fitted, Fitter, MAX_TRACK_HITS, Request};
use crate::hit::{Hit, HitMaker};
use crate::kalman::Filter;
use crate::planes::{self, Trajectory};
use crate::vertex::{VertexFinder, Vertices};
use crate::{
    BeamPosition, Calibration, Detector, DetectorError, FittedTrack, Hypotheses, InstructionSet,
    InstructionSetError, RawEvent, RawTrack, RecoEvent, Remarks, Species, TrackFit, event_flags, parallel,
    status,
};

/// Small events are worked on in groups of about this many hits: enough to fill the lanes, and few enough for the
/// cache. An event of more than the second number fills them by itself.
const GROUP_HITS: usize = 6000;
const LARGE_EVENT: usize = 1500;
/// The same for loose tracks.
const GROUP_TRACKS: usize = 192;
/// A thread's share of one event is at least this many tracks.
const TRACKS_A_THREAD: usize = 128;

/// What to assume and what to produce. The finder's settings are in the detector's file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The particles as which each track is fitted.
    pub mass: Hypotheses,
    /// Take each track's hits from [`RawEvent::true_hits`] instead of finding them.
    pub true_hits: bool,
    /// Fill [`RecoEvent::residuals`].
    pub residuals: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { mass: Species::PION.into(), true_hits: false, residuals: false }
    }
}

/// Reconstructs the events of one detector.
///
/// An event's result is the same, bit for bit, in any batch, on any number of threads and with any
/// instruction set. Unless the detector gives the beam's centre, it starts out with the origin: use a
/// [`crate::BeamSurvey`] and [`Self::with_beam`].
pub struct Reconstructor {
    settings: Settings,
    measured_beam: Option<BeamPosition>,
    calibration: Calibration,
    beam: Beam,
    hit_maker: HitMaker,
    /// None if the hit lists are the true ones.
    finder: Option<Finder>,
    survey_finder: OnceLock<Finder>,
    fitter: Fitter,
    /// Those of the further hypotheses.
    refitters: Vec<Fitter>,
    duplicates: Duplicates,
    vertex_finder: VertexFinder,
    /// For a planar detector, this does the work of all the parts above.
    planes: Option<planes::Tracker>,
}

impl Reconstructor {
    /// Uses the widest instruction set, or the one that `SPIDERCUBE_SIMD` names.
    pub fn new(detector: &Detector, settings: Settings) -> Result<Self, InstructionSetError> {
        Ok(Self::with_instruction_set(detector, settings, InstructionSet::from_environment()?))
    }

    /// Uses the given instruction set.
    pub fn with_instruction_set(
        detector: &Detector,
        settings: Settings,
        instruction_set: InstructionSet,
    ) -> Self {
        Self::build(detector, settings, instruction_set, None, Calibration::default())
    }

    /// The same for the detector as `calibration` says that it really is. Calibrations do not add up.
    pub fn calibrated(&self, calibration: &Calibration) -> Result<Self, DetectorError> {
        let detector = self.detector().calibrated(calibration)?;
        Ok(Self::build(
            &detector,
            self.settings,
            self.instruction_set(),
            self.measured_beam,
            calibration.clone(),
        ))
    }

    /// The same with a measured beam, which holds wherever the detector or a calibration gives no centre.
    /// None stands for the origin.
    pub fn with_beam(&self, position: Option<BeamPosition>) -> Self {
        Self::build(
            self.detector(),
            self.settings,
            self.instruction_set(),
            position,
            self.calibration.clone(),
        )
    }

    /// `detector` has been calibrated, but for its beam.
    fn build(
        detector: &Detector,
        settings: Settings,
        instruction_set: InstructionSet,
        measured_beam: Option<BeamPosition>,
        calibration: Calibration,
    ) -> Self {
        let beam = detector.beam().calibrated(&calibration);
        let beam = measured_beam.map_or(beam, |position| beam.measured(position));
        let filter = |species| Filter { detector: detector.clone(), species, instruction_set };
        let species = settings.mass.first;
        Self {
            settings,
            measured_beam,
            calibration,
            beam,
            hit_maker: HitMaker::new(detector),
            finder: (!settings.true_hits && !detector.is_planar())
                .then(|| Finder::new(filter(species), beam, Purpose::AllTracks)),
            survey_finder: OnceLock::new(),
            fitter: Fitter::new(filter(species), &beam, settings.residuals),
            refitters: settings.mass.others().map(|other| Fitter::new(filter(other), &beam, false)).collect(),
            duplicates: Duplicates::new(detector, species),
            vertex_finder: VertexFinder::new(detector, species),
            planes: detector
                .is_planar()
                .then(|| planes::Tracker::new(detector, settings, instruction_set, beam)),
        }
    }

    /// What [`Self::with_beam`] was given.
    pub fn measured_beam(&self) -> Option<BeamPosition> {
        self.measured_beam
    }

    /// Whether the detector or a calibration gives the beam's centre, or there is no target. Then nothing is measured.
    pub fn beam_is_given(&self) -> bool {
        self.beam.is_given || !self.detector().has_target()
    }

    /// Its detector, as calibrated.
    pub fn detector(&self) -> &Detector {
        &self.fitter.filter.detector
    }

    /// The instruction set in use.
    pub fn instruction_set(&self) -> InstructionSet {
        self.fitter.filter.instruction_set
    }

    /// One result an event, in order. A bad event gets a [`crate::status`] and leaves the others unchanged.
    ///
    /// Called inside `rayon::ThreadPool::install`, it shares the work among that pool's threads, even that
    /// of a single large event. Called from any other thread, it stays on that thread.
    pub fn reconstruct(&self, events: &[RawEvent]) -> Vec<RecoEvent> {
        in_groups(events, |group| self.reconstruct_group(group, true))
    }

    /// The same without vertices.
    pub fn reconstruct_tracks(&self, events: &[RawEvent]) -> Vec<RecoEvent> {
        in_groups(events, |group| self.reconstruct_group(group, false))
    }

    /// The first of the three steps of [`Self::reconstruct`]: the hit lists of each event, which has none if it failed.
    pub fn find(&self, events: &[RawEvent]) -> Vec<(Remarks, Vec<RawTrack>)> {
        in_groups(events, |group| {
            if let Some(planes) = &self.planes {
                return planes.find(group);
            }
            let tracks = |(event, found): (&RawEvent, Found)| {
                (found.remarks, found.lists.iter().map(|list| RawTrack::new(event, list)).collect())
            };
            group.iter().zip(self.hit_lists(group, self.finder.as_ref())).map(tracks).collect()
        })
    }

    /// The second step: one outcome a track, in order. The tracks may be of any events.
    ///
    /// Any reconstructor with the finder's detector, settings and calibration gives the same.
    pub fn fit(&self, tracks: &[RawTrack]) -> Vec<FittedTrack> {
        parallel::in_pieces(tracks, TRACKS_A_THREAD, |tracks| {
            let mut fitted = Vec::with_capacity(tracks.len());
            tracks.chunks(GROUP_TRACKS).for_each(|group| self.fit_group(group, &mut fitted));
            fitted
        })
    }

    /// The last step: an event's result, from its remarks and its fitted tracks in the order of [`Self::find`].
    pub fn assemble(&self, event: &RawEvent, remarks: Remarks, tracks: &[FittedTrack]) -> RecoEvent {
        match &self.planes {
            Some(planes) => planes.assemble(event, remarks, tracks.iter().flat_map(|track| &track.planar)),
            None => self.result(event, remarks, tracks, true),
        }
    }

    /// The places of those among an event's fitted tracks that [`Self::assemble`] keeps.
    pub fn kept(&self, event: &RawEvent, tracks: &[FittedTrack]) -> Vec<usize> {
        if self.planes.is_some() {
            return (0..tracks.len()).filter(|&place| tracks[place].is_track()).collect();
        }
        self.choose(event, tracks).places
    }

    /// Each event's tracks as linear models, in a planar detector.
    pub(crate) fn plane_trajectories(&self, events: &[RawEvent]) -> Vec<Vec<Trajectory>> {
        self.planes
            .as_ref()
            .map_or(Vec::new(), |planes| in_groups(events, |group| planes.trajectories(group)))
    }

    /// The largest vertex of each event that has one, for a [`crate::BeamSurvey`] of a planar detector.
    pub(crate) fn survey_vertices(&self, events: &[RawEvent]) -> Option<Vec<crate::Vertex>> {
        self.planes.as_ref().map(|planes| in_groups(events, |group| planes.survey(group)))
    }

    fn choose<'a>(&self, event: &RawEvent, tracks: &'a [FittedTrack]) -> Kept<'a> {
        let mut found = (Vec::with_capacity(tracks.len()), Vec::with_capacity(tracks.len()));
        found.extend(tracks.iter().enumerate().filter_map(|(place, one)| Some((place, one.track.as_ref()?))));
        let (mut places, mut fitted) = found;
        let own_beam = self.beam.overruled_by(&fitted);
        if self.finder.is_some() && fitted.len() > 1 {
            let hit = |number| self.hit_maker.hit_of(event, number as usize).ok();
            let stays = self.duplicates.survivors(own_beam.as_ref().unwrap_or(&self.beam), &fitted, hit);
            let (mut by_place, mut by_track) = (stays.iter(), stays.iter());
            places.retain(|_| by_place.next() == Some(&true));
            fitted.retain(|_| by_track.next() == Some(&true));
        }
        Kept { own_beam, places, fitted }
    }

    /// Each event's tracks for a [`crate::BeamSurvey`].
    pub(crate) fn survey_tracks(&self, events: &[RawEvent]) -> Vec<Vec<Fitted>> {
        let finder = self.survey_finder.get_or_init(|| {
            Finder::new(self.fitter.filter.clone(), self.detector().beam().widened(), Purpose::BeamSurvey)
        });
        in_groups(events, |group| {
            let found = self.hit_lists(group, Some(finder));
            let mut fitted = self.fitter.fit(&requests(&found)).into_iter();
            found.iter().map(|event| fitted.by_ref().take(event.lists.count()).flatten().collect()).collect()
        })
    }

    fn reconstruct_group(&self, events: &[RawEvent], with_vertices: bool) -> Vec<RecoEvent> {
        if let Some(planes) = &self.planes {
            return planes.reconstruct(events, with_vertices);
        }
        let found = self.hit_lists(events, self.finder.as_ref());
        let fitted =
            parallel::in_pieces(&requests(&found), TRACKS_A_THREAD, |requests| self.confirmed_fits(requests));
        let mut rest = &fitted[..];
        let result = |(event, found): (&RawEvent, &Found)| {
            self.result(
                event,
                found.remarks,
                rest.split_off(..found.lists.count()).unwrap_or_default(),
                with_vertices,
            )
        };
        events.iter().zip(&found).map(result).collect()
    }

    /// Those that `finder` finds, or else the true ones.
    fn hit_lists<'a>(&self, events: &'a [RawEvent], finder: Option<&Finder>) -> Vec<Found<'a>> {
        let checked = |event| match self.hit_maker.hits(event) {
            Err(status) => Found { remarks: Remarks::failed(status), ..Found::default() },
            Ok(hits) => {
                let mut remarks = Remarks::default();
                remarks.drop_hits(hits.iter().filter(|hit| hit.is_stray).count(), event_flags::STRAY_HITS);
                Found { remarks, hits, lists: HitLists::default() }
            }
        };
        let mut found = Vec::from_iter(events.iter().map(checked));
        let Some(finder) = finder else {
            for (found, event) in
                found.iter_mut().zip(events).filter(|(found, _)| found.remarks.status == status::OK)
            {
                found.lists =
                    HitLists { hits: (&event.true_hits).into(), counts: (&event.true_hit_counts).into() };
                if event.true_hit_counts.iter().any(|&count| count as usize > MAX_TRACK_HITS) {
                    found.remarks.flags |= event_flags::LONG_HIT_LIST;
                }
            }
            return found;
        };
        let searches = finder.find(&Vec::from_iter(found.iter().map(|found| &found.hits[..])));
        for (Found { remarks, lists, .. }, (own, tracks)) in found.iter_mut().zip(searches) {
            remarks.status = remarks.status.max(own.status);
            remarks.flags |= own.flags;
            remarks.dropped_hits += own.dropped_hits;
            *lists = tracks;
        }
        found
    }

    fn fit_group(&self, tracks: &[RawTrack], fitted: &mut Vec<FittedTrack>) {
        if let Some(planes) = &self.planes {
            let loose = planes.fit(tracks).into_iter();
            return fitted.extend(loose.map(|planar| FittedTrack { planar, ..FittedTrack::default() }));
        }
        let total = tracks.iter().map(RawTrack::hit_count).sum();
        let (mut hits, mut numbers) = (Vec::with_capacity(total), Vec::with_capacity(total));
        let mut counts = Vec::with_capacity(tracks.len());
        for track in tracks {
            let before = hits.len();
            for raw in track.hits() {
                if let Ok(hit) = self.hit_maker.hit(raw.layer.into(), raw.module, raw.point, raw.errors) {
                    hits.push(hit);
                    numbers.push(raw.number);
                }
            }
            counts.push((hits.len() - before) as u32);
        }
        let places: Vec<u32> = (0..hits.len() as u32).collect();
        let requests: Vec<_> =
            split_lists(&places, &counts).map(|list| Request { hits: &hits, list }).collect();
        for mut track in self.confirmed_fits(&requests) {
            track
                .track
                .iter_mut()
                .flat_map(|track| &mut track.hits)
                .for_each(|hit| *hit = numbers[*hit as usize]);
            fitted.push(track);
        }
    }

    fn confirmed_fits(&self, requests: &[Request]) -> Vec<FittedTrack> {
        let mut tracks = self.fitter.fit_into(requests, |fitted: &mut FittedTrack| &mut fitted.track);
        if let Some(finder) = &self.finder {
            for fitted in &mut tracks {
                fitted.track.take_if(|track| !finder.confirms(track));
            }
        }
        for refitter in &self.refitters {
            for (track, refit) in tracks.iter_mut().zip(refitter.fit(requests)) {
                track.refits.push(refit.map_or(TrackFit::FAILED, |refit| refit.fit));
            }
        }
        tracks
    }

    fn result(
        &self,
        event: &RawEvent,
        remarks: Remarks,
        tracks: &[FittedTrack],
        with_vertices: bool,
    ) -> RecoEvent {
        let Kept { own_beam, places, fitted } = self.choose(event, tracks);
        let (beam, kept) = (own_beam.unwrap_or(self.beam), places.iter().map(|&place| &tracks[place]));
        let (mut result, Vertices { primaries, v0s, flags }) = parallel::both(
            fitted.len() > TRACKS_A_THREAD,
            || RecoEvent {
                remarks,
                beam: beam.centre,
                refits: kept.flat_map(|one| &one.refits).copied().collect(),
                ..tracks_of(event, &fitted)
            },
            || if with_vertices { self.vertex_finder.find(&beam, &fitted) } else { Vertices::default() },
        );
        (result.vertices, result.v0s) = (primaries, v0s);
        result.remarks.flags |= flags | if own_beam.is_some() { event_flags::OWN_BEAM } else { 0 };
        result
    }
}

/// A result that has only its tracks and their hits.
fn tracks_of(event: &RawEvent, fitted: &[&Fitted]) -> RecoEvent {
    let mut result = RecoEvent {
        id: event.id,
        tracks: fitted.iter().map(|track| track.fit).collect(),
        hit_counts: fitted.iter().map(|track| track.hits.len() as u32).collect(),
        hit_ids: Vec::with_capacity(fitted.iter().map(|track| track.hits.len()).sum()),
        ..RecoEvent::default()
    };
    let mut is_used = vec![false; event.hit_count()];
    let (ids, used) = (&event.hit_ids[..], &mut is_used[..]);
    for Fitted { hits, residuals, .. } in fitted {
        result.hit_ids.extend(hits.iter().map(|&hit| ids[hit as usize]));
        hits.iter().for_each(|&hit| used[hit as usize] = true);
        result.residuals.extend(residuals);
    }
    result.hits_on_tracks = is_used.iter().map(|&used| u32::from(used)).sum();
    result
}

/// The tracks that an event keeps.
struct Kept<'a> {
    /// Where they meet, if that is away from the beam of the other events.
    own_beam: Option<Beam>,
    /// Their places among all that were fitted.
    places: Vec<usize>,
    fitted: Vec<&'a Fitted>,
}

/// An event before its fits.
#[derive(Default)]
struct Found<'a> {
    remarks: Remarks,
    hits: Vec<Hit>,
    lists: HitLists<'a>,
}

fn requests<'a>(events: &'a [Found]) -> Vec<Request<'a>> {
    let mut requests = Vec::with_capacity(events.iter().map(|event| event.lists.count()).sum());
    for Found { hits, lists, .. } in events {
        requests.extend(lists.iter().map(|list| Request { hits, list }));
    }
    requests
}

fn in_groups<T: Send>(mut events: &[RawEvent], work: impl Fn(&[RawEvent]) -> Vec<T> + Sync) -> Vec<T> {
    let mut groups = Vec::new();
    while !events.is_empty() {
        let mut total = 0;
        let last = events.iter().position(|event| {
            total += event.hit_count() + 1;
            total >= GROUP_HITS || event.hit_count() > LARGE_EVENT
        });
        let (group, rest) = events.split_at(last.map_or(events.len(), |last| last + 1));
        groups.push(group);
        events = rest;
    }
    if parallel::has_threads() {
        groups.into_par_iter().flat_map_iter(&work).collect()
    } else {
        groups.into_iter().flat_map(work).collect()
    }
}
