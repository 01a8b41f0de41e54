//! The first few events, seen along the axis and from the side.

use std::collections::HashMap;
use std::f64::consts::{PI, TAU};
use std::path::{Path, PathBuf};

use maud::{Markup, html};
use spidercube_events::{RawReader, ResultEvent, ResultReader, ResultTrack};
use spidercube_files::Result;
use spidercube_tracking::{Detector, Perigee, RawEvent};

use super::helix::{curvature, point_at};
use crate::chart::{self, GREY, Mark, Point, SQUARE, colour};
use crate::page::{Section, counted, figure, figures};

const EVENTS: usize = 2;
const BLOCK_BYTES: usize = 1 << 20;
/// Events are chosen from among this many.
const CANDIDATES: usize = 1000;
const MOST_TRACKS: usize = 200;
const MOST_LOOSE_HITS: usize = 2000;
const STEPS_TO_THE_EDGE: f64 = 24.0;

type Position = [f64; 3];

pub fn section(result: &ResultReader, inputs: &[PathBuf]) -> Result<Section> {
    let (detector, candidates) = (result.detector(), result.events()?.take(CANDIDATES));
    let chosen =
        candidates.filter(|event| event.as_ref().map_or(true, |event| !event.tracks.is_empty())).take(EVENTS);
    let (mut views, mut lacks_hits) = (Vec::new(), false);
    for event in chosen {
        let event = event?;
        let raw = inputs.get(event.file).and_then(|path| raw_event(path, detector, &event));
        lacks_hits |= raw.is_none();
        let draw = if detector.has_planes() { draw_along_z } else { draw };
        views.extend(draw(detector, &event, &raw.unwrap_or_default()));
    }
    let body = html! {
        @if views.is_empty() { p { "None of the first " (CANDIDATES) " events has a track." } }
        @else if lacks_hits { p { "The hits are not shown, because the raw file is no longer where the job read it." } }
        (figures(views))
    };
    Ok(Section { title: "Events", body })
}

fn raw_event(path: &Path, detector: &Detector, event: &ResultEvent) -> Option<RawEvent> {
    let mut reader = RawReader::open(path, false).ok().filter(|reader| reader.detector() == detector)?;
    let blocks = std::iter::from_fn(|| reader.read_block(BLOCK_BYTES).ok().filter(|block| !block.is_empty()));
    blocks.flatten().find(|raw| raw.id == event.id)
}

fn radius([x, y, _]: Position) -> f64 {
    x.hypot(y)
}

/// What is drawn of an event.
struct Scene {
    /// Each track's path and hits.
    tracks: Vec<(Vec<Position>, Vec<Position>)>,
    loose: Vec<Position>,
    note: String,
}

impl Scene {
    fn new(
        event: &ResultEvent,
        raw: &RawEvent,
        path: impl Fn(&ResultTrack, &[Position]) -> Vec<Position>,
    ) -> Self {
        let mut loose: HashMap<u64, Position> =
            raw.hit_ids.iter().copied().zip(raw.positions.as_chunks().0.iter().copied()).collect();
        let track_of = |track: &ResultTrack| {
            let hits: Vec<Position> = track.hit_ids.iter().filter_map(|id| loose.remove(id)).collect();
            (path(track, &hits), hits)
        };
        let tracks: Vec<_> = event.tracks.iter().take(MOST_TRACKS).map(track_of).collect();
        let every = loose.len().div_ceil(MOST_LOOSE_HITS).max(1);
        let loose: Vec<Position> =
            raw.hit_ids.iter().filter_map(|id| loose.get(id).copied()).step_by(every).collect();
        let note = match (event.tracks.len(), every) {
            (count @ ..=MOST_TRACKS, 1) => {
                let grey = if loose.is_empty() { "" } else { " Grey dots are hits that belong to no track." };
                format!("{}.{grey}", counted(count as u64, "track", "tracks"))
            }
            (count, _) => {
                format!("{} of {count} tracks, and in grey one in {every} of the other hits.", tracks.len())
            }
        };
        Self { tracks, loose, note }
    }

    fn marks(&self, project: impl Fn(&Position) -> Point) -> Vec<Mark> {
        let seen = |points: &[Position]| points.iter().map(&project).collect();
        let own = self.tracks.iter().enumerate().flat_map(|(at, (path, hits))| {
            [Mark::Line(seen(path), colour(at)), Mark::Dots(seen(hits), colour(at))]
        });
        std::iter::once(Mark::Dots(seen(&self.loose), GREY)).chain(own).collect()
    }
}

