//! The user's own shared libraries, which are part of a build.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

/// Where the system keeps its libraries.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/opt/cray", "/opt/intel", "/nix/store"];
/// What a package manager leaves in a prefix of its own, and the folders of Python's.
const MANAGED_PREFIX: [&str; 3] = ["conda-meta", ".spack", "easybuild"];
const PYTHON_FOLDERS: [&str; 3] = ["site-packages", "dist-packages", "lib-dynload"];
/// How the names of the platform's libraries begin, wherever they have been installed.
const PLATFORM: &str = "libspidercube libmpi libopen- libmca_ mca_ libpmi libprrte libucp libucs libuct libucm \
    libfabric libhwloc libevent libhdf5 libgfortran libquadmath libgomp libstdc++ libgcc_s libpython";

/// The hash of each, by its path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Libraries(BTreeMap<String, String>);

impl Libraries {
    /// Those that a process has loaded by now, apart from the `known` ones.
    pub fn loaded_by(process: u32, known: &Self) -> Self {
        let maps = std::fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let is_code = |line: &&str| line.split(' ').nth(1).is_some_and(|rights| rights.contains('x'));
        let paths = BTreeSet::from_iter(
            maps.lines().filter(is_code).filter_map(|line| Some(&line[line.find('/')?..])),
        );
        // Finding that out takes look-ups in what may be a shared file system.
        static OF_THE_SYSTEM: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
        let mut verdicts = OF_THE_SYSTEM.lock().expect("judging does not panic");
        // One that has been replaced since it was loaded is marked, cannot be read, and so differs.
        let own =
            paths.into_iter().map(|path| (path.trim_end_matches(" (deleted)"), path)).filter(|(path, _)| {
                name_of(path).ends_with(".so")
                    && !known.0.contains_key(*path)
                    && !*verdicts
                        .entry((*path).to_owned())
                        .or_insert_with(|| is_of_the_system(Path::new(path)))
            });
        Self(own.map(|(path, marked)| (path.to_owned(), hash_of(Path::new(marked)))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Adds those that an earlier run loaded, as they are now, since a role may load them again.
    pub fn expect(&mut self, earlier: &Self) {
        let loaded = BTreeSet::from_iter(self.0.keys().map(|path| name_of(path).to_owned()));
        let others =
            earlier.0.keys().filter(|path| !loaded.contains(name_of(path)) && Path::new(path).is_file());
        self.0.extend(others.map(|path| (path.clone(), hash_of(Path::new(path)))));
    }

    /// Adds those of `earlier` that nothing is known of now.
    pub fn remember(&mut self, earlier: &Self) {
        let known = BTreeSet::from_iter(self.0.keys().map(|path| name_of(path).to_owned()));
        self.0.extend(earlier.0.clone().into_iter().filter(|(path, _)| !known.contains(name_of(path))));
    }

    /// Those whose files are no longer where they were.
    pub fn moved(&self) -> Self {
        Self(self.0.clone().into_iter().filter(|(path, _)| !Path::new(path).exists()).collect())
    }

    /// The name of one that has other content than it had. A launcher or a network may load a library
    /// in one run and not in another, which is no change.
    pub fn changed_since<'a>(&self, earlier: &'a Self) -> Option<&'a str> {
        let is_changed = |(path, then): &(&String, &String)| {
            let mut now = self.0.iter().filter(|(own, _)| name_of(own) == name_of(path)).peekable();
            now.peek().is_some() && now.all(|(_, hash)| hash != *then)
        };
        earlier.0.iter().find(is_changed).map(|(path, _)| name_of(path))
    }

    /// A word for each, as in the name of a build.
    pub fn words(&self) -> BTreeSet<String> {
        self.0.iter().map(|(path, hash)| format!("{}:{hash}", name_of(path))).collect()
    }
}

/// Without the number of its version, which a change may raise.
fn name_of(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.find(".so.").map_or(name, |end| &name[..end + ".so".len()])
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

/// What stands for a file of code in a [build](crate::Durable::build). Some systems let a program be run but not read.
pub fn hash_of(path: &Path) -> String {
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
            ("env/analysis/libphysics.so", false),
        ] {
            assert_eq!(is_of_the_system(&place.path().join(library)), is_theirs, "{library}");
        }
    }
}
