//! From raw events to tracks and vertices.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::event::{split_lists, status};
use crate::find::Finder;
use crate::fit::{Fitted, Fitter, Request};
use crate::hit::{Hit, HitMaker};
use crate::kalman::Filter;
use crate::{
    Calibration, Detector, DetectorError, FittedTrack, InstructionSet, InstructionSetError, RawEvent,
    RawTrack, RecoEvent, Species, parallel, vertex,
};

/// Events are worked on in groups of about this many hits: enough to fill the lanes, and few enough for the cache.
const GROUP_HITS: usize = 2000;
/// The same for loose tracks.
const GROUP_TRACKS: usize = 192;
/// A thread's share of one event is at least this many tracks.
const TRACKS_A_THREAD: usize = 128;

/// What to assume and what to produce. The finder's settings are in the detector's file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The particle whose mass the fit assumes. Parse it from its name.
    pub mass: Species,
    /// Take each track's hits from [`RawEvent::true_hits`] instead of finding them.
    pub true_hits: bool,
    /// Fill [`RecoEvent::residuals`].
    pub residuals: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { mass: Species::PION, true_hits: false, residuals: false }
    }
}

/// Reconstructs the events of one detector.
///
/// An event's result is the same, bit for bit, in any batch, on any number of threads and with any
/// instruction set.
pub struct Reconstructor {
    settings: Settings,
    hit_maker: HitMaker,
    /// None if the hit lists are the true ones.
    finder: Option<Finder>,
    fitter: Fitter,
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
        let filter = Filter { detector: detector.clone(), species: settings.mass, instruction_set };
        let finder = (!settings.true_hits).then(|| Finder::new(filter.clone()));
        Self {
            settings,
            hit_maker: HitMaker::new(detector),
            finder,
            fitter: Fitter::new(filter, settings.residuals),
        }
    }

    /// The same for the detector as `calibration` says that it really is. Calibrations do not add up.
    pub fn calibrated(&self, calibration: &Calibration) -> Result<Self, DetectorError> {
        let detector = self.fitter.filter.detector.calibrated(calibration)?;
        Ok(Self::with_instruction_set(&detector, self.settings, self.instruction_set()))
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

    /// The first of the three steps of [`Self::reconstruct`]: each event's tracks, or its [`crate::status`].
    pub fn find(&self, events: &[RawEvent]) -> Vec<Result<Vec<RawTrack>, u32>> {
        in_groups(events, |group| {
            let hits: Vec<_> = group.iter().map(|event| self.hit_maker.hits(event)).collect();
            let tracks = |(event, lists): (&RawEvent, Result<HitLists, u32>)| {
                Ok(lists?.iter().map(|list| RawTrack::new(event, list)).collect())
            };
            group.iter().zip(self.hit_lists(group, &hits)).map(tracks).collect()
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

    /// The last step: an event's result, from its status and its fitted tracks in the order of [`Self::find`].
    pub fn assemble(&self, event: &RawEvent, status: u32, tracks: &[FittedTrack]) -> RecoEvent {
        self.result(event, status, tracks, true)
    }

    fn reconstruct_group(&self, events: &[RawEvent], with_vertices: bool) -> Vec<RecoEvent> {
        let hits: Vec<_> = events.iter().map(|event| self.hit_maker.hits(event)).collect();
        let lists = self.hit_lists(events, &hits);
        let mut requests = Vec::new();
        for (hits, lists) in hits.iter().zip(&lists) {
            if let (Ok(hits), Ok(lists)) = (hits, lists) {
                requests.extend(lists.iter().map(|list| Request { hits, list }));
            }
        }
        let fitted =
            parallel::in_pieces(&requests, TRACKS_A_THREAD, |requests| self.confirmed_fits(requests));

        let mut rest = &fitted[..];
        let result = |(event, lists): (&RawEvent, &Result<HitLists, u32>)| {
            let (status, count) =
                lists.as_ref().map_or_else(|&why| (why, 0), |lists| (status::OK, lists.len()));
            self.result(event, status, rest.split_off(..count).unwrap_or_default(), with_vertices)
        };
        events.iter().zip(&lists).map(result).collect()
    }

    fn hit_lists<'a>(
        &self,
        events: &'a [RawEvent],
        hits: &[Result<Vec<Hit>, u32>],
    ) -> Vec<Result<HitLists<'a>, u32>> {
        let checked = hits.iter().map(|hits| hits.as_deref().map_err(|&why| why));
        let Some(finder) = &self.finder else {
            let truth = |event: &'a RawEvent| {
                split_lists(&event.true_hits, &event.true_hit_counts).map(Cow::Borrowed).collect()
            };
            return checked.zip(events).map(|(hits, event)| hits.map(|_| truth(event))).collect();
        };
        let found = finder.find(&checked.clone().map(Result::unwrap_or_default).collect::<Vec<_>>());
        let owned = |lists: Vec<Vec<u32>>| lists.into_iter().map(Cow::Owned).collect();
        checked.zip(found).map(|(hits, lists)| hits.and(lists.map(owned).ok_or(status::TOO_DENSE))).collect()
    }

    fn fit_group(&self, tracks: &[RawTrack], fitted: &mut Vec<FittedTrack>) {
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
                .0
                .iter_mut()
                .flat_map(|track| &mut track.hits)
                .for_each(|hit| *hit = numbers[*hit as usize]);
            fitted.push(track);
        }
    }

    fn confirmed_fits(&self, requests: &[Request]) -> Vec<FittedTrack> {
        let mut tracks = self.fitter.fit(requests);
        if let Some(finder) = &self.finder {
            for track in &mut tracks {
                track.take_if(|track| !finder.confirms(track));
            }
        }
        tracks.into_iter().map(FittedTrack).collect()
    }

    fn result(
        &self,
        event: &RawEvent,
        status: u32,
        tracks: &[FittedTrack],
        with_vertices: bool,
    ) -> RecoEvent {
        let tracks: Vec<&Fitted> = tracks.iter().filter_map(|track| track.0.as_ref()).collect();
        let mut result = columns(event, status, &tracks);
        if with_vertices {
            vertex::add_vertices(&self.fitter.filter.detector, &tracks, &mut result);
        }
        result
    }
}

