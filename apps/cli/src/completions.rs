//! `spidercube completions`

use std::io::Write;

use clap_complete::Shell;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that is to complete this command's words
    shell: Shell,
}

pub fn run(Arguments { shell }: Arguments, mut command: clap::Command) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "spidercube", &mut script);
    std::io::stdout().write_all(&script).map_err(Failure::other)
}
