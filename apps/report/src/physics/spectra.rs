//! Histograms of a result's own columns. One pass over a column finds its range, and a second counts.

use std::ops::Range;

use maud::Markup;
use spidercube_events::ColumnReader;
use spidercube_files::Result;

use crate::chart::{self, Mark, colour};
use crate::page::{Section, figure, figures, number};
use crate::statistics::{Histogram, Sample, Sorted};

const BINS: usize = 60;
/// In GeV.
const K_SHORT_MASS: f64 = 0.497_611;
const PEAK_WINDOW: f64 = 0.03;

/// A quantity of each row of a result.
#[derive(Clone, Copy)]
enum Quantity {
    Column(&'static str),
    ListLength(&'static str),
    ReducedChi2,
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

fn plain_figure(histogram: &Histogram, title: &str, label: &str, counted: &str) -> Markup {
    let note = match histogram.outside {
        0 => format!("{} {counted}.", histogram.total()),
        outside => format!("{} {counted}, of which {outside} lie outside.", histogram.total()),
    };
    figure(title, &note, chart::histogram(histogram, label, counted, |_| Vec::new()))
}

/// The spectra of the tracks.
pub struct Tracks {
    pub pt: Histogram,
    pub eta: Histogram,
    others: Vec<Markup>,
}

impl Tracks {
    pub fn of(result: &ColumnReader) -> Result<Self> {
        let others = [
            (Quantity::Column("tracks/phi"), "Azimuth", "φ (rad)", "tracks"),
            (Quantity::Column("tracks/d0"), "Distance from the axis", "d0 (mm)", "tracks"),
            (Quantity::Column("tracks/z0"), "Position along the axis", "z0 (mm)", "tracks"),
            (Quantity::ReducedChi2, "Quality of the fits", "χ² / ndf", "tracks"),
            (Quantity::ListLength("tracks/hit_offsets"), "Hits on a track", "hits", "tracks"),
            (Quantity::ListLength("events/track_offsets"), "Tracks in an event", "tracks", "events"),
        ];
        let others = others.into_iter().map(|(quantity, title, label, counted)| {
            Ok(plain_figure(&quantity.histogram(result)?, title, label, counted))
        });
        Ok(Self {
            pt: Quantity::Column("tracks/pt").histogram(result)?,
            eta: Quantity::Column("tracks/eta").histogram(result)?,
            others: others.collect::<Result<_>>()?,
        })
    }

    pub fn section(self) -> Section {
        let first = [
            plain_figure(&self.pt, "Transverse momentum", "pT (GeV)", "tracks"),
            plain_figure(&self.eta, "Pseudorapidity", "η", "tracks"),
        ];
        Section { title: "Tracks", body: figures(first.into_iter().chain(self.others)) }
    }
}

pub fn vertices(result: &ColumnReader) -> Result<Section> {
    let mass = Quantity::Column("v0s/mass");
    let window = K_SHORT_MASS - PEAK_WINDOW..K_SHORT_MASS + PEAK_WINDOW;
    let (near, median) = (
        mass.count(result, Histogram::new(window.clone(), 1))?.counts[0],
        mass.sample(result, window)?.quantile(0.5),
    );
    let median =
        if near > 0 { format!(", with a median of {} MeV", number(1e3 * median, 4)) } else { String::new() };
    let note = format!("{near} pairs lie within {} MeV of the line at its mass{median}.", 1e3 * PEAK_WINDOW);
    let line = |top: f64| vec![Mark::Line(vec![(K_SHORT_MASS, 0.0), (K_SHORT_MASS, 1.09 * top)], colour(1))];
    let peak = chart::histogram(
        &mass.count(result, Histogram::new(0.35..0.65, BINS))?,
        "mass as two pions (GeV)",
        "pairs",
        line,
    );
    let body = figures([
        figure("The K0S peak", &note, peak),
        plain_figure(
            &Quantity::Column("vertices/z").histogram(result)?,
            "Primary vertices",
            "z (mm)",
            "vertices",
        ),
        plain_figure(
            &Quantity::ListLength("events/vertex_offsets").histogram(result)?,
            "Primary vertices in an event",
            "vertices",
            "events",
        ),
    ]);
    Ok(Section { title: "Vertices", body })
}
