//! Roles that join a job of `spidercube reconstruct`.

use std::time::{Duration, SystemTime};

use spidercube::{Failure, Job, Layout, World};
use spidercube_reco::{CalibrationSet, RawRow};
use spidercube_tracking::{Detector, Simulator};

use crate::Options;

pub fn run(world: &World, options: &Options) -> Result<(), Failure> {
    let mut job = Job::new(Layout::from_file(options.get::<String>("layout").expect("there is a layout"))?);
    if let Some(events) = options.get::<u64>("events") {
        let raw = job.table("raw")?;
        job.role("source", move |handle| {
            let simulator = Simulator::new(&Detector::built_in("cplear").expect("it is built in"), 1);
            for position in 0..events {
                let mut event = simulator.event(position).0;
                event.set_true_hits(&[]);
                handle.insert(
                    raw,
                    &RawRow::new(position, SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as u64, event),
                )?;
                handle.pause(Duration::from_micros(options.get("us").unwrap_or(0)));
            }
            Ok(())
        });
    }
    if let Some(ranges) = options.get::<String>("sets") {
        let offers = job.table("calibration_offers")?;
        job.role("aligner", move |handle| {
            for set in ranges.split(',') {
                let numbers: Vec<u64> = set.split(':').map(str::parse).collect::<Result<_, _>>()?;
                let mut layer_shifts = vec![0.0; 15];
                layer_shifts[12] = numbers[2] as f64;
                let (first_event, last_event) = (numbers[0], numbers[1]);
                handle.pause(Duration::from_millis(200));
                let set = CalibrationSet {
                    first_event,
                    last_run: 0,
                    last_event,
                    layer_shifts,
                    ..Default::default()
                };
                handle.insert(offers, &set)?;
            }
            Ok(())
        });
    }
    job.run(world).map(drop)
}
