//! Watches a running job from a thread on each rank: its status, its record, and the request to stop.
//!
//! The threads talk apart from the tables, so a rank whose roles hang is still heard from.

mod activity;
mod beat;
mod collector;
mod status;
mod stop;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spidercube_engine::{Plan, RoleId, TableId};
use spidercube_topology::Rank;

pub use activity::Activity;
pub(crate) use activity::{Doing, Notes};
pub use status::{
    Latencies, RankStatus, RunRecord, STATUS_VERSION, Sample, Status, TableStatus, TableTotals, ThreadStatus,
};
pub use stop::StopSignals;

use crate::driver::Driver;
use crate::error::Failure;
use crate::layout::Layout;
use crate::transport::SideChannel;
use crate::world::World;
use beat::{Beat, Sampler};
use collector::Collector;

const TICK: Duration = Duration::from_millis(100);
const TICKS_A_BEAT: u64 = 10;
/// The collector takes its status this many ticks after the others have sent their beats.
const COLLECTOR_LAG: u64 = 2;
const CLOSING_TICK: Duration = Duration::from_micros(500);

/// How a job is watched. See `docs/online.md`.
#[derive(Default)]
pub struct Watch {
    /// Gets the [`Status`] as JSON each second, replaced atomically.
    pub status_file: Option<PathBuf>,
    /// Gets the [`RunRecord`] as JSON at the end.
    pub record_file: Option<PathBuf>,
    /// Hears the status each second, on one rank.
    pub on_status: Option<StatusListener>,
    /// The rows to do, if that is known.
    pub total: Option<u64>,
    /// The rows that earlier runs have done.
    pub done_before: u64,
    /// With this, SIGUSR1, SIGTERM and SIGINT wind the job down: inserts into this table then fail
    /// with [`Error::Stopping`](crate::Error::Stopping), with which a role ends quietly.
    pub stops_at: Option<String>,
    /// When to wind down without a signal.
    pub deadline: Option<Instant>,
}

/// See [`Watch::on_status`].
pub type StatusListener = Box<dyn Fn(&Status) + Send + Sync>;

/// Why this rank winds down, once it does, and the table that then takes no more rows.
#[derive(Default)]
pub(crate) struct Stopping {
    pub reason: OnceLock<String>,
    pub table: Option<TableId>,
}

/// From the collector to the other ranks.
#[derive(Serialize, Deserialize)]
enum Order {
    Stop(String),
    Dismiss,
}

pub(crate) struct Monitor {
    watch: Watch,
    rank: Rank,
    ranks: Rank,
    cores: f64,
    collector_rank: Rank,
    collector: Option<Collector>,
    channel: SideChannel,
    is_dismissed: bool,
    has_spread_stop: bool,
    _signals: Option<StopSignals>,
}

impl Monitor {
    /// The lowest rank that asks for a watch collects, and all take part. *Collective.*
    pub fn agree(
        world: &World,
        watch: Option<Watch>,
        layout: &Layout,
        plan: &Plan,
    ) -> Result<(Option<Self>, Stopping), Failure> {
        let own = watch.as_ref().map(|watch| (world.rank(), watch.stops_at.clone()));
        let Some((collector_rank, stops_at)) = world.first(own)? else {
            return Ok((None, Stopping::default()));
        };
        let table = stops_at.map(|name| layout.table_id(&name)).transpose()?;
        let (watch, rank) = (watch.unwrap_or_default(), world.rank());
        let collector =
            (rank == collector_rank).then(|| Collector::new(plan, layout.to_string(), rank, &watch));
        let mut files = watch.status_file.iter().chain(&watch.record_file).filter(|_| collector.is_some());
        world.agree(
            files.try_for_each(|path| beside(path).map(drop).map_err(|error| cannot_write(path, &error))),
        )?;
        let monitor = Self {
            watch,
            rank,
            ranks: world.ranks(),
            cores: world.share_of_cores(),
            collector_rank,
            collector,
            channel: SideChannel::new(world),
            is_dismissed: false,
            has_spread_stop: false,
            _signals: table.map(|_| StopSignals::catch()),
        };
        Ok((Some(monitor), Stopping { table, ..Stopping::default() }))
    }

