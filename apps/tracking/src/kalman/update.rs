//! The Kalman update, written once for every vector width.
//!
//! The notation is that of R. Frühwirth, Nucl. Instrum. Meth. A 262 (1987) 444: a measurement with
//! covariance V and residual r, its derivative H, the track's covariance C and the gain K.

use super::propagation::Surface;
use super::state::{Covariance, D, State, Z, each_parameter};
use crate::simd::{LANES, Real, lanewise, parts};

/// A hit on the surface of its step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement<R> {
    pub point: [R; 3],
    /// The directions of u and v. On a cylinder their components are rφ, nothing and z.
    /// What is not measured has a direction of zero, and so no effect.
    pub axes: [[R; 3]; 2],
    pub variances: [R; 2],
}
lanewise!(Measurement: point, axes, variances);

/// How a hit differs from a track.
#[derive(Clone, Copy, Debug, Default)]
pub struct Innovation<R> {
    /// r, in u and v.
    pub residual: [R; 2],
    /// The columns D and Z of H; the others are zero.
    pub h: [[R; 2]; 2],
    /// R⁻¹ = (V + H C Hᵀ)⁻¹, as uu, uv and vv.
    pub weight: [R; 3],
    /// rᵀ R⁻¹ r.
    pub chi2: R,
}
lanewise!(Innovation: residual, h, weight, chi2);

impl<R: Real> Measurement<R> {
    /// The first hits, one a lane.
    #[inline(always)]
    pub fn gather(hits: &[&Measurement<f64>; LANES], zero: R) -> Self {
        let (u, v) = (parts(hits, |hit| &hit.axes[0]), parts(hits, |hit| &hit.axes[1]));
        Self {
            point: zero.gather_all(&parts(hits, |hit| &hit.point)),
            axes: [zero.gather_all(&u), zero.gather_all(&v)],
            variances: zero.gather_all(&parts(hits, |hit| &hit.variances)),
        }
    }

    /// The way from a track on the surface to the hit along u and v, and those axes in space.
    /// They mean nothing where they are not `wanted`.
    #[inline(always)]
    pub fn compare(&self, surface: &Surface<R>, position: &[R; 3], wanted: R::Mask) -> ([R; 2], [[R; 3]; 2]) {
        let ([x, y, z], [hit_x, hit_y, hit_z]) = (*position, self.point);
        let (curved, inverse_radius) = (wanted & surface.quadratic.above(0.0), surface.quadratic * 2.0);
        let (mut residual, mut axes) = ([x; 2], self.axes);
        for (k, [a, b, c]) in [(0, self.axes[0]), (1, self.axes[1])] {
            residual[k] = a * (hit_x - x) + b * (hit_y - y) + c * (hit_z - z);
        }
        if !R::any(curved) {
            return (residual, axes);
        }

        let tangent = [-y * inverse_radius, x * inverse_radius];
        // Round a cylinder, the way is r asin(chord / r). A stereo wire makes it long.
        let chord = hit_x * tangent[0] + hit_y * tangent[1];
        let sin2 = (chord * inverse_radius).squared();
        let arc = chord * (sin2 * (sin2 * (sin2 * (15.0 / 336.0) + 3.0 / 40.0) + 1.0 / 6.0) + 1.0);
        let arc = R::select((hit_x * x + hit_y * y).above(0.0), arc, surface.offset * 4.0);
        for (k, [a, b, c]) in [(0, self.axes[0]), (1, self.axes[1])] {
            residual[k] = R::select(curved, a * arc + c * (hit_z - z), residual[k]);
            axes[k] = [R::select(curved, a * tangent[0], a), R::select(curved, a * tangent[1], b), c];
        }
        (residual, axes)
    }
}

/// The derivatives of a coordinate along `axis` by the offsets D and Z.
///
/// An offset track slides along its direction until it meets the surface again. `per_rate` is the
/// inverse of the rate at which it approaches the surface.
#[inline(always)]
pub fn projection<R: Real>(state: &State<R>, axis: &[R; 3], normal: &[R; 3], per_rate: R) -> [R; 2] {
    let slide = state.rate(axis) * per_rate;
    [state.left(axis) - slide * state.left(normal), axis[2] - slide * normal[2]]
}

