//! Decides which rows ended a run, and sets aside those that do so twice.

mod hold;
mod slots;
mod witness;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spidercube::Failure;

pub use hold::Hold;
pub(crate) use slots::{MOST_HELD, SlotFile};
pub(crate) use witness::Witness;

use crate::folder::{Folder, HELD, STRIKES, leading_number};
use slots::{Ending, Slot, read_slots};
use witness::InHand;

const STRIKES_TO_SET_ASIDE: u32 = 2;
/// A row that is held alone when a whole job is killed may have used up the memory. It is most
/// likely innocent, so this takes more runs.
const DOUBTS_TO_SET_ASIDE: u32 = 5;
const KILLED: &str = "was in hand when its rank was killed";

/// The content of [`STRIKES`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Strikes {
    /// The last run that has been judged.
    run: u64,
    pub has_done_a_row: bool,
    /// Each is run alone, unless it is set aside.
    pub suspects: BTreeMap<u64, Suspect>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Suspect {
    pub strikes: u32,
    pub doubts: u32,
    pub is_set_aside: bool,
    pub cause: String,
}

impl Strikes {
    /// The strikes so far, with those of the runs that have ended since, and a line on each of their causes.
    pub fn judge(folder: &Folder) -> Result<(Self, Vec<String>), Failure> {
        let (mut strikes, mut findings) = (folder.read::<Self>(STRIKES)?.unwrap_or_default(), Vec::new());
        let mut runs = BTreeMap::<u64, Vec<Slot>>::new();
        for name in folder.list(HELD)? {
            if let Some(run) = leading_number(&name).filter(|&run| run > strikes.run) {
                runs.entry(run)
                    .or_default()
                    .extend(read_slots(&folder.read_bytes(&name)?.unwrap_or_default()));
            }
        }
        for (run, slots) in runs {
            strikes.run = run;
            strikes.has_done_a_row |= slots.iter().any(|slot| slot.has_done_a_row);
            findings.extend(verdicts(&slots).into_iter().map(|verdict| strikes.apply(&verdict)));
        }
        Ok((strikes, findings))
    }

    fn apply(&mut self, Verdict { slot, cause, is_certain }: &Verdict<'_>) -> String {
        let is_alone = slot.keys.len() == 1;
        for &key in &slot.keys {
            let suspect = self.suspects.entry(key).or_default();
            suspect.strikes += u32::from(*is_certain);
            suspect.doubts += u32::from(!is_certain && is_alone);
            suspect.is_set_aside |= is_alone
                && (*is_certain && suspect.strikes >= STRIKES_TO_SET_ASIDE
                    || suspect.doubts >= DOUBTS_TO_SET_ASIDE);
            suspect.cause.clone_from(cause);
        }
        let rows = InHand { slot: 0, first: slot.keys[0], count: slot.keys.len() };
        format!("{rows} {cause} (role `{}` on rank {})", slot.role, slot.rank)
    }

    pub fn set_aside(&self) -> BTreeMap<u64, String> {
        let set_aside = self.suspects.iter().filter(|(_, suspect)| suspect.is_set_aside);
        set_aside.map(|(&key, suspect)| (key, suspect.cause.clone())).collect()
    }
}

struct Verdict<'a> {
    slot: &'a Slot,
    cause: String,
    is_certain: bool,
}

fn verdicts(slots: &[Slot]) -> Vec<Verdict<'_>> {
    let (processes, threads): (Vec<&Slot>, Vec<&Slot>) = slots.iter().partition(|slot| slot.role.is_empty());
    let mut holders = BTreeMap::<u32, Vec<&Slot>>::new();
    threads
        .iter()
        .filter(|slot| !slot.keys.is_empty())
        .for_each(|slot| holders.entry(slot.rank).or_default().push(slot));
    let mut verdicts = Vec::new();
    let mut blame_process = |process: &Slot, cause: String, is_certain: bool| {
        let holders = holders.get(&process.rank).map_or(&[][..], Vec::as_slice);
        verdicts.extend(holders.iter().map(|slot| Verdict {
            slot,
            cause: cause.clone(),
            is_certain: is_certain && holders.len() == 1,
        }));
    };
    // A fault or an abort explains why all the others died.
    if slots.iter().any(|slot| slot.fault.is_some() || slot.ending == Ending::Deliberate) {
        processes
            .iter()
            .filter_map(|process| Some((process, process.fault?)))
            .for_each(|(process, fault)| blame_process(process, fault.to_string(), true));
        let at_fault = holders
            .values()
            .flatten()
            .filter_map(|slot| Some(Verdict { slot, cause: slot.cause()?, is_certain: true }));
        verdicts.extend(at_fault);
        return verdicts;
    }
    // A launcher answers the death of one rank by sending SIGTERM to the others.
    let vanished: Vec<&Slot> =
        processes.iter().copied().filter(|process| process.ending == Ending::Unknown).collect();
    let is_certain = vanished.len() == 1 && processes.len() > 1;
    vanished.into_iter().for_each(|process| blame_process(process, KILLED.to_owned(), is_certain));
    verdicts
}

#[cfg(test)]
mod tests {
    use super::slots::Fault;
    use super::*;

    /// Rank 0 holds row 10, and rank 1 holds `keys`.
    fn run(strikes: &mut Strikes, endings: [Ending; 2], fault: Option<Fault>, keys: &[u64]) {
        let slot = |rank, role: &str, ending, fault, keys: &[u64]| Slot {
            ending,
            fault,
            rank,
            role: role.into(),
            keys: keys.into(),
            ..Slot::default()
        };
        let slots = [
            slot(0, "", endings[0], None, &[]),
            slot(1, "", endings[1], None, &[]),
            slot(0, "worker", Ending::Unknown, None, &[10]),
            slot(1, "worker", Ending::Unknown, fault, keys),
        ];
        for verdict in verdicts(&slots) {
            strikes.apply(&verdict);
        }
    }

    #[test]
    fn a_row_is_set_aside_once_it_has_failed_twice_and_last_alone() {
        for (endings, fault) in
            [([Ending::Unknown; 2], Some(Fault::Signal(11))), ([Ending::Terminated, Ending::Unknown], None)]
        {
            let mut strikes = Strikes::default();
            run(&mut strikes, endings, fault, &[1, 2]);
            run(&mut strikes, endings, fault, &[1, 2]);
            assert!(strikes.set_aside().is_empty());
            run(&mut strikes, endings, fault, &[2]);
            assert_eq!(Vec::from_iter(strikes.set_aside().into_keys()), [2]);
            assert!(!strikes.suspects.contains_key(&10));
        }
    }

    #[test]
    fn pre_emption_and_errors_blame_no_row() {
        let mut strikes = Strikes::default();
        run(&mut strikes, [Ending::Terminated; 2], None, &[1]);
        run(&mut strikes, [Ending::Deliberate, Ending::Unknown], None, &[1]);
        assert!(strikes.suspects.is_empty());
    }

    #[test]
    fn a_job_that_is_killed_whole_gives_no_strike() {
        let mut strikes = Strikes::default();
        for _ in 1..DOUBTS_TO_SET_ASIDE {
            run(&mut strikes, [Ending::Unknown; 2], None, &[1]);
        }
        assert!(strikes.suspects.values().all(|suspect| suspect.strikes == 0 && !suspect.is_set_aside));
    }
}
