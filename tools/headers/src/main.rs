//! Prints the header of the C library in a folder, as its `cbindgen.toml` says.

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name the folder of a C library")?);
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml"))?;
    let header =
        cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs")).generate()?;
    header.write(std::io::stdout());
    Ok(())
}
