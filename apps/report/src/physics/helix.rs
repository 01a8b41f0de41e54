//! Paths in a uniform field along z.

use std::f64::consts::{PI, TAU};

use spidercube_tracking::{Particle, Perigee};

/// The transverse momentum, in GeV, of a circle of 1 mm in 1 T.
const GEV_PER_TESLA_MM: f64 = 0.299_792_458e-3;

/// An angle in [−π, π).
pub fn wrapped(angle: f64) -> f64 {
    (angle + PI).rem_euclid(TAU) - PI
}

/// The change of azimuth for each mm of transverse path.
pub fn curvature(track: &Perigee, tesla: f64) -> f64 {
    -GEV_PER_TESLA_MM * tesla * track.qop / track.theta.sin()
}

/// The point after this much transverse path.
pub fn point_at(track: &Perigee, tesla: f64, path: f64) -> [f64; 3] {
    let half_turn = curvature(track, tesla) * path / 2.0;
    let chord = if half_turn == 0.0 { path } else { path * half_turn.sin() / half_turn };
    let ((sin, cos), (chord_sin, chord_cos)) = (track.phi.sin_cos(), (track.phi + half_turn).sin_cos());
    [
        -track.d0 * sin + chord * chord_cos,
        track.d0 * cos + chord * chord_sin,
        track.z0 + path / track.theta.tan(),
    ]
}

/// Where a true particle's path passes closest to the z axis.
pub fn perigee_of(particle: &Particle, tesla: f64) -> Perigee {
    let ([x, y, z], [px, py, pz]) = (particle.vertex, particle.momentum);
    let (pt, phi) = (px.hypot(py), py.atan2(px));
    let start = Perigee { d0: 0.0, z0: z, phi, theta: pt.atan2(pz), qop: particle.charge / pt.hypot(pz) };
    let (along, across, bend) = ((x * px + y * py) / pt, (y * px - x * py) / pt, curvature(&start, tesla));
    let turn = (-bend * along).atan2(1.0 + bend * across);
    let path = if bend == 0.0 { -along } else { turn / bend };
    let [dx, dy, z0] = point_at(&start, tesla, path);
    let (sin, cos) = (phi + turn).sin_cos();
    Perigee { d0: -(x + dx) * sin + (y + dy) * cos, z0, phi: wrapped(phi + turn), ..start }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_positive_particle_of_half_a_gev_turns_clockwise_on_3790_mm() {
        let track = Perigee { theta: PI / 2.0, qop: 2.0, ..Perigee::default() };
        let [x, y, _] = point_at(&track, 0.44, 3790.5 * PI / 2.0);
        assert!((x - 3790.5).abs() < 0.1 && (y + 3790.5).abs() < 0.1);
    }

    #[test]
    fn any_point_of_a_path_leads_back_to_its_perigee() {
        for (tesla, qop, path) in
            [(2.0, 1.5, 300.0), (2.0, -1.5, 300.0), (-0.44, 4.0, -50.0), (0.0, 1.0, 80.0)]
        {
            let track = Perigee { d0: -3.0, z0: 20.0, phi: 3.1, theta: 0.7, qop };
            let (pt, phi) = (track.pt(), track.phi + curvature(&track, tesla) * path);
            let particle = Particle {
                vertex: point_at(&track, tesla, path),
                momentum: [pt * phi.cos(), pt * phi.sin(), pt / track.theta.tan()],
                charge: qop.signum(),
                ..Particle::unknown(0)
            };
            let found = perigee_of(&particle, tesla);
            let misses = [found.d0 - track.d0, found.z0 - track.z0, found.phi - track.phi, found.qop - qop];
            assert!(misses.iter().all(|miss| miss.abs() < 1e-9), "{found:?}");
        }
    }
}
