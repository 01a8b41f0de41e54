//! Moves tracks along z, in any number of lanes.
//!
//! The parameters are x, y, the slopes tx and ty, and q/p. Inside this module's family, q/p has the sign that
//! it would have if the particle flew towards greater z, so that one equation of motion serves both directions:
//! dt/dz = κ (q/p) √(1 + tx² + ty²) [(t × B)ₓ − tx (t × B)z, (t × B)y − ty (t × B)z], with t = (tx, ty, 1).

use crate::detector::{BENDING, Magnet};
use crate::kalman::state::{Covariance, Jacobian};
use crate::simd::{Real, Row, lanewise};

pub const X: usize = 0;
pub const Y: usize = 1;
pub const TX: usize = 2;
pub const TY: usize = 3;
pub const QOP: usize = 4;

/// A steeper track is turning back, and is given up.
pub const MAX_SLOPE: f64 = 30.0;
const MAX_STEPS: usize = 5000;
/// A track within this of a tilted plane, in mm, has arrived. It is sent on at most so many times.
const ARRIVED: f64 = 1e-5;
const APPROACHES: usize = 4;

/// A track at one z.
#[derive(Clone, Copy, Debug, Default)]
pub struct State<R> {
    pub x: [R; 5],
    pub z: R,
}
lanewise!(State: x, z);

/// The derivatives of x, y, tx and ty after a move by tx, ty and q/p before it. The field's gradient is left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transport<R> {
    pub by: [[R; 4]; 3],
}
lanewise!(Transport: by);

/// The Jacobian of a straight move by this distance in z.
#[derive(Clone, Copy)]
pub struct Drift<R>(pub R);

/// The transpose of a Jacobian, for the smoother.
pub struct Transposed<J>(pub J);

impl<R: Real> Transport<R> {
    #[inline(always)]
    pub fn straight(dz: R) -> Self {
        let (zero, one) = (dz.constant(0.0), dz.constant(1.0));
        Self { by: [[dz, zero, one, zero], [zero, dz, zero, one], [zero; 4]] }
    }
}

impl<R: Real> Jacobian<R> for Transport<R> {
    #[inline(always)]
    fn apply(&self, [x, y, tx, ty, qop]: [R; 5]) -> [R; 5] {
        let [a, b, c] = &self.by;
        [
            x + a[X] * tx + b[X] * ty + c[X] * qop,
            y + a[Y] * tx + b[Y] * ty + c[Y] * qop,
            a[TX] * tx + b[TX] * ty + c[TX] * qop,
            a[TY] * tx + b[TY] * ty + c[TY] * qop,
            qop,
        ]
    }
}

impl<R: Real> Jacobian<R> for Transposed<Transport<R>> {
    #[inline(always)]
    fn apply(&self, r: [R; 5]) -> [R; 5] {
        let [a, b, c] = &self.0.by;
        [
            r[X],
            r[Y],
            a[X] * r[X] + a[Y] * r[Y] + a[TX] * r[TX] + a[TY] * r[TY],
            b[X] * r[X] + b[Y] * r[Y] + b[TX] * r[TX] + b[TY] * r[TY],
            c[X] * r[X] + c[Y] * r[Y] + c[TX] * r[TX] + c[TY] * r[TY] + r[QOP],
        ]
    }
}

impl<R: Real> Jacobian<R> for Drift<R> {
    #[inline(always)]
    fn apply(&self, [x, y, tx, ty, qop]: [R; 5]) -> [R; 5] {
        [x + self.0 * tx, y + self.0 * ty, tx, ty, qop]
    }
}

impl<R: Real> Jacobian<R> for Transposed<Drift<R>> {
    #[inline(always)]
    fn apply(&self, [x, y, tx, ty, qop]: [R; 5]) -> [R; 5] {
        [x, y, tx + self.0.0 * x, ty + self.0.0 * y, qop]
    }
}

