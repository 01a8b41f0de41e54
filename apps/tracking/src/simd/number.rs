//! Floats in memory, of either precision.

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
