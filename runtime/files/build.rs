//! Tells the crate whether this HDF5 can be asked not to lock files.

fn main() {
    let has = |version: &str| std::env::var_os(format!("DEP_HDF5_VERSION_{version}")).is_some();
    println!("cargo::rustc-check-cfg=cfg(has_file_locking)");
    if has("1_12_1") || has("1_10_7") && !has("1_12_0") {
        println!("cargo::rustc-cfg=has_file_locking");
    }
}
