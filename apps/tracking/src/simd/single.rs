//! Single precision, which has twice the lanes. It is enough to find tracks, but not to fit them.

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::{
    Select, Simd, SimdBase, SimdCombine, SimdFloat, SimdMask, SimdSplit, f32x4, f32x8, f32x16, mask32x8,
    mask32x16,
};

use super::{Column, Lanewise, Number, Real, bool_masks};

/// Tracks that advance together in single precision.
pub const SINGLE_LANES: usize = 16;

/// One quantity of every such lane, in memory.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct SingleRow(pub [f32; SINGLE_LANES]);

/// Eight quantities of one thing, which [`Real::gather`] brings into a lane.
pub type Octet = [f32; 8];

/// One `f32` or a vector of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Single<V = f32>(pub V);

const MANTISSA_BITS: u32 = 23;
const MANTISSA: u32 = (1 << MANTISSA_BITS) - 1;
/// Adding an integer to this number's bits adds it to its value.
const INTEGER_BASE: f32 = (1u32 << MANTISSA_BITS) as f32;
const EXPONENT_BIAS: f32 = 127.0;

macro_rules! operator {
    ($($name:ident $method:ident),+) => {$(
        impl<V: $name<Output = V>> $name for Single<V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }

        impl<V: $name<f32, Output = V>> $name<f64> for Single<V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, constant: f64) -> Self {
                Self(self.0.$method(constant as f32))
            }
        }
    )+};
}
operator!(Add add, Sub sub, Mul mul, Div div);

impl<V: Neg<Output = V>> Neg for Single<V> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Real for Single {
    const WIDTH: usize = 1;
    const IS_SINGLE: bool = true;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self(value as f32)
    }
    #[inline(always)]
    fn load_from<T: Number>(self, values: &[T]) -> Self {
        Self(values[0].single())
    }
    #[inline(always)]
    fn store_to<T: Number>(self, values: &mut [T]) {
        values[0] = T::of(self.0);
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }
    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.abs())
    }
    #[inline(always)]
    fn whole_part(self) -> Self {
        Self(self.0 as i32 as f32)
    }
    #[inline(always)]
    fn less(self, other: Self) -> bool {
        self.0 < other.0
    }
    bool_masks!();
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let bits = self.0.to_bits();
        let exponent = f32::from_bits((bits >> MANTISSA_BITS) | INTEGER_BASE.to_bits());
        let mantissa = f32::from_bits((bits & MANTISSA) | 1f32.to_bits());
        (Self(mantissa), Self(exponent - (INTEGER_BASE + EXPONENT_BIAS)))
    }
}

