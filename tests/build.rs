//! Says what this machine has, so that a test that cannot run here is reported as ignored, and not as passed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

const TEST_DATA: &str = "SPIDERCUBE_TEST_DATA";

fn main() {
    println!("cargo::rerun-if-env-changed={TEST_DATA}");
    let is_root = Path::new("/proc/self").metadata().is_ok_and(|process| process.uid() == 0);
    for (name, is_there) in [
        ("has_root", is_root),
        ("has_fuse", is_root && Path::new("/dev/fuse").exists()),
        ("has_outside_events", std::env::var_os(TEST_DATA).is_some()),
    ] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if is_there {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
