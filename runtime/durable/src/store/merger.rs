//! The steps in which a team of writers merges one result file, and from which any other team can go on.
//!
//! The first writer has HDF5 lay the file out, and cuts the work into shares. Each writer fills its
//! share. The first then writes the pages that shares meet in and the checksums, and each reads a share back.
//! No writer looks for a file before a step that makes it has ended.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{Access, Checksums, ColumnFile, DiskFile, Frame, Reading, if_found, leading_number};

use super::base;
use super::bookmark::Bookmark;
use super::shares::{Point, cut};
use super::sources::{Sources, Target};
use super::{Plan, ResultFile, Team};
use crate::cannot;
use crate::folder::{BOOKMARK, MERGING};

/// What the first writer tells the others.
#[derive(Serialize, Deserialize)]
struct Orders {
    frame: Frame,
    shares: Vec<Vec<Range<Point>>>,
    /// Those of earlier runs that count.
    bookmarks: Vec<String>,
}

/// What a writer has done with its share.
#[derive(Default, Serialize, Deserialize)]
struct Report {
    is_stopped: bool,
    bookmarks: Vec<String>,
    /// A writer that is alone need not save its last.
    unsaved: Option<Bookmark>,
}

enum Attempt {
    /// With the names of its bookmarks.
    Whole(Vec<String>),
    Stopped,
    Damaged,
}

impl ResultFile<'_> {
    /// Merges and publishes it, and removes what it was made from unless a retry needs that. Says whether
    /// it has. It has not if `should_stop`, which is told whether a whole step has been made since the start.
    pub fn make(&self, team: &impl Team, should_stop: &dyn Fn(bool) -> bool) -> Result<bool, Failure> {
        let writers = self.writers(team);
        let Some(bookmarks) = Merger::new(self, team, should_stop).merge(writers)? else { return Ok(false) };
        team.lead(|| self.publish(&bookmarks))?;
        let remove = |writer| {
            let used = self.sums_files().into_iter().chain(self.segments.iter().map(|segment| &segment.name));
            let mut own = used.filter(|_| self.is_final()).skip(writer).step_by(writers);
            Ok(own.try_for_each(|name| self.plan.folder.remove(name))?)
        };
        team.each(writers, remove).map(|_| true)
    }
}

/// One rank's part in a merge.
struct Merger<'a, T> {
    result: &'a ResultFile<'a>,
    plan: &'a Plan,
    team: &'a T,
    should_stop: &'a dyn Fn(bool) -> bool,
    name: String,
    path: PathBuf,
    sources: OnceCell<Sources<'a>>,
    /// The first writer has the file open from its laying out to its sealing.
    file: RefCell<Option<Box<dyn DiskFile>>>,
}

impl<'a, T: Team> Merger<'a, T> {
    fn new(result: &'a ResultFile<'a>, team: &'a T, should_stop: &'a dyn Fn(bool) -> bool) -> Self {
        let (plan, name) = (result.plan, result.name(MERGING));
        let (path, sources, file) = (plan.folder.path(&name), OnceCell::new(), RefCell::new(None));
        Self { result, plan, team, should_stop, name, path, sources, file }
    }

    /// Once the file is whole and has read back, gives the names of its bookmarks. `None` if it has stopped.
    fn merge(self, writers: usize) -> Result<Option<Vec<String>>, Failure> {
        let read_base = |writer| {
            let base = self.sources()?.base.as_ref();
            Ok(base.map(|base| base.file.read_share(writer, writers)).transpose()?.unwrap_or_default())
        };
        let base = if self.result.base.is_some() { self.team.each(writers, read_base)? } else { Vec::new() };
        let mut attempt = self.attempt(writers, &base, true)?;
        if matches!(attempt, Attempt::Damaged) {
            self.team
                .lead(|| Ok(self.plan.folder.confirm().map(|()| self.team.report_damage(&self.path))?))?;
            // The cause may be a file system on which hosts cannot share a file.
            attempt = self.attempt(1, &base, false)?;
        }
        match attempt {
            Attempt::Whole(bookmarks) => Ok(Some(bookmarks)),
            Attempt::Stopped => Ok(None),
            Attempt::Damaged => Err(cannot("write", &self.path, "it does not read back as it was written")),
        }
    }

