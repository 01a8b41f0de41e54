//! A feeder, workers and a collector, put together as a job.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use spidercube::{
    ALL, Books, Failure, Interpreter, Job, Layout, Limit, Placement, Ranks, Record, RoleLayout, Schema,
    StatusListener, TableLayout, TaskFailure, Tasks, World, untag,
};
use spidercube_durable::{Durable, Finished, LabelledSums, Outcome, SET_ASIDE};

use crate::rows::{ResultRow, Task, result_columns};
use crate::{Feeder, Needs, Worker};

/// The collector takes this much at once.
const BATCH: Limit = Limit { rows: 4096, bytes: 1 << 20 };

type StandIn = Arc<dyn Fn(&[u8], &TaskFailure) -> Record + Send + Sync>;

/// Where a farm's results are saved.
pub struct Output {
    /// The file.
    pub path: PathBuf,
    /// The durable work on it.
    pub work: Durable,
}

/// What became of an item.
pub struct Answer {
    /// Its row in the output.
    pub key: u64,
    /// The item's place in the list.
    pub position: u64,
    /// The cause, if it is set aside.
    pub failure: Option<String>,
    /// Its result, or else its stand-in.
    pub row: Record,
}

impl Answer {
    /// That in a row with [`result_columns`], whose position is taken to be its key.
    pub fn of(row: &Record) -> Self {
        let ResultRow { key, failure, own } = row.to();
        Self { key, position: key, failure: Some(failure).filter(|cause| !cause.is_empty()), row: own }
    }
}

/// Runs code on each of a list of items.
pub struct Farm {
    columns: Schema,
    stand_in: StandIn,
    /// What each item needs.
    pub needs: Needs,
    /// Without one, nothing is saved.
    pub output: Option<Output>,
    /// Whether the last column holds [terms](spidercube_durable::Term), which are added up.
    pub is_sum: bool,
    /// What runs the code, if that is not compiled.
    pub interpreter: Option<&'static dyn Interpreter>,
    /// Hears the status each second.
    pub on_status: Option<StatusListener>,
    /// How many items that is to expect.
    pub total: Option<u64>,
}

impl Farm {
    /// Each item gives a row with these columns. `stand_in` makes that of an item that has failed.
    pub fn new(
        columns: Schema,
        stand_in: impl Fn(&[u8], &TaskFailure) -> Record + Send + Sync + 'static,
    ) -> Self {
        let (needs, output, is_sum, interpreter, on_status, total) = Default::default();
        Self { columns, stand_in: Arc::new(stand_in), needs, output, is_sum, interpreter, on_status, total }
    }

