//! Three-vectors as plain arrays.

use crate::simd::Real;

/// x, y and z.
pub type Vector = [f64; 3];

/// `a · b`.
#[inline]
pub fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// `a × b`.
#[inline]
pub fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// `a − b`.
#[inline]
pub fn minus(a: Vector, b: Vector) -> Vector {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// `factor × a`.
#[inline]
pub fn scaled(a: Vector, factor: f64) -> Vector {
    [a[0] * factor, a[1] * factor, a[2] * factor]
}

/// `a + factor × b`.
#[inline]
pub fn moved(a: Vector, factor: f64, b: Vector) -> Vector {
    [a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]]
}

/// `|a|`.
#[inline]
pub fn length(a: Vector) -> f64 {
    dot(a, a).sqrt()
}

/// The distance from the z axis.
#[inline]
pub fn radius(a: Vector) -> f64 {
    (a[0] * a[0] + a[1] * a[1]).sqrt()
}

/// The inverse of a symmetric, positive definite matrix.
#[inline]
pub(crate) fn inverse([a, b, c]: [Vector; 3]) -> Option<[Vector; 3]> {
    let determinant = dot(a, cross(b, c));
    let row = |a, b| scaled(cross(a, b), 1.0 / determinant);
    (determinant > 0.0 && determinant.is_normal()).then(|| [row(b, c), row(c, a), row(a, b)])
}

/// A matrix times a vector.
#[inline]
pub(crate) fn product([a, b, c]: &[Vector; 3], vector: Vector) -> Vector {
    [dot(*a, vector), dot(*b, vector), dot(*c, vector)]
}

/// Two perpendicular axes turned within their plane, `u` towards `v`, by the angle of the given cosine and sine.
#[inline]
pub fn turned(u: Vector, v: Vector, [cos, sin]: [f64; 2]) -> [Vector; 2] {
    [moved(scaled(u, cos), sin, v), moved(scaled(v, cos), -sin, u)]
}

/// A vector in the transverse plane, turned anticlockwise.
#[inline(always)]
pub(crate) fn rotated<R: Real>([x, y]: [R; 2], cos: R, sin: R) -> [R; 2] {
    [x * cos - y * sin, y * cos + x * sin]
}
