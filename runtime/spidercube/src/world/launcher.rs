//! Notices a launcher that belongs to another MPI, under which N ranks become N jobs of one.

use crate::error::Failure;

/// How Open MPI's launcher, MPICH's and its relatives', and `srun` say how many ranks they started.
const RANK_COUNTS: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

pub(super) fn check_match(world_size: i32) -> Result<(), Failure> {
    // The innermost launcher counts: `mpirun -n 1` may itself run in a step of many tasks.
    let told =
        RANK_COUNTS.iter().find_map(|name| Some((name, std::env::var(name).ok()?.parse::<u32>().ok()?)));
    match told {
        Some((name, launched @ 2..)) if world_size == 1 => {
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
pub(super) fn mpi_version() -> String {
    let library = mpi::environment::library_version().unwrap_or_default();
    library.split([',', '\n']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The rank that a launcher gave this process, if one started it. It does not start MPI.
pub fn launcher_rank() -> Option<u32> {
    let number = |name: &str| std::env::var(name).ok()?.parse().ok();
    // A batch script has a `SLURM_PROCID` too, but is no step.
    let in_slurm_step = || number("SLURM_STEP_NUM_TASKS").and(number("SLURM_PROCID"));
    number("OMPI_COMM_WORLD_RANK").or_else(|| number("PMI_RANK")).or_else(in_slurm_step)
}
