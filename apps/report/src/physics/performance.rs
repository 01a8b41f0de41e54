//! Goes through a result beside its truth, and counts what was found.

use std::path::PathBuf;

use maud::{Markup, html};
use spidercube_events::{ResultReader, ResultTrack, TrueEvent, read_truth};
use spidercube_files::{Error, Result};
use spidercube_tracking::Detector;
use spidercube_tracking::truth::{FINDABLE_HITS, FINDABLE_PERCENT, Verdict, judge};

use super::resolution::Resolution;
use super::spectra::{Tracks, momentum_name};
use crate::chart::{self, Mark, WIDE};
use crate::page::{Section, facts, figure, figures, percent};
use crate::statistics::Histogram;

const PROFILE_BINS: usize = 16;

/// The findable particles along one variable, and those of them that are found.
struct Efficiency([Histogram; 2]);

struct Tally {
    detector: Detector,
    typical_layers: usize,
    findable_hits: usize,
    tracks: u64,
    fakes: u64,
    duplicates: u64,
    by_momentum: Efficiency,
    by_eta: Efficiency,
    resolution: Resolution,
}

pub fn sections(result: &ResultReader, truth: &[PathBuf], tracks: &Tracks) -> Result<[Section; 2]> {
    let detector = result.detector();
    let typical_layers = detector.typical_layers();
    let efficiency =
        |like: &Histogram| Efficiency([(); 2].map(|()| Histogram::new(like.range.clone(), PROFILE_BINS)));
    let mut tally = Tally {
        detector: detector.clone(),
        typical_layers,
        findable_hits: detector.findable_hits(),
        tracks: 0,
        fakes: 0,
        duplicates: 0,
        by_momentum: efficiency(&tracks.momentum),
        by_eta: efficiency(&tracks.eta),
        resolution: Resolution::new(detector, Histogram::new(tracks.momentum.range.clone(), PROFILE_BINS)),
    };
    let mut results = result.events()?.peekable();
    for (file, path) in truth.iter().enumerate() {
        let (own_detector, mut true_events) = read_truth(path)?;
        if own_detector != *detector {
            return Err(Error::input(path, "its detector or field differs from the result's"));
        }
        while let Some(event) =
            results.next_if(|event| event.as_ref().map_or(true, |event| event.file == file))
        {
            let event = event?;
            let foreign = |how: &str| {
                Error::input(
                    path,
                    format!(
                        "this is not the input of {}: event {} {how}",
                        result.columns().path().display(),
                        event.id
                    ),
                )
            };
            // The result may keep only some of the events.
            let own = true_events.find(|own| own.as_ref().map_or(true, |own| own.id == event.id));
            let own = own.ok_or_else(|| foreign("is missing"))??;
            let verdicts =
                judge(event.tracks.iter().map(|track| &track.hit_ids[..]), &own.hit_ids, &own.particles);
            tally.add(&event.tracks, &verdicts.ok_or_else(|| foreign("has other hits"))?, &own);
        }
    }
    if let Some(event) = results.next() {
        return Err(result.columns().refuse(format!(
            "it has events of input {}; give --truth all the inputs, in their order",
            event?.file + 1
        )));
    }
    Ok([tally.efficiency(), tally.resolution.section()])
}

impl Tally {
    fn add(&mut self, tracks: &[ResultTrack], verdicts: &[Verdict], event: &TrueEvent) {
        let mut is_found = vec![false; event.particles.len()];
        self.tracks += tracks.len() as u64;
        for (track, verdict) in tracks.iter().zip(verdicts) {
            match *verdict {
                Verdict::Fake => self.fakes += 1,
                Verdict::Duplicate => self.duplicates += 1,
                Verdict::Finds(particle) => {
                    is_found[particle] = true;
                    self.resolution.compare(track, &event.particles[particle]);
                }
            }
        }
        for (particle, is_found) in event.particles.iter().zip(is_found) {
            if particle.hits.len() >= self.findable_hits {
                let ([px, py, pz], kinds) = (particle.momentum, 1 + usize::from(is_found));
                let pt = (px * px + py * py).sqrt();
                for (Efficiency(histograms), value) in [
                    (&mut self.by_momentum, if self.detector.has_planes() { pt.hypot(pz) } else { pt }),
                    (&mut self.by_eta, (pz / pt).asinh()),
                ] {
                    histograms[..kinds].iter_mut().for_each(|histogram| histogram.add(value));
                }
            }
        }
    }

    fn efficiency(&self) -> Section {
        let ([findable, found], tracks) =
            (self.by_momentum.0.each_ref().map(Histogram::total), self.tracks as f64);
        let name = momentum_name(&self.detector);
        let profiles = [
            self.by_momentum
                .figure(name, &format!("true {name} (GeV)"))
                .filter(|_| self.detector.has_field()),
            self.by_eta.figure("η", "true η").filter(|_| self.detector.has_target()),
        ];
        let body = html! {
            (facts([
                ("Efficiency", percent(found as f64, findable as f64)),
                ("Fake tracks", percent(self.fakes as f64, tracks)),
                ("Duplicates", percent(self.duplicates as f64, tracks)),
                ("Findable particles", findable.to_string()),
            ]))
            p {
                "A particle is findable with " (self.findable_hits) " hits or more: " (FINDABLE_PERCENT) "% of the "
                (self.typical_layers) " layers that a typical track crosses, rounded up and kept between "
                (FINDABLE_HITS[0]) " and " (FINDABLE_HITS[1]) ". It is found if it and a track "
                "share more than half of each other's hits; any other track is fake."
            }
            (figures(profiles.into_iter().flatten()))
        };
        Section { title: "Efficiency", body }
    }
}

impl Efficiency {
    fn figure(&self, name: &str, label: &str) -> Option<Markup> {
        let [findable, found] = &self.0;
        if findable.total() == findable.outside {
            return None;
        }
        let bins = findable.counts.iter().zip(&found.counts).enumerate().filter(|(_, (all, _))| **all > 0);
        let marks = bins.map(|(bin, (&all, &found))| {
            let share = found as f64 / all as f64;
            Mark::Measured(
                (findable.at(bin as f64 + 0.5), share),
                (share * (1.0 - share) / all as f64).sqrt(),
            )
        });
        Some(figure(
            &format!("Efficiency against {name}"),
            "",
            chart::draw(WIDE, (label, findable.range.clone()), ("efficiency", 0.0..1.05), marks),
        ))
    }
}
