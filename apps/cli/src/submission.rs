//! `spidercube submission`.

use std::path::PathBuf;

use spidercube_events::{SubmissionTotals, write_submission};

use crate::detector::print;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// The result of `reconstruct`
    #[arg(value_name = "RECO.h5")]
    reco: PathBuf,
    /// The raw file that it was made from, since a submission lists the hits on no track too
    #[arg(long, value_name = "RAW.h5")]
    raw: PathBuf,
    /// The table to write
    #[arg(short, long, value_name = "FILE.csv")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { reco, raw, output, force }: Arguments) -> Result<(), Failure> {
    let SubmissionTotals { events, hits, hits_on_tracks } = write_submission(&reco, &raw, &output, force)?;
    print(&format!(
        "{}: {events} events, {hits} hits, {hits_on_tracks} of them on tracks\n",
        output.display()
    ))
}
