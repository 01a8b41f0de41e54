//! The outcome of an alignment, and the table `[alignment]` of a calibration file, which says how it came about.

use serde::{Deserialize, Serialize};
use spidercube_reco::{CalibrationFile, CalibrationSet, MotionErrors};
use spidercube_tracking::{Calibration, Part};

/// The outcome of an alignment.
#[derive(Clone, Debug, PartialEq)]
pub struct Alignment {
    /// Where the layers and modules are.
    pub calibration: Calibration,
    /// The errors of their motions, apart from the modes that are fixed.
    pub errors: MotionErrors,
    /// How it came about.
    pub record: Record,
}

impl Alignment {
    /// What [`Self::cells`] holds.
    pub const HEADS: [&str; 6] = ["x (µm)", "y (µm)", "z (µm)", "rx (mrad)", "ry (mrad)", "rz (mrad)"];

    /// The calibration file for the events that `covered` covers.
    pub fn to_toml(&self, covered: &CalibrationSet) -> Result<String, String> {
        let record = toml::Table::try_from(&self.record).map_err(|error| error.to_string())?;
        let sets = vec![(covered.with(&self.calibration), self.errors.clone())];
        CalibrationFile { sets, alignment: Some(record) }.to_toml()
    }

    /// Reads such a file. Gives `None` for a calibration file that no alignment wrote.
    pub fn from_toml(text: &str) -> Result<Option<Self>, String> {
        let CalibrationFile { sets, alignment } = CalibrationFile::parse(text)?;
        let Some((record, (set, errors))) = alignment.zip(sets.into_iter().next()) else { return Ok(None) };
        let record =
            record.try_into().map_err(|error| format!("[alignment]: {}", error.to_string().trim_end()))?;
        Ok(Some(Self { calibration: set.unchecked()?, errors, record }))
    }

    /// A layer's shifts and rotations with their errors, for a table.
    pub fn cells(&self, layer: u32) -> [String; 6] {
        let motion = self.calibration.motions.get(&Part::layer(layer)).copied().unwrap_or_default();
        let errors = self.errors.get(&Part::layer(layer)).copied().unwrap_or_default();
        std::array::from_fn(|at| {
            let (value, error) = (1e3 * [motion.shift, motion.rotation][at / 3][at % 3], 1e3 * errors[at]);
            let decimals = if at < 3 { 1 + usize::from(error < 1.0) } else { 3 };
            if error > 0.0 { format!("{value:.decimals$} ± {error:.decimals$}") } else { "fixed".to_owned() }
        })
    }
}

/// What an alignment used and found.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Record {
    /// The events of the last pass.
    pub events: u64,
    /// Their tracks.
    pub tracks: u64,
    /// Of those tracks.
    pub chi2_per_ndf: f64,
    /// The passes over the events, or over a sample of them.
    pub passes: u32,
    /// Whether the last pass changed the result by much less than its errors.
    pub converged: bool,
    /// The parameters and modes that were left as they were, in words.
    pub fixed: Vec<String>,
    /// In the order of the detector file.
    #[serde(rename = "layer")]
    pub layers: Vec<LayerRecord>,
}

/// One layer in the last pass.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct LayerRecord {
    /// All its hits.
    pub hits: u64,
    /// Those that took part in the fit.
    pub hits_used: u64,
    /// Along its first axis.
    pub u: Option<Residuals>,
    /// Along its second, if it measures one.
    pub v: Option<Residuals>,
}

/// The unbiased residuals of the same tracks.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Residuals {
    /// With the sensors where they were at the start.
    pub before: Distribution,
    /// With the sensors aligned.
    pub after: Distribution,
}

/// A histogram of lengths in mm.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Distribution {
    /// The middle value.
    pub median: f64,
    /// Half the range of the central 68%.
    pub width: f64,
    /// The ends of the bins.
    pub range: [f64; 2],
    /// The entries of each.
    pub counts: Vec<u64>,
}

/// A layer whose share of used hits is below this part of the typical layer's has probably not been found.
const SUSPICIOUS_SHARE: f64 = 0.25;

impl Record {
    /// What its user must know.
    pub fn warnings(&self) -> Vec<String> {
        let share = |layer: &LayerRecord| layer.hits_used as f64 / layer.hits as f64;
        let with_hits = || self.layers.iter().enumerate().filter(|(_, layer)| layer.hits > 0);
        let mut shares = Vec::from_iter(with_hits().map(|(_, layer)| share(layer)));
        shares.sort_by(f64::total_cmp);
        let least = SUSPICIOUS_SHARE * shares.get(shares.len() / 2).unwrap_or(&0.0);
        let few = with_hits().filter(|(_, layer)| share(layer) <= least).map(|(number, layer)| {
            format!(
                "only {} of the {} hits of layer {number} are on tracks: it is noisy, or further from its place than --tolerance",
                layer.hits_used, layer.hits
            )
        });
        let unsettled =
            (!self.converged).then(|| format!("the alignment has not converged in {} passes", self.passes));
        few.chain(unsettled).collect()
    }
}

/// To nine decimal places, which keeps a file readable.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1e9).round() / 1e9 + 0.0
}
