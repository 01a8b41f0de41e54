//! A progress bar on a terminal, and plain log lines in a batch job.

use std::fs::File;
use std::io::IsTerminal;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use spidercube_reco::Progress;

/// Log lines come after this share of the time so far, within these bounds.
const PAUSE_SHARE: f64 = 0.2;
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const REDRAWS_A_SECOND: u8 = 5;

/// Shows nothing until its first update, which only one rank gets.
#[derive(Default)]
pub struct Display(OnceLock<Style>);

enum Style {
    Bar(ProgressBar),
    Lines { start: Instant, done_at_start: u64, next: Mutex<Duration> },
}

impl Progress for Display {
    fn update(&self, done: u64, total: u64) {
        match self.0.get_or_init(|| Style::new(done, total)) {
            Style::Bar(bar) if done == total => bar.finish_and_clear(),
            Style::Bar(bar) => bar.set_position(done),
            Style::Lines { start, done_at_start, next } => {
                let (elapsed, mut next) = (start.elapsed(), next.lock().expect("logging does not panic"));
                if elapsed >= *next {
                    *next = elapsed + elapsed.mul_f64(PAUSE_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    let rate = (done - done_at_start) as f64 / elapsed.as_secs_f64();
                    log::info!("{done} of {total} events, {rate:.0} a second");
                }
            }
        }
    }
}

impl Style {
    fn new(done: u64, total: u64) -> Self {
        if !reaches_a_terminal() {
            return Self::Lines { start: Instant::now(), done_at_start: done, next: SHORTEST_PAUSE.into() };
        }
        let target = ProgressDrawTarget::term_like_with_hz(
            Box::new(console::Term::buffered_stderr()),
            REDRAWS_A_SECOND,
        );
        let style = ProgressStyle::with_template("{bar:30} {human_pos} of {human_len} events, {eta} left");
        Self::Bar(
            ProgressBar::with_draw_target(Some(total), target)
                .with_style(style.expect("it is valid"))
                .with_position(done),
        )
    }
}

/// `mpirun` hands its ranks pipes, and copies what they print to its own standard error.
fn reaches_a_terminal() -> bool {
    let launchers = format!("/proc/{}/fd/2", std::os::unix::process::parent_id());
    let is_device = std::fs::read_link(&launchers).is_ok_and(|target| target.starts_with("/dev"));
    std::io::stderr().is_terminal()
        || spidercube::launcher_rank().is_some()
            && is_device
            && File::open(launchers).is_ok_and(|file| file.is_terminal())
}
