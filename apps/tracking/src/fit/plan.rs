//! Lists what a fit meets on its way in: the track's hits and the material between them.

use crate::hit::Hit;
use crate::kalman::Target;
use crate::kalman::state::State;
use crate::vector::radius;
use crate::walls::{Wall, Walls};

#[derive(Clone, Copy)]
pub enum Stop<'a> {
    /// The hit at this place in the track's list, and the gap to its layer's material if it is the one to bring it.
    Hit(usize, Option<f64>),
    Material(&'a Target<f64>),
    Perigee,
}

/// One end of a stretch of track in the r–z plane.
#[derive(Clone, Copy)]
struct End {
    r: f64,
    z: f64,
    layer: Option<u16>,
    /// Whether both coordinates were measured.
    exact: bool,
}

/// Fills `stops`, outside in, for hits sorted inside out. `outer` is the track near its last hit.
///
/// Material is sought along straight lines in r and z with a wide margin; the filter then checks the bounds.
pub fn plan<'a>(
    walls: &'a Walls,
    layers: &[Wall],
    hits: &[Hit],
    list: &[u32],
    outer: &State<f64>,
    stops: &mut Vec<Stop<'a>>,
) {
    let (outer_r, outer_z) = (radius(outer.position), outer.position[2]);
    let end = |place: usize| {
        let hit = &hits[list[place] as usize];
        let (r, z) = match (hit.measures_v, hit.on_disc) {
            (true, _) => (hit.radius, hit.point()[2]),
            (false, false) => (hit.radius, outer_z + outer.slope * (hit.radius - outer_r)),
            (false, true) => (outer_r + (hit.point()[2] - outer_z) / outer.slope, hit.point()[2]),
        };
        End { r, z, layer: Some(hit.layer), exact: hit.measures_v }
    };
    // Of a layer's hits, the first behind its material brings that material, or else the last.
    let mut served = None;
    let mut stop_at = |place: usize| {
        let hit = &hits[list[place] as usize];
        let wall = &layers[usize::from(hit.layer)];
        let (across, outwards) = if hit.on_disc { (hit.point()[2], outer.slope) } else { (hit.radius, 1.0) };
        let gap = wall.shell.position + wall.target.gap - across;
        let is_last = place == 0 || hits[list[place - 1] as usize].layer != hit.layer;
        let brings = (served != Some(hit.layer)) & (is_last | (gap * outwards > 0.0));
        served = if brings { Some(hit.layer) } else { served };
        // Without a support, the material is the module itself.
        Stop::Hit(place, (brings & wall.supported).then_some(gap))
    };
    stops.clear();
    stops.push(stop_at(list.len() - 1));
    let mut from = end(list.len() - 1);
    let mut cursor = walls.cursor(from.r, from.z);
    for place in (0..list.len()).rev() {
        let to = match place {
            0 => End { r: 0.0, z: from.z - outer.slope * from.r, layer: None, exact: from.exact },
            _ => end(place - 1),
        };
        let (dr, dz) = (to.r - from.r, to.z - from.z);
        let (per_r, per_z) = (1.0 / dr, 1.0 / dz);
        let slack = if from.exact && to.exact { 0.1 } else { 10.0 };
        loop {
            // How far along the stretch the next cylinder and the next disc are.
            let cylinder = walls
                .cylinders
                .get(cursor.cylinders.wrapping_sub(1))
                .filter(|wall| wall.shell.position > to.r);
            let disc = if dz > 0.0 {
                walls.discs.get(cursor.discs).filter(|wall| wall.shell.position < to.z)
            } else {
                walls.discs.get(cursor.discs.wrapping_sub(1)).filter(|wall| wall.shell.position > to.z)
            };
            let at_cylinder = |wall: &Wall| (wall.shell.position - from.r) * per_r;
            let at_disc = |wall: &Wall| (wall.shell.position - from.z) * per_z;
            let (wall, crossed) = match (cylinder, disc) {
                (None, None) => break,
                (Some(wall), _) if disc.is_none_or(|disc| at_cylinder(wall) <= at_disc(disc)) => {
                    cursor.cylinders -= 1;
                    (wall, wall.shell.spans(from.z + dz * at_cylinder(wall), slack * (10.0 + dz.abs())))
                }
                (_, Some(wall)) => {
                    cursor.discs = if dz > 0.0 { cursor.discs + 1 } else { cursor.discs - 1 };
                    (wall, wall.shell.spans(from.r + dr * at_disc(wall), slack * (10.0 + dr.abs())))
                }
                (Some(_), None) => unreachable!("a cylinder comes first where there is no disc"),
            };
            // A hit brings its own layer's material.
            if crossed && (wall.layer.is_none() || (wall.layer != from.layer && wall.layer != to.layer)) {
                stops.push(Stop::Material(&wall.target));
            }
        }
        stops.push(place.checked_sub(1).map_or(Stop::Perigee, &mut stop_at));
        from = to;
    }
}
