//! Real supervisors and engines under workers that fail, hang and are killed at any step.
//!
//! The model is plain: a sound task has exactly one result, which its successful attempt made, and
//! a bad one has none and is set aside once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use spidercube_engine::{
    Engine, Fetch, Filter, Limit, Loan, Outcome, OwnedRow, Packed, Packet, Plan, Rank, RolePlan, Rows,
    Schema, TablePlan, Time, Wait,
};
use spidercube_supervisor::{Answer, Death, Rules, Supervisor, Task};

const TIME_LIMIT: Time = 400_000_000;
const MOST_STEPS: u32 = 2_000_000;
/// The handles of a rank.
const GENERATOR: usize = 0;
const WORKER: usize = 1;

#[derive(Clone, Copy, PartialEq)]
enum Nature {
    Short,
    Long,
    CrashesAtOnce,
    CrashesAfterItsResult,
    Hangs,
}

/// A key, and the worker's attempt that made it.
type Result = (u64, u32);

/// The state of a worker's code, which its death wipes out.
#[derive(Default)]
struct Process {
    attempt: u32,
    /// How many of the tasks sent it has yet to take, and how many of those are for its waiting call.
    sent: usize,
    firm: usize,
    /// What it has taken and not yet computed.
    pending: VecDeque<u64>,
    is_computing: bool,
    has_seen_the_end: bool,
    spent: Time,
}

struct Node {
    engine: Engine,
    supervisor: Supervisor<OwnedRow, Result, ()>,
    process: Process,
    loan: Option<Loan>,
    /// How many to send ahead once the call in progress has its rows.
    fetching: Option<usize>,
    has_ended: bool,
}

struct Farm {
    random: SmallRng,
    now: Time,
    natures: Vec<Nature>,
    /// How many tasks a worker asks for at once, and how many it collects before it computes any.
    batch: usize,
    look_ahead: usize,
    rules: Rules,
    nodes: Vec<Node>,
    wires: BTreeMap<(Rank, Rank), VecDeque<Vec<u8>>>,
    unsent: std::ops::Range<u64>,
    is_inserting: bool,
    attempts: u32,
    kills_left: u32,
    failed_attempts: Vec<(u64, u32)>,
    results: Vec<Result>,
    finished: Vec<u64>,
    set_aside: Vec<u64>,
}

/// Runs the farm of `seed`. The error names the broken promise.
pub fn supervise(seed: u64) -> std::result::Result<(), String> {
    let mut farm = Farm::new(seed);
    for _ in 0..MOST_STEPS {
        if farm.nodes.iter().all(|node| node.engine.is_finished()) {
            return farm.check();
        }
        farm.step()?;
    }
    Err("the farm of workers never ends".to_owned())
}

