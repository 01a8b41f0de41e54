//! The bytes between ranks, and how many of them followed the cube's edges.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use maud::html;
use plotters::style::Color;
use spidercube::RunRecord;
use spidercube::topology::{Cube, MAX_RANKS};

use crate::chart::{self, Mark, SQUARE, colour};
use crate::page::{Section, figure, figures, percent, table};

const MOST_CELLS_A_SIDE: u32 = 64;
/// A cell fades out over this many powers of ten below the largest.
const DECADES: f64 = 4.0;

pub fn section(record: &RunRecord) -> Section {
    let ranks = record.last.rank_count().clamp(1, MAX_RANKS as usize) as u32;
    let (cube, width) = (Cube::new(ranks), ranks.div_ceil(MOST_CELLS_A_SIDE));
    let (mut levels, mut cells) =
        (BTreeMap::<Option<u32>, u64>::new(), BTreeMap::<(u32, u32, bool), u64>::new());
    for &(from, to, bytes) in record.traffic.iter().filter(|(from, to, _)| *from < ranks && *to < ranks) {
        let level = cube.level(from, to);
        for sum in [
            levels.entry(level).or_default(),
            cells.entry((from / width, to / width, level.is_some())).or_default(),
        ] {
            *sum = sum.saturating_add(bytes);
        }
    }
    let (total, largest) =
        (levels.values().map(|&bytes| bytes as f64).sum(), cells.values().copied().max().unwrap_or(0));
    let rows = levels.iter().map(|(level, &bytes)| {
        let route =
            level.map_or("Straight to a known rank".into(), |level| format!("Edges of level {level}"));
        [route, ByteSize(bytes).to_string(), percent(bytes as f64, total)]
    });
    let marks = cells.iter().map(|(&(from, to, is_edge), &bytes)| {
        let corner = |step: u32| {
            (
                f64::from(((to + step) * width).min(ranks)) - 0.5,
                f64::from(((from + step) * width).min(ranks)) - 0.5,
            )
        };
        let strength = (1.0 + (bytes as f64 / largest as f64).log10() / DECADES).max(0.08);
        Mark::Box([corner(0), corner(1)], colour(usize::from(!is_edge)).mix(strength))
    });
    let all = -0.5..f64::from(ranks) - 0.5;
    let map = html! {
        (chart::draw(SQUARE, ("receiver", all.clone()), ("sender", all), marks))
        (chart::legend(["cube edge", "other pair"].into_iter()))
    };
    let note = format!(
        "The darkest cell is {}, and the palest a ten-thousandth of that or less.",
        ByteSize(largest)
    );
    let body = html! {
        @if cells.is_empty() { p { "No bytes went between ranks." } }
        @else { (table(["Route", "Bytes", "Share"], rows)) (figures([figure("Bytes between ranks", &note, map)])) }
    };
    Section { title: "Traffic", body }
}
