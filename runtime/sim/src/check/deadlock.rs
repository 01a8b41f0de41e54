//! Whether a reported deadlock was one. One that is not reported shows as a hang.

use spidercube_engine::Time;

use super::lives::{TableModel, is_before};
use super::{Checked, ensure};
use crate::history::{Call, History, Op, ThreadHistory};

pub(super) fn check(history: &History, models: &[TableModel], failed: &Call) -> Checked {
    // A standstill begins with a call, or with the end of a thread.
    let beginnings = history
        .threads
        .iter()
        .flat_map(|thread| thread.calls.iter().map(|call| call.start).chain([thread.ended]));
    let mut moments = beginnings.filter(|moment| (failed.start..=failed.end).contains(moment));
    let is_stuck = |thread: &ThreadHistory, moment: Time| {
        let waits = |call: &Call| {
            call.start <= moment && moment < call.end && cannot_proceed(models, &call.op, moment)
        };
        thread.ended <= moment || thread.calls.iter().any(waits)
    };
    let stood_still = moments.any(|moment| history.threads.iter().all(|thread| is_stuck(thread, moment)));
    ensure!(stood_still, "at every moment some thread could go on");
    Ok(())
}

fn cannot_proceed(models: &[TableModel], op: &Op, moment: Time) -> bool {
    match *op {
        Op::Insert { table, ref rows, timeout: None } => {
            let model = &models[table];
            model.abandoned > moment && rows.iter().any(|&row| model.may_be_full(row, moment, moment))
        }
        Op::Fetch { table, condition, timeout: None, .. } => {
            let model = &models[table];
            let is_there = |life: &super::lives::Life| {
                is_before(life.accepted, moment + 1)
                    && life.taken.map_or(life.stays_until(moment), |taken| taken > moment)
            };
            let has_run_dry = model.plan.self_feeding
                && !model.lives.values().any(|life| life.may_be_there(moment, moment));
            model.closed > moment && !has_run_dry && !model.matching(condition).any(is_there)
        }
        Op::Combine(..) => true,
        _ => false,
    }
}
