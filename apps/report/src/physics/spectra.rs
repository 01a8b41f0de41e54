//! Histograms of a result's own columns. One pass over a column finds its range, and a second counts.

use std::f64::consts::PI;
use std::ops::Range;

use maud::{Markup, html};
use spidercube_events::ColumnReader;
use spidercube_files::Result;
use spidercube_tracking::Detector;

use crate::chart::{self, Mark, colour};
use crate::page::{Section, counted, figure, figures, number};
use crate::statistics::{Histogram, Sample, Sorted};

const BINS: usize = 60;

/// A particle that shows among the displaced pairs. Masses are in GeV.
struct Peak {
    title: &'static str,
    dataset: &'static str,
    label: &'static str,
    mass: f64,
    /// Pairs are counted within this of the mass, and plotted within five times this.
    window: f64,
}

const PEAKS: [Peak; 3] = [
    Peak {
        title: "The K0S peak",
        dataset: "v0s/mass",
        label: "mass as two pions (GeV)",
        mass: 0.497_611,
        window: 0.03,
    },
    Peak {
        title: "The Λ peak",
        dataset: "v0s/mass_lambda",
        label: "mass as p π⁻ (GeV)",
        mass: 1.115_683,
        window: 0.007,
    },
    Peak {
        title: "The anti-Λ peak",
        dataset: "v0s/mass_antilambda",
        label: "mass as anti-p π⁺ (GeV)",
        mass: 1.115_683,
        window: 0.007,
    },
];

