//! What spreading one event's tracks over fitters does to its latency.

use std::time::{Duration, Instant};

use spidercube::{Failure, Handle, Job, Layout, Ranks, World};
use spidercube_reco::load_layout;
use spidercube_reco::spread::{Spread, Tracks};
use spidercube_tracking::{Detector, FittedTrack, RawTrack, Reconstructor, Settings, Simulator};

use crate::measurement::{Measurement, median, medians, require_two_ranks};

const SLOW_FIT: Duration = Duration::from_millis(5);
const SLOW_TRACKS: u32 = 6;
const SLOW_EVENTS: usize = 60;
const SIZES: [usize; 13] = [2, 6, 12, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400, 20_000];

type Fit<'a> = &'a (dyn Fn(&[RawTrack]) -> Vec<FittedTrack> + Sync);

/// Runs `worker` on rank 0, with the tables of the built-in layout and these fitters.
fn with_fitters<T: Send>(
    world: &World,
    fitters: u32,
    worker_fits: bool,
    fit: Fit<'_>,
    worker: impl FnOnce(&Handle<'_>, &Spread) -> Result<T, Failure> + Send,
) -> Result<Option<T>, Failure> {
    let built_in = load_layout("tracks")?;
    let consumers = ["fitter"].into_iter().chain(worker_fits.then_some("worker"));
    let raw = spidercube::TableLayout::new(["worker"], consumers).placement(spidercube::Placement::Local);
    let layout = Layout::new()
        .role("worker", Ranks::First)
        .role("fitter", Ranks::Numbers(vec![1..=fitters]))
        .table("raw_tracks", raw)
        .table("fitted_tracks", built_in.tables()["fitted_tracks"].clone());
    let mut result = None;
    let mut job = Job::new(layout);
    let (spread, slot) = (Spread::declare(&mut job, world)?, &mut result);
    job.role("fitter", move |handle| spread.serve(handle, |_, tracks| Ok(fit(tracks))));
    job.role("worker", move |handle| worker(handle, &spread).map(|value| *slot = Some(value)));
    job.run(world)?;
    Ok(result)
}

fn seconds_to_spread(
    handle: &Handle<'_>,
    spread: &Spread,
    raw: &[RawTrack],
    fit: Fit<'_>,
) -> Result<f64, Failure> {
    let (positions, start) = (vec![0; raw.len()], Instant::now());
    spread.fit(handle, &Tracks { raw, positions: &positions, moment: (0, 0) }, fit)?;
    Ok(start.elapsed().as_secs_f64())
}

/// The median latency of a 6-track event whose fits sleep, on 6 fitters and on 1.
pub fn sleeping_tracks(world: &World) -> Result<Measurement, Failure> {
    if world.ranks() <= SLOW_TRACKS {
        return Err(Failure::bad_input(
            "this benchmark needs a worker and 6 fitters; start it with mpirun -n 7",
        ));
    }
    let fit: Fit<'_> = &|tracks| {
        std::thread::sleep(SLOW_FIT * tracks.len() as u32);
        vec![FittedTrack::default(); tracks.len()]
    };
    let event = vec![RawTrack::default(); SLOW_TRACKS as usize];
    let latency = |fitters| {
        let events = |handle: &Handle<'_>, spread: &Spread| {
            (0..SLOW_EVENTS)
                .map(|_| seconds_to_spread(handle, spread, &event, fit))
                .collect::<Result<Vec<_>, _>>()
        };
        with_fitters(world, fitters, false, fit, events).map(|latencies| latencies.map_or(0.0, median) * 1e3)
    };
    Ok(Measurement::new(
        "ms (sleeping fits)",
        ("6 fitters", latency(SLOW_TRACKS)?),
        ("1 fitter", latency(1)?),
    ))
}

/// The median time to fit one event's tracks on 2 ranks, and on the worker alone.
pub fn real_tracks(world: &World) -> Result<Measurement, Failure> {
    require_two_ranks(world)?;
    let detector = Detector::built_in("cplear").expect("it is built in");
    let reconstructor = Reconstructor::new(&detector, Settings::default())?;
    let simulator = Simulator::new(&detector, 1);
    let found = (0..)
        .flat_map(|event| reconstructor.find(&[simulator.event(event).0]))
        .flat_map(|(_, tracks)| tracks);
    let tracks: Vec<RawTrack> = found.take(SIZES[SIZES.len() - 1]).collect();
    let fit: Fit<'_> = &|tracks| reconstructor.fit(tracks);
    let times = with_fitters(world, 1, true, fit, |handle, spread| {
        let time = |&size: &usize| {
            medians((40_000 / size).clamp(21, 401), || {
                let (spread, start) =
                    (seconds_to_spread(handle, spread, &tracks[..size], fit)?, Instant::now());
                fit(&tracks[..size]);
                Ok([spread * 1e3, start.elapsed().as_secs_f64() * 1e3])
            })
        };
        SIZES.iter().map(time).collect::<Result<Vec<_>, _>>()
    })?;
    let times = times.unwrap_or(vec![[0.0; 2]; SIZES.len()]);
    let (ratio, [spread, alone]) = (|at: usize| times[at][0] / times[at][1], times[SIZES.len() - 1]);
    let paying = (0..SIZES.len()).rev().take_while(|&at| ratio(at) < 1.0).last();
    Ok(Measurement::new("ms", ("20,000 tracks on 2 ranks", spread), ("on 1 rank", alone))
        .with("ratio_at_2_tracks", ratio(0))
        .with("ratio_at_6_tracks", ratio(1))
        .with("ratio_at_1600_tracks", ratio(9))
        .with("break_even_tracks", paying.map_or(f64::NAN, |at| SIZES[at] as f64)))
}