impl<R: Real> State<R> {
    #[inline(always)]
    pub fn point(&self) -> [R; 3] {
        [self.x[X], self.x[Y], self.z]
    }

    #[inline(always)]
    pub fn slopes(&self) -> [R; 2] {
        [self.x[TX], self.x[TY]]
    }

    /// (p/pz)².
    #[inline(always)]
    pub fn secant_squared(&self) -> R {
        self.x[TX].squared() + self.x[TY].squared() + 1.0
    }

    /// How fast the track moves along a vector, per unit of z.
    #[inline(always)]
    pub fn rate(&self, vector: &[R; 3]) -> R {
        vector[0] * self.x[TX] + vector[1] * self.x[TY] + vector[2]
    }

    /// The way from the track to a point, along an axis.
    #[inline(always)]
    pub fn way_to(&self, point: &[R; 3], axis: &[R; 3]) -> R {
        (point[0] - self.x[X]) * axis[0] + (point[1] - self.x[Y]) * axis[1] + (point[2] - self.z) * axis[2]
    }

    /// The distance in z at which its tangent meets a plane.
    #[inline(always)]
    pub fn dz_to(&self, point: &[R; 3], normal: &[R; 3]) -> R {
        self.way_to(point, normal) / self.rate(normal)
    }

    #[inline(always)]
    pub fn drifted(&self, dz: R) -> Self {
        Self { x: Drift(dz).apply(self.x), z: self.z + dz }
    }

    /// The derivatives by x and y of a coordinate along `axis`. An offset track slides back onto the plane.
    #[inline(always)]
    pub fn projection(&self, axis: &[R; 3], normal: &[R; 3], per_rate: R) -> [R; 2] {
        let slide = self.rate(axis) * per_rate;
        [axis[0] - slide * normal[0], axis[1] - slide * normal[1]]
    }

    /// Adds a kink, with this variance of its angle in each plane, to the covariance of the slopes.
    #[inline(always)]
    pub fn scatter(&self, c: &mut Covariance<R>, angle_variance: R) {
        let ([tx, ty], variance) = (self.slopes(), angle_variance * self.secant_squared());
        c[(TX, TX)] = c[(TX, TX)] + variance * (tx.squared() + 1.0);
        c[(TY, TX)] = c[(TY, TX)] + variance * tx * ty;
        c[(TY, TY)] = c[(TY, TY)] + variance * (ty.squared() + 1.0);
    }

    /// Follows the field to a plane in the lanes that are `wanted`. A track that turns back becomes NaN.
    #[inline(always)]
    pub fn fly_to(
        &mut self,
        point: &[R; 3],
        normal: &[R; 3],
        wanted: R::Mask,
        magnet: &Magnet,
    ) -> Transport<R> {
        let mut transport = Transport::straight(self.z.constant(0.0));
        for _ in 0..APPROACHES {
            let dz = self.dz_to(point, normal);
            let goes = wanted & dz.abs().above(ARRIVED);
            if !R::any(goes) {
                break;
            }
            self.fly(dz.only_if(goes), magnet, &mut transport);
        }
        transport
    }

    #[inline(always)]
    fn fly(&mut self, mut remaining: R, magnet: &Magnet, transport: &mut Transport<R>) {
        for _ in 0..MAX_STEPS {
            let goes = remaining.abs().above(0.0) & self.secant_squared().below(MAX_SLOPE * MAX_SLOPE);
            if !R::any(goes) {
                break;
            }
            let (dz, fields) = self.field_step(remaining.only_if(goes), magnet);
            self.runge_kutta(dz, &fields, transport);
            remaining = remaining - dz;
        }
        self.x[X] = R::select(remaining.abs().above(0.0), remaining.constant(f64::NAN), self.x[X]);
    }