    /// Runs until the sender of `job_end` is dropped. Gives the record on the collecting rank.
    pub fn run(
        &mut self,
        driver: &Driver,
        plan: &Plan,
        roles: &[RoleId],
        job_end: &Receiver<()>,
    ) -> Option<RunRecord> {
        let mut sampler = Sampler::new(driver, plan, roles);
        for tick in 0_u64.. {
            sampler.look();
            let is_news = self.notice_stop(&driver.stopping);
            // Beats do not pile up behind a collector that is suspended.
            if (is_news || tick.is_multiple_of(TICKS_A_BEAT))
                && (self.collector.is_some() | !self.channel.is_sending())
            {
                self.report(sampler.beat(), &driver.stopping);
            }
            self.listen(&driver.stopping);
            if tick % TICKS_A_BEAT == COLLECTOR_LAG {
                self.publish(&driver.stopping);
            }
            if job_end.recv_timeout(TICK) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
        }
        sampler.look();
        self.report(Beat { farewell: Some(driver.traffic()), ..sampler.beat() }, &driver.stopping);
        while !self.collector.as_ref().map_or(self.is_dismissed, Collector::has_every_farewell) {
            std::thread::sleep(CLOSING_TICK);
            self.listen(&driver.stopping);
        }
        self.publish(&driver.stopping);
        let record = self.collector.take()?.record;
        self.order_all(&Order::Dismiss);
        Some(record)
    }

    /// Saves the record if that was asked for.
    pub fn save(&self, record: &RunRecord) -> Result<(), Failure> {
        let Some(path) = &self.watch.record_file else { return Ok(()) };
        replace(path, record).map_err(|error| cannot_write(path, &error))
    }

    /// Says whether this rank has just found a reason to stop.
    fn notice_stop(&self, stopping: &Stopping) -> bool {
        let is_late = self.watch.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let reason = StopSignals::caught()
            .or(is_late.then_some("the time limit"))
            .filter(|_| stopping.table.is_some());
        reason.is_some_and(|reason| stopping.reason.set(reason.to_owned()).is_ok())
    }

    fn report(&mut self, mut beat: Beat, stopping: &Stopping) {
        (beat.stopping, beat.status.cores) = (stopping.reason.get().cloned(), self.cores);
        match &mut self.collector {
            Some(collector) => collector.receive(self.rank, beat),
            None => self.channel.send(self.collector_rank, encode(&beat)),
        }
    }

    fn listen(&mut self, stopping: &Stopping) {
        const SAME_BUILD: &str = "ranks with one protocol version encode alike";
        while let Some((from, frame)) = self.channel.receive() {
            let reason = if let Some(collector) = &mut self.collector {
                let mut beat: Beat = postcard::from_bytes(&frame).expect(SAME_BUILD);
                let reason = beat.stopping.take();
                collector.receive(from, beat);
                reason
            } else if let Order::Stop(reason) = postcard::from_bytes(&frame).expect(SAME_BUILD) {
                Some(reason)
            } else {
                self.is_dismissed = true;
                None
            };
            reason.map(|reason| stopping.reason.get_or_init(|| reason));
        }
        if let Some(reason) =
            stopping.reason.get().filter(|_| self.collector.is_some() && !self.has_spread_stop)
        {
            self.has_spread_stop = true;
            self.order_all(&Order::Stop(reason.clone()));
        }
    }

    fn order_all(&mut self, order: &Order) {
        for rank in (0..self.ranks).filter(|&rank| rank != self.rank) {
            self.channel.send(rank, encode(order));
        }
    }

    fn publish(&mut self, stopping: &Stopping) {
        let Some(collector) = &mut self.collector else { return };
        let status = collector.status(stopping.reason.get().cloned());
        // A job is worth more than its status, and a file that is not replaced shows as stale.
        let _ = self.watch.status_file.as_ref().map(|path| replace(path, status));
        self.watch.on_status.iter().for_each(|listener| listener(status));
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("it has a fixed structure")
}

fn beside(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    tempfile::Builder::new().suffix(".partial").permissions(permissions).tempfile_in(path.with_file_name(""))
}

fn replace(path: &Path, content: &impl Serialize) -> std::io::Result<()> {
    let mut file = beside(path)?;
    std::io::Write::write_all(&mut file, &serde_json::to_vec(content)?)?;
    Ok(file.persist(path).map(drop)?)
}

fn cannot_write(path: &Path, error: &std::io::Error) -> Failure {
    Failure::new(format!("cannot write {}: {}", path.display(), error.kind()))
}
