//! Moves structs of one number a lane between memory and registers.

use super::{LANES, Real, Row, SINGLE_LANES};

/// Something of one number a lane, or an array of such things, that moves between memory and registers.
pub trait Lanewise {
    /// The same thing made of `R`.
    type In<R: Real>: Copy;
    /// Reads the lanes from `first` on. `like` is any value of the wanted kind.
    fn read<R: Real>(&self, like: R, first: usize) -> Self::In<R>;
    fn write<R: Real>(&mut self, value: &Self::In<R>, first: usize);
    /// Writes `yes` where `mask` holds, and `no` elsewhere.
    fn write_either<R: Real>(&mut self, mask: R::Mask, yes: &Self::In<R>, no: &Self::In<R>, first: usize);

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
        }
    };
}
pub(crate) use lanewise;