/// Each track's hits, as numbers within its event.
type HitLists<'a> = Vec<Cow<'a, [u32]>>;

fn in_groups<T: Send>(mut events: &[RawEvent], work: impl Fn(&[RawEvent]) -> Vec<T> + Sync) -> Vec<T> {
    let mut groups = Vec::new();
    while !events.is_empty() {
        let mut total = 0;
        let last = events.iter().position(|event| {
            total += event.hit_count() + 1;
            total >= GROUP_HITS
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

fn columns(event: &RawEvent, status: u32, tracks: &[&Fitted]) -> RecoEvent {
    let mut result = RecoEvent {
        id: event.id,
        status,
        parameters: Vec::with_capacity(5 * tracks.len()),
        covariances: Vec::with_capacity(15 * tracks.len()),
        chi2: tracks.iter().map(|track| track.chi2).collect(),
        ndf: tracks.iter().map(|track| track.ndf).collect(),
        flags: tracks.iter().map(|track| track.flags).collect(),
        hit_counts: tracks.iter().map(|track| track.hits.len() as u32).collect(),
        hit_ids: Vec::with_capacity(tracks.iter().map(|track| track.hits.len()).sum()),
        ..RecoEvent::default()
    };
    for Fitted { perigee, perigee_covariance, hits, residuals, .. } in tracks {
        // Adding 0 turns −0 into 0. The sign of a zero is the one thing that a lane's earlier track can leave behind.
        result
            .parameters
            .extend([perigee.d0, perigee.z0, perigee.phi, perigee.theta, perigee.qop].map(|x| x + 0.0));
        result.covariances.extend(perigee_covariance.lower.iter().map(|x| x + 0.0));
        result.hit_ids.extend(hits.iter().map(|&hit| event.hit_ids[hit as usize]));
        result.residuals.extend(residuals.as_flattened());
    }
    result
}
