//! One track a lane: numbers that are one float or a vector of them, and give the same bits either way.
//!
//! Only operations that IEEE 754 defines exactly are used, and never a fused multiply-add, so a lane's
//! result depends neither on the instruction set nor on the other lanes.

mod instruction_set;
mod lanewise;
pub mod math;
mod number;
mod single;

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::{
    Select, Simd, SimdBase, SimdCombine, SimdFloat, SimdMask, f64x2, f64x4, f64x8, mask64x4, mask64x8,
};
pub use instruction_set::{InstructionSet, InstructionSetError, Vectorised};
pub(crate) use lanewise::lanewise;
pub use lanewise::{Column, Lanewise, from_lane, parts};
pub use number::Number;
pub use single::{Octet, SINGLE_LANES, Single, SingleRow, single_lane};

/// Tracks that advance together.
pub const LANES: usize = 8;

/// One quantity of every lane, in memory.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Row(pub [f64; LANES]);

const MANTISSA_BITS: u32 = 52;
const MANTISSA: u64 = (1 << MANTISSA_BITS) - 1;
/// Adding an integer to this number's bits adds it to its value.
const INTEGER_BASE: f64 = (1u64 << MANTISSA_BITS) as f64;
const EXPONENT_BIAS: f64 = 1023.0;

/// The arithmetic that the physics is written in. A constant goes on the right of an operator.
pub trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    /// One truth value a lane.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;
    /// How many lanes one value holds.
    const WIDTH: usize;
    /// Whether it has the precision of `f32`.
    const IS_SINGLE: bool = false;

    /// `value` in every lane. `self` only proves that the processor has the instructions.
    fn constant(self, value: f64) -> Self;
    /// The first values of a slice, which must have enough. `self` is used as in [`Self::constant`].
    fn load_from<T: Number>(self, values: &[T]) -> Self;
    fn store_to<T: Number>(self, values: &mut [T]);
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    /// That of a number from 0 to 2³¹.
    fn whole_part(self) -> Self;
    fn less(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;
    /// One bit a lane, the first lowest.
    fn bits(mask: Self::Mask) -> u32;
    /// The reverse of [`Self::bits`].
    fn mask(self, bits: u32) -> Self::Mask;
    /// The mantissa in [1, 2) and the binary exponent of a positive number.
    fn split(self) -> (Self, Self);

    /// The lanes of `row` from `first` on.
    #[inline(always)]
    fn load(self, row: &Row, first: usize) -> Self {
        self.load_from(&row.0[first % LANES / Self::WIDTH * Self::WIDTH..])
    }

    #[inline(always)]
    fn store(self, row: &mut Row, first: usize) {
        self.store_to(&mut row.0[first % LANES / Self::WIDTH * Self::WIDTH..]);
    }

    /// The eight quantities of the first octets, an octet a lane.
    #[inline(always)]
    fn gather(self, octets: &[&Octet]) -> [Self; 8] {
        let (mut columns, mut column) = ([self; 8], [0.0; SINGLE_LANES]);
        for i in 0..8 {
            for lane in 0..Self::WIDTH {
                column[lane] = octets[lane][i];
            }
            columns[i] = self.load_from(&column);
        }
        columns
    }

    /// The reverse of [`Self::gather`]. The octets beyond its lanes mean nothing.
    #[inline(always)]
    fn scatter(columns: [Self; 8]) -> [Octet; SINGLE_LANES] {
        let (mut octets, mut column) = ([[0.0; 8]; SINGLE_LANES], [0.0; SINGLE_LANES]);
        for i in 0..8 {
            columns[i].store_to(&mut column);
            for lane in 0..Self::WIDTH {
                octets[lane][i] = column[lane];
            }
        }
        octets
    }

    /// The first numbers, one a lane.
    #[inline(always)]
    fn gather_one(self, numbers: &[&f64; LANES]) -> Self {
        let mut column = [0.0; LANES];
        for lane in 0..Self::WIDTH {
            column[lane] = *numbers[lane];
        }
        self.load_from(&column)
    }

    /// The number at `place` and the next, of the first arrays, an array a lane.
    #[inline(always)]
    fn gather_two<const N: usize>(self, arrays: &[&[f64; N]; LANES], place: usize) -> [Self; 2] {
        let [first, second] =
            [parts(arrays, |array| &array[place]), parts(arrays, |array| &array[place + 1])];
        [self.gather_one(&first), self.gather_one(&second)]
    }

    /// All numbers of the first arrays, an array a lane.
    #[inline(always)]
    fn gather_all<const N: usize>(self, arrays: &[&[f64; N]; LANES]) -> [Self; N] {
        let mut columns = [self.gather_one(&parts(arrays, |array| &array[N - 1])); N];
        for pair in 0..N / 2 {
            [columns[2 * pair], columns[2 * pair + 1]] = self.gather_two(arrays, 2 * pair);
        }
        columns
    }

    #[inline(always)]
    fn below(self, limit: f64) -> Self::Mask {
        self.less(self.constant(limit))
    }

    #[inline(always)]
    fn above(self, limit: f64) -> Self::Mask {
        self.constant(limit).less(self)
    }

    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self::select(floor.less(self), self, floor)
    }

    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        Self::select(self.less(ceiling), self, ceiling)
    }

    /// Itself where `mask` holds, and 0 elsewhere.
    #[inline(always)]
    fn only_if(self, mask: Self::Mask) -> Self {
        Self::select(mask, self, self.constant(0.0))
    }

    #[inline(always)]
    fn inverse(self) -> Self {
        self.constant(1.0) / self
    }

    #[inline(always)]
    fn squared(self) -> Self {
        self * self
    }
}

