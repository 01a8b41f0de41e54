//! The table engine on a simulated network, checked against a sequential model.
//!
//! A seed gives a [`Scenario`]: a plan, and a [`Script`] for each thread. [`simulate`] runs it with
//! seeded delays and stalls, and [`check`] holds the resulting [`History`] against the promises of
//! each operation. The same scenarios and checks also run over real MPI.

mod caller;
mod check;
mod history;
mod network;
mod ordered;
mod queue;
mod row;
mod scale;
mod scenario;
mod script;
mod workers;
mod world;

pub use check::check;
pub use history::{Call, Collective, History, Op, Reply, ThreadHistory};
pub use network::{Network, Path};
pub use ordered::{Balance, Keys, balance_after, query_rate};
pub use row::{Condition, ModelRow};
pub use scale::{Costs, Farm};
pub use scenario::{Scenario, Thread};
pub use script::Script;
pub use world::{Run, replay, simulate};

/// Simulates and checks the scenario of `seed`, and its farm of dying workers. The error names the broken promise.
pub fn run_seed(seed: u64) -> Result<History, String> {
    let scenario = Scenario::random(seed, None);
    let run = std::panic::catch_unwind(|| simulate(&scenario, Network::random(seed), true));
    let history = run.map_err(|_| "the engine panicked")??.history;
    check(&scenario, &history)?;
    std::panic::catch_unwind(|| workers::supervise(seed))
        .map_err(|_| "a supervisor or its engine panicked")??;
    Ok(history)
}
