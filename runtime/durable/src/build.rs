//! Names the code that a job's results depend on.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use spidercube::Layout;

use crate::Durable;
use crate::libraries::hash_of;

const WAYS_TO_START: [&str; 3] = ["--resume", "--retry", "--force"];

impl Durable {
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

fn executable_hash() -> &'static str {
    static HASH: OnceLock<String> = OnceLock::new();
    HASH.get_or_init(|| hash_of(Path::new("/proc/self/exe")))
}