    fn attempt(&self, writers: usize, base: &[Reading], resumes: bool) -> Result<Attempt, Failure> {
        let orders = self.team.lead(|| {
            self.sources()?.check_base(base)?;
            self.prepare(writers, resumes)
        })?;
        let reports = self.team.each(writers, |writer| self.fill(&orders, writer))?;
        if reports.iter().any(|report| report.is_stopped) {
            let close =
                || self.file.take().map_or(Ok(()), DiskFile::close).map_err(|error| self.failure(error));
            return self.team.lead(close).map(|()| Attempt::Stopped);
        }
        let bookmarks = reports.iter().flat_map(|report| &report.bookmarks).chain(&orders.bookmarks);
        let (bookmarks, unsaved) = (Vec::from_iter(bookmarks.cloned()), reports[0].unsaved.as_ref());
        let Some(checksums) = self.team.lead(|| self.seal(&orders.frame, &bookmarks, unsaved))? else {
            return Ok(Attempt::Damaged);
        };
        // A host that opens the file anew sees what the others have written and closed.
        let readings = self.team.each(writers, |writer| {
            let file = self.plan.folder.disk().open(&self.path, Access::Read);
            file.and_then(|file| checksums.read_share(&*file, writer, writers))
                .map_err(|error| self.failure(error))
        })?;
        Ok(if checksums.agree_with(&readings) { Attempt::Whole(bookmarks) } else { Attempt::Damaged })
    }

