//! Tries what a job will do, for `spidercube doctor`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use spidercube::{Failure, World, host_name};
use spidercube_files::{Claim, Folder, RealDisk};

/// How the devices of fast networks begin.
const FAST_DEVICES: [&str; 5] = ["/dev/infiniband/", "/dev/cxi", "/dev/hfi", "/dev/kgni", "/dev/ipath"];

#[derive(Default)]
pub struct Trials {
    /// What works.
    pub findings: Vec<String>,
    pub advice: Vec<String>,
    /// What would make a job fail.
    pub faults: Vec<String>,
}

impl Trials {
    /// *Collective.*
    pub fn make(world: &World, folder: &Path) -> Result<Self, Failure> {
        let mut trials = Self::default();
        let unshared = world.try_shared_memory().map(|error| format!("{}: {error}", host_name()));
        match world.first(unshared)? {
            None => trials.findings.push("shared memory: works".to_owned()),
            Some(cause) => trials.advice.push(format!(
                "ranks cannot share memory in /dev/shm ({cause}). Jobs run, but more slowly; give it 1 MiB a rank."
            )),
        }
        let squares =
            spidercube_map::map(world, 0..4 * world.ranks(), None, |number| Ok(u64::from(number).pow(2)));
        trials.note(
            "worker processes",
            squares.and_then(|all| {
                all.into_iter().try_for_each(|square| square.map(drop).map_err(Failure::new))
            }),
        );
        trials.note(&format!("files in {}", folder.display()), try_folder(world, folder));
        if world.hosts().first() != world.hosts().last() {
            trials.find_network(world)?;
        }
        Ok(trials)
    }

    fn note(&mut self, what: &str, outcome: Result<(), Failure>) {
        match outcome {
            Ok(()) => self.findings.push(format!("{what}: work")),
            Err(failure) => self.faults.push(format!("{what}: {failure}")),
        }
    }

    /// MPI has used it by now, so its device is open.
    fn find_network(&mut self, world: &World) -> Result<(), Failure> {
        let open =
            fs::read_dir("/proc/self/fd")?.flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
        let is_fast = |path: &String| FAST_DEVICES.iter().any(|start| path.starts_with(start));
        let used = open.map(|path| path.display().to_string()).find(is_fast);
        let is_there =
            fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some());
        let all = world.all(&(used, is_there))?;
        let names = BTreeSet::from_iter(all.iter().map(|(used, _)| used.as_deref().unwrap_or("TCP")));
        self.findings.push(format!("network: {}", Vec::from_iter(names).join(", ")));
        if all.contains(&(None, true)) {
            self.advice.push(
                "there is an RDMA device, but MPI does not use it. Open MPI drops a UCX that was built without --enable-mt.".to_owned(),
            );
        }
        Ok(())
    }
}

/// The first rank claims a folder, each host commits a file in it, and the first reads them all, as in a job.
fn try_folder(world: &World, folder: &Path) -> Result<(), Failure> {
    let failed = |cause: &dyn Display| Failure::new(format!("on {}, {cause}", host_name()));
    let mut own = None;
    let (place, claim): (OsString, String) = world.once(world.rank() == 0, || {
        let made = tempfile::Builder::new().prefix("spidercube-doctor-").tempdir_in(folder);
        let place =
            made.map_err(|error| failed(&format_args!("no folder can be made there ({})", error.kind())))?;
        let claim = Claim::take(&Folder::new(Arc::new(RealDisk), place.path()), None)
            .map_err(|error| failed(&error))?;
        let (claim, place) = own.insert((claim, place));
        Ok((place.path().into(), claim.name().to_owned()))
    })?;
    let (folder, hosts) = (Folder::new(Arc::new(RealDisk), place).under(&claim), world.hosts());
    // The first and last rank of each host.
    let writes = |&rank: &usize| rank == 0 || hosts.get(rank + 1) != Some(&hosts[rank - 1]);
    let write = |rank: usize| match folder.confirm() {
        Ok(()) => folder.write_bytes(&rank.to_string(), &rank.to_le_bytes()).map_err(|error| failed(&error)),
        Err(_) => Err(failed(&"a folder that the first rank has made is not there; all hosts must share it")),
    };
    world.agree(Some(world.rank() as usize).filter(writes).map_or(Ok(()), write))?;
    world.once(world.rank() == 0, || {
        (0..hosts.len()).filter(writes).try_for_each(|rank| match folder.read_bytes(&rank.to_string()) {
            Ok(Some(bytes)) if bytes == rank.to_le_bytes() => Ok(()),
            Ok(_) => Err(failed(&format_args!("what rank {rank} has written is not there"))),
            Err(error) => Err(failed(&error)),
        })
    })
}
