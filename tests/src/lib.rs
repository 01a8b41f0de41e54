//! Starts programs for the whole-program tests, each with a time-out.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

const TIME_OUT_S: &str = "300";
const TIMED_OUT: i32 = 124;

/// How a program ended.
#[derive(Debug)]
pub struct Ended {
    /// Its exit status, or 128 plus a signal.
    pub status: i32,
    /// What it printed.
    pub stdout: String,
    /// What it complained of.
    pub stderr: String,
}

impl Ended {
    /// Asserts that it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, 0, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that it ended with `status` and one message, which holds each of `phrases`.
    #[track_caller]
    pub fn fails(self, status: i32, phrases: &[&str]) {
        assert_eq!(self.status, status, "{}", self.stderr);
        assert_eq!(
            self.stderr.lines().filter(|line| line.starts_with("error: ")).count(),
            1,
            "{}",
            self.stderr
        );
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no `{phrase}` in: {}", self.stderr);
        }
    }
}

/// A command under `timeout`, which Open MPI lets run as root and on too few cores, on loopback.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", TIME_OUT_S]).arg(program).env("RUST_BACKTRACE", "0");
    command.envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ]);
    command.env("OMPI_MCA_pml", std::env::var_os("OMPI_MCA_pml").unwrap_or("ob1".into()));
    command
}

/// `program` on `ranks` ranks, or with no launcher if that is 0.
pub fn on_ranks(ranks: u32, program: impl AsRef<OsStr>) -> Command {
    if ranks == 0 {
        return command(program);
    }
    let mut mpirun = command(std::env::var_os("MPIRUN").unwrap_or("mpirun".into()));
    mpirun.args(["-n", &ranks.to_string()]).arg(program);
    mpirun
}

/// What the tests do with a command.
pub trait Run {
    /// Sends all traffic over TCP on loopback, as between hosts.
    fn over_tcp(&mut self) -> &mut Self;

    /// Makes each run of so many ranks a host, with TCP between them.
    fn on_hosts_of(&mut self, ranks: u32) -> &mut Self;

    /// Runs it to its end, and asserts that this came in time.
    fn run(&mut self) -> Ended;
}

impl Run for Command {
    fn over_tcp(&mut self) -> &mut Self {
        self.envs([("SPIDERCUBE_SHARED_MEMORY", "off"), ("OMPI_MCA_btl", "self,tcp")])
    }

    fn on_hosts_of(&mut self, ranks: u32) -> &mut Self {
        self.env("SPIDERCUBE_RANKS_PER_HOST", ranks.to_string()).env("OMPI_MCA_btl", "self,tcp")
    }

    fn run(&mut self) -> Ended {
        let output = self.output().expect("`timeout` is installed");
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let signalled = || 128 + std::os::unix::process::ExitStatusExt::signal(&output.status).unwrap_or(0);
        let status = output.status.code().unwrap_or_else(signalled);
        assert!(status != TIMED_OUT, "{self:?} hung\n{stdout}\n{stderr}");
        Ended { status, stdout, stderr }
    }
}

/// A program of this workspace, from the build that the running test belongs to.
pub fn built(name: &str) -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    let program = test.ancestors().nth(2).expect("tests lie in deps/").join(name);
    assert!(program.exists(), "{} is not built; run `make test`", program.display());
    program
}

/// The top of the checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ lies in it")
}

/// Weights of either sign over fifteen decades, each a whole multiple of 2^-60.
pub fn histogram(seed: u64, bins: usize) -> Vec<f64> {
    use rand::prelude::*;
    let mut random = SmallRng::seed_from_u64(seed);
    let mut weight = || (random.random::<i64>() >> 11) as f64 * 2_f64.powi(random.random_range(-60..-10));
    (0..bins).map(|_| weight()).collect()
}
