//! `spidercube report`

use std::path::PathBuf;

use spidercube_files::{Error, PendingFile};

use crate::detector::print;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A result of `reconstruct` or of any durable work, or the record of a run
    #[arg(value_name = "RECO.h5|RECORD.json")]
    input: PathBuf,
    /// The raw file with the true particles, for efficiency, resolutions and pulls; one for each input
    #[arg(long, value_name = "RAW.h5", num_args = 1..)]
    truth: Vec<PathBuf>,
    /// The page to write
    #[arg(short, long, value_name = "REPORT.html")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { input, truth, output, force }: &Arguments) -> Result<(), Failure> {
    let file = PendingFile::create(output, *force, &[&truth[..], std::slice::from_ref(input)].concat())?;
    let page = spidercube_report::report(input, truth)?;
    std::fs::write(file.temporary_path(), page).map_err(|error| Error::writing(output, error))?;
    file.commit()?;
    print(&format!("Open {} in a browser.\n", output.display()))
}
