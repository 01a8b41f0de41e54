//! From raw events to tracks and vertices.

use rayon::prelude::*;

use crate::event::{split_lists, status};
use crate::find::Finder;
use crate::fit::{Fitted, Fitter, Request};
use crate::hit::{Hit, HitMaker};
use crate::kalman::Filter;
use crate::{Detector, InstructionSet, InstructionSetError, RawEvent, RecoEvent, Species, parallel, vertex};

/// Events are worked on in groups of about this many hits: enough to fill the lanes, and few enough for the cache.
const GROUP_HITS: usize = 2000;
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
        Self { hit_maker: HitMaker::new(detector), finder, fitter: Fitter::new(filter, settings.residuals) }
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
        self.in_groups(events, |group| self.reconstruct_group(group, true))
    }

    /// The same without vertices.
    pub fn reconstruct_tracks(&self, events: &[RawEvent]) -> Vec<RecoEvent> {
        self.in_groups(events, |group| self.reconstruct_group(group, false))
    }

    fn in_groups(
        &self,
        mut events: &[RawEvent],
        work: impl Fn(&[RawEvent]) -> Vec<RecoEvent> + Sync,
    ) -> Vec<RecoEvent> {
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

    fn reconstruct_group(&self, events: &[RawEvent], with_vertices: bool) -> Vec<RecoEvent> {
        let detector = &self.fitter.filter.detector;
        let prepared: Vec<_> = events.iter().map(|event| self.hit_maker.hits(event)).collect();
        let hits: Vec<&[Hit]> = prepared.iter().map(|hits| hits.as_deref().unwrap_or_default()).collect();

        let found = self.finder.as_ref().map(|finder| finder.find(&hits));
        // Each event's status, and how many of the requests are its own.
        let (mut requests, mut outcomes) = (Vec::new(), Vec::new());
        for (number, (event, prepared)) in events.iter().zip(&prepared).enumerate() {
            let (before, mut outcome) = (requests.len(), status::OK);
            match (prepared, found.as_ref().map(|found| &found[number])) {
                (Err(failure), _) => outcome = *failure,
                (Ok(_), Some(None)) => outcome = status::TOO_DENSE,
                (Ok(hits), Some(Some(lists))) => {
                    requests.extend(lists.iter().map(|list| Request { hits, list }))
                }
                (Ok(hits), None) => {
                    let lists = split_lists(&event.true_hits, &event.true_hit_counts);
                    requests.extend(lists.map(|list| Request { hits, list }));
                }
            }
            outcomes.push((outcome, requests.len() - before));
        }
        let fitted = parallel::in_pieces(&requests, TRACKS_A_THREAD, |requests| self.fitter.fit(requests));

        let is_kept = |track: &&Fitted| self.finder.as_ref().is_none_or(|finder| finder.confirms(track));
        let mut rest = &fitted[..];
        let results = events.iter().zip(outcomes).map(|(event, (status, count))| {
            let tracks: Vec<&Fitted> =
                rest.split_off(..count).into_iter().flatten().flatten().filter(is_kept).collect();
            let mut result = assemble(event, status, &tracks);
            if with_vertices {
                vertex::add_vertices(detector, &tracks, &mut result);
            }
            result
        });
        results.collect()
    }
}

fn assemble(event: &RawEvent, status: u32, tracks: &[&Fitted]) -> RecoEvent {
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
