//! Residuals and pulls of the parameters that the truth tells.

use std::f64::consts::TAU;

use maud::{Markup, html};
use spidercube_events::ResultTrack;
use spidercube_tracking::{Detector, Particle, Perigee};

use super::helix::{perigee_of, wrapped};
use super::spectra::momentum_name;
use crate::chart::{self, Mark, WIDE, colour};
use crate::page::{Section, figure, figures, number, table};
use crate::statistics::{Histogram, Sample, Sorted, drawable};

/// A particle made further than this from the axis, or behind its track's z, has not crossed the material that its
/// fit assumes. In mm.
const PROMPT_DISTANCE: f64 = 10.0;
const LEAST_FOR_A_WIDTH: usize = 20;
/// A curvature of this many times its error tells the scale and sign of the momentum.
const CLEAR_CURVATURE: f64 = 5.0;
const PARAMETERS: [(&str, &str); 5] =
    [("d0", "mm"), ("z0", "mm"), ("φ", "rad"), ("θ", "rad"), ("q/p", "e/GeV")];
const PLANE_PARAMETERS: [(&str, &str); 5] =
    [("x", "mm"), ("y", "mm"), ("tx", "rad"), ("ty", "rad"), ("q/p", "e/GeV")];

/// What a particle does not tell is NaN, which the samples leave out.
pub struct Resolution {
    detector: Detector,
    /// Found particles, and those of them with a momentum, a vertex and a charge.
    found: u64,
    with_momentum: u64,
    with_vertex: u64,
    with_charge: u64,
    residuals: [Sample; 5],
    pulls: [Sample; 5],
    /// Fitted over true q/p, of clearly curved tracks.
    curvature_ratios: Sample,
    momentum_bins: Histogram,
    /// Of the inverse of that momentum, relative, in those bins.
    momentum_residuals: Vec<Sample>,
}

impl Resolution {
    pub fn new(detector: &Detector, momentum_bins: Histogram) -> Self {
        Self {
            detector: detector.clone(),
            found: 0,
            with_momentum: 0,
            with_vertex: 0,
            with_charge: 0,
            residuals: Default::default(),
            pulls: Default::default(),
            curvature_ratios: Sample::default(),
            momentum_residuals: vec![Sample::default(); momentum_bins.counts.len()],
            momentum_bins,
        }
    }

    pub fn compare(&mut self, track: &ResultTrack, particle: &Particle) {
        let (&Particle { vertex, momentum, charge, .. }, Perigee { d0, z0, phi, theta, qop }) =
            (particle, track.perigee);
        let (radius, pt) = (vertex[0].hypot(vertex[1]), momentum[0].hypot(momentum[1]));
        self.found += 1;
        self.with_momentum += u64::from(pt.is_finite());
        self.with_vertex += u64::from(radius.is_finite());
        self.with_charge += u64::from(charge.is_finite());
        let distance = track.plane.map_or(radius, |plane| f64::from(plane.direction) * (vertex[2] - plane.z));
        if distance > PROMPT_DISTANCE {
            return;
        }
        let charge = if charge.is_finite() { charge } else { qop.signum() };
        let particle = Particle { vertex, momentum, charge, ..Particle::unknown(0) };
        let (qop, real) = (
            if self.detector.has_field() { qop } else { f64::NAN },
            perigee_of(&particle, self.detector.central_field()),
        );
        let (misses, binned, ratio) = match track.plane {
            Some(own) => {
                let state = self.detector.true_state(&particle, own.z);
                let misses =
                    [own.x - state.x, own.y - state.y, own.tx - state.tx, own.ty - state.ty, qop - real.qop];
                (misses, pt.hypot(momentum[2]), qop / real.qop)
            }
            None => {
                let misses =
                    [d0 - real.d0, z0 - real.z0, wrapped(phi - real.phi), theta - real.theta, qop - real.qop];
                (misses, pt, qop / theta.sin() * pt / charge)
            }
        };
        for (at, miss) in misses.into_iter().enumerate() {
            self.residuals[at].add(miss);
            self.pulls[at].add(miss / track.variances[at].sqrt());
        }
        if qop.abs() > CLEAR_CURVATURE * track.variances[4].sqrt() {
            self.curvature_ratios.add(qop / real.qop);
        }
        if let Some(bin) = self.momentum_bins.bin_of(binned) {
            self.momentum_residuals[bin].add(ratio - 1.0);
        }
    }

