//! The role that reads raw events into table `raw`.

use spidercube::{Failure, Handle, Table};
use spidercube_events::{BLOCK_BYTES, RawReader};

use crate::file_failure;
use crate::input::Input;
use crate::rows::RawRow;

pub(crate) fn generate(
    handle: &Handle<'_>,
    raw: Table<RawRow>,
    input: &Input,
    true_hits: bool,
) -> Result<(), Failure> {
    for (path, &start) in input.files.iter().zip(&input.starts) {
        let mut reader = RawReader::open(path, true_hits).map_err(file_failure)?;
        let mut position = start;
        loop {
            let events = reader.read_block(BLOCK_BYTES).map_err(file_failure)?;
            if events.is_empty() {
                break;
            }
            let positions = position..position + events.len() as u64;
            position = positions.end;
            handle.insert_batch(raw, positions.zip(events).map(RawRow::from))?;
        }
    }
    Ok(())
}
