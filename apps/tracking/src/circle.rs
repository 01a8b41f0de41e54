//! First estimates: the circle through three points, and the point where two strips cross.

use crate::hit::Hit;
use crate::simd::Real;
use crate::simd::math::atan2;
use crate::vector::{Vector, cross, dot, minus, moved, radius, rotated, scaled};

/// The signed curvature, in the transverse plane, of the path through three points in turn.
#[inline]
pub fn curvature(a: Vector, b: Vector, c: Vector) -> f64 {
    let (first, second, whole) = (minus(b, a), minus(c, b), minus(c, a));
    let square = |v: Vector| v[0] * v[0] + v[1] * v[1];
    let lengths = (square(first) * square(second) * square(whole)).sqrt();
    2.0 * (first[0] * second[1] - first[1] * second[0]) / lengths.max(1e-12)
}

/// The short arc of a given curvature between two points.
pub struct Chord {
    direction: [f64; 2],
    length: f64,
    /// The cosine and sine of half the turn.
    half_turn: [f64; 2],
}

impl Chord {
    #[inline]
    pub fn new(from: Vector, to: Vector, curvature: f64) -> Self {
        let way = minus(to, from);
        let length = radius(way).max(1e-9);
        let sin = (0.5 * curvature * length).clamp(-1.0, 1.0);
        Self {
            direction: [way[0] / length, way[1] / length],
            length,
            half_turn: [(1.0 - sin * sin).sqrt(), sin],
        }
    }

    #[inline]
    pub fn end_direction(&self) -> [f64; 2] {
        rotated(self.direction, self.half_turn[0], self.half_turn[1])
    }

    #[inline]
    pub fn path(&self) -> f64 {
        self.length * arc_per_chord(self.half_turn[1])
    }
}

/// asin(x)/x to 2e-4: the length of an arc over that of its chord, from the sine of half its turn.
#[inline(always)]
pub fn arc_per_chord<R: Real>(sin: R) -> R {
    let square = sin * sin;
    let (small, is_large) = (square * (square * 0.079 + 1.0 / 6.0) + 1.0, !square.below(0.1));
    if !R::any(is_large) {
        return small;
    }
    // Abramowitz and Stegun, 4.4.45.
    let x = sin.abs().at_most(sin.constant(1.0));
    let series = -x * (-x * (-x * 0.018_729_3 + 0.074_261) + 0.212_114_4) + 1.570_728_8;
    R::select(is_large, (-(-x + 1.0).sqrt() * series + std::f64::consts::FRAC_PI_2) / x, small)
}

/// The point of the strip `a` through which a straight track from the origin also meets the strip `b`.
pub fn crossing(a: &Hit, b: &Hit) -> Option<Vector> {
    let ([u_a, _], [u_b, _], (point_a, point_b)) =
        (a.measurement.axes, b.measurement.axes, (a.point(), b.point()));
    let point = if a.surface.quadratic > 0.0 && b.surface.quadratic > 0.0 {
        // Each wire's azimuth falls steadily with z.
        let (twist_a, twist_b) = (u_a[2] / (u_a[0] * a.radius), u_b[2] / (u_b[0] * b.radius));
        let apart = atan2(cross(point_b, point_a)[2], point_a[0] * point_b[0] + point_a[1] * point_b[1]);
        let ratio = b.radius / a.radius;
        let z = (apart + twist_a * point_a[2] - twist_b * point_b[2]) / (twist_a - twist_b * ratio);
        let (sin, cos) = libm::sincos(twist_a * (point_a[2] - z));
        let [x, y] = rotated([point_a[0], point_a[1]], cos, sin);
        [x, y, z]
    } else if a.surface.quadratic == 0.0 && b.surface.quadratic == 0.0 {
        let along_a = cross(a.surface.normal, u_a);
        let sheet_b = cross(point_b, cross(b.surface.normal, u_b));
        moved(point_a, 1.0, scaled(along_a, -dot(sheet_b, point_a) / dot(sheet_b, along_a)))
    } else {
        return None;
    };
    point.iter().all(|x| x.is_finite()).then_some(point)
}