/// r = m − H x, or 0 where there is no hit. Both m and x are taken from the state that is linearised about.
#[inline(always)]
pub fn residual<R: Real>(m: [R; 2], [u, v]: [[R; 2]; 2], x: &[R; 5], has_hit: R::Mask) -> [R; 2] {
    [(m[0] - u[0] * x[D] - u[1] * x[Z]).only_if(has_hit), (m[1] - v[0] * x[D] - v[1] * x[Z]).only_if(has_hit)]
}

impl<R: Real> Innovation<R> {
    /// `dd`, `dz` and `zz` are the part of C that H reaches.
    #[inline(always)]
    pub fn new([dd, dz, zz]: [R; 3], residual: [R; 2], h: [[R; 2]; 2], variances: [R; 2]) -> Self {
        // R = V + H C Hᵀ
        let [u, v] = h;
        let (cu, cv) = (times(&[dd, dz, zz], u), times(&[dd, dz, zz], v));
        let uu = variances[0] + u[0] * cu[0] + u[1] * cu[1];
        let uv = u[0] * cv[0] + u[1] * cv[1];
        let vv = variances[1] + v[0] * cv[0] + v[1] * cv[1];

        let per_determinant = (uu * vv - uv * uv).inverse();
        let weight = [vv * per_determinant, -uv * per_determinant, uu * per_determinant];
        let weighted = times(&weight, residual);
        Self { residual, h, weight, chi2: residual[0] * weighted[0] + residual[1] * weighted[1] }
    }

    /// One that has no weight, and so no effect, where `accept` does not hold.
    #[inline(always)]
    pub fn only_if(&self, accept: R::Mask) -> Self {
        let [uu, uv, vv] = self.weight;
        Self { weight: [uu.only_if(accept), uv.only_if(accept), vv.only_if(accept)], ..*self }
    }

    /// That of R⁻¹.
    #[inline(always)]
    pub fn determinant(&self) -> R {
        self.weight[0] * self.weight[2] - self.weight[1] * self.weight[1]
    }
}

/// A symmetric 2×2 matrix times a vector.
#[inline(always)]
pub fn times<R: Real>([uu, uv, vv]: &[R; 3], [u, v]: [R; 2]) -> [R; 2] {
    [*uu * u + *uv * v, *uv * u + *vv * v]
}

/// Updates the parameters `x` and their covariance where `accept` holds, and returns the gain K.
///
/// It serves any track model whose first two parameters are the offsets that a hit measures.
#[inline(always)]
pub fn update<R: Real>(
    x: &mut [R; 5],
    c: &mut Covariance<R>,
    innovation: &Innovation<R>,
    accept: R::Mask,
) -> [[R; 2]; 5] {
    let [u, v] = innovation.h;
    let cht =
        each_parameter!(i => [c[(i, D)] * u[0] + c[(i, Z)] * u[1], c[(i, D)] * v[0] + c[(i, Z)] * v[1]]);
    update_with(x, c, &cht, innovation, accept)
}

/// The same for any H, given C Hᵀ.
#[inline(always)]
pub fn update_with<R: Real>(
    x: &mut [R; 5],
    c: &mut Covariance<R>,
    cht: &[[R; 2]; 5],
    innovation: &Innovation<R>,
    accept: R::Mask,
) -> [[R; 2]; 5] {
    let Innovation { residual: r, weight, .. } = innovation.only_if(accept);

    // K = C Hᵀ R⁻¹
    let k = each_parameter!(i => times(&weight, cht[i]));
    // C ← C − K H C
    *c = Covariance::from_rows(
        each_parameter!(i => each_parameter!(j => c[(i, j)] - k[i][0] * cht[j][0] - k[i][1] * cht[j][1])),
    );
    // x ← x + K r
    *x = each_parameter!(i => x[i] + k[i][0] * r[0] + k[i][1] * r[1]);
    k
}
