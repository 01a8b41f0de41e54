//! Whether each collective gave what adding up its members' numbers gives.

use super::{Checked, calls, ensure};
use crate::history::{Call, Collective, History, Op, Reply};
use crate::scenario::Scenario;

pub(super) fn check(scenario: &Scenario, history: &History) -> Checked {
    let group_of = |call: &Call| if let Op::Combine(group, ..) = call.op { Some(group) } else { None };
    let Some(group) = calls(history).find_map(|(_, call)| group_of(call)) else { return Ok(()) };
    let members: Vec<Vec<&Call>> = (scenario.threads.iter().zip(&history.threads))
        .filter(|(thread, _)| group.contains(thread.role))
        .map(|(_, life)| life.calls.iter().filter(|call| group_of(call).is_some()).collect())
        .collect();
    for (member, calls) in members.iter().enumerate() {
        for (round, call) in calls.iter().enumerate() {
            let (&Op::Combine(_, kind, _), &Reply::Number(result)) = (&call.op, &call.reply) else {
                let all_joined = members
                    .iter()
                    .all(|calls| calls.get(round).is_some_and(|other| other.start <= call.start));
                ensure!(call.reply == Reply::Deadlock, "{call:?} has no result");
                ensure!(
                    !all_joined || members.iter().any(|calls| calls[round].end < call.start),
                    "{call:?} lacked nobody"
                );
                continue;
            };
            let terms = if kind == Collective::PrefixSum { &members[..member] } else { &members[..] };
            let mut expected = 0;
            for term in terms {
                let joined = term.get(round).filter(|other| other.start <= call.end);
                let Some(&&Call { op: Op::Combine(_, _, number), .. }) = joined else {
                    return Err(format!("{call:?} ended before a member had joined"));
                };
                expected += number;
            }
            ensure!(result == expected, "{call:?} should have given {expected}");
        }
    }
    Ok(())
}
