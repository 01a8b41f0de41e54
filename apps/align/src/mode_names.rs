//! Says in words what an alignment has left as it was.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector, Vector6};
use spidercube_tracking::vector::{Vector, cross, scaled};
use spidercube_tracking::{Frame, LayerFrames};

use crate::geometry::{Geometry, from_global};
use crate::modes::{Freedom, Modes};

/// A motion is among the unseen modes if they hold this share of its square.
const OVERLAP: f64 = 0.97;
/// A mode without a name is described by the layers that make up this share of it.
const MAIN_SHARE: f64 = 0.8;

/// The shift and the rotation that a motion gives a layer.
type Pattern = Box<dyn Fn(&LayerFrames) -> [Vector; 2]>;

/// The well-known motions that can leave tracks as good as they were, the simplest first.
fn patterns() -> Vec<(String, Pattern)> {
    const NONE: Vector = [0.0; 3];
    let (z_of, r_of) =
        (|layer: &LayerFrames| layer.whole.middle[2], |layer: &LayerFrames| layer.radius.unwrap_or(0.0));
    let ([x, y, z], mut all) = (Frame::GLOBAL_AXES, Vec::<(String, Pattern)>::new());
    let (across, axes) = ([("x", x), ("y", y)], [("x", x), ("y", y), ("z", z)]);
    let shift = |axis, by: Box<dyn Fn(&LayerFrames) -> f64>| -> Pattern {
        Box::new(move |layer| [scaled(axis, by(layer)), NONE])
    };
    let turn = |by: Box<dyn Fn(&LayerFrames) -> f64>| -> Pattern {
        Box::new(move |layer| [NONE, scaled(z, by(layer))])
    };
    let rigid = |axis| -> Pattern { Box::new(move |layer| [cross(axis, layer.whole.middle), axis]) };

    all.extend(axes.map(|(name, axis)| {
        (format!("a shift of the whole detector along {name}"), shift(axis, Box::new(|_| 1.0)))
    }));
    all.push(("a rotation of the whole detector about z".into(), rigid(z)));
    all.extend(across.map(|(name, axis)| {
        (format!("a shear: shifts along {name} in proportion to z"), shift(axis, Box::new(z_of)))
    }));
    all.extend(
        across.map(|(name, axis)| (format!("a rotation of the whole detector about {name}"), rigid(axis))),
    );
    all.push(("a stretch: shifts along z in proportion to z".into(), shift(z, Box::new(z_of))));
    all.push(("a twist: rotations about z in proportion to z".into(), turn(Box::new(z_of))));
    all.push((
        "a curl, which looks like a change of q/p: rotations about z in proportion to r".into(),
        turn(Box::new(r_of)),
    ));
    let inverse = |layer: &LayerFrames| layer.radius.map_or(0.0, f64::recip);
    all.push(("an offset of d0: rotations about z in proportion to 1/r".into(), turn(Box::new(inverse))));
    all.extend(axes.map(|(name, axis)| {
        (format!("shifts along {name} in proportion to r"), shift(axis, Box::new(r_of)))
    }));
    for (name, axis) in across {
        all.push((
            format!("shifts along {name} in proportion to r²"),
            shift(axis, Box::new(move |layer| r_of(layer).powi(2))),
        ));
    }
    let bend = Box::new(|layer: &LayerFrames| [layer.deflection, NONE]);
    all.push((
        "a bend, which looks like a change of q/p: shifts along the path of a particle in the field".into(),
        bend,
    ));
    all
}

/// A line for each mode and each kind of parameter that is not fitted.
pub(crate) fn describe(modes: &Modes, geometry: &Geometry, allowed: &[Freedom]) -> Vec<String> {
    let mut lines = unseen_modes(modes, geometry, allowed);
    if !allowed[geometry.beam()][0] && modes.levers[6 * geometry.beam()] > 0.0 {
        lines.push("the beam spot, which places the whole detector in x and y".into());
    }
    let mut held = BTreeMap::<String, Vec<usize>>::new();
    for (layer, frames) in geometry.layers[..geometry.beam()].iter().enumerate() {
        let mut note = |what: String| held.entry(what).or_default().push(layer);
        let whole = if frames.whole.axes == Frame::GLOBAL_AXES { ["x", "y", "z"] } else { LOCAL_AXES };
        if allowed[layer] == [false; 6] {
            note("as asked, every motion".into());
        } else if modes.layers[layer] == [false; 6] {
            note("for lack of tracks, every motion".into());
        } else {
            held_parameters(modes.layers[layer], whole).into_iter().for_each(&mut note);
            if geometry.sensors[geometry.sensors_of(layer).start].is_module() {
                held_parameters(modes.modules[layer], LOCAL_AXES)
                    .into_iter()
                    .for_each(|what| note(what + " of the modules"));
            }
        }
    }
    lines.extend(held.into_iter().map(|(what, layers)| format!("{what} of {}", listed(&layers))));
    lines
}

