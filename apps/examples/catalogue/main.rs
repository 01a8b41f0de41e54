//! The database machine of Rishe, Tal and Li (1988) in small: a reconstruction result as semantic
//! binary facts in one ordered table, which every rank holds a part of and answers questions from.
//!
//! `mpirun -n 8 catalogue reco.h5 id=17 p=0.70..0.71 mass=0.49..0.51`

mod facts;
mod questions;

use std::path::PathBuf;

use clap::Parser;
use spidercube::{ALL, Job, Row};
use spidercube_saved::{Existing, load, save};

use facts::Fact;
use questions::Question;

/// Answers questions about a reconstruction result.
#[derive(Parser)]
struct Arguments {
    /// The output of `spidercube reconstruct`, or a folder made by --save
    source: PathBuf,
    /// `id=17` for all about that event, or `p=0.7..0.8` for the events with such a track. Also
    /// `pt`, `eta`, `charge`, a vertex's `z` and a displaced pair's `mass`
    questions: Vec<Question>,
    /// Keep the facts in this new folder
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
}

#[derive(Row)]
struct Ticket {
    number: u64,
}

#[derive(Row)]
struct Answer {
    number: u64,
    text: String,
}

fn main() -> std::process::ExitCode {
    let Arguments { source, questions, save: folder } = Arguments::parse();
    spidercube::launch(|world| {
        let mut job = Job::new(include_str!("layout.toml").parse()?);
        let (facts, tickets, answers) =
            (job.table::<Fact>("facts")?, job.table("questions")?, job.table("answers")?);
        let clerks = job.group(["clerk"])?;
        job.role("clerk", |handle| {
            if source.is_dir() {
                load(handle, clerks, facts, &source)?;
            } else {
                facts::insert_share(handle, facts, &source)?;
                handle.barrier(clerks)?;
            }
            if let Some(folder) = &folder {
                save(handle, clerks, facts, folder, Existing::Refuse)?;
            }
            while let Some(Ticket { number }) = handle.select_and_delete(tickets, ALL)? {
                let text = questions[number as usize].answer(handle, facts)?;
                handle.insert(answers, &Answer { number, text })?;
            }
            Ok(())
        });
        job.role("desk", |handle| {
            handle.insert_batch(tickets, (0..questions.len() as u64).map(|number| Ticket { number }))?;
            handle.close(tickets)?;
            let mut texts = vec![String::new(); questions.len()];
            while let Some(Answer { number, text }) = handle.select_and_delete(answers, ALL)? {
                texts[number as usize] = text;
            }
            Ok(std::io::Write::write_all(&mut std::io::stdout(), texts.concat().as_bytes())?)
        });
        job.run(world).map(drop)
    })
}