    /// [`Magnet::field_step`] in each lane.
    #[inline(always)]
    fn field_step(&self, dz: R, magnet: &Magnet) -> (R, [[R; 3]; 3]) {
        let (mut given, mut found) = ([Row::default(); 7], [Row::default(); 10]);
        for (value, row) in
            [self.x[X], self.x[Y], self.z, self.x[TX], self.x[TY], self.x[QOP], dz].iter().zip(&mut given)
        {
            value.store(row, 0);
        }
        for lane in 0..R::WIDTH {
            let [x, y, z, tx, ty, qop, dz] = &given;
            if dz.0[lane] != 0.0 {
                let point = [x.0[lane], y.0[lane], z.0[lane]];
                let field_step = magnet.field_step(point, [tx.0[lane], ty.0[lane]], qop.0[lane], dz.0[lane]);
                found[9].0[lane] = field_step.dz;
                for (row, tesla) in found.iter_mut().zip(field_step.fields.as_flattened()) {
                    row.0[lane] = tesla * BENDING;
                }
            }
        }
        let mut fields = [[dz; 3]; 3];
        for (field, row) in fields.as_flattened_mut().iter_mut().zip(&found) {
            *field = dz.load(row, 0);
        }
        (dz.load(&found[9], 0), fields)
    }

    /// One step of Runge, Kutta and Nyström's method of fourth order, for the track and for its derivatives.
    /// Where there is no field or no distance it is exact, so a lane does not feel the steps of the others.
    #[inline(always)]
    fn runge_kutta(&mut self, dz: R, fields: &[[R; 3]; 3], transport: &mut Transport<R>) {
        let (qop, zero) = (self.x[QOP], dz.constant(0.0));
        // The track, and then its three derivatives.
        let [a, b, c] = transport.by;
        let mut tracks = [[self.x[X], self.x[Y], self.x[TX], self.x[TY]], a, b, c];
        let (mut forces, mut for_position, mut for_slope) = ([[zero; 2]; 4], [[zero; 2]; 4], [[zero; 2]; 4]);
        for (field, ahead, position_weight, slope_weight) in
            [(0, 0.0, 1.0, 1.0), (1, 0.5, 1.0, 2.0), (1, 0.5, 1.0, 2.0), (2, 1.0, 0.0, 1.0)]
        {
            let (mut slopes, reach) = (forces, dz * ahead);
            for i in 0..4 {
                slopes[i] = [tracks[i][TX] + reach * forces[i][0], tracks[i][TY] + reach * forces[i][1]];
            }
            let (force, gradient) = lorentz(slopes[0], fields[field]);
            for axis in 0..2 {
                forces[0][axis] = force[axis] * qop;
                for i in 1..4 {
                    forces[i][axis] =
                        (gradient[axis][0] * slopes[i][0] + gradient[axis][1] * slopes[i][1]) * qop;
                }
                forces[3][axis] = forces[3][axis] + force[axis];
                for i in 0..4 {
                    for_position[i][axis] = for_position[i][axis] + forces[i][axis] * position_weight;
                    for_slope[i][axis] = for_slope[i][axis] + forces[i][axis] * slope_weight;
                }
            }
        }
        let sixth = dz * (1.0 / 6.0);
        for i in 0..4 {
            for axis in 0..2 {
                tracks[i][axis] =
                    tracks[i][axis] + dz * (tracks[i][TX + axis] + sixth * for_position[i][axis]);
                tracks[i][TX + axis] = tracks[i][TX + axis] + sixth * for_slope[i][axis];
            }
        }
        let [[x, y, tx, ty], a, b, c] = tracks;
        (*self, transport.by) = (Self { x: [x, y, tx, ty, qop], z: self.z + dz }, [a, b, c]);
    }
}

