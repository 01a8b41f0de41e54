//! Finds the cylinders and discs on which a geometry's flat modules lie.

use std::f64::consts::{FRAC_PI_2, PI};

use spidercube_tracking::vector::{Vector, cross, dot, length, moved, radius, scaled, turned};

/// Modules whose stereo angles differ by less than this, in rad, have the same.
const SAME_STEREO: f64 = 0.005;
/// A layer with more angles than this has modules that point every way, and no stereo sides.
const MAX_SIDES: usize = 4;

/// A rectangle or trapezoid, as a detector file lists it.
#[derive(Clone, Copy)]
pub struct Plate {
    pub centre: Vector,
    pub axes: [Vector; 2],
    /// The half widths at v = −`half_v` and at v = +`half_v`.
    pub half_u: [f64; 2],
    pub half_v: f64,
}

/// A cylinder or disc around the z axis.
#[derive(Clone, Copy)]
pub struct Shell {
    pub is_disc: bool,
    /// A cylinder's radius or a disc's z.
    pub position: f64,
    /// A cylinder's range of z or a disc's range of radius.
    pub range: [f64; 2],
}

/// Modules with one stereo angle. Their axes are the file's, turned back by that angle.
pub struct Side {
    pub shell: Shell,
    pub stereo: f64,
    pub plates: Vec<Plate>,
}

impl Plate {
    /// Its corners and the middles of its edges, one of which is nearest to the axis.
    fn outline(&self) -> [Vector; 8] {
        let point = |along_u: f64, along_v: f64| {
            let half_u = self.half_u[0] + (self.half_u[1] - self.half_u[0]) * (along_v + 1.0) / 2.0;
            moved(moved(self.centre, along_u * half_u, self.axes[0]), along_v * self.half_v, self.axes[1])
        };
        [(-1, -1), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0)]
            .map(|(u, v)| point(u.into(), v.into()))
    }

    /// The axes in its plane that it would have without stereo: round the z axis, and along z or outwards.
    fn straight_axes(&self, is_disc: bool) -> [Vector; 2] {
        let ([x, y, _], normal) = (self.centre, cross(self.axes[0], self.axes[1]));
        let along = if is_disc { [x, y, 0.0] } else { [0.0, 0.0, 1.0] };
        let u = cross(along, normal);
        if length(u) < 1e-6 {
            return self.axes;
        }
        let u = scaled(u, 1.0 / length(u));
        let v = cross(normal, u);
        [scaled(u, dot(u, [-y, x, 0.0]).signum()), scaled(v, dot(v, along).signum())]
    }

    /// Its stereo angle, and the same plate with its axes reversed where they point against the straight ones.
    fn oriented(mut self, is_disc: bool) -> (f64, Self) {
        let [u, v] = self.straight_axes(is_disc);
        let angle = dot(self.axes[0], v).atan2(dot(self.axes[0], u));
        // A right angle counts as positive, however it was rounded.
        let lowest = SAME_STEREO - FRAC_PI_2;
        let angle = (angle - lowest).rem_euclid(PI) + lowest;
        let wanted = turned(u, v, [angle.cos(), angle.sin()]);
        let signs = [0, 1].map(|axis| dot(self.axes[axis], wanted[axis]).signum());
        self.axes = [0, 1].map(|axis| scaled(self.axes[axis], signs[axis]));
        if signs[1] < 0.0 {
            self.half_u.reverse();
        }
        (angle, self)
    }

    /// The least rectangle around it whose axes, turned by `stereo`, are its own.
    fn turned_back(self, stereo: f64) -> Self {
        if stereo == 0.0 {
            return self;
        }
        let ((sin, cos), half_u) = (stereo.sin_cos(), self.half_u[0].max(self.half_u[1]));
        Self {
            centre: self.centre,
            axes: turned(self.axes[0], self.axes[1], [cos, -sin]),
            half_u: [half_u * cos.abs() + self.half_v * sin.abs(); 2],
            half_v: self.half_v * cos.abs() + half_u * sin.abs(),
        }
    }
}

fn span(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[min, max], value| [min.min(value), max.max(value)])
}

impl Shell {
    /// The cylinder or disc that some modules stay nearer to.
    pub fn of(plates: &[Plate]) -> Self {
        let (cylinder, disc) = (Self::through(plates, false), Self::through(plates, true));
        let length = |shell: Self| shell.range[1] - shell.range[0];
        if length(cylinder) < length(disc) { disc } else { cylinder }
    }

    fn through(plates: &[Plate], is_disc: bool) -> Self {
        let place =
            |point: Vector| if is_disc { (point[2], radius(point)) } else { (radius(point), point[2]) };
        let [near, far] = span(plates.iter().map(|plate| place(plate.centre).0));
        let points = plates.iter().flat_map(|plate| plate.outline().into_iter().chain([plate.centre]));
        Self { is_disc, position: (near + far) / 2.0, range: span(points.map(|point| place(point).1)) }
    }
}

/// The modules of one layer. Strips are parted by their stereo angle, since the finder pairs layers.
pub fn sides(plates: &[Plate], are_strips: bool) -> Vec<Side> {
    let is_disc = Shell::of(plates).is_disc;
    let oriented = Vec::from_iter(plates.iter().map(|plate| plate.oriented(is_disc)));
    let mut angles = Vec::from_iter(oriented.iter().map(|&(angle, _)| angle));
    angles.sort_by(f64::total_cmp);
    let runs = angles.chunk_by(|a, b| b - a < SAME_STEREO);
    let mut ranges = Vec::from_iter(runs.map(|run| [run[0], run[run.len() - 1]]));
    if ranges.len() > if are_strips { MAX_SIDES } else { 1 }
        || ranges.iter().any(|[min, max]| max - min > 4.0 * SAME_STEREO)
    {
        ranges = vec![[-PI, PI]];
    }
    let mut sides: Vec<Side> = Vec::new();
    for [min, max] in ranges {
        let stereo = Some((min + max) / 2.0).filter(|angle| angle.abs() > SAME_STEREO / 2.0).unwrap_or(0.0);
        let stereo = stereo.min(FRAC_PI_2);
        let own = oriented.iter().filter(|(angle, _)| (min..=max).contains(angle));
        let plates = Vec::from_iter(own.map(|(_, plate)| plate.turned_back(stereo)));
        let mut shell = Shell::through(&plates, is_disc);
        // No two layers may lie in one place. Each hit is fitted on its own module anyway.
        while sides.iter().any(|side| (side.shell.position - shell.position).abs() < 0.005) {
            shell.position += 0.01;
        }
        sides.push(Side { shell, stereo, plates });
    }
    sides
}
