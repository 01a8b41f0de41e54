//! Names the code that a command line runs, so that its results are not mixed with another's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use spidercube::Failure;
use spidercube_durable::hash_of;

use crate::template::{Template, quoted};

/// The first file among their arguments is the code.
const INTERPRETERS: [&str; 13] = [
    "sh", "bash", "zsh", "csh", "tcsh", "python", "perl", "ruby", "julia", "Rscript", "root", "node", "java",
];

/// The line, its executable and any script. A program that is not there is refused before any task runs.
pub(crate) fn build_of(template: &Template) -> Result<String, Failure> {
    let mut build = format!("command:{}", quoted(&template.line).replace(' ', ","));
    let Some((program, arguments)) = template.fixed_words().split_first() else { return Ok(build) };
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let is_interpreter =
        INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    // Behind `-c` comes the code itself, which is in the line.
    let mut files = arguments.iter().take_while(|word| *word != "-c").map(PathBuf::from);
    let script = files.find(|path| is_interpreter && path.is_file());
    for path in [find(program)?].into_iter().chain(script) {
        build += &format!(" {}:{}", path.file_name().unwrap_or_default().display(), hash_of(&path));
    }
    Ok(build)
}

fn find(program: &OsStr) -> Result<PathBuf, Failure> {
    let is_runnable = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let (path, name) = (Path::new(program), program.display());
    let found = match path.components().count() {
        1 => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join(path))
            .find(is_runnable),
        _ => Some(path.to_owned()).filter(is_runnable),
    };
    found.ok_or_else(|| {
        Failure::bad_input(match () {
            () if is_runnable(&path.to_owned()) => format!("`{name}` is not on PATH; write ./{name}"),
            () if path.is_file() => {
                format!("`{name}` is not executable; use `chmod +x`, or name its interpreter first")
            }
            () if name.to_string().contains(' ') => {
                format!(
                    "there is no program `{name}`; no shell splits it, so leave the quotes out or use `sh -c`"
                )
            }
            () => format!("there is no program `{name}`"),
        })
    })
}