/// Planes, seen from above and from the side.
fn draw_along_z(detector: &Detector, event: &ResultEvent, raw: &RawEvent) -> [Markup; 2] {
    let planes = detector.layer_corners();
    let extent = |axis: usize| {
        let starts =
            event.tracks.iter().flat_map(|track| track.plane).filter(|_| axis == 2).map(|plane| plane.z);
        let ends = planes.iter().flatten().map(|corner| corner[axis]).chain(starts);
        let (min, max) = ends.fold((f64::MAX, f64::MIN), |(min, max), end| (end.min(min), end.max(max)));
        min - 0.03 * (max - min)..max + 0.03 * (max - min)
    };
    let along = extent(2);
    let scene = Scene::new(event, raw, |track, hits| {
        let Some(start) = track.plane else { return Vec::new() };
        let end = hits.last().map_or(if start.direction > 0 { along.end } else { along.start }, |hit| hit[2]);
        let steps = (0..=STEPS_TO_THE_EDGE as u32)
            .map(|step| start.z + (end - start.z) * f64::from(step) / STEPS_TO_THE_EDGE);
        steps.map(|z| detector.extrapolate(&start, z)).map(|there| [there.x, there.y, there.z]).collect()
    });
    let strips =
        if detector.has_strips() && raw.hit_count() > 0 { "A strip is drawn at its middle." } else { "" };
    [(0, "x", &scene.note[..]), (1, "y", strips)].map(|(axis, name, note)| {
        let project = |at: &Position| (at[2], at[axis]);
        let outlines = planes
            .iter()
            .map(|corners| Mark::Line(corners.iter().chain(&corners[..1]).map(project).collect(), GREY));
        let view = chart::draw(
            SQUARE,
            ("z (mm)", along.clone()),
            (&format!("{name} (mm)"), extent(axis)),
            outlines.chain(scene.marks(project)),
        );
        figure(&format!("Event {}, z–{name}", event.id), note, view)
    })
}

fn draw(detector: &Detector, event: &ResultEvent, raw: &RawEvent) -> [Markup; 2] {
    let outlines: Vec<[Point; 2]> = detector.layer_outlines().collect();
    let extent = |part: fn(&Point) -> f64| outlines.iter().flatten().map(part).fold(0.0, f64::max);
    let (half_length, outer) = (extent(|end| end.0.abs()), extent(|end| end.1));
    let scene = Scene::new(event, raw, |track, hits| {
        let reach = hits.iter().copied().map(radius).reduce(f64::max).unwrap_or(outer);
        path(&track.perigee, detector.central_field(), reach, half_length)
    });

    let circle = |r: f64| {
        Mark::Line(
            (0..=72)
                .map(|step| (f64::from(step) * TAU / 72.0).sin_cos())
                .map(|(sin, cos)| (r * cos, r * sin))
                .collect(),
            GREY,
        )
    };
    let cylinders = outlines.iter().filter(|[one, other]| one.1 == other.1).map(|[end, _]| circle(end.1));
    let sides = outlines.iter().map(|ends| Mark::Line(ends.to_vec(), GREY));
    let (across, along) = (-1.05 * outer..1.05 * outer, -1.05 * half_length..1.05 * half_length);
    let end_view = chart::draw(
        SQUARE,
        ("x (mm)", across.clone()),
        ("y (mm)", across.clone()),
        cylinders.chain(scene.marks(|&[x, y, _]| (x, y))),
    );
    let side_view = chart::draw(
        SQUARE,
        ("z (mm)", along),
        ("r (mm)", 0.0..across.end),
        sides.chain(scene.marks(|&at| (at[2], radius(at)))),
    );
    [
        figure(&format!("Event {}, x–y", event.id), &scene.note, end_view),
        figure(
            &format!("Event {}, r–z", event.id),
            if detector.has_strips() && raw.hit_count() > 0 {
                "A hit that measures no z lies anywhere on its strip or wire."
            } else {
                ""
            },
            side_view,
        ),
    ]
}

/// From the perigee out to `reach`, to the detector's end, or to where the track turns back.
fn path(track: &Perigee, tesla: f64, reach: f64, half_length: f64) -> Vec<Position> {
    let half_turn = PI / curvature(track, tesla).abs();
    let step = reach.min(half_turn).min(half_length * track.theta.tan().abs()) / STEPS_TO_THE_EDGE;
    let paths = (0..4 * STEPS_TO_THE_EDGE as u32)
        .map(|count| f64::from(count) * step)
        .take_while(|&path| path <= half_turn);
    let points = paths.map(|path| point_at(track, tesla, path));
    points.take_while(|&at| radius(at) <= reach + step && at[2].abs() <= half_length).collect()
}