/// dt/dz for q/p = 1/GeV, and its derivatives by the slopes. The field is in units of curvature.
#[inline(always)]
fn lorentz<R: Real>([tx, ty]: [R; 2], [bx, by, bz]: [R; 3]) -> ([R; 2], [[R; 2]; 2]) {
    let secant = (tx.squared() + ty.squared() + 1.0).sqrt();
    let along_z = tx * by - ty * bx;
    let (fx, fy) = (ty * bz - by - tx * along_z, bx - tx * bz - ty * along_z);
    let (sin_x, sin_y) = (tx / secant, ty / secant);
    let gradient = [
        [fx * sin_x - (along_z + tx * by) * secant, fx * sin_y + (bz + tx * bx) * secant],
        [fy * sin_x - (bz + ty * by) * secant, fy * sin_y + (ty * bx - along_z) * secant],
    ];
    ([fx * secant, fy * secant], gradient)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Detector;

    fn detector(field: &str) -> Detector {
        let layers =
            "shape = 'plane'\nz = [0, 1, 2, 3]\nx = [-1, 1]\ny = [-1, 1]\nresolution = [1, 1]\nthickness = 0";
        Detector::from_toml(&format!("format_version = 1\nname = ''\n{field}\n[[layer]]\n{layers}")).unwrap()
    }

    fn flown(field: &str, x: [f64; 5], z: f64) -> (State<f64>, Transport<f64>) {
        let mut state = State { x, z: 0.0 };
        let transport = state.fly_to(&[0.0, 0.0, z], &[0.0, 0.0, 1.0], true, detector(field).magnet());
        (state, transport)
    }

    #[test]
    fn a_box_bends_a_track_along_a_circle_and_only_inside() {
        let radius = 0.8 / BENDING;
        // The track leaves the wide box through its end, and the narrow one through its side.
        for (half_width, sin) in [(900.0, 1000.0 / radius), (60.0, f64::acos(1.0 - 60.0 / radius).sin())] {
            let field = format!(
                "[[field.box]]\nx = [-{half_width}, 900]\ny = [-9, 9]\nz = [500, 1500]\nb = [0, 1, 0]"
            );
            let (cos, (state, _)) =
                ((1.0 - sin * sin).sqrt(), flown(&field, [0.0, 0.0, 0.0, 0.0, 1.25], 2000.0));
            let x = -radius * (1.0 - cos) - (1500.0 - radius * sin) * sin / cos;
            assert!(
                (state.x[X] - x).abs() < 0.02 && (state.x[TX] + sin / cos).abs() < 2e-5,
                "{state:?}, {x}"
            );
        }
    }

    #[test]
    fn a_grid_gives_the_kick_of_its_field_integral() {
        // By rises from 0 to 2 T over 1 m, and falls again, at every x and y. That is 2 T m.
        let b = [[[0, 0, 0], [0, 2, 0], [0, 0, 0]]; 4].concat();
        let field = format!("[field.grid]\nx = [-900, 900]\ny = [-9, 9]\nz = [100, 1100, 2100]\nb = {b:?}");
        let tx = flown(&field, [0.0, 0.0, 0.0, 0.0, -0.2], 2500.0).0.x[TX];
        assert!((tx / tx.hypot(1.0) - 0.2 * 2000.0 * BENDING).abs() < 1e-7, "{tx}");
    }

    #[test]
    fn the_jacobian_is_that_of_finite_differences() {
        let field = "[[field.box]]\nx = [-900, 900]\ny = [-900, 900]\nz = [-700, -200]\nb = [0.4, -1, 0.7]";
        let start = [3.0, -2.0, 0.2, -0.3, 0.7];
        let (state, transport) = flown(field, start, -1000.0);
        for column in TX..=QOP {
            let mut moved = start;
            moved[column] += 1e-6;
            for row in X..=TY {
                let difference = (flown(field, moved, -1000.0).0.x[row] - state.x[row]) / 1e-6;
                let derivative = transport.by[column - TX][row];
                assert!((difference - derivative).abs() < 1e-4 * (1.0 + derivative.abs()), "{row}, {column}");
            }
        }
    }
}