macro_rules! single_vector {
    ($vector:ident, $mask:ident, $width:literal $(, $more:item)*) => {
        impl<S: Simd> Real for Single<$vector<S>> {
            type Mask = $mask<S>;
            const WIDTH: usize = $width;
            const IS_SINGLE: bool = true;

            #[inline(always)]
            fn constant(self, value: f64) -> Self {
                Self($vector::splat(self.0.simd, value as f32))
            }
            #[inline(always)]
            fn load_from<T: Number>(self, values: &[T]) -> Self {
                Self($vector::load_array(self.0.simd, T::singles(values)))
            }
            #[inline(always)]
            fn store_to<T: Number>(self, values: &mut [T]) {
                T::set_singles(values, self.0.to_array());
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0.sqrt())
            }
            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0.abs())
            }
            #[inline(always)]
            fn whole_part(self) -> Self {
                Self(self.0.trunc())
            }
            #[inline(always)]
            fn less(self, other: Self) -> $mask<S> {
                self.0.simd_lt(other.0)
            }
            #[inline(always)]
            fn select(mask: $mask<S>, yes: Self, no: Self) -> Self {
                Self(mask.select(yes.0, no.0))
            }
            #[inline(always)]
            fn any(mask: $mask<S>) -> bool {
                mask.any_true()
            }
            #[inline(always)]
            fn bits(mask: $mask<S>) -> u32 {
                mask.to_bitmask() as u32
            }
            #[inline(always)]
            fn mask(self, bits: u32) -> $mask<S> {
                $mask::from_bitmask(self.0.simd, bits.into())
            }
            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let bits = self.0.to_bits();
                let exponent = $vector::from_bits((bits >> MANTISSA_BITS) | INTEGER_BASE.to_bits());
                let mantissa = $vector::from_bits((bits & MANTISSA) | 1f32.to_bits());
                (Self(mantissa), Self(exponent - (INTEGER_BASE + EXPONENT_BIAS)))
            }
            $($more)*
        }
    };
}
single_vector!(
    f32x8,
    mask32x8,
    8,
    #[inline(always)]
    fn gather(self, octets: &[&Octet]) -> [Self; 8] {
        let (simd, mut columns) = (self.0.simd, [self; 8]);
        for first in [0, 4] {
            let mut rows = [self.0; 4];
            for i in 0..4 {
                let low = f32x4::from_slice(simd, &octets[i][first..first + 4]);
                rows[i] = low.combine(f32x4::from_slice(simd, &octets[i + 4][first..first + 4]));
            }
            let block = transposed_halves(rows);
            for i in 0..4 {
                columns[first + i] = Self(block[i]);
            }
        }
        columns
    },
    #[inline(always)]
    fn scatter(columns: [Self; 8]) -> [Octet; SINGLE_LANES] {
        let ([a, b, c, d, e, f, g, h], mut octets) = (columns, [[0.0; 8]; SINGLE_LANES]);
        let (front, back) =
            (transposed_halves([a.0, b.0, c.0, d.0]), transposed_halves([e.0, f.0, g.0, h.0]));
        for i in 0..4 {
            let (front, back) = (front[i].split(), back[i].split());
            (octets[i], octets[i + 4]) =
                (front.0.combine(back.0).to_array(), front.1.combine(back.1).to_array());
        }
        octets
    }
);
single_vector!(
    f32x16,
    mask32x16,
    16,
    #[inline(always)]
    fn gather(self, octets: &[&Octet]) -> [Self; 8] {
        let (half, mut columns) = (Single(self.0.split().0), [self; 8]);
        let (low, high) = (half.gather(octets), half.gather(&octets[8..]));
        for i in 0..8 {
            columns[i] = Self(low[i].0.combine(high[i].0));
        }
        columns
    },
    #[inline(always)]
    fn scatter(columns: [Self; 8]) -> [Octet; SINGLE_LANES] {
        let [mut low, mut high] = [[Single(columns[0].0.split().0); 8]; 2];
        for i in 0..8 {
            (low[i].0, high[i].0) = columns[i].0.split();
        }
        let (mut octets, rest) = (Real::scatter(low), Real::scatter(high));
        octets[8..].copy_from_slice(&rest[..8]);
        octets
    }
);

/// Transposes the 4×4 block of the lower halves, and that of the upper ones.
#[inline(always)]
fn transposed_halves<S: Simd>([a, b, c, d]: [f32x8<S>; 4]) -> [f32x8<S>; 4] {
    let ((a, b), (c, d)) = (interleaved_halves(a, c), interleaved_halves(b, d));
    let ((first, second), (third, fourth)) = (interleaved_halves(a, c), interleaved_halves(b, d));
    [first, second, third, fourth]
}

#[inline(always)]
fn interleaved_halves<S: Simd>(a: f32x8<S>, b: f32x8<S>) -> (f32x8<S>, f32x8<S>) {
    // The exchange of halves undoes that within `interleave`, and the compiler drops both.
    let (low, high) = a.interleave(b);
    let (low, high) = (low.split(), high.split());
    (low.0.combine(high.0), low.1.combine(high.1))
}

impl Column for SingleRow {
    #[inline(always)]
    fn load<R: Real>(&self, like: R, first: usize) -> R {
        like.load_from(&self.0[first % SINGLE_LANES / R::WIDTH * R::WIDTH..])
    }
    #[inline(always)]
    fn store<R: Real>(&mut self, value: R, first: usize) {
        value.store_to(&mut self.0[first % SINGLE_LANES / R::WIDTH * R::WIDTH..]);
    }
}

/// One number stands for the same in every lane.
impl Column for Single {
    #[inline(always)]
    fn load<R: Real>(&self, like: R, _: usize) -> R {
        like.constant(self.0.into())
    }
    #[inline(always)]
    fn store<R: Real>(&mut self, value: R, _: usize) {
        let mut lanes = [0.0; SINGLE_LANES];
        value.store_to(&mut lanes);
        self.0 = lanes[0];
    }
}

/// A lane's values as they are stored.
#[inline(always)]
pub fn single_lane<T: Lanewise>(rows: &T, lane: usize) -> T::In<Single> {
    rows.read(Single(0.0), lane)
}