    /// Runs `feed` and `collect` on the first rank, and `work` in each worker. That rank gets the
    /// sums, if there are any. Items that fail are no failure of the farm. *Collective.*
    pub fn run(
        mut self,
        world: &World,
        feed: impl FnOnce(&mut Feeder<'_>) -> Result<(), Failure> + Send,
        work: impl Fn(&mut Worker<'_>) -> Result<(), Failure> + Send + Sync,
        mut collect: impl FnMut(&[Answer]) -> Result<(), Failure> + Send,
    ) -> Result<LabelledSums, Failure> {
        let (workers, processors) = self.needs.place(world)?;
        let (columns, is_sum) = (result_columns(&self.columns), self.is_sum);
        // The roles borrow these, so they outlive the job.
        let (durable, positions, mut sums);
        (positions, sums) = (OnceLock::new(), LabelledSums::default());
        let mut job = Job::new(self.layout(workers, &columns));
        let (tasks, codes, results) =
            (job.table::<Task>("tasks")?, job.table("codes")?, job.records("results", None)?);
        let make = self.stand_in.clone();
        let stand_in = move |task: Task, failure: &TaskFailure| ResultRow {
            key: task.key,
            failure: failure.cause.clone(),
            own: make(&task.item, failure),
        };
        durable = match self.output.take() {
            Some(Output { path, work }) => {
                let work = work.accumulate().ignore("item");
                let work =
                    work.stand_in_with_cause(move |task, failure| Record::of(&stand_in(task.to(), failure)));
                Some((path, work.open(world, &job, tasks, results, "key")?))
            }
            None => {
                job.on_failure(tasks, move |handle, task, failure| {
                    Ok(handle.insert(results.encoded_by(), &stand_in(task, failure))?)
                });
                None
            }
        };
        job.as_one_program();
        self.interpreter.inspect(|interpreter| job.interpreted_by(*interpreter));
        if let Some(listener) = self.on_status {
            let watch = job.watch();
            (watch.on_status, watch.total) = (Some(listener), self.total);
        }
        job.role("feeder", |handle| {
            let mut feeder =
                Feeder::new(handle, (tasks, codes), durable.as_ref().map(|(_, work)| work), is_sum)?;
            feed(&mut feeder)?;
            feeder.finish().map(|met| drop(positions.set(met)))
        });
        job.role("worker", |handle| {
            // A launcher binds each rank to its own cores, and this one's workers have those of others too.
            let _as_far_as_the_system_allows =
                processors.map(|joined| rustix::thread::sched_setaffinity(None, &joined));
            work(&mut Worker { handle, tasks, codes, results: results.encoded_by(), key: 0, code: 0 })
        });
        let Some((path, durable)) = &durable else {
            let (table, key) = (tasks.records(), "key".to_owned());
            job.supervise(Tasks {
                table,
                results,
                key,
                is_live: true,
                in_place: false,
                books: Arc::new(NoBooks),
            });
            job.role("writer", |handle| {
                loop {
                    let rows = handle.select_and_delete_batch(results, ALL, BATCH)?;
                    if rows.is_empty() {
                        return Ok(());
                    }
                    let rows = Vec::from_iter(
                        rows.iter().map(|row| Record(row.0.slice_ref(untag(&columns, &row.0).0))),
                    );
                    for row in rows.iter().filter(|_| is_sum) {
                        sums.add_terms(columns.content(&row.0, columns.0.len() - 1))?;
                    }
                    collect(&Vec::from_iter(rows.iter().map(Answer::of)))?;
                }
            });
            job.run(world)?;
            return Ok(sums);
        };
        finished(&durable.run(world, job)?)?;
        let read = |positions: &Result<Vec<Option<u64>>, Failure>| {
            let positions = positions.as_ref().map_err(Failure::clone)?;
            let (file, mut answers, mut bytes) = (Finished::open(path)?, Vec::new(), 0);
            let stored = Schema(columns.0[..columns.0.len() - usize::from(is_sum)].to_vec());
            for row in file.records(&stored)? {
                let answer = Answer::of(&row?);
                let position = positions.get(answer.key as usize).copied().flatten();
                bytes += answer.row.0.len();
                answers.extend(position.map(|position| Answer { position, ..answer }));
                if answers.len() == BATCH.rows || bytes >= BATCH.bytes {
                    collect(&std::mem::take(&mut answers))?;
                    bytes = 0;
                }
            }
            collect(&answers)?;
            if is_sum { file.labelled_sums() } else { Ok(LabelledSums::default()) }
        };
        world.agree(positions.get().map_or_else(|| Ok(LabelledSums::default()), read))
    }

    fn layout(&self, workers: RoleLayout, columns: &Schema) -> Layout {
        let sum =
            columns.0.last().map(|column| &*column.name).filter(|_| self.is_sum && self.output.is_some());
        let codes = TableLayout::new(["feeder"], ["feeder", "worker"]).held_by(["worker"]);
        Layout::new()
            .role("feeder", Ranks::First)
            .role("worker", workers)
            .role("writer", Ranks::First)
            .table("tasks", TableLayout::new(["feeder"], ["worker"]).capacity(4 << 20))
            .table("codes", codes.placement(Placement::Replicated).indexes(["id"]).capacity(1 << 40))
            .table(
                "results",
                TableLayout::new(["worker"], ["writer"]).with_columns(columns.clone()).sums(sum),
            )
    }
}

fn finished(outcome: &Outcome) -> Result<(), Failure> {
    outcome.check().or_else(|failure| if failure.status == SET_ASIDE { Ok(()) } else { Err(failure) })
}

/// A farm that saves nothing runs every task, and counts none.
struct NoBooks;

impl Books for NoBooks {
    fn admit(&self, _: u64, _: &[u8]) -> Result<Option<u64>, Failure> {
        Ok(Some(0))
    }

    fn makes_all_tasks(&self) -> bool {
        true
    }

    fn finish(&self, _: &mut dyn Iterator<Item = u64>) {}

    fn set_aside(&self, key: u64, _: Option<Record>, failure: &TaskFailure) -> Result<(), Failure> {
        Err(Failure::new(format!("row {key} {failure}")))
    }
}
