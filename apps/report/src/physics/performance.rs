//! Efficiency, resolutions and pulls, against the truth.

use std::f64::consts::TAU;
use std::path::PathBuf;

use maud::{Markup, html};
use spidercube_events::{ResultReader, ResultTrack, TrueEvent, read_truth};
use spidercube_files::{Error, Result};
use spidercube_tracking::{Particle, Perigee};

use super::helix::{perigee_of, wrapped};
use super::matching::Matcher;
use super::spectra::Tracks;
use crate::chart::{self, Mark, WIDE, colour};
use crate::page::{Section, facts, figure, figures, number, percent, table};
use crate::statistics::{Histogram, Sample, Sorted};

/// A findable particle has hits for this share of the layers that a typical track crosses, within these bounds.
const FINDABLE_PERCENT: usize = 70;
const FEWEST_FINDABLE: usize = 3;
const MOST_FINDABLE: usize = 7;
/// A particle made further from the axis than this, in mm, has not crossed the material that its fit assumes.
const PROMPT_RADIUS: f64 = 10.0;
const PROFILE_BINS: usize = 16;
const LEAST_FOR_A_WIDTH: usize = 20;
const PARAMETERS: [(&str, &str); 5] =
    [("d0", "mm"), ("z0", "mm"), ("φ", "rad"), ("θ", "rad"), ("q/p", "e/GeV")];

/// The findable particles along one variable, and those of them that are found.
struct Efficiency([Histogram; 2]);

struct Tally {
    tesla: f64,
    typical_layers: usize,
    findable_hits: usize,
    tracks: u64,
    fakes: u64,
    duplicates: u64,
    by_pt: Efficiency,
    by_eta: Efficiency,
    residuals: [Sample; 5],
    pulls: [Sample; 5],
    /// Of 1/pT, relative, in the bins of `by_pt`.
    pt_residuals: Vec<Sample>,
}

pub fn sections(result: &ResultReader, truth: &[PathBuf], tracks: &Tracks) -> Result<[Section; 2]> {
    let detector = result.detector();
    let typical_layers = detector.typical_layers();
    let efficiency =
        |like: &Histogram| Efficiency([(); 2].map(|()| Histogram::new(like.range.clone(), PROFILE_BINS)));
    let mut tally = Tally {
        tesla: detector.central_field(),
        typical_layers,
        findable_hits: (FINDABLE_PERCENT * typical_layers)
            .div_ceil(100)
            .clamp(FEWEST_FINDABLE, MOST_FINDABLE),
        tracks: 0,
        fakes: 0,
        duplicates: 0,
        by_pt: efficiency(&tracks.pt),
        by_eta: efficiency(&tracks.eta),
        residuals: Default::default(),
        pulls: Default::default(),
        pt_residuals: vec![Sample::default(); PROFILE_BINS],
    };
    let (mut results, mut matcher) = (result.events()?.peekable(), Matcher::default());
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
            let particles =
                matcher.particles_of(&event.tracks, &own).ok_or_else(|| foreign("has other hits"))?;
            tally.add(&event.tracks, &particles, &own);
        }
    }
    if let Some(event) = results.next() {
        return Err(result.columns().refuse(format!(
            "it has events of input {}; give --truth all the inputs, in their order",
            event?.file + 1
        )));
    }
    Ok([tally.efficiency(), tally.resolution()])
}

impl Tally {
    fn add(&mut self, tracks: &[ResultTrack], particles: &[Option<usize>], event: &TrueEvent) {
        let mut is_found = vec![false; event.particles.len()];
        self.tracks += tracks.len() as u64;
        for (track, particle) in tracks.iter().zip(particles) {
            match *particle {
                None => self.fakes += 1,
                Some(particle) if std::mem::replace(&mut is_found[particle], true) => self.duplicates += 1,
                Some(particle) => self.compare(track, &event.particles[particle]),
            }
        }
        for (particle, is_found) in event.particles.iter().zip(is_found) {
            if particle.hits.len() >= self.findable_hits {
                let ([px, py, pz], kinds) = (particle.momentum, 1 + usize::from(is_found));
                let pt = (px * px + py * py).sqrt();
                for (Efficiency(histograms), value) in
                    [(&mut self.by_pt, pt), (&mut self.by_eta, (pz / pt).asinh())]
                {
                    histograms[..kinds].iter_mut().for_each(|histogram| histogram.add(value));
                }
            }
        }
    }

    fn compare(&mut self, track: &ResultTrack, particle: &Particle) {
        if particle.vertex[0].hypot(particle.vertex[1]) > PROMPT_RADIUS {
            return;
        }
        let (Perigee { d0, z0, phi, theta, qop }, real) = (track.perigee, perigee_of(particle, self.tesla));
        let misses =
            [d0 - real.d0, z0 - real.z0, wrapped(phi - real.phi), theta - real.theta, qop - real.qop];
        for (at, miss) in misses.into_iter().enumerate() {
            self.residuals[at].add(miss);
            self.pulls[at].add(miss / track.variances[at].sqrt());
        }
        let pt = particle.momentum[0].hypot(particle.momentum[1]);
        if let Some(bin) = self.by_pt.0[0].bin_of(pt) {
            self.pt_residuals[bin].add(qop / theta.sin() * pt / particle.charge - 1.0);
        }
    }

