//! `spidercube check`

use std::path::PathBuf;

use spidercube::Failure;
use spidercube_reco::load_layout;

use crate::terminal::print;
use crate::topology::rank_count;

#[derive(clap::Args)]
pub struct Arguments {
    /// A layout file, or one of those of `reconstruct`: `farm`, `tracks` or `live`
    #[arg(value_name = "LAYOUT.toml")]
    layout: PathBuf,
    /// How many ranks the job has
    #[arg(long, default_value_t = 8, value_parser = rank_count())]
    ranks: u32,
    /// How many ranks each host has [default: all]
    #[arg(long, value_parser = rank_count())]
    ranks_per_host: Option<u32>,
    /// Print the layout as a file to start from, with every default filled in
    #[arg(long, conflicts_with_all = ["ranks", "ranks_per_host"])]
    toml: bool,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let layout = load_layout(&arguments.layout).map_err(Failure::bad_input)?;
    if arguments.toml {
        return print(&layout.to_string());
    }
    let host_size = arguments.ranks_per_host.unwrap_or(arguments.ranks);
    let hosts: Vec<u32> = (0..arguments.ranks).map(|rank| rank / host_size).collect();
    print(&layout.assign(&hosts).map_err(Failure::bad_input)?.to_string())
}
