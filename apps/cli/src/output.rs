//! The options for the one file that a command writes.

use std::path::PathBuf;

use clap::Arg;
use spidercube::Failure;
use spidercube_events::RawTotals;

use crate::terminal::print;

/// A raw file, unless the command changes the help of `path` with [`shown_as`].
#[derive(clap::Args)]
pub struct Output {
    /// The raw file to write
    #[arg(short = 'o', long = "output", value_name = "RAW.h5")]
    pub path: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
}

pub fn shown_as(value_name: &'static str, help: &'static str) -> impl FnOnce(Arg) -> Arg {
    move |path| path.value_name(value_name).help(help)
}

impl Output {
    /// Says what it holds, if it is a raw file.
    pub fn describe(&self, RawTotals { events, hits, particles }: RawTotals) -> Result<(), Failure> {
        print(&format!("{}: {events} events, {hits} hits, {particles} true particles\n", self.path.display()))
    }
}