    fn sources(&self) -> Result<&Sources<'a>, Failure> {
        if let Some(sources) = self.sources.get() {
            return Ok(sources);
        }
        let ResultFile { plan, segments, base, .. } = *self.result;
        Sources::open(plan, segments, base, self.result.totals())
            .map(|sources| self.sources.get_or_init(|| sources))
    }

    fn failure(&self, error: std::io::Error) -> Failure {
        self.plan.folder.failure(&self.path, error).into()
    }

    /// Takes up the file of an earlier run or makes one, and shares out what is left to do.
    fn prepare(&self, writers: usize, resumes: bool) -> Result<Orders, Failure> {
        let (sources, done) = (self.sources()?, self.earlier_bookmarks(resumes)?);
        let (frame, file) = match done.first() {
            Some(Bookmark { frame, .. }) => {
                log::info!("going on with the merge from {} bookmarks", done.len());
                (frame.clone(), self.open()?)
            }
            None => self.create(writers)?,
        };
        self.file.replace(Some(file));
        let loads = if writers > 1 { sources.loads() } else { Ok(Vec::new()) };
        let loads = loads.map_err(|error| self.plan.read_failure(error))?;
        let shares = cut(&Bookmark::gaps(&done, sources.end()), &loads, writers);
        let bookmarks = done.iter().map(|bookmark| bookmark.name(self.result.part)).collect();
        Ok(Orders { frame, shares, bookmarks })
    }

    /// Gives those that count, and removes the others.
    fn earlier_bookmarks(&self, resumes: bool) -> Result<Vec<Bookmark>, Failure> {
        let (folder, part) = (&self.plan.folder, self.result.part);
        let size = if_found(folder.disk().size(&self.path)).map_err(|error| self.failure(error))?;
        // No bookmark outlives its file, so a job of many files need not list the folder for each.
        let mut names = if size.is_some() { folder.list(BOOKMARK)? } else { Vec::new() };
        names.retain(|name| leading_number(name) == Some(part));
        let (made_from, mut done) = (self.result.made_from(), Vec::<Bookmark>::new());
        for name in names.iter().filter(|_| resumes) {
            let earlier = Bookmark::read(folder, name)?.filter(|earlier| {
                earlier.made_from == made_from
                    && (Some(earlier.frame.bytes()), &earlier.name(part)) == (size, name)
                    && done.first().is_none_or(|first| first.frame == earlier.frame)
            });
            done.extend(earlier);
        }
        Bookmark::arrange(&mut done);
        names.retain(|name| done.iter().all(|bookmark| bookmark.name(part) != *name));
        self.result.remove_bookmarks(&names).map(|()| done)
    }

    fn create(&self, writers: usize) -> Result<(Frame, Box<dyn DiskFile>), Failure> {
        let (Plan { folder, schema, datasets, .. }, sources) = (self.plan, self.sources()?);
        folder.remove(&self.name)?;
        let (header, sums) = self.result.header(sources).map_err(|error| self.plan.read_failure(error))?;
        let (private, rows) = (folder.private(&self.name)?, &sources.totals.kept);
        let made = Frame::create(folder.disk(), [&private, &self.path], (schema, datasets), rows, &header);
        let (mut frame, file) = made.or_else(|error| folder.confirm().and(Err(error)))?;
        frame.begin(&*file, datasets.len() + base::SUMS, &sums).map_err(|error| self.failure(error))?;
        if writers > 1 {
            // The bookmarks of other hosts rest on it.
            file.sync().map_err(|error| folder.failure(&self.path, error))?;
        }
        folder.put_out(&private, &self.path)?;
        Ok((frame, file))
    }

    /// A job that this one has displaced may still be writing to the file, but only the very same bytes.
    fn open(&self) -> Result<Box<dyn DiskFile>, Failure> {
        let (folder, disk) = (&self.plan.folder, self.plan.folder.disk());
        // This host may remember another file of the name.
        let file = disk.size(&self.path).and_then(|_| disk.open(&self.path, Access::Write));
        let file = file.map_err(|error| self.failure(error))?;
        // It could be that of a job which has taken over, but then the file system would refuse this.
        drop(folder.draft(&self.name)?);
        Ok(file)
    }

    fn fill(&self, orders: &Orders, writer: usize) -> Result<Report, Failure> {
        if writer == 0 {
            return self.fill_share(orders, 0, self.file.borrow().as_deref().expect("it has been prepared"));
        }
        let file = self.open()?;
        let report = self.fill_share(orders, writer, &*file)?;
        file.close().map(|()| report).map_err(|error| self.failure(error))
    }

    fn fill_share(&self, orders: &Orders, writer: usize, file: &dyn DiskFile) -> Result<Report, Failure> {
        let (Plan { folder, pace, .. }, Orders { frame, shares, .. }) = (self.plan, orders);
        let (is_alone, made_from, part) = (shares.len() == 1, self.result.made_from(), self.result.part);
        let page_bytes = if is_alone { 1 } else { pace.page_bytes };
        let target = Target { file, name: &self.path, frame, page_bytes };
        let bookmark = |points, stretch| Bookmark { made_from, frame: frame.clone(), points, stretch };
        let save = |bookmark: Bookmark, report: &mut Report| {
            file.sync().map_err(|error| self.failure(error))?;
            report.bookmarks.push(bookmark.name(part));
            report.bookmarks.dedup();
            bookmark.write(folder, part)
        };
        let (mut report, mut saved_at) = (Report::default(), folder.disk().now());
        for points in &shares[writer] {
            report.unsaved.take().map_or(Ok(()), |bookmark| save(bookmark, &mut report))?;
            let goes_on = |columns: &mut ColumnFile<'_>, end| {
                let is_due = folder.disk().now() - saved_at >= pace.commit_every;
                let stops = (self.should_stop)(is_due);
                if is_due || stops {
                    save(bookmark(points.start..end, columns.stretch()?), &mut report)?;
                    saved_at = folder.disk().now();
                }
                Ok(!stops)
            };
            let filled = self.sources()?.fill(target, points.clone(), goes_on);
            match filled.map_err(|error| self.plan.read_failure(error))? {
                Some(stretch) => report.unsaved = Some(bookmark(points.clone(), stretch)),
                None => return Ok(Report { is_stopped: true, ..report }),
            }
        }
        report.unsaved.take_if(|_| !is_alone).map_or(Ok(()), |bookmark| save(bookmark, &mut report))?;
        Ok(report)
    }

    /// `None` if a bookmark has been damaged meanwhile.
    fn seal(
        &self,
        frame: &Frame,
        names: &[String],
        unsaved: Option<&Bookmark>,
    ) -> Result<Option<Checksums>, Failure> {
        let file = self.file.take().expect("it has been prepared");
        let is_own =
            |bookmark: &Bookmark| bookmark.made_from == self.result.made_from() && bookmark.frame == *frame;
        let saved = names.iter().map(|name| Ok(Bookmark::read(&self.plan.folder, name)?.filter(is_own)));
        let Some(mut done) = saved.collect::<Result<Option<Vec<_>>, Failure>>()? else { return Ok(None) };
        done.extend(unsaved.cloned());
        Bookmark::arrange(&mut done);
        let sealed = frame.seal(file, done.iter().map(|bookmark| &bookmark.stretch));
        let misfit =
            || self.plan.folder.failure(&self.path, "its rows are not those that were counted").into();
        sealed.map_err(|error| self.failure(error))?.map(Some).ok_or_else(misfit)
    }
}
