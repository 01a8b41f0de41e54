//! Worker processes, in which the roles that take tasks run. `docs/workers.md` has their promises.
//!
//! At the start of a job a rank forks a [template](template), which forks each worker. The worker's
//! [`Proxy`] sends its calls through a [channel](channel) to an [`Overseer`], a thread of the rank.

mod channel;
mod child;
mod environment;
mod family;
mod journal;
mod mpi_guard;
mod overseer;
mod process;
mod protocol;
mod proxy;
mod runtimes;
mod template;

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

pub use environment::visible_gpus;
pub(crate) use environment::{is_the_launchers, share_gpus};
pub(crate) use process::{end, is_forked_child, is_worker};
pub(crate) use proxy::Proxy;
pub use runtimes::FortranRuntime;
pub(crate) use runtimes::{Runtimes, clear_traps};

use crate::error::Failure;
use crate::handle::{Caller, Handle, Port, Post};
use crate::interpreter::{Interpreter, Variable};
use crate::layout::RoleLayout;
use crate::tasks::Supervision;
use channel::{Channel, WorkersEnd};
use overseer::Overseer;
use template::{Fork, Forked};

/// The workers of one rank.
pub(crate) struct Crew {
    template: i32,
    /// For each worker's place.
    channels: Vec<Channel>,
    sockets: Vec<UnixStream>,
    inherited_memory: OnceLock<u64>,
    /// The failures that this rank has printed.
    reported: AtomicU64,
}

impl Crew {
    /// Forks the template. A worker at one of the `posts`, with its own variables, runs its role by
    /// `run`, on its copy of the calling thread, and never returns.
    pub fn fork(
        posts: &[(Post<'_>, Vec<Variable>)],
        supervision: &Supervision,
        interpreter: Option<&'static dyn Interpreter>,
        keeps_random_numbers: bool,
        run: impl FnOnce(&Handle<'_>) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        /// The workers of a later job would repeat the numbers of this one's first.
        static HAS_HAD_WORKERS: AtomicBool = AtomicBool::new(false);
        let cannot = |error| Failure::new(format!("cannot start {} worker processes: {error}", posts.len()));
        let channels = posts.iter().map(|_| Channel::new()).collect::<Result<Vec<_>, _>>().map_err(cannot)?;
        let pairs =
            posts.iter().map(|_| UnixStream::pair()).collect::<Result<Vec<_>, _>>().map_err(cannot)?;
        let (mut sockets, templates): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let (cores, is_first_job) =
            (posts[0].0.cores, !HAS_HAD_WORKERS.swap(true, Relaxed) && keeps_random_numbers);
        let (common, (openmp, blas)) = (environment::common(cores), environment::threads(cores));

        interpreter.inspect(|interpreter| interpreter.prepare_for_workers());
        let runtimes = Runtimes::find();
        runtimes.flush();
        runtimes.end_openmp_threads();
        let prepare = || {
            sockets.clear();
            runtimes.set_threads(openmp, blas);
            mpi_guard::install();
        };
        let Forked { place, predecessors, pipes } =
            match template::fork_template(&channels, templates, interpreter, prepare).map_err(cannot)? {
                Fork::Worker(forked) => forked,
                Fork::Rank(template) => {
                    let (inherited_memory, reported) = Default::default();
                    return Ok(Self { template, channels, sockets, inherited_memory, reported });
                }
            };

        let (post, own) = &posts[place];
        // A stray pointer must not reach the other workers.
        let channel = channels.into_iter().nth(place).expect("each post has one");
        let (variables, is_first) =
            ([&common[..], own].concat(), is_first_job && place == 0 && predecessors == 0);
        process::begin(process::Start {
            channel: &channel,
            pipes,
            variables: &variables,
            is_first,
            interpreter,
        });
        let stage = supervision.stages[post.role].as_ref().expect("only a stage has workers");
        let proxy = Proxy::new(WorkersEnd::new(&channel), stage, predecessors, supervision.tasks.is_live);
        let handle = Handle::new(*post, Port::Worker(proxy));
        let outcome = handle.run(run);
        if let (Ok(()), Port::Worker(proxy)) = (&outcome, handle.port()) {
            proxy.finish();
        }
        process::end(outcome)
    }

    /// Serves the workers of one place until their role has ended.
    pub fn oversee(
        &self,
        place: usize,
        handle: &Handle<'_>,
        caller: Caller<'_>,
        supervision: &Supervision,
        limits: &RoleLayout,
    ) -> Result<(), Failure> {
        Overseer::new(handle, caller, self, supervision, limits)
            .run(&self.channels[place], &self.sockets[place])
    }

    /// What a worker has from the template, which does not count towards its limit.
    fn inherited_memory(&self) -> u64 {
        *self.inherited_memory.get_or_init(|| family::memory(self.template))
    }

    /// The template does this by itself, unless it has died.
    fn kill_workers(&self) {
        self.channels.iter().for_each(|channel| family::kill_session(channel.header().pid.load(SeqCst)));
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        family::reap(self.template);
    }
}
