//! The role that turns items into tasks.

use std::time::{Duration, Instant};

use spidercube::{Bytes, Failure, Handle, Record, Table, column};
use spidercube_durable::Work;

use crate::catalogue::Catalogue;
use crate::rows::{Code, Task};

/// The dataset that holds the [`Catalogue`].
const CATALOGUE: &str = "item_digests";
/// New tasks wait for the catalogue to be saved, until they take this much memory or time.
const MOST_WAITING_BYTES: usize = 16 << 20;
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// They wait for longer while it is not clear that a sum has all its earlier items.
const MOST_DOUBTFUL_BYTES: usize = 256 << 20;

/// Takes a farm's items, on the first rank.
pub struct Feeder<'a> {
    handle: &'a Handle<'a>,
    tasks: Table<Task>,
    codes: Table<Code>,
    code: u64,
    pushed: u64,
    saved: Option<Saved<'a>>,
}

/// What a farm with an output adds.
struct Saved<'a> {
    work: &'a Work<Task, Record>,
    catalogue: Catalogue,
    /// How many of its keys are on disk, and when it may be written again.
    written: usize,
    due: Instant,
    waiting: Vec<Task>,
    waiting_bytes: usize,
    /// By key: the position of its item in this run.
    positions: Vec<Option<u64>>,
    /// How many terms of the saved sum belong to items that have not come again.
    foreign_terms: usize,
}

impl<'a> Feeder<'a> {
    pub(crate) fn new(
        handle: &'a Handle<'a>,
        (tasks, codes): (Table<Task>, Table<Code>),
        work: Option<&'a Work<Task, Record>>,
        is_sum: bool,
    ) -> Result<Self, Failure> {
        let saved = work.map(|work| -> Result<_, Failure> {
            let catalogue = Catalogue::from_bytes(&work.attached(CATALOGUE)?.unwrap_or_default());
            Ok(Saved {
                work,
                written: catalogue.len(),
                due: Instant::now(),
                waiting: Vec::new(),
                waiting_bytes: 0,
                positions: vec![None; catalogue.len()],
                foreign_terms: catalogue.unmet().filter(|&key| is_sum && work.has_result(key)).count(),
                catalogue,
            })
        });
        Ok(Self { handle, tasks, codes, code: 0, pushed: 0, saved: saved.transpose()? })
    }

    /// Adds an item. A saved one is known by its `content`, if its own bytes may differ between runs.
    pub fn push(&mut self, item: &[u8], content: Option<&[u8]>) -> Result<(), Failure> {
        let (position, code) = (self.pushed, self.code);
        self.pushed += 1;
        let task = |key, content| Task { key, content, code, item: Bytes::copy_from_slice(item) };
        let Some(saved) = &mut self.saved else {
            return Ok(self.handle.insert(self.tasks, &task(position, 0))?);
        };
        let (key, digest) = saved.catalogue.meet(content.unwrap_or(item));
        saved.positions.resize(saved.catalogue.len(), None);
        saved.positions[key as usize] = Some(position);
        if saved.work.is_done(key) {
            saved.foreign_terms = saved.foreign_terms.saturating_sub(saved.work.has_result(key).into());
            return Ok(());
        }
        saved.waiting.push(task(key, digest));
        saved.waiting_bytes += item.len() + size_of::<Task>();
        let is_due = match saved.foreign_terms {
            0 => saved.waiting_bytes >= MOST_WAITING_BYTES || Instant::now() >= saved.due,
            _ => saved.waiting_bytes >= MOST_DOUBTFUL_BYTES,
        };
        if is_due { self.insert_waiting() } else { Ok(()) }
    }

    fn insert_waiting(&mut self) -> Result<(), Failure> {
        let Some(saved) = &mut self.saved else { return Ok(()) };
        let start = Instant::now();
        if std::mem::replace(&mut saved.written, saved.catalogue.len()) < saved.catalogue.len() {
            saved.work.attach(CATALOGUE, saved.catalogue.as_bytes())?;
        }
        // Writing a long one takes no more than a tenth of the time.
        let wait = LONGEST_WAIT.max(10 * start.elapsed());
        self.handle.insert_batch(self.tasks, saved.waiting.drain(..))?;
        (saved.waiting_bytes, saved.due) = (0, Instant::now() + wait);
        Ok(())
    }

    /// Sends the items on at once, which otherwise wait a moment for others.
    pub fn flush(&mut self) -> Result<(), Failure> {
        Ok(self.handle.flush(self.tasks)?)
    }

    /// Has the next items run by the code with this id, which comes with it the first time. 0 is the farm's own.
    pub fn use_code(&mut self, id: u64, code: Option<&[u8]>) -> Result<(), Failure> {
        self.code = id;
        let code = code.map(|code| Code { id, code: Bytes::copy_from_slice(code) });
        Ok(self.handle.insert_batch(self.codes, code)?)
    }

    /// Frees code that no task needs any more.
    pub fn drop_code(&mut self, id: u64) -> Result<(), Failure> {
        Ok(self.handle.delete(self.codes, &column("id").eq(id)).map(drop)?)
    }

    /// Gives, by key, the position of each item that this run has met, or else why the list is refused.
    pub(crate) fn finish(mut self) -> Result<Result<Vec<Option<u64>>, Failure>, Failure> {
        if let Some(Saved { foreign_terms: count @ 1.., .. }) = self.saved {
            return Ok(Err(Failure::bad_input(format!(
                "the saved sum has the terms of {count} items that are not in this list, and no term can be \
                 taken out; give them all, or name another output"
            ))));
        }
        self.insert_waiting()?;
        Ok(Ok(self.saved.map(|saved| saved.positions).unwrap_or_default()))
    }
}
