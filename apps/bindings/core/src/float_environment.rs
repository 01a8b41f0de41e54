//! Shields the tracker from its host's floating-point settings.
#![expect(unsafe_code, reason = "the C library keeps those settings")]

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// Room for the `fenv_t` of any processor.
#[repr(C, align(16))]
struct Environment([u8; 256]);

/// `FE_DFL_ENV`, as glibc and musl define it.
const DEFAULT: *const Environment = std::ptr::without_provenance(usize::MAX);

unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// The host's settings, which come back when this is dropped.
struct Saved(MaybeUninit<Environment>);

impl Drop for Saved {
    fn drop(&mut self) {
        // SAFETY: `fegetenv` has filled it.
        unsafe { fesetenv(self.0.as_ptr()) };
    }
}

/// Runs `work` with no traps, rounding to nearest and with subnormal numbers, and leaves no flag raised.
///
/// Idle vector lanes divide by zero and make NaN, which a host that traps would die of. Another rounding
/// would change the results.
pub fn with_default_floats<T>(work: impl FnOnce() -> T) -> T {
    /// The compiler moves no arithmetic across a call that it does not see into.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        std::hint::black_box(std::hint::black_box(work)())
    }
    let mut saved = Saved(MaybeUninit::uninit());
    // SAFETY: there is room, and Rust expects just the default settings.
    unsafe {
        fegetenv(saved.0.as_mut_ptr());
        fesetenv(DEFAULT);
    }
    apart(work)
}
