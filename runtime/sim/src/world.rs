//! The event loop: engines, their callers and the frames between them, on a simulated clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use spidercube_engine::{Engine, Packet, Plan, Rank, RoleId, Time};

use crate::caller::{Caller, Progress};
use crate::history::{Call, History, Op, Reply, ThreadHistory};
use crate::network::Network;
use crate::scenario::Scenario;
use crate::script::Script;

/// A run that achieves nothing in this many events a rank is stuck in a loop.
const EVENTS_WITHOUT_PROGRESS: u64 = 200_000;

/// No recorded script achieves this much, unless the table gives it the same rows for ever.
const MOST_ACHIEVEMENTS: u64 = 10_000;

/// What a simulation gives.
pub struct Run {
    /// The calls, if they were recorded, and the counters.
    pub history: History,
    /// For each rank, the frames that it sent and received.
    pub frames: Vec<u64>,
    /// How many of all frames went between hosts.
    pub frames_between_hosts: u64,
    /// For each rank, the ranks that it exchanged frames with.
    pub peers: Vec<u64>,
    /// For each rank, the most memory that its engine took.
    pub peak_bytes: Vec<u64>,
    /// When the last rank finished.
    pub duration: Time,
}

enum Event {
    Frame(Rank, Vec<u8>),
    Alarm,
    Thread(usize),
}

struct Node {
    engine: Engine,
    first_thread: usize,
    stalled_until: Time,
    alarm: Time,
}

enum Doing {
    /// An operation, and when it started.
    Call(Op, Time),
    /// The reply to the last.
    Between(Reply),
}

struct Runner {
    script: Script,
    caller: Caller,
    doing: Doing,
    achievements: u64,
    history: ThreadHistory,
}

struct World {
    plan: Arc<Plan>,
    now: Time,
    /// When the latest frame came, of which the last ends the job.
    duration: Time,
    /// By time, and then in the order of scheduling, which keeps frames in order across a stall.
    events: BTreeMap<(Time, u64), (Rank, Event)>,
    scheduled: u64,
    idle_events: u64,
    network: Network,
    nodes: Vec<Node>,
    runners: Vec<Runner>,
    frames: Vec<u64>,
    frames_between_hosts: u64,
    records: bool,
}

/// Runs `scenario` until every rank has finished. The error says how it hung instead.
pub fn simulate(scenario: &Scenario, network: Network, record_calls: bool) -> Result<Run, String> {
    let mut world = World::new(scenario, network, record_calls);
    world.run()?;
    Ok(Run {
        frames: std::mem::take(&mut world.frames),
        frames_between_hosts: world.frames_between_hosts,
        peers: world.network.peers(world.nodes.len()),
        peak_bytes: world.nodes.iter().map(|node| node.engine.peak_bytes()).collect(),
        duration: world.duration,
        history: world.into_history(),
    })
}

/// The calls of `scenario` that end, even if it then hangs or the engine panics.
pub fn replay(scenario: &Scenario, network: Network) -> History {
    let mut world = World::new(scenario, network, true);
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.run()));
    world.into_history()
}

/// Whether the nodes of two parts, which follow the Gray code, differ in one bit.
fn share_an_edge(parts: &[Rank], ranks: [Rank; 2]) -> bool {
    let [one, other] = ranks.map(|rank| parts.partition_point(|&part| part < rank)).map(|at| at ^ at >> 1);
    (one ^ other).is_power_of_two()
}

impl World {
    fn new(scenario: &Scenario, network: Network, records: bool) -> Self {
        let ranks = scenario.plan.hosts.len();
        let mut world = Self {
            plan: scenario.plan.clone(),
            now: 0,
            events: BTreeMap::new(),
            scheduled: 0,
            idle_events: 0,
            network,
            nodes: Vec::new(),
            runners: Vec::new(),
            frames: vec![0; ranks],
            frames_between_hosts: 0,
            duration: 0,
            records,
        };
        for rank in 0..ranks as Rank {
            let first_thread = world.runners.len();
            let threads: Vec<_> =
                scenario.threads[first_thread..].iter().take_while(|thread| thread.rank == rank).collect();
            for (handle, thread) in threads.iter().enumerate() {
                let (script, caller) = (thread.script.clone(), Caller::new(handle));
                world.runners.push(Runner {
                    script,
                    caller,
                    doing: Doing::Between(Reply::Done),
                    achievements: 0,
                    history: ThreadHistory::default(),
                });
                world.wake(rank, first_thread + handle, 0);
            }
            let roles: Vec<RoleId> = threads.iter().map(|thread| thread.role).collect();
            let engine = Engine::new(scenario.plan.clone(), rank, &roles);
            world.nodes.push(Node { engine, first_thread, stalled_until: 0, alarm: Time::MAX });
            world.schedule(0, rank, Event::Alarm);
        }
        world
    }