/// A quantity of each row of a result.
#[derive(Clone, Copy)]
enum Quantity {
    Column(&'static str),
    ListLength(&'static str),
    ReducedChi2,
    Momentum,
}

impl Quantity {
    fn for_each(self, result: &ColumnReader, mut visit: impl FnMut(f64)) -> Result<()> {
        match self {
            Self::Column(name) => {
                for rows in result.pieces(name, 0)? {
                    result.read(name, rows)?.into_iter().for_each(&mut visit);
                }
            }
            Self::ListLength(name) => {
                for lists in result.pieces(name, 1)? {
                    result.offsets(name, lists)?.lists().for_each(|list| visit(list.len() as f64));
                }
            }
            Self::Momentum => {
                for rows in result.pieces("tracks/qop", 0)? {
                    result
                        .read::<f64>("tracks/qop", rows)?
                        .into_iter()
                        .filter(|&qop| qop != 0.0)
                        .for_each(|qop| visit(1.0 / qop.abs()));
                }
            }
            Self::ReducedChi2 => {
                for rows in result.pieces("tracks/chi2", 0)? {
                    let fits = result
                        .read::<f64>("tracks/chi2", rows.clone())?
                        .into_iter()
                        .zip(result.read::<i32>("tracks/ndf", rows)?);
                    fits.filter(|(_, ndf)| *ndf > 0).for_each(|(chi2, ndf)| visit(chi2 / f64::from(ndf)));
                }
            }
        }
        Ok(())
    }

    fn sample(self, result: &ColumnReader, within: Range<f64>) -> Result<Sorted> {
        let mut sample = Sample::default();
        self.for_each(result, |value| {
            if within.contains(&value) {
                sample.add(value);
            }
        })?;
        Ok(sample.sorted())
    }

    fn count(self, result: &ColumnReader, mut histogram: Histogram) -> Result<Histogram> {
        self.for_each(result, |value| histogram.add(value))?;
        Ok(histogram)
    }

    fn histogram(self, result: &ColumnReader) -> Result<Histogram> {
        let range = self.sample(result, f64::MIN..f64::MAX)?.bulk();
        let is_whole = matches!(self, Self::ListLength(_));
        self.count(
            result,
            if is_whole { Histogram::of_integers(range, BINS) } else { Histogram::new(range, BINS) },
        )
    }
}

/// What a histogram counts, in the singular and the plural.
type Noun = [&'static str; 2];
const TRACKS: Noun = ["track", "tracks"];
const EVENTS: Noun = ["event", "events"];

/// None if there is nothing to show.
fn plain_figure(histogram: &Histogram, title: &str, label: &str, [one, many]: Noun) -> Option<Markup> {
    let all = counted(histogram.total(), one, many);
    let note = match histogram.outside {
        0 => format!("{all}."),
        outside => format!("{all}, of which {} outside the plot.", counted(outside, "lies", "lie")),
    };
    (histogram.total() > 0)
        .then(|| figure(title, &note, chart::histogram(histogram, label, many, |_| Vec::new())))
}

fn section(title: &'static str, shown: impl IntoIterator<Item = Option<Markup>>, otherwise: &str) -> Section {
    let shown: Vec<Markup> = shown.into_iter().flatten().collect();
    Section {
        title,
        body: if shown.is_empty() {
            html! { p { (otherwise) } }
        } else {
            figures(shown)
        },
    }
}

/// The spectra of the tracks.
pub struct Tracks {
    /// Of p among planes, and otherwise of pT.
    pub momentum: Histogram,
    pub eta: Histogram,
    others: Vec<Option<Markup>>,
}

/// The name of the momentum that plots use.
pub fn momentum_name(detector: &Detector) -> &'static str {
    if detector.has_planes() { "p" } else { "pT" }
}

impl Tracks {
    pub fn of(result: &ColumnReader, detector: &Detector) -> Result<Self> {
        let (mut others, column) = (Vec::new(), Quantity::Column);
        let (momentum, parameters) = if detector.has_planes() {
            let parameters = vec![
                (column("tracks/x"), "Position in x", "x (mm)", TRACKS),
                (column("tracks/y"), "Position in y", "y (mm)", TRACKS),
                (column("tracks/tx"), "Slope in x", "tx", TRACKS),
                (column("tracks/ty"), "Slope in y", "ty", TRACKS),
            ];
            (Quantity::Momentum, parameters)
        } else {
            let azimuth = column("tracks/phi").count(result, Histogram::new(-PI..PI, BINS))?;
            others.push(plain_figure(&azimuth, "Azimuth", "φ (rad)", TRACKS));
            let parameters = vec![
                (column("tracks/d0"), "Distance from the axis", "d0 (mm)", TRACKS),
                (column("tracks/z0"), "Position along the axis", "z0 (mm)", TRACKS),
            ];
            (column("tracks/pt"), parameters)
        };
        let common = [
            (Quantity::ReducedChi2, "Quality of the fits", "χ² / ndf", TRACKS),
            (Quantity::ListLength("tracks/hit_offsets"), "Hits on a track", "hits", TRACKS),
            (Quantity::ListLength("events/track_offsets"), "Tracks in an event", "tracks", EVENTS),
        ];
        for (quantity, title, label, noun) in parameters.into_iter().chain(common) {
            others.push(plain_figure(&quantity.histogram(result)?, title, label, noun));
        }
        Ok(Self {
            momentum: momentum.histogram(result)?,
            eta: column("tracks/eta").histogram(result)?,
            others,
        })
    }

    pub fn section(self, detector: &Detector) -> Section {
        let title = if detector.has_planes() { "Momentum" } else { "Transverse momentum" };
        let label = format!("{} (GeV)", momentum_name(detector));
        let first = [
            plain_figure(&self.momentum, title, &label, TRACKS).filter(|_| detector.has_field()),
            plain_figure(&self.eta, "Pseudorapidity", "η", TRACKS).filter(|_| detector.has_target()),
        ];
        let shown = first.into_iter().chain(self.others).filter(|_| self.eta.total() > 0);
        section("Tracks", shown, "There are no tracks.")
    }
}

pub fn vertices(result: &ColumnReader) -> Result<Section> {
    let positions = Quantity::Column("vertices/z").histogram(result)?;
    let counts = Quantity::ListLength("events/vertex_offsets").histogram(result)?;
    let peaks = PEAKS.iter().filter(|peak| result.has(peak.dataset)).map(|peak| peak.figure(result));
    let peaks = peaks.collect::<Result<Vec<_>>>()?;
    let shown = [
        plain_figure(&positions, "Primary vertices", "z (mm)", ["vertex", "vertices"]),
        plain_figure(&counts, "Primary vertices in an event", "vertices", EVENTS)
            .filter(|_| positions.total() > 0),
    ];
    Ok(section("Vertices", peaks.into_iter().chain(shown), "There are no primary vertices."))
}

impl Peak {
    /// None unless the pairs near its mass outnumber those in as wide a range beside it.
    fn figure(&self, result: &ColumnReader) -> Result<Option<Markup>> {
        let (mass, within) = (Quantity::Column(self.dataset), |widths: f64| {
            self.mass - widths * self.window..self.mass + widths * self.window
        });
        let quarters = mass.count(result, Histogram::new(within(2.0), 4))?.counts;
        let (near, beside) = (quarters[1] + quarters[2], quarters[0] + quarters[3]);
        if near as f64 <= beside as f64 + 3.0 * (beside as f64).sqrt() {
            return Ok(None);
        }
        let note = format!(
            "{} within {} MeV of the line at its mass, with a median of {} MeV.",
            counted(near, "pair lies", "pairs lie"),
            1e3 * self.window,
            number(1e3 * mass.sample(result, within(1.0))?.quantile(0.5), 4)
        );
        let line = |top: f64| vec![Mark::Line(vec![(self.mass, 0.0), (self.mass, 1.09 * top)], colour(1))];
        let masses = mass.count(result, Histogram::new(within(5.0), BINS))?;
        Ok(Some(figure(self.title, &note, chart::histogram(&masses, self.label, "pairs", line))))
    }
}
