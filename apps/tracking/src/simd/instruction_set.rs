//! Chooses the instruction set at run time.

use std::str::FromStr;

use fearless_simd::{Level, Simd, SimdBase, f32x8, f32x16, f64x4, f64x8};

use super::{Real, Single};

/// Work that is written once for every kind of [`Real`].
pub trait Vectorised {
    /// Does the work in numbers like these two zeros. It must be `#[inline(always)]`, like all that it calls.
    ///
    /// `wide` may take several registers, which hides the latency of long chains of arithmetic.
    /// `narrow` is for work that needs many values at once.
    fn run<W: Real, N: Real>(self, wide: W, narrow: N);
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(Choice);

#[derive(Clone, Copy, Debug)]
enum Choice {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Sse2(fearless_simd::x86::Sse2),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::x86::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::aarch64::Neon),
}

/// Why an instruction set cannot be used.
#[derive(Debug, thiserror::Error)]
#[error(
    "{variable} is '{name}', {problem}; this processor has {available}",
    variable = InstructionSet::VARIABLE,
    available = InstructionSet::available().iter().map(InstructionSet::name).collect::<Vec<_>>().join(", ")
)]
pub struct InstructionSetError {
    name: String,
    problem: &'static str,
}

impl InstructionSet {
    /// The environment variable that forces an instruction set.
    pub const VARIABLE: &str = "SPIDERCUBE_SIMD";
    /// One track at a time.
    pub const SCALAR: Self = Self(Choice::Scalar);

    /// Those that this processor has, narrowest first.
    pub fn available() -> Vec<Self> {
        let level = Level::new();
        let choices = [
            Some(Choice::Scalar),
            #[cfg(target_arch = "x86_64")]
            level.as_sse2().map(Choice::Sse2),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(Choice::Avx2),
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(Choice::Avx512),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(Choice::Neon),
        ];
        choices.into_iter().flatten().map(Self).collect()
    }

    /// The one that [`Self::VARIABLE`] names, or else the widest.
    pub fn from_environment() -> Result<Self, InstructionSetError> {
        match std::env::var_os(Self::VARIABLE) {
            Some(name) if !name.is_empty() => name.to_string_lossy().parse(),
            _ => Ok(Self::available().pop().unwrap_or(Self::SCALAR)),
        }
    }

    /// Its name in [`Self::VARIABLE`].
    pub fn name(&self) -> &'static str {
        match self.0 {
            Choice::Scalar => "scalar",
            #[cfg(target_arch = "x86_64")]
            Choice::Sse2(_) => "sse2",
            #[cfg(target_arch = "x86_64")]
            Choice::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Choice::Neon(_) => "neon",
        }
    }

    pub(crate) fn run(self, work: impl Vectorised) {
        match self.0 {
            Choice::Scalar => work.run(0.0, 0.0),
            #[cfg(target_arch = "x86_64")]
            Choice::Sse2(simd) => run_with::<_, f64x4<_>>(simd, work),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx2(simd) => run_with::<_, f64x4<_>>(simd, work),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512(simd) => run_with::<_, f64x8<_>>(simd, work),
            #[cfg(target_arch = "aarch64")]
            Choice::Neon(simd) => run_with::<_, f64x4<_>>(simd, work),
        }
    }

    /// The same in single precision.
    pub(crate) fn run_single(self, work: impl Vectorised) {
        match self.0 {
            Choice::Scalar => work.run(Single(0.0), Single(0.0)),
            #[cfg(target_arch = "x86_64")]
            Choice::Sse2(simd) => run_single_with(simd, work),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx2(simd) => run_single_with(simd, work),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512(simd) => run_single_with(simd, work),
            #[cfg(target_arch = "aarch64")]
            Choice::Neon(simd) => run_single_with(simd, work),
        }
    }
}

#[inline(never)]
fn run_single_with<S: Simd>(simd: S, work: impl Vectorised) {
    simd.vectorize(
        #[inline(always)]
        move || {
            align_stack();
            work.run(Single(f32x16::splat(simd, 0.0)), Single(f32x8::splat(simd, 0.0)))
        },
    );
}

#[inline(never)]
fn run_with<S: Simd, N: Real + SimdBase<S, Element = f64>>(simd: S, work: impl Vectorised) {
    simd.vectorize(
        #[inline(always)]
        move || {
            align_stack();
            work.run(f64x8::splat(simd, 0.0), N::splat(simd, 0.0))
        },
    );
}

/// The compiler spills vectors across cache lines, unless some variable has made it align the function's stack.
#[inline(always)]
fn align_stack() {
    #[repr(align(64))]
    struct CacheLine(#[expect(dead_code)] u8);
    std::hint::black_box(CacheLine(0));
}

impl FromStr for InstructionSet {
    type Err = InstructionSetError;

    fn from_str(name: &str) -> Result<Self, InstructionSetError> {
        let lower = name.to_ascii_lowercase();
        Self::available().into_iter().find(|set| set.name() == lower).ok_or_else(|| {
            let known = ["sse2", "avx2", "avx512", "neon"].contains(&lower.as_str());
            let problem = if known { "which is not available" } else { "which is no instruction set" };
            InstructionSetError { name: name.to_owned(), problem }
        })
    }
}
