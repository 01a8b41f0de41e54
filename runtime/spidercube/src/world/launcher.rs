//! What a site's launcher and MPI need before MPI starts, and what can be wrong with them afterwards.

#![expect(unsafe_code, reason = "MPI reads its settings from the environment")]

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};

use mpi::Threading;

use crate::error::Failure;
use crate::worker::is_the_launchers;

/// Each holds unless the user has set it.
const SETTINGS: [(&str, &str); 7] = [
    // Fast networks must keep their memory out of a fork. Kernels from 5.12 on see to that, and these then cost nothing.
    ("RDMAV_FORK_SAFE", "1"),
    ("FI_EFA_FORK_SAFE", "1"),
    ("CXI_FORK_SAFE", "1"),
    ("OMPI_MCA_mpi_warn_on_fork", "0"),
    // MVAPICH and Cray's MPICH otherwise allow no threads.
    ("MV2_ENABLE_AFFINITY", "0"),
    ("MVP_ENABLE_AFFINITY", "0"),
    ("MPICH_MAX_THREAD_SAFETY", "multiple"),
];

pub(super) fn prepare_for_mpi() {
    for (name, value) in SETTINGS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()) {
        // SAFETY: `MPI_Init` sets variables too, so no other thread may be reading them.
        unsafe { std::env::set_var(name, value) };
    }
}

/// Keeps Open MPI from starting a daemon and searching for networks, which take it half a second, in a process
/// that no launcher has started. The programs that this one starts do not inherit the settings.
pub(super) struct Alone(Vec<&'static str>);

impl Alone {
    const NO_DAEMON: &str = "OMPI_MCA_ess_singleton_isolated";

    /// A user who has set [`Self::NO_DAEMON`] gets MPI as it is, for example to call `MPI_Comm_spawn`.
    pub fn declare() -> Option<Self> {
        let is_set = |name| std::env::var_os(name).is_some();
        if is_set(Self::NO_DAEMON) || launcher_rank().is_some() || launchers_variables().next().is_some() {
            return None;
        }
        // Without daemons, all processes would otherwise make and remove the same folder.
        let folder = format!("ompi.alone.{:x}", RandomState::new().hash_one(std::process::id()));
        let settings = [
            (Self::NO_DAEMON, OsString::from("1")),
            ("OMPI_MCA_orte_top_session_dir", std::env::temp_dir().join(folder).into()),
            ("OMPI_MCA_pml", "ob1".into()),
        ];
        let new = Vec::from_iter(settings.into_iter().filter(|(name, _)| !is_set(name)));
        // SAFETY: as in `prepare_for_mpi`.
        new.iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
        Some(Self(new.into_iter().map(|(name, _)| name).collect()))
    }
}

impl Drop for Alone {
    fn drop(&mut self) {
        for name in self.0.iter().map(OsString::from).chain(launchers_variables()) {
            // SAFETY: as in `prepare_for_mpi`.
            unsafe { std::env::remove_var(name) };
        }
    }
}

fn launchers_variables() -> impl Iterator<Item = OsString> {
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| name.to_str().is_some_and(|name| is_the_launchers(name, false)))
}

/// A shell from `srun --pty` has the variables of a step, but what is typed into it is no rank of that.
fn is_typed_into_a_step() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    let parent = || std::fs::read_to_string(format!("/proc/{}/comm", std::os::unix::process::parent_id()));
    is_set("SLURM_PTY_PORT")
        && !is_set("OMPI_COMM_WORLD_SIZE")
        && !is_set("MPI_LOCALNRANKS")
        && std::fs::File::open("/dev/tty").is_ok()
        && !parent().is_ok_and(|name| name.starts_with("slurmstepd"))
}

/// The variables of such a step, which MPI does not see while this lives.
pub(super) struct ShellsStep(Vec<(OsString, OsString)>);

impl ShellsStep {
    pub fn hide() -> Self {
        let is_typed = is_typed_into_a_step();
        let is_the_steps = |name: &OsString| {
            ["SLURM_", "PMI"].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        };
        let hidden = Vec::from_iter(std::env::vars_os().filter(|(name, _)| is_typed && is_the_steps(name)));
        // SAFETY: as in `prepare_for_mpi`.
        hidden.iter().for_each(|(name, _)| unsafe { std::env::remove_var(name) });
        Self(hidden)
    }
}

impl Drop for ShellsStep {
    fn drop(&mut self) {
        for (name, value) in self.0.iter().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SLURM_"))
        {
            // SAFETY: as in `prepare_for_mpi`.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// After this library has started MPI itself.
pub(super) fn check_threads() -> Result<(), Failure> {
    if mpi::environment::threading_support() == Threading::Multiple {
        return Ok(());
    }
    Err(Failure::bad_input(format!(
        "this MPI ({}) does not give MPI_THREAD_MULTIPLE. MVAPICH needs MV2_ENABLE_AFFINITY=0, Cray's MPICH \
         MPICH_MAX_THREAD_SAFETY=multiple, and Intel's its library release_mt; for any other, ask the site for a build with threads",
        mpi_version()
    )))
}

/// How Open MPI's launcher, MPICH's and its relatives', and `srun` say how many ranks they started.
const RANK_COUNTS: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// Under a launcher that belongs to another MPI, N ranks become N jobs of one.
pub(super) fn check_match(world_size: i32) -> Result<(), Failure> {
    // The innermost launcher counts: `mpirun -n 1` may itself run in a step of many tasks.
    let told =
        RANK_COUNTS.iter().find_map(|name| Some((name, std::env::var(name).ok()?.parse::<u32>().ok()?)));
    match told {
        Some((name, launched @ 2..)) if world_size == 1 && !is_typed_into_a_step() => {
            let library = mpi_version();
            Err(Failure::bad_input(format!(
                "the launcher started {launched} ranks ({name}), but this one is alone in its MPI world; \
                 use the mpirun of the MPI that it was built with ({library}), or srun --mpi=pmix"
            )))
        }
        _ => Ok(()),
    }
}

/// The first words of the MPI library about itself.
pub fn mpi_version() -> String {
    let library = mpi::environment::library_version().unwrap_or_default();
    library.split([',', '\n']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The rank that a launcher gave this process, if one started it. It does not start MPI.
pub fn launcher_rank() -> Option<u32> {
    let number = |name: &str| std::env::var(name).ok()?.parse().ok();
    // A batch script has a `SLURM_PROCID` too, but is no step.
    let in_slurm_step = || number("SLURM_STEP_NUM_TASKS").and(number("SLURM_PROCID"));
    let rank = number("OMPI_COMM_WORLD_RANK").or_else(|| number("PMI_RANK")).or_else(in_slurm_step);
    rank.filter(|_| !is_typed_into_a_step())
}
