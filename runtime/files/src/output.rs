//! Guards outputs: nothing is overwritten by accident, and only a complete file gets its name.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Access, Disk, Error, RealDisk, Result, folder_of};

const EXISTS: &str = "the output exists; give --force to replace it";

/// Refuses an output that is one of the inputs, by any name, and one that exists, unless `force` is set.
/// Every writer does this itself; calling it earlier saves work that would be lost.
pub fn check_output(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<()> {
    let metadata = match fs::metadata(path) {
        Ok(metadata) => metadata,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(Error::input(path, error)),
        Err(_) if path.is_symlink() => return Err(Error::input(path, "the output is a link to nothing")),
        Err(_) if !folder_of(path).is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            return Err(Error::input(path, "the output's directory does not exist"));
        }
        Err(_) => return Ok(()),
    };
    if !metadata.is_file() {
        return Err(Error::input(path, "the output must be a file, and this is a directory or a device"));
    }
    let is_output =
        |input: &PathBuf| input.is_file() && same_file::is_same_file(input, path).unwrap_or(false);
    if inputs.iter().any(is_output) {
        return Err(Error::input(path, "the output is also an input; choose another name"));
    }
    if force { Ok(()) } else { Err(Error::input(path, EXISTS)) }
}

fn temporary_beside(path: &Path) -> std::io::Result<TempPath> {
    let name: String = path.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect();
    let temporary = tempfile::Builder::new()
        .prefix(&format!("{name}."))
        .suffix(".partial")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder_of(path))?;
    Ok(temporary.into_temp_path())
}

/// An output under a temporary name. Dropping it removes it.
pub struct PendingFile {
    temporary: TempPath,
    path: PathBuf,
    force: bool,
}

impl PendingFile {
    /// Makes an empty file beside `path`, after [`check_output`].
    pub fn create(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<Self> {
        check_output(path, force, inputs)?;
        // Replace what a link points to, as writing through it would.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let temporary = temporary_beside(&target)
            .map_err(|error| Error::input(path, format!("cannot create the output: {}", error.kind())))?;
        Ok(Self { temporary, path: target, force })
    }

    /// Where to write.
    pub fn temporary_path(&self) -> &Path {
        &self.temporary
    }

    /// The name that it will get.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts the closed file on disk and gives it its name.
    pub fn commit(self) -> Result<()> {
        let Self { mut temporary, path, force } = self;

        if !force && path.exists() {
            temporary.disable_cleanup(true);
            let kept = temporary.display();
            return Err(Error::input(
                &path,
                format!("another program made this file meanwhile; the result is {kept}"),
            ));
        }
        let synced = File::open(&temporary).and_then(|file| file.sync_all());
        synced.and_then(|()| fs::rename(&temporary, &path)).map_err(|error| Error::writing(&path, error))?;
        temporary.disable_cleanup(true);
        RealDisk.sync_folder(folder_of(&path)).map_err(|error| Error::writing(&path, error))
    }
}

/// Makes or replaces a small file, so that a crash leaves the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let pending = PendingFile::create(path, true, &[])?;
    let written = RealDisk.open(pending.temporary_path(), Access::Write).and_then(|file| {
        file.write_at(content, 0)?;
        file.sync()?;
        file.close()
    });
    written.map_err(|error| Error::writing(path, error))?;
    pending.commit()
}
