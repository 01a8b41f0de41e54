//! Decides which motions of the layers the tracks can see.
//!
//! First each layer's parameters are judged by themselves. Then the normal matrix of the remaining ones is
//! diagonalised, and the eigenvectors that hardly change the χ² are fixed.

use nalgebra::{DMatrix, Matrix6};

use crate::equations::Equations;
use crate::geometry::Geometry;

/// A parameter is held if it moves the residuals by less than this share of what it moves the sensor. In a beam
/// this parallel, the scattering that no model describes exactly outweighs what tracks say of a plane's z.
const LEAST_SENSITIVITY: f64 = 0.003;
/// The same for a tilt. It also shortens the sensor by half its square, which must stay the smaller effect.
const LEAST_TILT_SENSITIVITY: f64 = 0.03;
/// What each mm of tolerance adds to that, since chance tracks are steeper than real ones.
const SENSITIVITY_A_MM: f64 = 0.05;
/// A mode is fixed if its error would be above this, in mm.
const LARGEST_ERROR: f64 = 0.5;
/// So is one with less than this share of the information that it would have if the tracks were known.
/// More events do not help then, since the least fault of the field or the material looks like it.
const LEAST_INFORMATION: f64 = 1e-6;
/// What a motion of the beam spot or of a device under test counts, beside that of a layer. They follow the others.
const FOLLOWER_WEIGHT: f64 = 0.03;
/// The most parameters of layers, whose matrix is dense.
pub(crate) const MAX_LAYER_PARAMETERS: usize = 1500;

/// Which of a body's six parameters are fitted.
pub(crate) type Freedom = [bool; 6];

pub(crate) struct Modes {
    /// For each layer: which of its parameters are fitted, and which of its modules'.
    pub layers: Vec<Freedom>,
    pub modules: Vec<Freedom>,
    /// For each parameter of each layer, how far it moves the hits. Modes are orthonormal in those distances.
    pub levers: Vec<f64>,
    /// A column for each mode that is fitted, with a row for each parameter of each layer.
    pub free: DMatrix<f64>,
    /// The inverse variance of each, in 1/mm².
    pub information: Vec<f64>,
    /// The other modes.
    pub unseen: DMatrix<f64>,
}

impl Modes {
    /// `allowed` is what may move of each layer.
    pub fn new(
        equations: &Equations,
        geometry: &Geometry,
        by_layer: &[Matrix6<f64>],
        allowed: &[Freedom],
        tolerance: f64,
    ) -> Result<Self, String> {
        let least = LEAST_SENSITIVITY + SENSITIVITY_A_MM * tolerance;
        let (mut layers, mut modules, mut levers, mut ideal) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (layer, (frames, &allowed)) in geometry.layers.iter().zip(allowed).enumerate() {
            let (sensors, both) = (geometry.sensors_of(layer), [&equations.sensitivity, &equations.travel]);
            let as_layer = |of: &Vec<Matrix6<f64>>| -> Matrix6<f64> {
                sensors
                    .clone()
                    .map(|sensor| by_layer[sensor].transpose() * of[sensor] * by_layer[sensor])
                    .sum()
            };
            let whole = both.map(as_layer);
            layers.push(felt(whole, allowed, least));
            let has_modules = geometry.sensors[sensors.start].is_module();
            modules.push(felt(
                both.map(|of| of[sensors.clone()].iter().sum()),
                allowed.map(|may| may && has_modules),
                least,
            ));

            let weight = if frames.under_test || layer == geometry.beam() { FOLLOWER_WEIGHT } else { 1.0 };
            let hits = whole[1][(0, 0)];
            levers.extend((0..6).map(|own| weight * (whole[1][(own, own)] / hits.max(1.0)).sqrt()));
            ideal.extend([hits / (frames.resolution.powi(2) + tolerance.powi(2)) / weight.powi(2); 6]);
        }
        let fitted = Vec::from_iter((0..levers.len()).filter(|&parameter| layers.as_flattened()[parameter]));
        if fitted.len() > MAX_LAYER_PARAMETERS {
            let count = fitted.len();
            return Err(format!(
                "the layers have {count} parameters, but at most {MAX_LAYER_PARAMETERS} can be fitted; hold some with --fix"
            ));
        }

        let normal = layer_matrix(equations, geometry, by_layer);
        let (mut free, mut information, mut unseen) = (Vec::new(), Vec::new(), Vec::new());
        if !fitted.is_empty() {
            let scaled = |row: usize, column: usize| {
                normal[(fitted[row], fitted[column])] / (levers[fitted[row]] * levers[fitted[column]])
            };
            let eigen = DMatrix::from_fn(fitted.len(), fitted.len(), scaled).symmetric_eigen();
            for (&value, vector) in eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter()) {
                let mut mode = vec![0.0; levers.len()];
                fitted.iter().zip(&vector).for_each(|(&parameter, &part)| mode[parameter] = part);
                let if_known: f64 = mode.iter().zip(&ideal).map(|(part, ideal)| part * part * ideal).sum();
                if value > (LEAST_INFORMATION * if_known).max(LARGEST_ERROR.powi(-2)) {
                    free.extend(mode);
                    information.push(value);
                } else {
                    unseen.extend(mode);
                }
            }
        }
        let [free, unseen] =
            [free, unseen].map(|modes| DMatrix::from_vec(levers.len(), modes.len() / levers.len(), modes));
        Ok(Self { layers, modules, levers, free, information, unseen })
    }
}

/// The parameters that move a body's residuals in a way that the earlier ones cannot.
fn felt([mut sensitivity, travel]: [Matrix6<f64>; 2], allowed: Freedom, least: f64) -> Freedom {
    // What acts within a plane goes first.
    const ORDER: [usize; 6] = [0, 1, 5, 2, 3, 4];
    /// A sum of the collector errs by less than this share of its hits.
    const ROUNDING: f64 = 1e-7;
    let mut is_felt = [false; 6];
    for own in ORDER.into_iter().filter(|&own| allowed[own]) {
        let (left, column) = (sensitivity[(own, own)], sensitivity.column(own).into_owned());
        let least = if own == 3 || own == 4 { least.max(LEAST_TILT_SENSITIVITY) } else { least };
        if left > least * least * travel[(own, own)] + ROUNDING * travel[(0, 0)] {
            is_felt[own] = true;
            sensitivity -= column * column.transpose() / left;
        }
    }
    is_felt
}

/// The normal matrix of rigid layers.
fn layer_matrix(equations: &Equations, geometry: &Geometry, by_layer: &[Matrix6<f64>]) -> DMatrix<f64> {
    let size = 6 * geometry.layers.len();
    let mut half = DMatrix::zeros(size, size);
    for (sensors, block) in &equations.blocks {
        let [first, second] = sensors.map(|sensor| sensor as usize);
        let [row, column] = [first, second].map(|sensor| 6 * geometry.sensors[sensor].layer());
        let mut sum = half.fixed_view_mut::<6, 6>(row, column);
        sum +=
            by_layer[first].transpose() * block * by_layer[second] * if first == second { 0.5 } else { 1.0 };
    }
    half.transpose() + half
}
