//! A track at one point of its path.
//!
//! Errors are expressed around that point, in five parameters that need no trigonometry and no surface:
//! the sideways offset, the offset in z, the azimuth, the slope dz/ds and q/pT. Paths `s` are transverse.

use crate::simd::{Real, lanewise};
use crate::vector::rotated;

/// The offset to the left of the track, in the transverse plane.
pub const D: usize = 0;
/// The offset in z.
pub const Z: usize = 1;
/// The azimuth of the momentum.
pub const PHI: usize = 2;
/// dz/ds, which is cot θ.
pub const SLOPE: usize = 3;
/// q/pT.
pub const KAPPA: usize = 4;

/// Where a track is and where it goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct State<R> {
    pub position: [R; 3],
    /// The cosine and sine of the azimuth.
    pub direction: [R; 2],
    pub slope: R,
    pub kappa: R,
}
lanewise!(State: position, direction, slope, kappa);

impl<R: Real> State<R> {
    /// Adds a small change of the five parameters.
    #[inline(always)]
    pub fn shift(&mut self, change: &[R; 5]) {
        let ([x, y, z], [cos, sin]) = (self.position, self.direction);
        self.position = [x - sin * change[D], y + cos * change[D], z + change[Z]];
        // The half-angle formulae keep the direction of unit length.
        let half = change[PHI] * (change[PHI].squared() * (1.0 / 24.0) + 0.5);
        let norm = (half.squared() + 1.0).inverse();
        self.direction = rotated(self.direction, (-half.squared() + 1.0) * norm, half * 2.0 * norm);
        self.slope = self.slope + change[SLOPE];
        self.kappa = self.kappa + change[KAPPA];
    }

    /// (p/pT)².
    #[inline(always)]
    pub fn secant_squared(&self) -> R {
        self.slope.squared() + 1.0
    }

    /// A vector's component along the transverse direction of flight.
    #[inline(always)]
    pub fn ahead(&self, vector: &[R; 3]) -> R {
        vector[0] * self.direction[0] + vector[1] * self.direction[1]
    }

    /// A vector's component to the left of the track.
    #[inline(always)]
    pub fn left(&self, vector: &[R; 3]) -> R {
        vector[1] * self.direction[0] - vector[0] * self.direction[1]
    }

    /// How fast the track moves along a vector, per unit of transverse path.
    #[inline(always)]
    pub fn rate(&self, vector: &[R; 3]) -> R {
        self.ahead(vector) + vector[2] * self.slope
    }
}

/// A symmetric 5×5 matrix: its lower triangle, row by row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Covariance<R> {
    pub lower: [R; 15],
}
lanewise!(Covariance: lower);

#[inline(always)]
const fn packed(i: usize, j: usize) -> usize {
    if i < j { j * (j + 1) / 2 + i } else { i * (i + 1) / 2 + j }
}

impl<R> std::ops::Index<(usize, usize)> for Covariance<R> {
    type Output = R;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &R {
        &self.lower[packed(i, j)]
    }
}

impl<R> std::ops::IndexMut<(usize, usize)> for Covariance<R> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut R {
        &mut self.lower[packed(i, j)]
    }
}

/// Runs its body for each of the five parameters, written out so that every index is a constant.
macro_rules! each_parameter {
    ($index:ident => $body:expr) => {
        each_parameter!($index in 0, 1, 2, 3, 4 => $body)
    };
    ($index:ident in $($value:literal),+ => $body:expr) => {
        [$({
            let $index: usize = $value;
            $body
        }),+]
    };
}
pub(crate) use each_parameter;

/// A linear map of the five parameters, which is applied without ever being written out as a matrix.
pub trait Jacobian<R> {
    fn apply(&self, change: [R; 5]) -> [R; 5];
}

impl<R: Real> Covariance<R> {
    /// The matrix with the lower triangle of `rows`.
    #[inline(always)]
    pub fn from_rows([a, b, c, d, e]: [[R; 5]; 5]) -> Self {
        Self {
            lower: [a[0], b[0], b[1], c[0], c[1], c[2], d[0], d[1], d[2], d[3], e[0], e[1], e[2], e[3], e[4]],
        }
    }

