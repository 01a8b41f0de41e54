//! Charts as SVG. They hold no text of the user's, which stays in the page's captions and legends.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::page::number;
use crate::statistics::{Histogram, drawable};

pub type Point = (f64, f64);
type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Okabe and Ito's colours, which the colour-blind can tell apart.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
];
pub const GREY: RGBColor = RGBColor(190, 190, 190);
pub const WIDE: (u32, u32) = (440, 280);
/// The margins make the area within the axes square.
pub const SQUARE: (u32, u32) = (440, 416);

pub fn colour(series: usize) -> RGBColor {
    PALETTE[series % PALETTE.len()]
}

/// Something drawn between the axes.
pub enum Mark {
    Line(Vec<Point>, RGBColor),
    Dots(Vec<Point>, RGBColor),
    /// Opposite corners.
    Box([Point; 2], RGBAColor),
    /// A value with its error.
    Measured(Point, f64),
}

/// A label, and the range shown.
pub type Axis<'a> = (&'a str, Range<f64>);

pub fn draw(
    size: (u32, u32),
    (x_label, x): Axis<'_>,
    (y_label, y): Axis<'_>,
    marks: impl IntoIterator<Item = Mark>,
) -> Markup {
    let mut svg = String::new();
    let drawn: Result<(), DrawingAreaErrorKind<_>> = (|| {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let mut plot = ChartBuilder::on(&area)
            .margin(10)
            .margin_right(18)
            .x_label_area_size(46)
            .y_label_area_size(62)
            .build_cartesian_2d(drawable(x), drawable(y))?;
        plot.configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(235, 235, 235))
            .label_style(("sans-serif", 17))
            .axis_desc_style(("sans-serif", 18))
            .x_labels(6)
            .y_labels(7)
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .x_desc(x_label)
            .y_desc(y_label)
            .draw()?;
        marks.into_iter().try_for_each(|mark| add(&mut plot, mark))?;
        area.present()
    })();
    drawn.expect("drawing into a string cannot fail");
    PreEscaped(svg)
}

fn add(plot: &mut Plot<'_, '_>, mark: Mark) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
    let area = plot.plotting_area();
    let (xs, ys) = (area.get_x_range(), area.get_y_range());
    let is_shown = |&(x, y): &Point| (xs.start..=xs.end).contains(&x) && (ys.start..=ys.end).contains(&y);
    match mark {
        Mark::Line(points, colour) => area.draw(&PathElement::new(
            Vec::from_iter(points.into_iter().filter(is_shown)),
            colour.stroke_width(1),
        )),
        Mark::Dots(points, colour) => points
            .into_iter()
            .filter(is_shown)
            .try_for_each(|at| area.draw(&Circle::new(at, 2, colour.filled()))),
        Mark::Box(corners, colour) => area.draw(&Rectangle::new(corners, colour.filled())),
        Mark::Measured((x, y), error) if is_shown(&(x, y)) => {
            area.draw(&ErrorBar::new_vertical(x, y - error, y, y + error, colour(0).filled(), 6))
        }
        Mark::Measured(..) => Ok(()),
    }
}

fn tick(value: &f64) -> String {
    match value.abs() {
        size if size < 1e-15 => "0".into(),
        1e6.. => format!("{}M", number(value / 1e6, 4)),
        1e4.. => format!("{}k", number(value / 1e3, 4)),
        _ => number(*value, 4),
    }
}

/// A histogram with further marks, which get the height of its highest bin.
pub fn histogram(
    histogram: &Histogram,
    label: &str,
    counted: &str,
    more: impl FnOnce(f64) -> Vec<Mark>,
) -> Markup {
    let highest = histogram.counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let bar = |(bin, &count): (usize, &u64)| {
        Mark::Box(
            [(histogram.at(bin as f64), 0.0), (histogram.at(bin as f64 + 1.0), count as f64)],
            colour(0).mix(0.7),
        )
    };
    let bars = histogram.counts.iter().enumerate().filter(|(_, count)| **count > 0).map(bar);
    draw(WIDE, (label, histogram.range.clone()), (counted, 0.0..1.1 * highest), bars.chain(more(highest)))
}

/// Lines over time, with a legend.
pub fn series(label: &str, series: Vec<(&str, Vec<Point>)>) -> Markup {
    let most =
        |part: fn(&Point) -> f64| series.iter().flat_map(|(_, points)| points).map(part).fold(0.0, f64::max);
    let (x, y) = (0.0..most(|point| point.0), 0.0..1.1 * most(|point| point.1));
    let names = legend(series.iter().map(|(name, _)| *name));
    let marks = series.into_iter().enumerate().flat_map(|(at, (_, points))| {
        let dots = if points.len() < 30 { points.clone() } else { Vec::new() };
        [Mark::Line(points, colour(at)), Mark::Dots(dots, colour(at))]
    });
    html! { (draw(WIDE, ("time (s)", x), (label, y), marks)) (names) }
}

pub fn legend<'a>(names: impl Iterator<Item = &'a str>) -> Markup {
    html! {
        ul.legend {
            @for (at, name) in names.enumerate() {
                @let RGBColor(red, green, blue) = colour(at);
                li { span style=(format!("background: rgb({red} {green} {blue})")) {} (name) }
            }
        }
    }
}
