//! `spidercube submission`.

use std::path::PathBuf;

use spidercube::Failure;
use spidercube_events::{SubmissionTotals, write_submission};

use crate::output::{Output, shown_as};
use crate::terminal::print;

#[derive(clap::Args)]
#[command(mut_arg("path", shown_as("FILE.csv", "The table to write")))]
pub struct Arguments {
    /// The result of `reconstruct`
    #[arg(value_name = "RECO.h5")]
    reco: PathBuf,
    /// The raw file that it was made from. A submission also lists the hits that are on no track
    #[arg(long, value_name = "RAW.h5")]
    raw: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub fn run(Arguments { reco, raw, output }: Arguments) -> Result<(), Failure> {
    spidercube_events::spare_raw_file(&output.path)?;
    let SubmissionTotals { events, hits, hits_on_tracks } =
        write_submission(&reco, &raw, &output.path, output.force)?;
    print(&format!(
        "{}: {events} events, {hits} hits, {hits_on_tracks} of them on tracks\n",
        output.path.display()
    ))
}
