//! `spidercube doctor` and a job, where a site is not as it should be.

use spidercube_tests::built;

use crate::disks::with_mounts;
use crate::support::Place;

const MPIRUN: &str = "\"${MPIRUN:-mpirun}\" -n 3";

#[test]
fn a_folder_that_a_job_could_not_use_is_a_fault() {
    let place = Place::new();
    place
        .run(2, "doctor missing")
        .fails(1, &["a job would fail", "files in missing", "no folder can be made"]);
    let on_disk = |options: &str| {
        format!("mkdir -p disk; mount -t tmpfs -o {options} tmpfs disk; {MPIRUN} \"$0\" doctor disk")
    };
    with_mounts(&place, &on_disk("ro")).fails(1, &["files in disk", "read-only"]);
    with_mounts(&place, &on_disk("size=8k")).fails(1, &["files in disk", "No space left"]);
    // As with /tmp, each has a folder of this name.
    let local =
        format!("{MPIRUN} unshare --mount sh -c 'mount -t tmpfs tmpfs disk; exec \"$0\" doctor disk' \"$0\"");
    let ended = with_mounts(&place, &local);
    assert!(!ended.stdout.contains("Nothing needs changing"), "{}", ended.stdout);
    ended.fails(1, &["all hosts must share it"]);
}

/// MPICH itself does not start then.
#[test]
fn ranks_that_cannot_share_memory_talk_through_open_mpi() {
    // The second has no room for all the mailboxes.
    for (options, cause) in [("ro", "Read-only"), ("size=512k", "No space left")] {
        let (place, programs) = (Place::new(), built("programs"));
        let script = format!(
            "mount -t tmpfs -o {options} tmpfs /dev/shm
             export OMPI_MCA_btl=self,tcp OMPI_MCA_pml=ob1
             {MPIRUN} \"$0\" doctor
             {MPIRUN} '{}' farm out=out.h5 tasks=2000",
            programs.display()
        );
        let stdout = with_mounts(&place, &script).ok().stdout;
        assert!(stdout.contains("advice: ranks cannot share memory") && stdout.contains(cause), "{stdout}");
        place.assert_squares("out.h5", 0..2000);
    }
}