/// The masks of a [`Real`] that has one lane.
macro_rules! bool_masks {
    () => {
        type Mask = bool;

        #[inline(always)]
        fn select(mask: bool, yes: Self, no: Self) -> Self {
            if mask { yes } else { no }
        }
        #[inline(always)]
        fn any(mask: bool) -> bool {
            mask
        }
        #[inline(always)]
        fn bits(mask: bool) -> u32 {
            mask.into()
        }
        #[inline(always)]
        fn mask(self, bits: u32) -> bool {
            bits & 1 == 1
        }
    };
}
use bool_masks;

impl Real for f64 {
    const WIDTH: usize = 1;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn load_from<T: Number>(self, values: &[T]) -> Self {
        values[0].into()
    }
    #[inline(always)]
    fn store_to<T: Number>(self, values: &mut [T]) {
        values[0] = T::of(self);
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        f64::sqrt(self)
    }
    #[inline(always)]
    fn abs(self) -> Self {
        f64::abs(self)
    }
    #[inline(always)]
    fn whole_part(self) -> Self {
        (self as i32).into()
    }
    #[inline(always)]
    fn less(self, other: Self) -> bool {
        self < other
    }
    bool_masks!();
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let bits = self.to_bits();
        let exponent = f64::from_bits((bits >> MANTISSA_BITS) | INTEGER_BASE.to_bits());
        (f64::from_bits((bits & MANTISSA) | 1f64.to_bits()), exponent - (INTEGER_BASE + EXPONENT_BIAS))
    }
}

macro_rules! real_vector {
    ($vector:ident, $mask:ident, $width:literal, $gather_two:ident) => {
        impl<S: Simd> Real for $vector<S> {
            type Mask = $mask<S>;
            const WIDTH: usize = $width;

            #[inline(always)]
            fn constant(self, value: f64) -> Self {
                Self::splat(self.simd, value)
            }
            #[inline(always)]
            fn load_from<T: Number>(self, values: &[T]) -> Self {
                Self::load_array(self.simd, T::doubles(values))
            }
            #[inline(always)]
            fn store_to<T: Number>(self, values: &mut [T]) {
                T::set_doubles(values, self.to_array());
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                SimdFloat::sqrt(self)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                SimdBase::abs(self)
            }
            #[inline(always)]
            fn whole_part(self) -> Self {
                self.trunc()
            }
            #[inline(always)]
            fn less(self, other: Self) -> $mask<S> {
                self.simd_lt(other)
            }
            #[inline(always)]
            fn select(mask: $mask<S>, yes: Self, no: Self) -> Self {
                mask.select(yes, no)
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
                $mask::from_bitmask(self.simd, bits.into())
            }
            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let bits = self.to_bits();
                let exponent = Self::from_bits((bits >> MANTISSA_BITS) | INTEGER_BASE.to_bits());
                (
                    Self::from_bits((bits & MANTISSA) | 1f64.to_bits()),
                    exponent - (INTEGER_BASE + EXPONENT_BIAS),
                )
            }
            #[inline(always)]
            fn gather_two<const N: usize>(self, arrays: &[&[f64; N]; LANES], place: usize) -> [Self; 2] {
                $gather_two(self.simd, arrays, place)
            }
        }
    };
}
real_vector!(f64x4, mask64x4, 4, two_of_four);
real_vector!(f64x8, mask64x8, 8, two_of_eight);

/// Transposes pairs, which takes half the loads and shuffles of single numbers.
#[inline(always)]
fn two_of_four<S: Simd, const N: usize>(simd: S, arrays: &[&[f64; N]], place: usize) -> [f64x4<S>; 2] {
    let mut pairs = [f64x2::splat(simd, 0.0); 4];
    for lane in 0..4 {
        pairs[lane] = f64x2::from_slice(simd, &arrays[lane][place..place + 2]);
    }
    let (low, high) = (pairs[0].interleave(pairs[1]), pairs[2].interleave(pairs[3]));
    [low.0.combine(high.0), low.1.combine(high.1)]
}

#[inline(always)]
fn two_of_eight<S: Simd, const N: usize>(simd: S, arrays: &[&[f64; N]], place: usize) -> [f64x8<S>; 2] {
    let (low, high) = (two_of_four(simd, arrays, place), two_of_four(simd, &arrays[4..], place));
    [low[0].combine(high[0]), low[1].combine(high[1])]
}

/// The bits of the lanes from `first` on that one `R` holds.
#[inline(always)]
pub fn bits_from<R: Real>(bits: u32, first: usize) -> u32 {
    bits >> first & ((1 << R::WIDTH) - 1)
}

/// Runs its body for the place of each set bit, lowest first. A closure might lose the instruction set.
macro_rules! each_bit {
    ($place:ident in $bits:expr => $body:expr) => {
        let mut bits: u32 = $bits;
        while bits != 0 {
            let $place = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            $body;
        }
    };
}
pub(crate) use each_bit;
