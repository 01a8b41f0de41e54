//! Refuses an output that would harm an input.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use spidercube::Failure;
use spidercube_files::{Disk, check_output, folder_of};

use crate::folder::Folder;
use crate::parts::Outputs;
use crate::{Parts, cannot};

/// Whatever this host remembers of it.
pub(crate) fn is_folder(disk: &dyn Disk, path: &Path) -> bool {
    disk.size(path).is_ok() && path.is_dir()
}

/// Makes the output too, if that is a folder.
pub(crate) fn check(outputs: &Outputs, folder: &Folder, inputs: &[PathBuf]) -> Result<(), Failure> {
    let output = &outputs.output;
    if matches!(outputs.parts, Parts::PerInput(_)) && !is_folder(folder.disk(), output) {
        let made =
            folder.disk().make_folder(output).and_then(|()| folder.disk().sync_folder(folder_of(output)));
        made.map_err(|error| Failure::bad_input(cannot("make the folder", output, error)))?;
    }
    // Inodes tell thousands of outputs from thousands of inputs in one pass.
    let inode = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let inputs: BTreeMap<_, _> =
        inputs.iter().filter_map(|path| Some((inode(path)?, path.clone()))).collect();
    let beside = folder_of(folder.place()).canonicalize().unwrap_or_default();
    if let Some(input) = beside.ancestors().find_map(|folder| inputs.get(&inode(folder)?)) {
        return Err(Failure::bad_input(format!(
            "{}: the output would change the input folder {}; put it elsewhere, or name the files",
            output.display(),
            input.display()
        )));
    }
    for path in outputs.candidates(folder.disk())?.into_iter().map(|part| outputs.path(part)) {
        let same = inode(&path).and_then(|inode| inputs.get(&inode));
        check_output(&path, true, same.map_or(&[], std::slice::from_ref))?;
    }
    Ok(())
}
