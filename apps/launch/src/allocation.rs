//! The hosts of a Slurm job, and what is left of them.

use std::collections::BTreeSet;
use std::env::var;
use std::process::Command;

use spidercube::Failure;
use spidercube_durable::slurm;

pub(crate) struct Allocation {
    /// Each with its tasks.
    pub hosts: Vec<(String, usize)>,
    /// Whether some are gone, so that Slurm's variables no longer describe it.
    pub has_shrunk: bool,
}

impl Allocation {
    /// That of the job that this process is in.
    pub fn find() -> Result<Option<Self>, Failure> {
        let (Ok(list), Ok(tasks)) = (var("SLURM_JOB_NODELIST"), var("SLURM_TASKS_PER_NODE")) else {
            return Ok(None);
        };
        let counts = task_counts(&tasks)
            .ok_or_else(|| Failure::new(format!("cannot read SLURM_TASKS_PER_NODE={tasks}")))?;
        let mut allocation =
            Self { hosts: host_names(&list)?.into_iter().zip(counts).collect(), has_shrunk: false };
        // An earlier launch of this job may have lost some.
        allocation.drop_hosts(&BTreeSet::new());
        Ok(Some(allocation))
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    pub fn names(&self) -> Vec<&str> {
        self.hosts.iter().map(|(name, _)| &**name).collect()
    }

    /// Drops these, and those that Slurm has taken away, and names them all.
    pub fn drop_hosts(&mut self, silent: &BTreeSet<String>) -> Vec<String> {
        let left = slurm::ask_about_job("%N").and_then(|list| host_names(&list).ok());
        let is_lost =
            |name: &String| silent.contains(name) || left.as_ref().is_some_and(|left| !left.contains(name));
        let lost = Vec::from_iter(self.hosts.extract_if(.., |(name, _)| is_lost(name)).map(|(name, _)| name));
        self.has_shrunk |= !lost.is_empty();
        lost
    }
}

/// Puts this job back into the queue, which ends it.
pub(crate) fn requeue() -> Result<(), Failure> {
    // The id of an array's last task also names the whole array.
    let job = match (var("SLURM_ARRAY_JOB_ID"), var("SLURM_ARRAY_TASK_ID")) {
        (Ok(array), Ok(task)) => format!("{array}_{task}"),
        _ => var("SLURM_JOB_ID")?,
    };
    spidercube::warn(format_args!("job {job} is not done, so it goes back into the queue"));
    scontrol(&["requeue", &job]).map(drop)
}

fn host_names(list: &str) -> Result<Vec<String>, Failure> {
    Ok(scontrol(&["show", "hostnames", list])?.lines().map(str::to_owned).collect())
}

fn scontrol(words: &[&str]) -> Result<String, Failure> {
    let failed =
        |cause: &str| Failure::new(format!("`scontrol {}` has failed: {}", words.join(" "), cause.trim()));
    let answer = Command::new("scontrol").args(words).output().map_err(|error| failed(&error.to_string()))?;
    match answer.status.success() {
        true => Ok(String::from_utf8_lossy(&answer.stdout).into_owned()),
        false => Err(failed(&String::from_utf8_lossy(&answer.stderr))),
    }
}

/// Reads such as `8(x3),2`.
fn task_counts(text: &str) -> Option<Vec<usize>> {
    let runs = text.split(',').map(|run| {
        let (count, hosts) = run.strip_suffix(')').map_or(Some((run, "1")), |run| run.split_once("(x"))?;
        Some(vec![count.parse().ok()?; hosts.parse().ok()?])
    });
    runs.collect::<Option<Vec<_>>>().map(|runs| runs.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_hosts_are_spelled_out() {
        assert_eq!(task_counts("8(x3),2,1(x2)"), Some(vec![8, 8, 8, 2, 1, 1]));
        assert_eq!(task_counts("8(3)"), None);
    }
}