    pub fn section(self) -> Section {
        let body = match self {
            Self { found: 0, .. } => html! { p { "No particle was found." } },
            Self { with_momentum: 0, .. } => {
                html! { p { "The truth has no momenta, so the tracks' parameters cannot be judged." } }
            }
            _ => self.body(),
        };
        Section { title: "Resolution", body }
    }

    fn body(self) -> Markup {
        let has_planes = self.detector.has_planes();
        let parameters = if has_planes { &PLANE_PARAMETERS } else { &PARAMETERS };
        let prompt = match has_planes {
            true => format!("before, or within {PROMPT_DISTANCE} mm behind, the z at which a track is given"),
            false => format!("within {PROMPT_DISTANCE} mm of the axis"),
        };
        let (residuals, pulls) = (self.residuals.map(Sample::sorted), self.pulls.map(Sample::sorted));
        let each = || {
            parameters
                .iter()
                .zip(residuals.iter().zip(&pulls))
                .filter(|(_, (residual, _))| !residual.0.is_empty())
        };
        if each().next().is_none() {
            return html! { p { "No found particle was made " (prompt) "." } };
        }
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
            let histogram = filled(drawable(-half..half), residual);
            figure(
                &format!("Residual of {name}"),
                "",
                chart::histogram(&histogram, &format!("fitted − true ({unit})"), "tracks", |_| Vec::new()),
            )
        });
        let pull_figures = each().map(|((name, _), (_, pull))| {
            figure(&format!("Pull of {name}"), "The line is a unit Gaussian.", pull_chart(pull))
        });
        html! {
            @for doubt in doubts(&self.curvature_ratios.sorted(), if has_planes { "field" } else { "bz" }) { p { strong { (doubt) } } }
            p {
                @if self.with_vertex == 0 {
                    "The truth has no vertices, which " (if has_planes { "x and y" } else { "d0, z0 and φ" })
                    " need. The rest are of all found particles, "
                } @else {
                    "These are of found particles made " (prompt) ", "
                }
                "or of an even sample of them. "
                @if self.with_charge == 0 { "The truth has no charges, so each particle is given its track's. " }
                "A width is half the range of the central 68%. Honest errors give pulls of width 1."
            }
            (table(["Parameter", "Resolution", "Pull median", "Pull width"], rows))
            (figures(residual_figures.chain(momentum_resolution(momentum_name(&self.detector), &self.momentum_bins, self.momentum_residuals)).chain(pull_figures)))
        }
    }
}

/// The slips in units and signs that would explain these ratios of fitted to true q/p.
fn doubts(ratios: &Sorted, field: &str) -> Vec<String> {
    let mut doubts = Vec::new();
    if ratios.0.len() < LEAST_FOR_A_WIDTH {
        return doubts;
    }
    let median = ratios.quantile(0.5);
    if !(0.9..1.1).contains(&median.abs()) {
        let cause = if (800.0..1250.0).contains(&median.abs()) {
            "they seem to be in MeV, and must be in GeV"
        } else {
            "check their unit, which must be GeV, and the strength of the detector's field"
        };
        doubts.push(format!(
            "The true momenta are {} times the fitted ones: {cause}.",
            number(median.abs(), 2)
        ));
    }
    if median < 0.0 {
        doubts.push(format!(
            "Most tracks have the opposite of their true charge: check the sign of the detector's {field}."
        ));
    }
    doubts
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

fn momentum_resolution(name: &str, bins: &Histogram, residuals: Vec<Sample>) -> Option<Markup> {
    let sorted = residuals
        .into_iter()
        .map(Sample::sorted)
        .enumerate()
        .filter(|(_, own)| own.0.len() >= LEAST_FOR_A_WIDTH);
    let widths: Vec<_> =
        sorted.map(|(bin, own)| (bins.at(bin as f64 + 0.5), 100.0 * own.core_width(), own.0.len())).collect();
    let highest = widths.iter().map(|point| point.1).reduce(f64::max)?;
    let marks = widths
        .into_iter()
        .map(|(pt, width, count)| Mark::Measured((pt, width), width / (count as f64).sqrt()));
    Some(figure(
        "Momentum resolution",
        "",
        chart::draw(
            WIDE,
            (&format!("true {name} (GeV)"), bins.range.clone()),
            (&format!("σ({name}) / {name} (%)"), 0.0..1.25 * highest),
            marks,
        ),
    ))
}
