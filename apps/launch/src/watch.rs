//! Notices a silent host, through a small step beside the program's that reports from each.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use spidercube::{Failure, StopSignals};
use spidercube_durable::LaunchNotes;

use crate::allocation::Allocation;
use crate::launcher::{end, on_hosts, srun};

/// Time is counted in these, so that a job which Slurm has suspended loses none.
pub(crate) const TICK: Duration = Duration::from_millis(200);
const REPORTS_EVERY: Duration = Duration::from_secs(1);
/// A host may take this many times as long for its first report, for which it loads a program.
const SLOW_START: u32 = 5;
const HOST: &str = "SLURMD_NODENAME";

pub(crate) struct Watch {
    step: Child,
    reports: Receiver<String>,
    /// By host: for how long it may yet be silent.
    credit: BTreeMap<String, Duration>,
    /// Those that have reported since this was last emptied.
    heard: BTreeSet<String>,
    patience: Duration,
}

impl Watch {
    /// The program's ranks have `mark` as the value of the launch's variable.
    pub fn start(allocation: &Allocation, mark: &OsStr, patience: Duration) -> Result<Self, Failure> {
        let mut command = srun();
        command.args(on_hosts(allocation)).arg(format!("--ntasks={}", allocation.hosts.len()));
        command.args([
            "--ntasks-per-node=1",
            "--cpus-per-task=1",
            "--mpi=none",
            "--no-kill",
            "--job-name=watch",
        ]);
        command.arg(std::env::current_exe()?).args(["launch", "--report-on-host", "--"]).arg(mark);
        command.env_remove("SLURM_LABELIO").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut step =
            command.spawn().map_err(|error| Failure::new(format!("cannot start srun: {error}")))?;
        let (lines, (reported, reports)) =
            (BufReader::new(step.stdout.take().expect("it is piped")).lines(), channel());
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|host| reported.send(host)));
        let credit =
            allocation.names().into_iter().map(|name| (name.to_owned(), SLOW_START * patience)).collect();
        Ok(Self { step, reports, credit, heard: BTreeSet::new(), patience })
    }

    /// After each [`TICK`]: gives the hosts that are silent. If all are, the fault is the watch's.
    pub fn tick(&mut self) -> BTreeSet<String> {
        self.credit.values_mut().for_each(|credit| *credit = credit.saturating_sub(TICK));
        for host in self.reports.try_iter() {
            self.credit.entry(host.clone()).and_modify(|credit| *credit = self.patience);
            self.heard.insert(host);
        }
        let is_working =
            self.credit.values().any(|credit| (self.patience / 2..=self.patience).contains(credit))
                && !self.heard.is_empty();
        let silent = self.credit.iter().filter(|(_, credit)| is_working && credit.is_zero());
        silent.map(|(host, _)| host.clone()).collect()
    }

    /// After a failure, whose cause may be a host that Slurm has yet to miss: gives those that do not report again.
    pub fn roll_call(mut self) -> BTreeSet<String> {
        let mut silent = self.tick();
        self.heard.clear();
        let mut left = self.patience + REPORTS_EVERY;
        while silent.is_empty()
            && self.heard.len() < self.credit.len()
            && matches!(self.step.try_wait(), Ok(None))
            && !left.is_zero()
        {
            std::thread::sleep(TICK);
            (silent, left) = (self.tick(), left.saturating_sub(TICK));
        }
        silent
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        end(&mut self.step);
    }
}

/// On each host: prints its name each second, unless a rank with this `mark` is stopped there.
pub fn report_on_host(mark: &OsStr) -> Result<(), Failure> {
    // A warning of the time limit reaches every step.
    let _signals = StopSignals::catch();
    let host = std::env::var(HOST)?;
    let wanted = [
        [LaunchNotes::VARIABLE.as_bytes(), b"=", mark.as_encoded_bytes()].concat(),
        format!("{HOST}={host}").into(),
    ];
    while matches!(StopSignals::caught(), None | Some("SIGUSR1")) {
        if !has_stopped_rank(&wanted) {
            writeln!(std::io::stdout(), "{host}")?;
        }
        std::thread::sleep(REPORTS_EVERY);
    }
    Ok(())
}

/// One that a debugger holds has another state.
fn has_stopped_rank(wanted: &[Vec<u8>]) -> bool {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().any(|process| {
        let read = |name| std::fs::read(process.path().join(name)).unwrap_or_default();
        read("stat").rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" T")) && {
            let environment = read("environ");
            let variables = || environment.split(|&byte| byte == 0);
            wanted.iter().all(|wanted| variables().any(|variable| variable == wanted))
                && variables().any(|variable| {
                    [&b"PMIX_RANK="[..], b"PMI_RANK="].iter().any(|name| variable.starts_with(name))
                })
        }
    })
}
