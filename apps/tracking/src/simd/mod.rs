//! One track a lane: numbers that are one `f64` or a vector of them, and give the same bits either way.
//!
//! Only operations that IEEE 754 defines exactly are used, and never a fused multiply-add, so a lane's
//! result depends neither on the instruction set nor on the other lanes.

mod instruction_set;
pub mod math;

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::{
    Select, Simd, SimdBase, SimdFloat, SimdInto, SimdMask, f64x4, f64x8, mask64x4, mask64x8,
};
pub use instruction_set::{InstructionSet, InstructionSetError, Vectorised};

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

    /// `value` in every lane. `self` only proves that the processor has the instructions.
    fn constant(self, value: f64) -> Self;
    /// The lanes of `row` from `first` on. `self` is used as in [`Self::constant`].
    fn load(self, row: &Row, first: usize) -> Self;
    /// The first values of a slice, which must have enough.
    fn load_from(self, values: &[f64]) -> Self;
    fn store(self, row: &mut Row, first: usize);
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    fn less(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;
    /// One bit a lane, the first lowest.
    fn bits(mask: Self::Mask) -> u32;
    /// The mantissa in [1, 2) and the binary exponent of a positive number.
    fn split(self) -> (Self, Self);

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

impl Real for f64 {
    type Mask = bool;
    const WIDTH: usize = 1;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn load(self, row: &Row, first: usize) -> Self {
        row.0[first % LANES]
    }
    #[inline(always)]
    fn store(self, row: &mut Row, first: usize) {
        row.0[first % LANES] = self;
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
    fn less(self, other: Self) -> bool {
        self < other
    }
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
    fn load_from(self, values: &[f64]) -> Self {
        values[0]
    }
    #[inline(always)]
    fn split(self) -> (Self, Self) {
        let bits = self.to_bits();
        let exponent = f64::from_bits((bits >> MANTISSA_BITS) | INTEGER_BASE.to_bits());
        (f64::from_bits((bits & MANTISSA) | 1f64.to_bits()), exponent - (INTEGER_BASE + EXPONENT_BIAS))
    }
}

macro_rules! real_vector {
    ($vector:ident, $mask:ident, $width:literal) => {
        impl<S: Simd> Real for $vector<S> {
            type Mask = $mask<S>;
            const WIDTH: usize = $width;

            #[inline(always)]
            fn constant(self, value: f64) -> Self {
                Self::splat(self.simd, value)
            }
            #[inline(always)]
            fn load(self, row: &Row, first: usize) -> Self {
                row.0.as_chunks::<$width>().0[first % LANES / $width].simd_into(self.simd)
            }
            #[inline(always)]
            fn store(self, row: &mut Row, first: usize) {
                self.store_array(&mut row.0.as_chunks_mut().0[first % LANES / $width]);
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
            fn load_from(self, values: &[f64]) -> Self {
                Self::from_slice(self.simd, &values[..$width])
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
        }
    };
}
real_vector!(f64x4, mask64x4, 4);
real_vector!(f64x8, mask64x8, 8);

/// Something of one number a lane, or an array of such things, that moves between memory and registers.
pub trait Lanewise {
    /// The same thing made of `R`.
    type In<R: Real>: Copy;
    /// Reads the lanes from `first` on. `like` is any value of the wanted kind.
    fn read<R: Real>(&self, like: R, first: usize) -> Self::In<R>;
    fn write<R: Real>(&mut self, value: &Self::In<R>, first: usize);

    /// One lane's values.
    #[inline(always)]
    fn lane(&self, lane: usize) -> Self::In<f64> {
        self.read(0.0, lane)
    }

    #[inline(always)]
    fn set_lane(&mut self, lane: usize, value: &Self::In<f64>) {
        self.write::<f64>(value, lane);
    }
}

impl Lanewise for Row {
    type In<R: Real> = R;

    #[inline(always)]
    fn read<R: Real>(&self, like: R, first: usize) -> R {
        like.load(self, first)
    }
    #[inline(always)]
    fn write<R: Real>(&mut self, value: &R, first: usize) {
        value.store(self, first);
    }
}

// Plain loops, here and in the kernels: a closure that is not inlined loses the instruction set.
impl<T: Lanewise, const N: usize> Lanewise for [T; N] {
    type In<R: Real> = [T::In<R>; N];

    #[inline(always)]
    fn read<R: Real>(&self, like: R, first: usize) -> Self::In<R> {
        let mut values = [self[0].read(like, first); N];
        for i in 1..N {
            values[i] = self[i].read(like, first);
        }
        values
    }
    #[inline(always)]
    fn write<R: Real>(&mut self, value: &Self::In<R>, first: usize) {
        for i in 0..N {
            self[i].write::<R>(&value[i], first);
        }
    }
}

/// Implements [`Lanewise`] for a struct with the named fields.
macro_rules! lanewise {
    ($name:ident: $($field:ident),+) => {
        impl $crate::simd::Lanewise for $name<$crate::simd::Row> {
            type In<R: $crate::simd::Real> = $name<R>;

            #[inline(always)]
            fn read<R: $crate::simd::Real>(&self, like: R, first: usize) -> $name<R> {
                $name { $($field: $crate::simd::Lanewise::read(&self.$field, like, first)),+ }
            }
            #[inline(always)]
            fn write<R: $crate::simd::Real>(&mut self, value: &$name<R>, first: usize) {
                $($crate::simd::Lanewise::write::<R>(&mut self.$field, &value.$field, first);)+
            }
        }
    };
}
pub(crate) use lanewise;
