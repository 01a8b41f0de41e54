//! What `--help` says after the options.

pub const PROGRAM: &str = "\
Examples:
  mpirun spidercube run -o sims.h5 -- ./simulate --seed {} ::: $(seq 1000)
  spidercube simulate --detector cplear --events 10000 -o raw.h5
  mpirun -n 4 spidercube reconstruct raw.h5 -o reco.h5
  spidercube report reco.h5 --truth raw.h5 -o report.html

Exit status:
  0   Done
  2   Bad arguments or input
  3   Done, but some tasks failed and were set aside
  75  Stopped early, and can be resumed
  1   Any other failure

The manual is the folder docs/ of the source.";

pub const RUN: &str = "\
In the command:
  {}    The item, such as data/run7.raw       {.}   data/run7
  {/}   run7.raw                              {/.}  run7
  {//}  data                                  {#}   The command's number, from 1
  {2}   The item of the second list, also as in {2/.}

The command does not pass through a shell. For a pipe or a redirection, use `sh -c`.

Examples:
  mpirun spidercube run -o sims.h5 -- ./simulate --seed {} ::: $(seq 1000)
  spidercube run -o fits.h5 --input-list files.txt --timeout 10min -- ./fit {} -o out/{/.}.root
  spidercube run -o scan.h5 -- ./scan --mass {1} --width {2} ::: 90 91 92 ::: 1 2

Give the same line again to resume: it skips the commands that are done, even if the list has grown.
A command that was interrupted runs again from its start.";

pub const LOG: &str = "\
Examples:
  spidercube log fits.h5 --failed
  spidercube log fits.h5 --slowest
  spidercube log fits.h5 run7.root";

pub const LAUNCH: &str = "\
Examples, each as the body of a batch script with #SBATCH --no-kill --requeue:
  exec spidercube launch -- python3 toys.py
  exec spidercube launch -- spidercube reconstruct raw.h5 -o reco.h5 --resume";

pub const SIMULATE: &str = "\
Examples:
  spidercube simulate --detector cplear --events 10000 -o raw.h5
  spidercube simulate --detector mine.toml --events 100 --particles 50 --pt 1 10 -o raw.h5";

pub const IMPORT: &str = "\
Examples:
  spidercube import csv hits.csv --detector mine.toml -o raw.h5
  spidercube import acts DIR --detector acts-generic --field 2 -o raw.h5
  spidercube import trackml DIR --modules detectors.csv -o raw.h5";

pub const IMPORT_CSV: &str = "\
Examples:
  spidercube import csv hits.csv --detector mine.toml -o raw.h5
  spidercube import csv hits.txt --detector cplear --column event=trigger,x=pos_x --unit cm -o raw.h5";

pub const RECONSTRUCT: &str = "\
It uses every core of this machine, or every rank under mpirun or srun.

Examples:
  spidercube reconstruct raw.h5 -o reco.h5
  mpirun -n 32 spidercube reconstruct a.h5 b.h5 -o reco.h5 --resume --time-limit 2h";

pub const ALIGN: &str = "\
It uses every core of this machine, or every rank under mpirun or srun.

Examples:
  spidercube align raw.h5 -o sets.toml
  mpirun -n 32 spidercube align a.h5 b.h5 -o sets.toml --fix 0,5
  spidercube reconstruct raw.h5 -o reco.h5 --calibration sets.toml
  spidercube report sets.toml -o alignment.html";

pub const REPORT: &str = "\
Examples:
  spidercube report reco.h5 --truth raw.h5 -o report.html
  spidercube report record.json -o run.html";

pub const STATUS: &str = "\
Examples:
  spidercube status reco.h5 --watch
  spidercube status status.json";

pub const DOCTOR: &str = "\
Examples:
  mpirun -n 4 spidercube doctor";

pub const DETECTOR: &str = "\
Examples:
  spidercube detector cplear >mine.toml
  spidercube detector mine.toml";

pub const CHECK: &str = "\
Examples:
  spidercube check farm --toml >layout.toml
  spidercube check layout.toml --ranks 64 --ranks-per-host 16";

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use crate::Command;

    fn examples(command: &clap::Command) -> Vec<String> {
        let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let own = text.lines().filter_map(|line| Some(line[line.find("spidercube ")?..].to_owned()));
        own.chain(command.get_subcommands().flat_map(examples)).collect()
    }

    #[test]
    fn every_example_is_a_valid_command() {
        let examples = examples(&Command::command());
        assert!(examples.len() > 20, "{examples:?}");
        for example in examples {
            let words = example.split(' ').filter(|word| !word.starts_with('>'));
            assert!(Command::try_parse_from(words).is_ok(), "{example}");
        }
    }
}
