//! `spidercube report`

use std::path::PathBuf;

use spidercube::Failure;
use spidercube_files::{Error, PendingFile};

use crate::output::{Output, shown_as};
use crate::terminal::print;

#[derive(clap::Args)]
#[command(mut_arg("path", shown_as("REPORT.html", "The page to write")))]
pub struct Arguments {
    /// A result of `reconstruct` or of any durable work, the record of a run, or the file of `align`
    #[arg(value_name = "RECO.h5|RECORD.json|SETS.toml")]
    input: PathBuf,
    /// The job's raw files, in order, whose true particles give the efficiency, resolutions and pulls
    #[arg(long, value_name = "RAW.h5", num_args = 1..)]
    truth: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    write_page(arguments)?;
    print(&format!("Open {} in a browser.\n", arguments.output.path.display()))
}

fn write_page(Arguments { input, truth, output }: &Arguments) -> Result<(), Error> {
    spidercube_events::spare_raw_file(&output.path)?;
    let file =
        PendingFile::create(&output.path, output.force, &[&truth[..], std::slice::from_ref(input)].concat())?;
    let page = spidercube_report::report(input, truth)?;
    std::fs::write(file.temporary_path(), page).map_err(|error| Error::writing(&output.path, error))?;
    file.commit()
}
