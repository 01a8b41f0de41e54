//! The variables of a worker: none of the launcher's, and its share of the cores and GPUs.

use std::ffi::OsString;

use crate::error::Failure;
use crate::interpreter::Variable;
use crate::world::{World, launcher_rank};

/// The beginnings of the launchers' variables, with which a child that uses MPI would try to join the job.
const LAUNCHERS: [&str; 12] = [
    "SPIDERCUBE_LAUNCH",
    "OMPI_",
    "PMIX_",
    "PMI_",
    "PRTE_",
    "ORTE_",
    "HYDRA_",
    "PALS_",
    "ALPS_APP_",
    "FLUX_PMI_",
    "MPI_LOCAL",
    "OPAL_USER_PARAMS",
];
/// Among those, the user's own settings, and among these again the launcher's.
const SETTINGS: [&str; 8] = [
    "OMPI_MCA_",
    "PMIX_MCA_",
    "PRTE_MCA_",
    "OMPI_ALLOW_",
    "OMPI_CC",
    "OMPI_CXX",
    "OMPI_FC",
    "HYDRA_LAUNCHER",
];
const NO_SETTINGS: [&str; 9] = [
    "OMPI_MCA_orte_",
    "OMPI_MCA_ess",
    "OMPI_MCA_pmix",
    "OMPI_MCA_plm",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_num_procs",
    "OMPI_MCA_shmem_RUNTIME",
    "PRTE_MCA_ess",
    "PRTE_MCA_plm",
];
/// Those of Slurm's that say what the job is, and not where its ranks are.
const OF_THE_SLURM_JOB: [&str; 14] = [
    "SLURM_JOB_ID",
    "SLURM_JOB_NAME",
    "SLURM_JOB_USER",
    "SLURM_JOB_ACCOUNT",
    "SLURM_JOB_PARTITION",
    "SLURM_JOB_START_TIME",
    "SLURM_JOB_END_TIME",
    "SLURM_ARRAY_",
    "SLURM_SUBMIT_",
    "SLURM_RESTART_COUNT",
    "SLURM_CLUSTER_NAME",
    "SLURM_CPUS_PER_TASK",
    "SLURM_TMPDIR",
    "SLURM_CONF",
];

const OPENMP: &str = "OMP_NUM_THREADS";
const BLAS: [&str; 4] = ["OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"];
/// The lists of GPUs that a process may use. The first that is set counts, and with none set, NVIDIA's.
const GPU_LISTS: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"];

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some()
}

/// The threads for OpenMP and for BLAS, unless the user has chosen them. BLAS follows OpenMP's variable.
pub(super) fn threads(cores: usize) -> (Option<usize>, Option<usize>) {
    let openmp = (!is_set(OPENMP)).then_some(cores);
    (openmp, openmp.filter(|_| !BLAS.into_iter().any(is_set)))
}

/// What differs from the rank's environment for every worker.
pub(super) fn common(cores: usize) -> Vec<Variable> {
    let is_launched = launcher_rank().is_some();
    let names = std::env::vars_os().map(|(name, _)| name);
    let removed = names.filter(|name| name.to_str().is_some_and(|name| is_the_launchers(name, is_launched)));
    let openmp = threads(cores).0.map(|threads| (OPENMP.into(), Some(threads.to_string().into())));
    removed.map(|name| (name, None)).chain(openmp).collect()
}

pub(crate) fn is_the_launchers(name: &str, is_launched: bool) -> bool {
    let is_among = |beginnings: &[&str]| beginnings.iter().any(|beginning| name.starts_with(beginning));
    is_among(&LAUNCHERS) && (!is_among(&SETTINGS) || is_among(&NO_SETTINGS))
        || is_launched && name.starts_with("SLURM_") && !is_among(&OF_THE_SLURM_JOB)
}

/// For each worker of this rank, the variables that give it as many GPUs of its own as it `needs`.
/// The ranks of a host that see the same GPUs share them out. *Collective.*
pub(crate) fn share_gpus(world: &World, needs: &[usize]) -> Result<Vec<Vec<Variable>>, Failure> {
    let (variable, devices) =
        (GPU_LISTS.into_iter().find(|name| is_set(name)).unwrap_or(GPU_LISTS[0]), visible_gpus());
    // Slurm may number each task's own GPUs from 0, and names them apart here.
    let bound = std::env::var("SLURM_STEP_GPUS").ok();
    let place = (world.hosts()[world.rank() as usize], devices.clone(), bound);
    let all = world.all(&(world.rank(), place.clone(), needs.iter().sum::<usize>()))?;
    let sharers = all.iter().filter(|(_, theirs, _)| *theirs == place);
    let (wanted, before) = sharers.fold((0, 0), |(wanted, before), (rank, _, need)| {
        (wanted + need, before + if *rank < world.rank() { *need } else { 0 })
    });
    if wanted > devices.len() {
        return Err(Failure::bad_input(format!(
            "the workers on host {} need {wanted} GPUs, and there are {} ({variable}); \
             ask for more, or lower `gpus`, `processes` or the ranks of a host",
            crate::world::host_name(),
            devices.len()
        )));
    }
    let mut free = &devices[before..];
    let variables = |&need: &usize| {
        let own = OsString::from(free.split_off(..need).unwrap_or_default().join(","));
        // Slurm sets the same list for every maker.
        let alike = GPU_LISTS.into_iter().filter(|name| {
            *name == variable || std::env::var_os(name) == std::env::var_os(variable) && is_set(name)
        });
        alike.filter(|_| need > 0).map(|name| (name.into(), Some(own.clone()))).collect()
    };
    Ok(needs.iter().map(variables).collect())
}

/// The GPUs that this process may use.
pub fn visible_gpus() -> Vec<String> {
    match GPU_LISTS.iter().find_map(|name| std::env::var(name).ok()) {
        Some(list) => list.split(',').map(str::trim).filter(|id| !id.is_empty()).map(str::to_owned).collect(),
        None => (0..nvidia_devices()).map(|number| number.to_string()).collect(),
    }
}

fn nvidia_devices() -> usize {
    let names = std::fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.file_name());
    names
        .filter(|name| {
            name.to_str().and_then(|name| name.strip_prefix("nvidia")?.parse::<u32>().ok()).is_some()
        })
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_keeps_the_users_settings_and_the_name_of_its_job() {
        let kept = ["OMPI_MCA_btl", "OMPI_ALLOW_RUN_AS_ROOT", "SLURM_JOB_ID", "SLURM_TMPDIR", "PATH"];
        let removed =
            ["OMPI_COMM_WORLD_RANK", "OMPI_MCA_ess_base_vpid", "PMIX_RANK", "PMI_FD", "SLURM_NODELIST"];
        assert_eq!(kept.map(|name| is_the_launchers(name, true)), [false; 5]);
        assert_eq!(removed.map(|name| is_the_launchers(name, true)), [true; 5]);
        assert!(!is_the_launchers("SLURM_NODELIST", false));
    }
}
