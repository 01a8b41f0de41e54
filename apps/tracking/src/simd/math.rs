//! Elementary functions from exact operations, since the system's differ between processors.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, PI, SQRT_2};

use super::Real;

/// The polynomial with these coefficients, lowest power first. Even and odd powers run side by side.
#[inline(always)]
fn polynomial<R: Real, const N: usize>(x: R, coefficients: &[f64; N]) -> R {
    const { assert!(N.is_multiple_of(2)) };
    let square = x * x;
    let (mut even, mut odd) = (x.constant(coefficients[N - 2]), x.constant(coefficients[N - 1]));
    for pair in (0..N / 2 - 1).rev() {
        even = even * square + coefficients[2 * pair];
        odd = odd * square + coefficients[2 * pair + 1];
    }
    even + odd * x
}

/// 1, ±1/3, 1/5, ±1/7 and so on: the series of atan and atanh.
const fn odd_reciprocals<const N: usize>(sign: f64) -> [f64; N] {
    let (mut terms, mut i) = ([0.0; N], 0);
    while i < N {
        terms[i] = if i % 2 == 0 { 1.0 } else { sign } / (2 * i + 1) as f64;
        i += 1;
    }
    terms
}

/// 1/first!, −1/(first + 2)!, 1/(first + 4)! and so on.
const fn alternating_factorials<const N: usize>(first: usize) -> [f64; N] {
    let (mut terms, mut term, mut n) = ([0.0; N], 1.0, 1);
    while n < first + 2 * N {
        term /= n as f64;
        if n >= first && (n - first).is_multiple_of(2) {
            terms[(n - first) / 2] = term;
            term = -term;
        }
        n += 1;
    }
    terms
}

/// The angle of the point (x, y), to 1e-10 rad, or 1e-6 in single precision.
#[inline(always)]
pub fn atan2<R: Real>(y: R, x: R) -> R {
    let (a, b) = (x.abs(), y.abs());
    let steep = a.less(b);
    let (small, large) = (R::select(steep, a, b), R::select(steep, b, a));
    // Past π/8, measure from the diagonal, where the series converges faster.
    let diagonal = (large * (SQRT_2 - 1.0)).less(small);
    let tiny = f64::from(f32::MIN_POSITIVE);
    let tangent = (small - large.only_if(diagonal)) / (large + small.only_if(diagonal) + tiny);
    let series = if R::IS_SINGLE {
        polynomial(tangent * tangent, &const { odd_reciprocals::<6>(-1.0) })
    } else {
        polynomial(tangent * tangent, &const { odd_reciprocals::<12>(-1.0) })
    };
    let angle = tangent * series + x.constant(FRAC_PI_4).only_if(diagonal);
    let angle = R::select(steep, -angle + FRAC_PI_2, angle);
    let angle = R::select(x.below(0.0), -angle + PI, angle);
    R::select(y.below(0.0), -angle, angle)
}

/// The largest tangent that [`atan_per_tangent`] takes.
pub const SMALL_TANGENT: f64 = 0.35;

/// atan(t)/t, to 3e-9, without a division.
#[inline(always)]
pub fn atan_per_tangent<R: Real>(tangent: R) -> R {
    polynomial(tangent * tangent, &const { odd_reciprocals::<8>(-1.0) })
}

/// The natural logarithm of a positive number, to 2e-3 and without a division: enough for odds, and for the physics of material.
#[inline(always)]
pub fn quick_ln<R: Real>(x: R) -> R {
    let (mantissa, exponent) = x.split();
    let m = mantissa - 1.0;
    exponent * LN_2 + m * (m * (m * 0.1153 - 0.4087) + 0.9865)
}

/// The largest angle that [`arc_series`] takes.
pub const MAX_ARC: f64 = 3.5;
/// Up to this angle, a shorter series is as good.
const SHORT_ARC: f64 = 1.0;

/// (1 − cos α)/α² and (α − sin α)/α³, which stay exact as a helix becomes straight.
#[inline(always)]
pub fn arc_series<R: Real>(angle: R) -> (R, R) {
    let square = angle * angle;
    let is_long = square.above(SHORT_ARC * SHORT_ARC);
    let versine = polynomial(square, &const { alternating_factorials::<6>(2) });
    let excess = polynomial(square, &const { alternating_factorials::<6>(3) });
    if R::IS_SINGLE || !R::any(is_long) {
        return (versine, excess);
    }
    (
        R::select(is_long, polynomial(square, &const { alternating_factorials::<10>(2) }), versine),
        R::select(is_long, polynomial(square, &const { alternating_factorials::<10>(3) }), excess),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_agree_with_the_standard_library() {
        for step in -3141..=3141 {
            let angle = f64::from(step) / 1000.0;
            let (sin, cos) = angle.sin_cos();
            assert!((atan2(7.0 * sin, 7.0 * cos) - angle).abs() < 1e-10, "{angle}");
            let tangent = SMALL_TANGENT * sin;
            assert!((tangent * atan_per_tangent(tangent) - tangent.atan()).abs() < 1.1e-9, "{tangent}");
            let (versine, excess) = arc_series(angle);
            assert!((1.0 - angle * angle * versine - cos).abs() < 1e-10, "{angle}");
            assert!((angle - angle.powi(3) * excess - sin).abs() < 1e-10, "{angle}");
            assert!((quick_ln((10.0 * angle).exp()) - 10.0 * angle).abs() < 2e-3, "{angle}");

            let single = |x: f64| crate::simd::Single(x as f32);
            assert!((f64::from(atan2(single(sin), single(cos)).0) - angle).abs() < 1.5e-6, "{angle}");
            let (versine, _) = arc_series(single(angle));
            assert!((1.0 - angle * angle * f64::from(versine.0) - cos).abs() < 2e-4, "{angle}");
            assert!(
                (f64::from(quick_ln(single((10.0 * angle).exp())).0) - 10.0 * angle).abs() < 2e-3,
                "{angle}"
            );
        }
        assert_eq!(atan2(0.0, 0.0), 0.0);
        assert_eq!(atan2(-0.0, -1.0), PI);
    }
}