const LOCAL_AXES: [&str; 3] = ["u", "v", "the normal"];

fn held_parameters(freedom: Freedom, axes: [&str; 3]) -> Option<String> {
    let kinds = ["the shift along", "the rotation about"].into_iter().zip(freedom.chunks(3)).filter_map(
        |(kind, free)| {
            let held =
                Vec::from_iter(axes.iter().zip(free).filter(|(_, free)| !**free).map(|(axis, _)| *axis));
            (!held.is_empty()).then(|| format!("{kind} {}", held.join(" and ")))
        },
    );
    kinds.reduce(|shifts, rotations| format!("{shifts}, and {rotations},"))
}

/// A pattern is named if it and the earlier ones together span one more of the unseen modes.
fn unseen_modes(modes: &Modes, geometry: &Geometry, allowed: &[Freedom]) -> Vec<String> {
    let unseen = &modes.unseen;
    let (mut lines, mut spanned, mut named) =
        (Vec::new(), Vec::<DVector<f64>>::new(), DMatrix::zeros(unseen.nrows(), 0));
    for (name, pattern) in patterns() {
        if named.ncols() == unseen.ncols() {
            break;
        }
        let of_layer = |layer: &LayerFrames| {
            from_global(&layer.whole) * Vector6::from_row_slice(pattern(layer).as_flattened())
        };
        let parameters = Vec::from_iter(geometry.layers.iter().map(of_layer));
        // What tracks do not feel is no part of any mode, but a layer that the user holds pins a mode down.
        let counts = |at: usize| modes.layers[at / 6][at % 6] || allowed[at / 6] == [false; 6];
        let mut new = DVector::from_fn(unseen.nrows(), |at, _| {
            parameters[at / 6][at % 6] * modes.levers[at] * f64::from(counts(at))
        });
        let length = new.norm();
        spanned.iter().for_each(|earlier| new -= earlier * earlier.dot(&new));
        if new.norm() <= 1e-6 * length {
            continue;
        }
        spanned.push(new.normalize());
        let within = unseen.tr_mul(&DMatrix::from_columns(&spanned));
        let eigen = within.tr_mul(&within).symmetric_eigen();
        let shared = Vec::from_iter((0..spanned.len()).filter(|&at| eigen.eigenvalues[at] > OVERLAP));
        if shared.len() > named.ncols() {
            named = unseen * within * eigen.eigenvectors.select_columns(&shared);
            lines.push(name);
        }
    }
    let others = unseen.ncols() - named.ncols();
    let share =
        |layer: usize| unseen.rows(6 * layer, 6).norm_squared() - named.rows(6 * layer, 6).norm_squared();
    let mut layers = Vec::from_iter(0..geometry.beam());
    layers.sort_by(|&a, &b| share(b).total_cmp(&share(a)));
    let mut wanted = MAIN_SHARE * others as f64;
    layers.retain(|&layer| {
        let is_needed = wanted > 0.0;
        wanted -= share(layer);
        is_needed
    });
    layers.sort_unstable();
    let kind = if others == 1 { "combination" } else { "combinations" };
    lines.extend((others > 0).then(|| format!("{others} further {kind}, mostly of {}", listed(&layers))));
    lines
}

/// Ascending layers, with each run as a range.
fn listed(layers: &[usize]) -> String {
    let runs = layers.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, _, .., last] => format!("{first} to {last}"),
        _ => Vec::from_iter(run.iter().map(usize::to_string)).join(", "),
    });
    format!("{} {}", if layers.len() == 1 { "layer" } else { "layers" }, Vec::from_iter(runs).join(", "))
}