    fn run(&mut self) -> Result<(), String> {
        while let Some(((time, order), (rank, event))) = self.events.pop_first() {
            let stalled_until = self.nodes[rank as usize].stalled_until;
            if time < stalled_until {
                self.events.insert((stalled_until, order), (rank, event));
                continue;
            }
            self.now = time;
            self.handle(rank, event)?;
            self.idle_events += 1;
            if self.idle_events > EVENTS_WITHOUT_PROGRESS * self.nodes.len() as u64 {
                return Err(format!("the job never ends; {}", self.waiting_calls()));
            }
        }
        if !self.nodes.iter().all(|node| node.engine.is_finished()) {
            return Err(format!("the job hangs; {}", self.waiting_calls()));
        }
        match self.nodes.iter().position(|node| !node.engine.has_forgotten_predicates()) {
            Some(rank) => Err(format!("rank {rank} keeps a request that nobody waits for")),
            None => Ok(()),
        }
    }

    fn into_history(self) -> History {
        let tables = 0..self.plan.tables.len();
        let counters =
            self.nodes.iter().map(|node| tables.clone().map(|table| node.engine.counters(table)).collect());
        History {
            counters: counters.collect(),
            threads: self.runners.into_iter().map(|runner| runner.history).collect(),
        }
    }

    fn handle(&mut self, rank: Rank, event: Event) -> Result<(), String> {
        let node = &mut self.nodes[rank as usize];
        match event {
            Event::Frame(from, frame) => {
                let packet = Packet::from_frame(frame).map_err(|damaged| damaged.to_string())?;
                if node.engine.is_finished() {
                    return Err(format!("rank {rank} had finished when {packet:?} came from rank {from}"));
                }
                if packet
                    .moves_rows_of()
                    .is_some_and(|table| !share_an_edge(&self.plan.tables[table].parts, [from, rank]))
                {
                    return Err(format!(
                        "rows moved from rank {from} to rank {rank}, which is no edge of the cube"
                    ));
                }
                self.duration = self.now;
                node.engine.advance(self.now);
                node.engine.receive(from, packet);
            }
            Event::Alarm if node.engine.is_finished() => {}
            Event::Alarm => {
                node.alarm = if node.alarm <= self.now { Time::MAX } else { node.alarm };
                node.engine.advance(self.now);
            }
            Event::Thread(thread)
                if self.records && self.runners[thread].achievements > MOST_ACHIEVEMENTS =>
            {
                return Err(format!("thread {thread} never runs out of rows"));
            }
            Event::Thread(thread) => self.step(rank, thread),
        }
        self.carry_out_effects(rank);
        Ok(())
    }

    fn step(&mut self, rank: Rank, thread: usize) {
        let (engine, runner) = (&mut self.nodes[rank as usize].engine, &mut self.runners[thread]);
        let (op, start, progress) = match std::mem::replace(&mut runner.doing, Doing::Between(Reply::Done)) {
            Doing::Call(op, start) => {
                let progress = runner.caller.resume(&op, engine);
                (op, start, progress)
            }
            Doing::Between(reply) => {
                let Some(op) = runner.script.next(&reply) else {
                    runner.history.ended = self.now;
                    return runner.caller.end(engine);
                };
                let progress = runner.caller.start(&op, engine, self.now);
                (op, self.now, progress)
            }
        };
        match progress {
            Progress::Waiting => runner.doing = Doing::Call(op, start),
            Progress::Sleeping(duration) => {
                runner.doing = Doing::Call(op, start);
                self.wake(rank, thread, duration);
            }
            Progress::Replied(reply) => {
                if reply != Reply::NotYet && !matches!(op, Op::Compute(_)) {
                    self.idle_events = 0;
                    runner.achievements += 1;
                }
                if self.records {
                    runner.history.calls.push(Call { op, start, reply: reply.clone(), end: self.now });
                }
                runner.doing = Doing::Between(reply);
                self.wake(rank, thread, 0);
            }
        }
    }

    fn carry_out_effects(&mut self, rank: Rank) {
        let at = rank as usize;
        while let Some((to, packet)) = self.nodes[at].engine.next_packet() {
            self.frames[at] += 1;
            self.frames[to as usize] += 1;
            let (frame, hosts) = (packet.into_frame(), &self.plan.hosts);
            self.frames_between_hosts += u64::from(hosts[at] != hosts[to as usize]);
            let arrival = self.network.arrival((rank, to), frame.len(), hosts, self.now);
            self.schedule(arrival, to, Event::Frame(rank, frame));
        }
        while let Some(handle) = self.nodes[at].engine.next_completed() {
            self.wake(rank, self.nodes[at].first_thread + handle, 0);
        }
        let alarm = self.nodes[at].engine.alarm().max(self.now);
        if alarm < self.nodes[at].alarm {
            self.nodes[at].alarm = alarm;
            self.schedule(alarm, rank, Event::Alarm);
        }
        self.nodes[at].stalled_until = self.now + self.network.stall();
    }

    fn wake(&mut self, rank: Rank, thread: usize, after: Time) {
        let due = self.now + after + self.network.jitter();
        self.schedule(due, rank, Event::Thread(thread));
    }

    fn schedule(&mut self, time: Time, rank: Rank, event: Event) {
        self.scheduled += 1;
        self.events.insert((time, self.scheduled), (rank, event));
    }

    fn waiting_calls(&self) -> String {
        let waiting = self.runners.iter().enumerate().filter_map(|(thread, runner)| match &runner.doing {
            Doing::Call(op, start) => Some((thread, op, start)),
            Doing::Between(_) => None,
        });
        format!("these threads wait: {:?}", waiting.take(6).collect::<Vec<_>>())
    }
}
