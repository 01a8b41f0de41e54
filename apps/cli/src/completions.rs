//! `spidercube completions`

use clap_complete::Shell;
use spidercube::Failure;

use crate::terminal::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell for which to print the script
    shell: Shell,
}

pub fn run(Arguments { shell }: Arguments, mut command: clap::Command) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "spidercube", &mut script);
    print(&String::from_utf8_lossy(&script))
}
