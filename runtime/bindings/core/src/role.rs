//! The role that the calling thread runs.
#![expect(unsafe_code, reason = "foreign code calls back in without carrying a reference")]

use std::cell::{Cell, RefCell};
use std::ptr;

use spidercube::{Bytes, Failure, Group, Handle, Job, Record, Row, Table};
use spidercube_durable::Work;

use crate::fault::{Fault, Kind, Result};
use crate::table::OpenTable;

thread_local! {
    /// It has no destructor, which `exit()` in a role would run.
    static CURRENT: Cell<*const Running<'static>> = const { Cell::new(ptr::null()) };
}

/// The tables and roles of a job.
pub(crate) struct Names {
    tables: Vec<(String, Table<Record>)>,
    groups: Vec<(String, Group)>,
    pub work: Option<Work<Record, Record>>,
}

impl Names {
    pub fn of(job: &mut Job<'_>) -> std::result::Result<Self, Failure> {
        let layout = job.layout().clone();
        let mut names = Self { tables: Vec::new(), groups: Vec::new(), work: None };
        for name in layout.tables().keys() {
            names.tables.push((name.clone(), job.records(name, None)?));
        }
        for name in layout.roles().keys() {
            names.groups.push((name.clone(), job.group([name.as_str()])?));
        }
        Ok(names)
    }
}

struct Running<'a> {
    handle: &'a Handle<'a>,
    role: RefCell<Role<'a>>,
}

/// One thread of a role.
pub struct Role<'a> {
    handle: &'a Handle<'a>,
    names: &'a Names,
    open: Vec<OpenTable<'a>>,
}

/// Runs `code` as the role that `handle` belongs to.
pub(crate) fn enter(
    handle: &Handle<'_>,
    names: &Names,
    code: impl FnOnce() -> std::result::Result<(), Failure>,
) -> std::result::Result<(), Failure> {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            CURRENT.set(ptr::null());
        }
    }
    let running = Running { handle, role: RefCell::new(Role { handle, names, open: Vec::new() }) };
    CURRENT.set(ptr::from_ref(&running).cast());
    let _leave = Leave;
    code()
}

#[inline(always)]
fn with_running<T>(call: impl FnOnce(Option<&Running<'_>>) -> T) -> T {
    // SAFETY: only `enter` sets it, to a value on this thread's stack, and clears it before that goes.
    // `call` must work for any lifetime, so it can keep nothing.
    call(unsafe { CURRENT.get().as_ref() })
}

/// Fails from any thread, with or without MPI. That ends a worker's task, and otherwise every rank.
pub fn fail(failure: &Failure) -> ! {
    with_running(|running| running.map(|running| running.handle.fail(failure.clone())));
    spidercube::abort(failure)
}

/// Makes a call as the role that this thread runs.
#[inline(always)]
pub fn with_role<T, E: From<Fault>>(
    call: impl FnOnce(&mut Role<'_>) -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    const NESTED: &str = "a table was used during another call on a table";
    const NO_ROLE: &str = "this thread runs no role; tables and groups can be used only by a role's own thread, while its job runs";
    with_running(|running| match running.map(|running| running.role.try_borrow_mut()) {
        Some(Ok(mut role)) => call(&mut role),
        Some(Err(_)) => Err(Kind::State.because(NESTED).into()),
        None => Err(Kind::State.because(NO_ROLE).into()),
    })
}

#[derive(Row)]
struct Message {
    content: Bytes,
}

impl<'a> Role<'a> {
    /// Its access to the job.
    pub fn handle(&self) -> &'a Handle<'a> {
        self.handle
    }

    /// The table called `name`.
    #[inline]
    pub fn table(&mut self, name: &[u8]) -> Result<&mut OpenTable<'a>> {
        match self.open.iter().position(|table| table.name.as_bytes() == name) {
            Some(at) => Ok(&mut self.open[at]),
            None => self.open(name),
        }
    }

    #[cold]
    fn open(&mut self, name: &[u8]) -> Result<&mut OpenTable<'a>> {
        let (name, table) = named(&self.names.tables, "table", &String::from_utf8_lossy(name))?;
        let at = self.open.len();
        self.open.push(OpenTable::new(self.handle, name, *table)?);
        Ok(&mut self.open[at])
    }

    /// Whether an earlier run of the durable work has done this key.
    pub fn is_done(&self, key: u64) -> bool {
        self.names.work.as_ref().is_some_and(|work| work.is_done(key))
    }

    /// The threads of the roles in a list with commas. An empty list means this role.
    pub fn group(&self, roles: &str) -> Result<Group> {
        let roles = if roles.trim().is_empty() { self.handle.role() } else { roles };
        let mut groups = roles.split(',').map(|name| Ok(named(&self.names.groups, "role", name.trim())?.1));
        let first = groups.next().expect("a split gives at least one part");
        groups.try_fold(first?, |group: Group, next: Result<Group>| Ok(group.with(next?)))
    }

    /// Gives every member of a group the bytes of the one member that passes some.
    pub fn broadcast(&self, roles: &str, content: Option<&[u8]>) -> Result<Bytes> {
        let message = content.map(|content| Message { content: Bytes::copy_from_slice(content) });
        Ok(self.handle.broadcast(self.group(roles)?, message.as_ref())?.content)
    }
}

fn named<'n, T>(entries: &'n [(String, T)], kind: &str, name: &str) -> Result<&'n (String, T)> {
    entries.iter().find(|(own, _)| own == name).ok_or_else(|| {
        let known: Vec<&str> = entries.iter().map(|(own, _)| own.as_str()).collect();
        Kind::Name.because(format!("there is no {kind} `{name}`; the layout has ({})", known.join(", ")))
    })
}
