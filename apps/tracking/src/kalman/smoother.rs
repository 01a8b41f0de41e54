//! Runs backwards over a filter's records, to compare each hit with the track of all the others.
//!
//! This is the disturbance smoother of P. de Jong, J. Amer. Statist. Assoc. 84 (1989) 1085, which
//! inverts nothing larger than 2×2.

use super::Record;
use super::state::{Covariance, D, Jacobian, KAPPA, Z, each_parameter};
use super::update::times;

/// A hit against the track fitted without it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unbiased {
    pub residual: [f64; 2],
    pub variance: [f64; 2],
    pub chi2: f64,
}

struct Matrix([[f64; 5]; 5]);

impl Jacobian<f64> for Matrix {
    #[inline]
    fn apply(&self, change: [f64; 5]) -> [f64; 5] {
        each_parameter!(i => dot(self.0[i], change))
    }
}

#[inline]
fn dot(a: [f64; 5], b: [f64; 5]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4]
}

/// Calls `visit` with the residual of each hit that was taken in, last first.
/// Returns what all hits together change in the starting state, whose covariance was `prior`.
pub fn smooth(records: &[Record<f64>], prior: &Covariance<f64>, mut visit: impl FnMut(Unbiased)) -> [f64; 5] {
    // The pull of the later hits on the state, and its covariance: de Jong's r and N.
    let (mut r, mut n) = ([0.0; 5], Covariance::<f64>::default());
    for record in records.iter().rev() {
        r[KAPPA] *= record.loss_derivative;
        each_parameter!(i => n[(KAPPA, i)] *= record.loss_derivative);
        n[(KAPPA, KAPPA)] *= record.loss_derivative;

        if record.accepted > 0.0 {
            let (k, innovation) = (&record.gain, &record.innovation);
            let times_gain =
                |row| [dot(row, each_parameter!(j => k[j][0])), dot(row, each_parameter!(j => k[j][1]))];
            // u = R⁻¹ residual − Kᵀ r, with covariance D = R⁻¹ + Kᵀ N K
            let (weighted, ktr) = (times(&innovation.weight, innovation.residual), times_gain(r));
            let u = [weighted[0] - ktr[0], weighted[1] - ktr[1]];
            let nk = each_parameter!(i => times_gain(each_parameter!(j => n[(i, j)])));
            let ([uu, uv], [_, vv]) = (times_gain(nk.map(|row| row[0])), times_gain(nk.map(|row| row[1])));
            let d = [innovation.weight[0] + uu, innovation.weight[1] + uv, innovation.weight[2] + vv];

            let inverse = [d[2], -d[1], d[0]].map(|x| x / (d[0] * d[2] - d[1] * d[1]));
            let residual = times(&inverse, u);
            visit(Unbiased { residual, variance: [inverse[0], inverse[2]], chi2: inner(u, residual) });

            // r ← r + Hᵀ u and N ← N + Hᵀ D H − Hᵀ Kᵀ N − N K H
            let mut ht = [[0.0; 2]; 5];
            (ht[D], ht[Z]) = (innovation.h.map(|row| row[0]), innovation.h.map(|row| row[1]));
            r = each_parameter!(i => r[i] + inner(ht[i], u));
            n = Covariance::from_rows(each_parameter!(i => each_parameter!(j =>
                n[(i, j)] + inner(ht[i], times(&d, ht[j])) - inner(ht[i], nk[j]) - inner(nk[i], ht[j])
            )));
        }

        let transposed =
            Matrix(each_parameter!(i => record.arc.apply(each_parameter!(j => f64::from(i == j)))));
        (r, n) = (transposed.apply(r), n.transformed(&transposed));
    }
    each_parameter!(i => dot(each_parameter!(j => prior[(i, j)]), r))
}

fn inner(a: [f64; 2], b: [f64; 2]) -> f64 {
    a[0] * b[0] + a[1] * b[1]
}
