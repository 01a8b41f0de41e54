//! What a foreign program says about its next job.

use std::ffi::OsString;
use std::path::PathBuf;

use spidercube::{Failure, Interpreter};
use spidercube_durable::{Durable, Start, TimeLimit};

use crate::fault::{Kind, Result};

const OPTIONS: &str = "status_file, record_file, start, input, setting, build, ignore, keep and time_limit";

/// The code of a role.
pub struct Program {
    /// The role's name in the layout.
    pub role: String,
    /// Whether several threads of one process may run it.
    pub is_thread_safe: bool,
    /// It reaches the tables through [`with_role`](crate::with_role).
    pub code: Box<dyn Fn() -> std::result::Result<(), Failure> + Send + Sync>,
}

pub(crate) struct DurableWork {
    pub settings: Durable,
    pub tasks: String,
    pub results: String,
    pub key: String,
}

/// Everything about a job but its layout.
#[derive(Default)]
pub struct Recipe {
    /// The roles that this program has code for.
    pub programs: Vec<Program>,
    /// What runs their code, if that is not compiled.
    pub interpreter: Option<&'static dyn Interpreter>,
    pub(crate) durable: Option<DurableWork>,
    pub(crate) status_file: Option<PathBuf>,
    pub(crate) record_file: Option<PathBuf>,
}

impl Recipe {
    /// Makes the rows of table `tasks` durable work, each done once table `results` has its `key`.
    pub fn durable(&mut self, output: PathBuf, [tasks, results, key]: [String; 3]) -> Result<()> {
        if self.durable.is_some() {
            return Err(
                Kind::State.because("a job has one piece of durable work, and this one has it already")
            );
        }
        self.durable = Some(DurableWork { settings: Durable::new(output), tasks, results, key });
        Ok(())
    }

    /// Names the code and the arguments of the script that an interpreter runs, for its durable work.
    pub fn script(&mut self, code: String, arguments: Vec<OsString>) -> Result<()> {
        self.adjust("script", |work| work.script(code, arguments))
    }

    /// The settings of its durable work, for a job that is put together elsewhere.
    pub fn into_durable(self) -> Option<Durable> {
        self.durable.map(|work| work.settings)
    }

    /// Sets an option by its name.
    pub fn option(&mut self, name: &str, value: &str) -> Result<()> {
        let refuse =
            |expected: &str| Kind::Argument.because(format!("option `{name}` is {expected}, not `{value}`"));
        match name {
            "status_file" => self.status_file = Some(value.into()),
            "record_file" => self.record_file = Some(value.into()),
            "input" => self.adjust(name, |work| work.inputs([value]))?,
            "build" => self.adjust(name, |work| work.build(value))?,
            "ignore" => self.adjust(name, |work| work.ignore(value))?,
            "setting" => {
                let (setting, value) = value.split_once('=').ok_or_else(|| refuse("NAME=VALUE"))?;
                self.adjust(name, |work| work.setting(setting, value))?;
            }
            "keep" => {
                let keep = value
                    .parse()
                    .map_err(|problem| Kind::Argument.because(format!("in `keep`, {problem}")))?;
                self.adjust(name, |work| work.keep(keep))?;
            }
            "time_limit" => {
                let limit =
                    humantime::parse_duration(value).map_err(|_| refuse("a time such as `90 min`"))?;
                self.adjust(name, |work| work.time_limit(TimeLimit::After(limit)))?;
            }
            "start" => {
                let start = match value {
                    "resume" => Start::Resume,
                    "retry" => Start::Retry,
                    "fresh" => Start::Fresh,
                    "force" => Start::Force,
                    _ => return Err(refuse("resume, retry, fresh or force")),
                };
                self.adjust(name, |work| work.start(start))?;
            }
            _ => return Err(Kind::Name.because(format!("there is no option `{name}`; there are {OPTIONS}"))),
        }
        Ok(())
    }

    fn adjust(&mut self, option: &str, change: impl FnOnce(Durable) -> Durable) -> Result<()> {
        let too_early =
            || Kind::State.because(format!("declare the durable work before its option `{option}`"));
        let work = self.durable.take().ok_or_else(too_early)?;
        self.durable = Some(DurableWork { settings: change(work.settings), ..work });
        Ok(())
    }
}