    #[inline(always)]
    pub fn diagonal(variances: [R; 5]) -> Self {
        let zero = variances[0].constant(0.0);
        Self::from_rows(each_parameter!(i => each_parameter!(j => if i == j { variances[i] } else { zero })))
    }

    /// F C Fᵀ.
    #[inline(always)]
    pub fn transformed(&self, f: &impl Jacobian<R>) -> Self {
        let columns = each_parameter!(j => f.apply(each_parameter!(i => self[(i, j)])));
        Self::from_rows(each_parameter!(i => f.apply(each_parameter!(j => columns[j][i]))))
    }
}

impl Covariance<f64> {
    /// Independent errors.
    #[inline]
    pub fn from_errors(errors: [f64; 5]) -> Self {
        Self::diagonal(errors.map(Real::squared))
    }
}

/// A state with its errors.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub state: State<f64>,
    pub covariance: Covariance<f64>,
}

/// A state with its errors, and what the material needs to know about the particle.
#[derive(Clone, Copy, Debug, Default)]
pub struct Track<R> {
    /// The point about which the filter is linearised.
    pub state: State<R>,
    /// What the best estimate adds to `state`.
    pub deviation: [R; 5],
    pub covariance: Covariance<R>,
    /// The pT that material acts on. The filter's own is far too uncertain during its first hits.
    pub assumed_pt: R,
    /// +1 while the filter follows the particle, −1 while it runs against it.
    pub sense: R,
    /// The factor on the variance of scattering.
    pub scattering_scale: R,
}
lanewise!(Track: state, deviation, covariance, assumed_pt, sense, scattering_scale);

impl<R: Real> Track<R> {
    /// The best estimate.
    #[inline(always)]
    pub fn estimate(&self) -> State<R> {
        let mut state = self.state;
        state.shift(&self.deviation);
        state
    }

    /// Moves the point of linearisation to the best estimate, where that is `wanted` and its direction can be trusted.
    ///
    /// Two close hits give a wild direction. Following it would leave the range in which propagation is linear.
    /// In the `barrel`, where the slope does not steer the track, the transverse parameters can go ahead alone.
    #[inline(always)]
    pub fn relinearise(&mut self, bending: R, barrel: R::Mask, wanted: R::Mask) {
        // A typical way to the next hit, in mm, over which an error of curvature becomes one of direction.
        const WAY: f64 = 200.0;
        // The angle that is sure enough, in rad, and what each unit of q/pT adds. Slow tracks scatter, so their
        // direction is never known as well and the filter must follow anyway.
        const SURE_ANGLE: [f64; 2] = [0.01, 0.01];
        let (angle, one) = (self.state.kappa.abs() * SURE_ANGLE[1] + SURE_ANGLE[0], bending.constant(1.0));
        let turn_is_sure = wanted & self.is_sure(PHI, one, angle) & self.is_sure(KAPPA, bending * WAY, angle);
        let all = turn_is_sure & self.is_sure(SLOPE, one, angle * (self.state.slope.abs() + 1.0) * 0.5);
        let transverse = all | (turn_is_sure & barrel);
        let moves = [transverse, all, transverse, all, transverse];
        self.state.shift(&each_parameter!(i => self.deviation[i].only_if(moves[i])));
        self.deviation = each_parameter!(i => self.deviation[i].only_if(!moves[i]));
    }

    /// Whether a parameter times `scale` is known to within `limit`, or has hardly moved.
    #[inline(always)]
    fn is_sure(&self, i: usize, scale: R, limit: R) -> R::Mask {
        const HARDLY: f64 = 0.2;
        (self.covariance[(i, i)] * scale.squared()).less(limit.squared())
            | (self.deviation[i] * scale).abs().less(limit * HARDLY)
    }
}

impl Track<f64> {
    /// A track that has seen no hit yet.
    pub fn new(state: State<f64>, covariance: Covariance<f64>, assumed_pt: f64, sense: f64) -> Self {
        Self { state, deviation: [0.0; 5], covariance, assumed_pt, sense, scattering_scale: 1.0 }
    }
}