impl Farm {
    fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let ranks: Vec<Rank> = (0..random.random_range(1..=4)).collect();
        let kills_left = random.random_range(0..3);
        let rules = Rules {
            // A kill from outside counts against the task in hand.
            attempts: kills_left + random.random_range(1..3),
            row_time_limit: Some(TIME_LIMIT),
            tasks_per_process: random.random_bool(0.2).then(|| random.random_range(1..20)),
            awaits_answers: true,
            sends_ahead: true,
            is_live: true,
        };
        let roles =
            ["generator", "worker"].map(|name| RolePlan { name: name.to_owned(), ranks: ranks.clone() });
        let mut plan = Plan::new(ranks.iter().map(|rank| rank / 2).collect(), roles.into());
        let [producers, consumers] = [GENERATOR, WORKER].map(|role| [role].into_iter().collect());
        let table = plan.queue("tasks", Schema::default(), producers, consumers);
        plan.tables.push(Arc::new(TablePlan { capacity: random.random_range(60..6000), ..table }));
        let plan = Arc::new(plan);
        let node = |&rank: &Rank| {
            let mut engine = Engine::new(plan.clone(), rank, &[GENERATOR, WORKER]);
            if rank > 0 {
                engine.end(GENERATOR);
            }
            let (process, loan, fetching, has_ended) = Default::default();
            Node { engine, supervisor: Supervisor::new(rules), process, loan, fetching, has_ended }
        };
        let odd = [Nature::Long, Nature::CrashesAtOnce, Nature::CrashesAfterItsResult, Nature::Hangs];
        let tasks = random.random_range(0..80);
        let natures =
            (0..tasks).map(|_| odd.get(random.random_range(0..40)).copied().unwrap_or(Nature::Short));
        Self {
            natures: natures.collect(),
            batch: [1, 1, 7][random.random_range(0..3)],
            look_ahead: [1, 1, 5][random.random_range(0..3)],
            nodes: ranks.iter().map(node).collect(),
            random,
            now: 0,
            rules,
            wires: BTreeMap::new(),
            unsent: 0..tasks,
            is_inserting: false,
            attempts: 0,
            kills_left,
            failed_attempts: Vec::new(),
            results: Vec::new(),
            finished: Vec::new(),
            set_aside: Vec::new(),
        }
    }

    fn step(&mut self) -> std::result::Result<(), String> {
        self.now += self.random.random_range(0..200_000);
        let rank = self.random.random_range(0..self.nodes.len());
        self.nodes[rank].engine.advance(self.now);
        match self.random.random_range(0..200) {
            0..90 => {
                let from = self.random.random_range(0..self.nodes.len()) as Rank;
                if let Some(frame) = self.wires.entry((from, rank as Rank)).or_default().pop_front() {
                    self.nodes[rank]
                        .engine
                        .receive(from, Packet::from_frame(frame).map_err(|error| error.to_string())?);
                }
            }
            90..120 if rank == 0 => self.generate(),
            _ if self.nodes[rank].has_ended => {}
            120 if self.kills_left > 0 && self.nodes[rank].fetching.is_none() => {
                self.kills_left -= 1;
                self.kill(rank)?;
            }
            121..125 => self.nodes[rank].supervisor.expose(),
            _ => self.work(rank)?,
        }
        let node = &mut self.nodes[rank];
        while let Some((to, packet)) = node.engine.next_packet() {
            self.wires.entry((rank as Rank, to)).or_default().push_back(packet.into_frame());
        }
        while node.engine.next_completed().is_some() {}
        let settled = node.supervisor.settled(self.now);
        self.results.append(&mut settled.outputs);
        self.finished.extend(settled.finished.drain(..).filter_map(|task| task.key));
        self.set_aside.extend(settled.set_aside.drain(..).filter_map(|(task, ())| task.key));
        Ok(())
    }

    fn generate(&mut self) {
        let engine = &mut self.nodes[0].engine;
        if self.is_inserting {
            // It stays so after the generator's end.
            self.is_inserting = engine.take_outcome(GENERATOR).is_none();
        } else if self.unsent.is_empty() {
            engine.end(GENERATOR);
            self.is_inserting = true;
        } else {
            let mut rows = Packed::default();
            for key in self.unsent.by_ref().take(self.random.random_range(1..30)) {
                rows.push(8, |buffer| buffer.extend(key.to_le_bytes())).expect("it is small");
            }
            self.is_inserting = !engine.insert(GENERATOR, 0, &mut rows, Wait::Forever);
        }
    }

    /// One step of a worker's code, or of its supervisor's call for it.
    fn work(&mut self, rank: usize) -> std::result::Result<(), String> {
        let (now, Node { engine, supervisor, process, fetching, .. }) = (self.now, &mut self.nodes[rank]);
        if let Some(ahead) = *fetching {
            match engine.take_outcome(WORKER) {
                None => return Ok(()),
                Some(Outcome::Rows(rows)) => self.send(rank, &rows, ahead),
                Some(Outcome::Ended) => process.has_seen_the_end = true,
                Some(other) => return Err(format!("a call for tasks gave {other:?}")),
            }
            self.nodes[rank].fetching = None;
            return Ok(());
        }
        process.is_computing |= process.pending.len() >= self.look_ahead || process.has_seen_the_end;
        if let Some(&key) = process.pending.front().filter(|_| process.is_computing) {
            return self.compute(rank, key);
        }
        process.is_computing = false;
        if process.has_seen_the_end {
            let goes_on = supervisor.worker_ends(now);
            self.restart(rank);
            self.nodes[rank].has_ended = !goes_on;
            if !goes_on {
                self.nodes[rank].supervisor.settled(Time::MAX);
                self.nodes[rank].engine.end(WORKER);
            }
            return Ok(());
        }
        if process.sent > 0 {
            let count = if process.firm > 0 { process.firm } else { process.sent.min(self.batch) };
            supervisor.finish(now, std::mem::take(&mut process.spent));
            supervisor.take(count).then_some(()).ok_or("a task that was sent has gone")?;
            process.pending.extend(supervisor.latest().iter().filter_map(|task| task.key));
            (process.sent, process.firm) = (process.sent - count, 0);
            return Ok(());
        }
        supervisor.finish(now, std::mem::take(&mut process.spent));
        self.end_loan(rank);
        let Node { engine, supervisor, process, fetching, .. } = &mut self.nodes[rank];
        match supervisor.answer(self.batch, |_| true) {
            Answer::Dismiss => process.has_seen_the_end = true,
            Answer::Again(task) => {
                supervisor.send([task]);
                (process.sent, process.firm) = (1, 1);
            }
            Answer::Fetch { rows, ahead } => {
                engine.fetch(
                    WORKER,
                    0,
                    Fetch { filter: Filter::ALL, limit: Limit::rows(rows), remove: true },
                    Wait::Forever,
                );
                *fetching = Some(ahead);
            }
        }
        Ok(())
    }

    fn send(&mut self, rank: usize, firm: &Rows, ahead: usize) {
        let (node, mut borrowed) = (&mut self.nodes[rank], Rows::default());
        node.loan = (ahead > 0).then(|| node.engine.borrow(0, Limit::rows(ahead), &mut borrowed)).flatten();
        node.supervisor.send(firm.iter().chain(borrowed.iter()).map(|row| {
            let key = u64::from_le_bytes(row.bytes().try_into().expect("a task is its key"));
            Task { row: row.into(), bytes: 8, key: Some(key), is_first_hand: true, failures: None }
        }));
        (node.process.sent, node.process.firm) = (firm.len() + borrowed.len(), firm.len());
    }

    fn end_loan(&mut self, rank: usize) {
        let Node { engine, supervisor, process, loan, .. } = &mut self.nodes[rank];
        let mut unused = Rows::default();
        supervisor.recall(process.sent - process.firm).for_each(|task| unused.push(task.row.shared()));
        process.sent = process.firm;
        loan.take().into_iter().for_each(|loan| engine.end_loan(loan, &unused));
    }

    fn compute(&mut self, rank: usize, key: u64) -> std::result::Result<(), String> {
        let (nature, Node { supervisor, process, .. }) = (self.natures[key as usize], &mut self.nodes[rank]);
        let time = match nature {
            Nature::Long | Nature::Hangs => TIME_LIMIT / 100,
            _ => 20_000,
        };
        process.spent += time;
        // After the end of the table, no limit says how long the tasks in hand may take.
        let is_late = supervisor.computes(time) || process.spent > 100 * TIME_LIMIT;
        let goes_on = nature == Nature::Hangs || nature == Nature::Long && process.spent < TIME_LIMIT / 20;
        if !goes_on && nature != Nature::CrashesAtOnce {
            supervisor.withhold((key, process.attempt));
            supervisor.note_answer(key);
            process.pending.pop_front();
        }
        if supervisor.is_held_up() {
            self.end_loan(rank);
        }
        if is_late || matches!(nature, Nature::CrashesAtOnce | Nature::CrashesAfterItsResult) {
            self.bury(rank, Death::Fault)?;
        }
        Ok(())
    }

    /// By the kernel, or by a stop signal, which in a live run costs no task.
    fn kill(&mut self, rank: usize) -> std::result::Result<(), String> {
        if self.random.random() {
            return self.bury(rank, Death::Killed);
        }
        self.end_loan(rank);
        self.nodes[rank].supervisor.give_up();
        self.restart(rank);
        Ok(())
    }

    fn bury(&mut self, rank: usize, death: Death) -> std::result::Result<(), String> {
        self.end_loan(rank);
        let Node { supervisor, process, .. } = &mut self.nodes[rank];
        let in_hand = supervisor.latest().iter().filter_map(|task| task.key);
        self.failed_attempts.extend(in_hand.map(|key| (key, process.attempt)));
        supervisor
            .worker_dies(self.now, death, ())
            .then_some(())
            .ok_or("a task's death has ended the job")?;
        self.restart(rank);
        Ok(())
    }

    fn restart(&mut self, rank: usize) {
        self.attempts += 1;
        self.nodes[rank].process = Process { attempt: self.attempts, ..Process::default() };
    }

    fn check(mut self) -> std::result::Result<(), String> {
        if let Some((key, _)) = self.results.iter().find(|result| self.failed_attempts.contains(result)) {
            return Err(format!("a failed attempt at task {key} has left its result"));
        }
        let is_sound = |key: &u64| matches!(self.natures[*key as usize], Nature::Short | Nature::Long);
        let (sound, bad): (Vec<u64>, Vec<u64>) = (0..self.natures.len() as u64).partition(is_sound);
        let mut answered: Vec<u64> = self.results.iter().map(|(key, _)| *key).collect();
        [&mut answered, &mut self.finished, &mut self.set_aside]
            .into_iter()
            .for_each(|keys| keys.sort_unstable());
        let most_failures = |key| self.failed_attempts.iter().filter(|(own, _)| *own == key).count();
        match () {
            () if answered != sound => {
                Err(format!("the results are {answered:?}, and the sound tasks {sound:?}"))
            }
            () if self.finished != sound => {
                Err(format!("the tasks counted are {:?}, and not {sound:?}", self.finished))
            }
            () if self.set_aside != bad => {
                Err(format!("{:?} are set aside, and not {bad:?}", self.set_aside))
            }
            // One failure may be in a batch, and each stop may take a verdict back.
            () if bad.iter().any(|&key| most_failures(key) > self.rules.attempts as usize + 3) => {
                Err("a bad task has had too many attempts".to_owned())
            }
            () => Ok(()),
        }
    }
}
