//! The result of a benchmark.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use spidercube::{Failure, World};

/// A figure beside its baseline.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// A line that its text begins with.
    #[serde(skip)]
    lead: Option<String>,
    /// What was measured.
    pub what: String,
    /// What it is compared with.
    pub against: String,
    /// The unit of both.
    pub unit: &'static str,
    /// Ours.
    pub value: f64,
    /// Theirs.
    pub baseline: f64,
    /// `value / baseline`.
    pub ratio: f64,
    /// Other figures of the same run.
    #[serde(flatten)]
    pub also: BTreeMap<&'static str, f64>,
}

impl Measurement {
    /// From two descriptions with their figures.
    pub fn new(unit: &'static str, (what, value): (&str, f64), (against, baseline): (&str, f64)) -> Self {
        let (what, against) = (what.to_owned(), against.to_owned());
        Self {
            lead: None,
            what,
            against,
            unit,
            value,
            baseline,
            ratio: value / baseline,
            also: BTreeMap::new(),
        }
    }

    /// Begins its text with the case that users meet most.
    #[must_use]
    pub fn led_by(self, what: &str, value: f64) -> Self {
        let ratio = value / self.baseline;
        Self {
            lead: Some(format!("{what}: {value:.3} {}, {ratio:.3} times the baseline", self.unit)),
            ..self
        }
    }

    /// Adds another figure.
    #[must_use]
    pub fn with(mut self, name: &'static str, figure: f64) -> Self {
        self.also.insert(name, figure);
        self
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = |figure: f64| format!("{figure:.*}", if figure < 1000.0 { 3 } else { 0 });
        self.lead.iter().try_for_each(|lead| writeln!(f, "{lead}"))?;
        writeln!(f, "{}: {} {}", self.what, rounded(self.value), self.unit)?;
        writeln!(f, "{}: {} {}", self.against, rounded(self.baseline), self.unit)?;
        write!(f, "ratio: {}", rounded(self.ratio))?;
        self.also
            .iter()
            .try_for_each(|(name, &figure)| write!(f, "\n{}: {}", name.replace('_', " "), rounded(figure)))
    }
}

/// The middle one of some figures.
pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median of each figure over some rounds. Taking turns puts noise on all of them alike.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Result<[f64; N], Failure>,
) -> Result<[f64; N], Failure> {
    let rounds: Vec<[f64; N]> = (0..rounds).map(|_| round()).collect::<Result<_, _>>()?;
    Ok(std::array::from_fn(|at| median(rounds.iter().map(|round| round[at]))))
}

pub(crate) fn require_two_ranks(world: &World) -> Result<(), Failure> {
    match world.ranks() {
        2 => Ok(()),
        ranks => Err(Failure::bad_input(format!(
            "this benchmark needs 2 ranks, not {ranks}; start it with mpirun -n 2"
        ))),
    }
}
