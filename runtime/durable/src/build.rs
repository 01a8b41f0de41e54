//! Names the code that a job's results depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use spidercube::Layout;
use xxhash_rust::xxh3::Xxh3;

use crate::Durable;

const WAYS_TO_START: [&str; 3] = ["--resume", "--retry", "--force"];

/// Where the system keeps its libraries.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/opt/cray", "/opt/intel", "/nix/store"];
/// What a package manager leaves in a prefix of its own, and the folders of Python's.
const MANAGED_PREFIX: [&str; 3] = ["conda-meta", ".spack", "easybuild"];
const PYTHON_FOLDERS: [&str; 3] = ["site-packages", "dist-packages", "lib-dynload"];
/// How the names of the platform's libraries begin, wherever they have been installed.
const PLATFORM: &str = "libspidercube libmpi libopen- libmca_ mca_ libpmi libprrte libucp libucs libuct libucm \
    libfabric libhwloc libevent libhdf5 libgfortran libquadmath libgomp libstdc++ libgcc_s libpython";

impl Durable {
    /// A hash of each of the user's own shared libraries, unless the program declares its build.
    pub(crate) fn libraries(&self) -> BTreeMap<String, String> {
        let maps =
            String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default()).into_owned();
        let is_code = |line: &&str| line.split(' ').nth(1).is_some_and(|rights| rights.contains('x'));
        let loaded =
            maps.lines().filter(is_code).filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
        let is_library =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
        let named = self.libraries.iter().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        let paths: BTreeSet<PathBuf> = loaded.filter(is_library).chain(named).collect();
        let mut libraries = BTreeMap::<String, String>::new();
        for path in paths.iter().filter(|path| self.build.is_none() && !is_of_the_system(path)) {
            // A new version of a library has a new number in its name.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let name = name.split_inclusive(".so").next().unwrap_or_default();
            // The file of one that has been replaced since it was loaded cannot be read, and so differs.
            *libraries.entry(name.to_owned()).or_default() += &hash_of(path);
        }
        libraries
    }

    /// The build that the program declares, or else its code and, if they count, its arguments.
    pub(crate) fn build_name(&self, layout: &Layout, arguments_count: bool) -> String {
        if let Some(build) = &self.build {
            return build.clone();
        }
        let own = || (executable_hash().to_owned(), std::env::args_os().skip(1).collect());
        let (code, arguments): (String, Vec<OsString>) = self.script.clone().unwrap_or_else(own);
        let files = self.inputs.iter().chain([&self.output]).map(PathBuf::as_path).chain(layout.file());
        let may_differ: BTreeSet<&Path> = files.chain(WAYS_TO_START.map(Path::new)).collect();
        let words = arguments.iter().filter(|word| arguments_count && !may_differ.contains(Path::new(word)));
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        if words.is_empty() { code } else { format!("{code} arguments:{}", words.join(",")) }
    }
}

/// A site's own modules belong to root, which says nothing to a job that root runs.
fn is_of_the_system(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let owner = |path: &Path| path.metadata().ok().map(|metadata| metadata.uid());
    let is_managed =
        |prefix: &Path| library.starts_with(prefix.join("lib")) || library.starts_with(prefix.join("lib64"));
    SYSTEM_FOLDERS.iter().any(|folder| library.starts_with(folder))
        || PLATFORM.split_whitespace().any(|start| name.starts_with(start))
        || library.iter().any(|folder| PYTHON_FOLDERS.iter().any(|own| folder == *own))
        || owner(library) == Some(0) && owner(Path::new("/proc/self")) != Some(0)
        || library
            .ancestors()
            .any(|prefix| is_managed(prefix) && MANAGED_PREFIX.iter().any(|mark| prefix.join(mark).is_dir()))
}

fn executable_hash() -> &'static str {
    static HASH: OnceLock<String> = OnceLock::new();
    HASH.get_or_init(|| hash_of(Path::new("/proc/self/exe")))
}

fn hash_of(path: &Path) -> String {
    let mut hash = Xxh3::new();
    let hashed = File::open(path)
        .and_then(|file| std::io::copy(&mut BufReader::with_capacity(1 << 17, file), &mut hash));
    hashed.map_or_else(|_| "unreadable".to_owned(), |_| format!("{:016x}", hash.digest()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_of_the_system_and_of_package_managers_are_not_the_users() {
        let place = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(place.path().join("env/conda-meta")).unwrap();
        for (library, is_theirs) in [
            ("/usr/lib/x86_64-linux-gnu/libm.so.6", true),
            ("env/lib/libopenblas.so", true),
            ("venv/lib/python3.11/site-packages/numpy.libs/libopenblas.so", true),
            ("local/lib/libmpi.so.40", true),
            ("local/lib/libphysics.so", false),
            ("env/work/libphysics.so", false),
        ] {
            assert_eq!(is_of_the_system(&place.path().join(library)), is_theirs, "{library}");
        }
    }
}
