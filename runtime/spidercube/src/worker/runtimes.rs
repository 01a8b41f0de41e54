//! The libraries of a program that keep buffers, threads or random numbers, which a fork would
//! copy or lose. They are found by name, so none has to be there.

#![expect(unsafe_code, reason = "functions that are looked up at run time")]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_int, c_void};
use std::io::Write;
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Parts of their file names. Python's packages load private copies, which only such a search finds.
const LIBRARIES: [&str; 6] = ["omp", "gfortran", "blas", "mkl", "blis", "stdc++"];
/// Those that take a number of threads by value.
const SET_BLAS_THREADS: [&CStr; 7] = [
    c"openblas_set_num_threads",
    c"openblas_set_num_threads64_",
    c"scipy_openblas_set_num_threads",
    c"scipy_openblas_set_num_threads64_",
    c"MKL_Set_Num_Threads",
    c"bli_thread_set_num_threads",
    c"flexiblas_set_num_threads",
];

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn fedisableexcept(exceptions: c_int) -> c_int;
}

/// The run-time library of a Fortran compiler other than gfortran. It is linked into the program, where no name finds it.
pub struct FortranRuntime {
    /// Writes out the buffer of every unit.
    pub flush: extern "C" fn(),
    /// Starts `RANDOM_NUMBER` anew from this.
    pub reseed: extern "C" fn(seed: u64),
}

static FORTRAN: OnceLock<FortranRuntime> = OnceLock::new();

impl FortranRuntime {
    /// Has workers treat it as they do gfortran's. A program has only one.
    pub fn register(self) {
        FORTRAN.get_or_init(|| self);
    }
}

/// The program, and each of these libraries that it has loaded.
pub(crate) struct Runtimes(Vec<*mut c_void>);

impl Runtimes {
    pub fn find() -> Self {
        extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
            // SAFETY: `find` passes its list, and the loader a description with a name.
            let (paths, path) =
                unsafe { (&mut *paths.cast::<Vec<CString>>(), CStr::from_ptr((*object).dlpi_name)) };
            let text = path.to_string_lossy();
            let file = text.rsplit('/').next().unwrap_or_default();
            paths.extend(LIBRARIES.iter().any(|part| file.contains(part)).then(|| path.to_owned()));
            0
        }
        let mut paths = Vec::<CString>::new();
        // SAFETY: the list outlives the call, and nothing new is loaded.
        unsafe {
            libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast());
            let opened =
                paths.iter().map(|path| libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD));
            Self(opened.filter(|library| !library.is_null()).chain([libc::RTLD_DEFAULT]).collect())
        }
    }

    /// Each copy of a function or object, as an `F`.
    ///
    /// # Safety
    /// `F` is a pointer of the symbol's type.
    unsafe fn each<F>(&self, name: &CStr) -> impl Iterator<Item = F> + use<F> {
        // SAFETY: the libraries stay loaded.
        let found = self.0.iter().map(|&library| unsafe { libc::dlsym(library, name.as_ptr()) });
        let found: BTreeSet<_> = found.filter(|symbol| !symbol.is_null()).collect();
        // SAFETY: the caller's promise.
        found.into_iter().map(|symbol| unsafe { std::mem::transmute_copy(&symbol) })
    }

    /// Writes out the buffers of Rust's and C++'s standard output, and of every file of C and Fortran.
    pub fn flush(&self) {
        let _ = std::io::stdout().flush();
        FORTRAN.get().inspect(|fortran| (fortran.flush)());
        // SAFETY: the types are those of the libraries' headers, and a null unit or file means all.
        unsafe {
            let flushes = self.each::<extern "C" fn(*mut c_void)>(c"_ZNSo5flushEv").next();
            // The stream is all zeros until a program that uses it has started.
            let streams = self.each::<*mut *mut c_void>(c"_ZSt4cout").filter(|&cout| !(*cout).is_null());
            streams.for_each(|cout| flushes.into_iter().for_each(|flush| flush(cout.cast())));
            self.each::<extern "C" fn(*mut c_int)>(c"_gfortran_flush_i4").for_each(|flush| flush(null_mut()));
            libc::fflush(null_mut());
        }
    }

    /// After a fork, libgomp would wait for threads that are not there.
    pub fn end_openmp_threads(&self) {
        const OMP_PAUSE_SOFT: c_int = 1;
        // SAFETY: the type is that of `omp.h`.
        let pauses = unsafe { self.each::<extern "C" fn(c_int) -> c_int>(c"omp_pause_resource_all") };
        pauses.for_each(|pause| _ = pause(OMP_PAUSE_SOFT));
    }

    /// They read their variables when they were loaded. A number that the program has set stays.
    pub fn set_threads(&self, openmp: Option<usize>, blas: Option<usize>) {
        // SAFETY: the types are those of the libraries' headers. A wider integer is passed alike.
        unsafe {
            for library in self.0.iter().map(|&library| Self(vec![library])) {
                let number = |name| library.each::<extern "C" fn() -> c_int>(name).next().map(|get| get());
                let is_default = number(c"omp_get_max_threads") == number(c"omp_get_num_procs");
                let set = library.each::<extern "C" fn(c_int)>(c"omp_set_num_threads").next();
                set.zip(openmp.filter(|_| is_default)).inspect(|(set, threads)| set(*threads as c_int));
            }
            for set in SET_BLAS_THREADS.iter().flat_map(|name| self.each::<extern "C" fn(usize)>(name)) {
                blas.inspect(|&threads| set(threads));
            }
        }
    }

    /// Gives the generators of C and Fortran new streams.
    pub fn reseed(&self) {
        let mut entropy = [0_u16; 11];
        // SAFETY: the types are those of the libraries' headers. Without arguments, `RANDOM_SEED` asks the system.
        unsafe {
            libc::getrandom(entropy.as_mut_ptr().cast(), size_of_val(&entropy), 0);
            let word = |at: usize| u32::from(entropy[at]) << 16 | u32::from(entropy[at + 1]);
            let (for_c, mut for_fortran) = (word(3), (word(5) >> 1) as c_int);
            FORTRAN.get().inspect(|fortran| (fortran.reseed)(u64::from(word(7)) << 32 | u64::from(word(9))));
            libc::srand(for_c);
            libc::seed48(entropy.as_mut_ptr());
            type RandomSeed = extern "C" fn(*mut c_void, *mut c_void, *mut c_void);
            self.each::<RandomSeed>(c"_gfortran_random_seed_i4")
                .for_each(|seed| seed(null_mut(), null_mut(), null_mut()));
            self.each::<extern "C" fn(*mut c_int)>(c"_gfortran_srand")
                .for_each(|seed| seed(&mut for_fortran));
        }
    }
}

/// A crash would lose what a full buffer holds.
pub(super) fn print_by_lines() {
    // SAFETY: the stream is open, and has been flushed.
    unsafe { libc::setvbuf(stdout, null_mut(), libc::_IOLBF, 0) };
}

/// A thread inherits the floating-point traps of the program, which are not meant for the library's own.
pub(crate) fn clear_traps() {
    // SAFETY: it changes only this thread's flags, and ignores the bits that mean nothing.
    unsafe { fedisableexcept(-1) };
}
