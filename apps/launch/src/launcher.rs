//! Which launcher suits this MPI, the flags that it needs, and how to end it.

use std::ffi::OsString;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use spidercube::{Failure, mpi_version};

use crate::allocation::Allocation;

/// A launcher that is told to end may wait for a silent host, so it is killed after this long.
pub(crate) const LONGEST_END: Duration = Duration::from_secs(5);
const LOOKS_EVERY: Duration = Duration::from_millis(50);

/// A launcher that a user may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Slurm's.
    Srun,
    /// The MPI's own.
    Mpirun,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Launcher {
    /// With the plug-in for this MPI, unless the site's default is that.
    Srun(Option<&'static str>),
    OpenMpi,
    /// That of MPICH and its relatives.
    Hydra,
    /// One process, which uses all the cores.
    None,
}

impl Launcher {
    pub fn choose(wanted: Option<Kind>, is_in_slurm: bool) -> Result<Self, Failure> {
        let plug_ins = is_in_slurm.then(|| Command::new("srun").arg("--mpi=list").output().ok()).flatten();
        // Older versions list them on standard error.
        let plug_ins =
            plug_ins.map(|list| String::from_utf8_lossy(&[list.stdout, list.stderr].concat()).into_owned());
        Self::best(wanted, &mpi_version(), plug_ins.as_deref(), which::which("mpirun").is_ok())
    }

    fn best(
        wanted: Option<Kind>,
        mpi: &str,
        plug_ins: Option<&str>,
        has_mpirun: bool,
    ) -> Result<Self, Failure> {
        let is_open_mpi = mpi.contains("Open MPI");
        let mpirun = has_mpirun.then_some(if is_open_mpi { Self::OpenMpi } else { Self::Hydra });
        let suited =
            Some(if is_open_mpi { "pmix" } else { "pmi2" }).filter(|_| !mpi.to_uppercase().contains("CRAY"));
        let plug_in = suited.filter(|name| plug_ins.is_some_and(|list| list.contains(name)));
        let srun = plug_ins.map(|_| Self::Srun(plug_in));
        match wanted {
            Some(Kind::Srun) => {
                srun.ok_or_else(|| Failure::bad_input("srun needs a Slurm job; use sbatch or salloc"))
            }
            Some(Kind::Mpirun) => mpirun.ok_or_else(|| Failure::bad_input("there is no mpirun on PATH")),
            None if plug_in == Some("pmix") || suited.is_none() => Ok(srun.or(mpirun).unwrap_or(Self::None)),
            // Under pmi2, an abort loses its status.
            None => Ok(mpirun.or(srun).unwrap_or(Self::None)),
        }
    }

    pub fn command(&self, allocation: Option<&Allocation>, program: &[OsString]) -> Command {
        let cpus = std::env::var("SLURM_CPUS_PER_TASK").ok();
        let left = allocation.filter(|allocation| allocation.has_shrunk);
        let tasks = left.map(|left| left.hosts.iter().map(|(_, tasks)| tasks).sum::<usize>().to_string());
        let mut command = match self {
            Self::Srun(plug_in) => {
                let mut srun = srun();
                srun.args(plug_in.map(|name| format!("--mpi={name}")));
                // Not every version inherits this from the job.
                srun.args(cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
                srun.args(left.into_iter().flat_map(on_hosts))
                    .args(tasks.map(|tasks| format!("--ntasks={tasks}")));
                // The default barrier can let ranks send to one that is still in MPI_Init, which crashes it.
                srun.env("SLURM_PMIX_FENCE", std::env::var_os("SLURM_PMIX_FENCE").unwrap_or("ring".into()));
                srun
            }
            Self::OpenMpi | Self::Hydra => {
                let (mut mpirun, is_open_mpi) = (Command::new("mpirun"), *self == Self::OpenMpi);
                if is_open_mpi && cpus.is_some_and(|cpus| cpus != "1") {
                    mpirun.args(["--bind-to", "none"]);
                }
                if let Some((left, tasks)) = left.zip(tasks) {
                    let slots =
                        Vec::from_iter(left.hosts.iter().map(|(name, tasks)| format!("{name}:{tasks}")))
                            .join(",");
                    mpirun.args([if is_open_mpi { "--host" } else { "-hosts" }, &slots, "-n", &tasks]);
                }
                // Its own srun must not wait for a step that a silent host keeps alive.
                mpirun.env("SLURM_OVERLAP", "1");
                mpirun
            }
            Self::None => Command::new("env"),
        };
        command.args(program);
        command
    }
}

/// A step that shares the job's CPUs with others, and that no task's end cuts short.
pub(crate) fn srun() -> Command {
    let mut srun = Command::new("srun");
    srun.args(["--overlap", "--kill-on-bad-exit=0", "--wait=0"]);
    srun
}

pub(crate) fn on_hosts(allocation: &Allocation) -> [String; 2] {
    [format!("--nodelist={}", allocation.names().join(",")), format!("--nodes={}", allocation.hosts.len())]
}

pub(crate) fn signal(child: &Child, signal: Signal) {
    let _it_may_have_ended = kill_process(Pid::from_child(child), signal);
}

/// Has a launcher kill its ranks, as far as it can reach them.
pub(crate) fn end(launcher: &mut Child) {
    let start = Instant::now();
    if let Ok(None) = launcher.try_wait() {
        signal(launcher, Signal::TERM);
    }
    while matches!(launcher.try_wait(), Ok(None)) {
        if start.elapsed() > LONGEST_END {
            signal(launcher, Signal::KILL);
        }
        std::thread::sleep(LOOKS_EVERY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_site_gets_the_launcher_that_its_mpi_can_use() {
        let (all, few) = (Some("pmix pmi2 none"), Some("pmi2 cray_shasta"));
        for (mpi, plug_ins, has_mpirun, expected) in [
            ("Open MPI v4.1.4", all, true, Launcher::Srun(Some("pmix"))),
            ("Open MPI v5.0.8", few, true, Launcher::OpenMpi),
            ("Open MPI v5.0.8", None, false, Launcher::None),
            ("MPICH Version: 4.0.2", all, true, Launcher::Hydra),
            ("MVAPICH2 Version : 2.3.7", all, false, Launcher::Srun(Some("pmi2"))),
            ("MPI VERSION : CRAY MPICH version 8.1", few, false, Launcher::Srun(None)),
        ] {
            assert_eq!(Launcher::best(None, mpi, plug_ins, has_mpirun), Ok(expected), "{mpi}");
        }
    }
}