    fn efficiency(&self) -> Section {
        let ([findable, found], tracks) = (self.by_pt.0.each_ref().map(Histogram::total), self.tracks as f64);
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
                (FEWEST_FINDABLE) " and " (MOST_FINDABLE) ". It is found if it and a track "
                "share more than half of each other's hits; any other track is fake."
            }
            (figures([self.by_pt.figure("pT", "true pT (GeV)"), self.by_eta.figure("η", "true η")]))
        };
        Section { title: "Efficiency", body }
    }

    fn resolution(self) -> Section {
        let (residuals, pulls) = (self.residuals.map(Sample::sorted), self.pulls.map(Sample::sorted));
        let each = || PARAMETERS.iter().zip(residuals.iter().zip(&pulls));
        let rows = each().map(|((name, unit), (residual, pull))| {
            let centre = number((pull.quantile(0.5) * 100.0).round() / 100.0, 3);
            [
                name.to_string(),
                format!("{} {unit}", number(residual.core_width(), 3)),
                centre,
                number(pull.core_width(), 3),
            ]
        });
        let residual_figures = each().map(|((name, unit), (residual, _))| {
            let half = 5.0 * residual.core_width();
            let histogram = filled(crate::statistics::drawable(-half..half), residual);
            figure(
                &format!("Residual of {name}"),
                "",
                chart::histogram(&histogram, &format!("fitted − true ({unit})"), "tracks", |_| Vec::new()),
            )
        });
        let pull_figures = each().map(|((name, _), (_, pull))| {
            figure(&format!("Pull of {name}"), "The line is a unit Gaussian.", pull_chart(pull))
        });
        let body = html! {
            p {
                "These are of found particles made within " (PROMPT_RADIUS) " mm of the axis, or of an even sample of them. "
                "A width is half the range of the central 68%. Honest errors give pulls of width 1."
            }
            (table(["Parameter", "Resolution", "Pull median", "Pull width"], rows))
            (figures(residual_figures.chain([momentum_resolution(&self.by_pt.0[0], self.pt_residuals)]).chain(pull_figures)))
        };
        Section { title: "Resolution", body }
    }
}

impl Efficiency {
    fn figure(&self, name: &str, label: &str) -> Markup {
        let [findable, found] = &self.0;
        let bins = findable.counts.iter().zip(&found.counts).enumerate().filter(|(_, (all, _))| **all > 0);
        let marks = bins.map(|(bin, (&all, &found))| {
            let share = found as f64 / all as f64;
            Mark::Measured(
                (findable.at(bin as f64 + 0.5), share),
                (share * (1.0 - share) / all as f64).sqrt(),
            )
        });
        figure(
            &format!("Efficiency against {name}"),
            "",
            chart::draw(WIDE, (label, findable.range.clone()), ("efficiency", 0.0..1.05), marks),
        )
    }
}

fn filled(range: std::ops::Range<f64>, values: &Sorted) -> Histogram {
    let mut histogram = Histogram::new(range, 50);
    values.0.iter().for_each(|&value| histogram.add(value));
    histogram
}

fn pull_chart(pulls: &Sorted) -> Markup {
    let histogram = filled(-5.0..5.0, pulls);
    let peak = pulls.0.len() as f64 * (histogram.at(1.0) - histogram.at(0.0)) / TAU.sqrt();
    let gaussian = (-50..=50).map(|step| f64::from(step) / 10.0).map(|x| (x, peak * (-x * x / 2.0).exp()));
    chart::histogram(&histogram, "residual / error", "tracks", |_| {
        vec![Mark::Line(gaussian.collect(), colour(1))]
    })
}

fn momentum_resolution(bins: &Histogram, residuals: Vec<Sample>) -> Markup {
    let sorted = residuals
        .into_iter()
        .map(Sample::sorted)
        .enumerate()
        .filter(|(_, own)| own.0.len() >= LEAST_FOR_A_WIDTH);
    let widths: Vec<_> =
        sorted.map(|(bin, own)| (bins.at(bin as f64 + 0.5), 100.0 * own.core_width(), own.0.len())).collect();
    let highest = widths.iter().map(|point| point.1).fold(0.0, f64::max);
    let marks = widths
        .into_iter()
        .map(|(pt, width, count)| Mark::Measured((pt, width), width / (count as f64).sqrt()));
    figure(
        "Momentum resolution",
        "",
        chart::draw(
            WIDE,
            ("true pT (GeV)", bins.range.clone()),
            ("σ(pT) / pT (%)", 0.0..1.25 * highest),
            marks,
        ),
    )
}
