//! The role that writes results in the order of the input.

use std::collections::BTreeMap;

use spidercube::{ALL, Failure, Handle, Limit, Table};
use spidercube_events::{BLOCK_BYTES, RecoWriter};
use spidercube_tracking::RecoEvent;

use crate::farm::Progress;
use crate::file_failure;
use crate::input::Input;
use crate::rows::ResultRow;

pub(crate) fn write(
    handle: &Handle<'_>,
    results: Table<ResultRow>,
    input: &Input,
    writer: &mut RecoWriter,
    progress: &dyn Progress,
) -> Result<(), Failure> {
    let (mut early, mut next) = (BTreeMap::<u64, RecoEvent>::new(), 0);
    loop {
        let rows = handle.select_and_delete_batch(results, ALL, Limit::bytes(BLOCK_BYTES))?;
        if rows.is_empty() {
            let lost = || {
                Failure::new(format!(
                    "the input changed while it was read: event {next} of {} is missing",
                    input.events()
                ))
            };
            return (next == input.events() && early.is_empty()).then_some(()).ok_or_else(lost);
        }
        early.extend(rows.into_iter().map(<(u64, RecoEvent)>::from));
        while early.contains_key(&next) && next < input.events() {
            let file = input.file_of(next);
            let run: Vec<RecoEvent> =
                (next..input.starts[file + 1]).map_while(|position| early.remove(&position)).collect();
            next += run.len() as u64;
            writer.append(file as u32, &run).map_err(file_failure)?;
        }
        progress.update(next + early.len() as u64, input.events());
    }
}
