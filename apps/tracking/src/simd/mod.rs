//! One track a lane: numbers that are one float or a vector of them, and give the same bits either way.
//!
//! Only operations that IEEE 754 defines exactly are used, and never a fused multiply-add, so a lane's
//! result depends neither on the instruction set nor on the other lanes.

mod instruction_set;
pub mod math;
mod single;

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask, f64x4, f64x8, mask64x4, mask64x8};
pub use instruction_set::{InstructionSet, InstructionSetError, Vectorised};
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

/// A float as it is stored, which any [`Real`] can load.
pub trait Number: Copy + Into<f64> {
    fn of(value: impl Into<f64>) -> Self;

    #[inline(always)]
    fn single(self) -> f32 {
        self.into() as f32
    }
    /// The first values of a slice.
    fn singles<const N: usize>(values: &[Self]) -> [f32; N];
    fn set_singles<const N: usize>(values: &mut [Self], singles: [f32; N]);
    fn doubles<const N: usize>(values: &[Self]) -> [f64; N];
    fn set_doubles<const N: usize>(values: &mut [Self], doubles: [f64; N]);
}

macro_rules! number {
    ($own:ty: $get_own:ident $set_own:ident, $other:ty: $get_other:ident $set_other:ident) => {
        impl Number for $own {
            #[inline(always)]
            fn of(value: impl Into<f64>) -> Self {
                value.into() as Self
            }
            #[inline(always)]
            fn $get_own<const N: usize>(values: &[Self]) -> [Self; N] {
                values.as_chunks().0[0]
            }
            #[inline(always)]
            fn $set_own<const N: usize>(values: &mut [Self], new: [Self; N]) {
                values.as_chunks_mut().0[0] = new;
            }
            #[inline(always)]
            fn $get_other<const N: usize>(values: &[Self]) -> [$other; N] {
                let mut converted = [0.0; N];
                for (new, &old) in converted.iter_mut().zip(&values[..N]) {
                    *new = old as $other;
                }
                converted
            }
            #[inline(always)]
            fn $set_other<const N: usize>(values: &mut [Self], new: [$other; N]) {
                for (old, new) in values[..N].iter_mut().zip(new) {
                    *old = new as Self;
                }
            }
        }
    };
}
number!(f32: singles set_singles, f64: doubles set_doubles);
number!(f64: doubles set_doubles, f32: singles set_singles);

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
    /// Writes `yes` where `mask` holds, and `no` elsewhere.
    fn write_either<R: Real>(&mut self, mask: R::Mask, yes: &Self::In<R>, no: &Self::In<R>, first: usize);
    /// Puts the first things, of one number each, into the lanes.
    fn collect<R: Real>(things: &[&Self; LANES], like: R) -> Self::In<R>;

    /// Writes only the lanes where `mask` holds.
    #[inline(always)]
    fn write_if<R: Real>(&mut self, value: &Self::In<R>, mask: R::Mask, like: R, first: usize) {
        // If the compiler sees that the others keep their values, it makes masked stores, which AMD's cores run slowly.
        let old = std::hint::black_box(&*self).read(like, first);
        self.write_either::<R>(mask, value, &old, first);
    }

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

/// One number a lane, in memory.
pub trait Column {
    fn load<R: Real>(&self, like: R, first: usize) -> R;
    fn store<R: Real>(&mut self, value: R, first: usize);
}

impl Column for Row {
    #[inline(always)]
    fn load<R: Real>(&self, like: R, first: usize) -> R {
        like.load(self, first)
    }
    #[inline(always)]
    fn store<R: Real>(&mut self, value: R, first: usize) {
        value.store(self, first);
    }
}

/// One number stands for the same in every lane.
impl Column for f64 {
    #[inline(always)]
    fn load<R: Real>(&self, like: R, _: usize) -> R {
        like.constant(*self)
    }
    #[inline(always)]
    fn store<R: Real>(&mut self, value: R, _: usize) {
        let mut lanes = [0.0; SINGLE_LANES];
        value.store_to(&mut lanes);
        *self = lanes[0];
    }
}

impl<C: Column> Lanewise for C {
    type In<R: Real> = R;

    #[inline(always)]
    fn read<R: Real>(&self, like: R, first: usize) -> R {
        self.load(like, first)
    }
    #[inline(always)]
    fn write<R: Real>(&mut self, value: &R, first: usize) {
        self.store(*value, first);
    }
    #[inline(always)]
    fn write_either<R: Real>(&mut self, mask: R::Mask, yes: &R, no: &R, first: usize) {
        self.store(R::select(mask, *yes, *no), first);
    }
    #[inline(always)]
    fn collect<R: Real>(things: &[&Self; LANES], like: R) -> R {
        let mut values = [0.0; LANES];
        for lane in 0..R::WIDTH {
            values[lane] = things[lane].load(0.0, 0);
        }
        like.load_from(&values)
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
    #[inline(always)]
    fn write_either<R: Real>(&mut self, mask: R::Mask, yes: &Self::In<R>, no: &Self::In<R>, first: usize) {
        for i in 0..N {
            self[i].write_either::<R>(mask, &yes[i], &no[i], first);
        }
    }
    #[inline(always)]
    fn collect<R: Real>(things: &[&Self; LANES], like: R) -> Self::In<R> {
        let mut values = [T::collect(&parts(things, |thing| &thing[0]), like); N];
        for i in 1..N {
            values[i] = T::collect(&parts(things, |thing| &thing[i]), like);
        }
        values
    }
}

/// The same part of each lane's thing. Unlike an array's `map`, it is always inlined.
#[inline(always)]
pub fn parts<'a, T, U>(things: &[&'a T; LANES], part: impl Fn(&'a T) -> &'a U) -> [&'a U; LANES] {
    let [a, b, c, d, e, f, g, h] = *things;
    [part(a), part(b), part(c), part(d), part(e), part(f), part(g), part(h)]
}

/// The things of the lanes from `first` on, at the front.
#[inline(always)]
pub fn from_lane<'a, T>(things: &[&'a T; LANES], first: usize) -> [&'a T; LANES] {
    let mut moved = *things;
    for (lane, thing) in moved.iter_mut().enumerate() {
        *thing = things[(first + lane) % LANES];
    }
    moved
}

/// Implements [`Lanewise`] for a struct with the named fields.
macro_rules! lanewise {
    ($name:ident: $($field:ident),+) => {
        impl<C: $crate::simd::Column> $crate::simd::Lanewise for $name<C> {
            type In<R: $crate::simd::Real> = $name<R>;

            #[inline(always)]
            fn read<R: $crate::simd::Real>(&self, like: R, first: usize) -> $name<R> {
                $name { $($field: $crate::simd::Lanewise::read(&self.$field, like, first)),+ }
            }
            #[inline(always)]
            fn write<R: $crate::simd::Real>(&mut self, value: &$name<R>, first: usize) {
                $($crate::simd::Lanewise::write::<R>(&mut self.$field, &value.$field, first);)+
            }
            #[inline(always)]
            fn write_either<R: $crate::simd::Real>(&mut self, mask: R::Mask, yes: &$name<R>, no: &$name<R>, first: usize) {
                $($crate::simd::Lanewise::write_either::<R>(&mut self.$field, mask, &yes.$field, &no.$field, first);)+
            }
            #[inline(always)]
            fn collect<R: $crate::simd::Real>(things: &[&Self; $crate::simd::LANES], like: R) -> $name<R> {
                $name { $($field: $crate::simd::Lanewise::collect(&$crate::simd::parts(things, |thing| &thing.$field), like)),+ }
            }
        }
    };
}
pub(crate) use lanewise;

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
