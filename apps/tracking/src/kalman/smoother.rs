//! Runs backwards over a filter's records, to compare each hit with the track of all the others.
//!
//! This is the disturbance smoother of P. de Jong, J. Amer. Statist. Assoc. 84 (1989) 1085, which
//! inverts nothing larger than 2×2.

use super::state::{Covariance, D, Jacobian, KAPPA, Z, each_parameter};
use super::update::{Innovation, times};
use crate::simd::{Real, lanewise};

/// A hit against the track fitted without it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unbiased<R = f64> {
    pub residual: [R; 2],
    pub variance: [R; 2],
    pub chi2: R,
}
lanewise!(Unbiased: residual, variance, chi2);

#[inline(always)]
fn dot<R: Real>(a: [R; 5], b: [R; 5]) -> R {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4]
}

#[inline(always)]
fn inner<R: Real>(a: [R; 2], b: [R; 2]) -> R {
    a[0] * b[0] + a[1] * b[1]
}

/// The pull of the later hits on the state, and its covariance: de Jong's r and N. It serves any track model.
pub struct Smoother<R> {
    r: [R; 5],
    n: Covariance<R>,
}

impl<R: Real> Smoother<R> {
    /// The smoother behind the last hit.
    #[inline(always)]
    pub fn new(zero: R) -> Self {
        Self { r: [zero; 5], n: Covariance { lower: [zero; 15] } }
    }

    /// Goes back over an energy loss that multiplied the last parameter's deviation by `derivative`.
    #[inline(always)]
    pub fn undo_loss(&mut self, derivative: R) {
        self.r[KAPPA] = self.r[KAPPA] * derivative;
        each_parameter!(i => self.n[(KAPPA, i)] = self.n[(KAPPA, i)] * derivative);
        self.n[(KAPPA, KAPPA)] = self.n[(KAPPA, KAPPA)] * derivative;
    }

    /// Goes back over an update with the gain `k`. One of zero gain and weight changes nothing.
    #[inline(always)]
    pub fn undo_update(&mut self, innovation: &Innovation<R>, k: &[[R; 2]; 5]) -> Unbiased<R> {
        let Self { r, n } = *self;
        let (ku, kv) = (each_parameter!(j => k[j][0]), each_parameter!(j => k[j][1]));
        // u = R⁻¹ residual − Kᵀ r, with covariance D = R⁻¹ + Kᵀ N K
        let weighted = times(&innovation.weight, innovation.residual);
        let u = [weighted[0] - dot(r, ku), weighted[1] - dot(r, kv)];
        let nku = each_parameter!(i => dot(each_parameter!(j => n[(i, j)]), ku));
        let nkv = each_parameter!(i => dot(each_parameter!(j => n[(i, j)]), kv));
        let [uu, uv, vv] = innovation.weight;
        let d = [uu + dot(nku, ku), uv + dot(nku, kv), vv + dot(nkv, kv)];

        // r ← r + Hᵀ u and N ← N + Hᵀ D H − Hᵀ Kᵀ N − N K H, where H reaches only the two offsets
        let [hu, hv] = innovation.h;
        let (hd, hz) = ([hu[0], hv[0]], [hu[1], hv[1]]);
        let nkh = each_parameter!(i => [inner([nku[i], nkv[i]], hd), inner([nku[i], nkv[i]], hz)]);
        (self.r[D], self.r[Z]) = (r[D] + inner(hd, u), r[Z] + inner(hz, u));
        self.n[(D, D)] = n[(D, D)] + inner(hd, times(&d, hd)) - nkh[D][D] - nkh[D][D];
        self.n[(Z, D)] = n[(Z, D)] + inner(hz, times(&d, hd)) - nkh[D][Z] - nkh[Z][D];
        self.n[(Z, Z)] = n[(Z, Z)] + inner(hz, times(&d, hz)) - nkh[Z][Z] - nkh[Z][Z];
        each_parameter!(i in 2, 3, 4 => {
            (self.n[(i, D)], self.n[(i, Z)]) = (n[(i, D)] - nkh[i][D], n[(i, Z)] - nkh[i][Z]);
        });

        let per_determinant = (d[0] * d[2] - d[1] * d[1]).inverse();
        let inverse = [d[2] * per_determinant, -d[1] * per_determinant, d[0] * per_determinant];
        let residual = times(&inverse, u);
        Unbiased { residual, variance: [inverse[0], inverse[2]], chi2: inner(u, residual) }
    }

    /// Goes back over a propagation, given the transpose of its Jacobian.
    #[inline(always)]
    pub fn undo_transport(&mut self, transposed: &impl Jacobian<R>) {
        (self.r, self.n) = (transposed.apply(self.r), self.n.transformed(transposed));
    }

    /// What all hits together change in the starting state, whose covariance was `prior`.
    #[inline(always)]
    pub fn change(&self, prior: &Covariance<R>) -> [R; 5] {
        each_parameter!(i => dot(each_parameter!(j => prior[(i, j)]), self.r))
    }
}
