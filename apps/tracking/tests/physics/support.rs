use std::f64::consts::{PI, TAU};

use spidercube_tracking::truth::judge;
use spidercube_tracking::{
    Detector, DetectorError, Particle, RawEvent, RecoEvent, Reconstructor, Settings, Simulation, Simulator,
};

/// The radius in mm of a track with pT = 1 GeV in 1 T.
pub const RADIUS: f64 = 1e3 / 0.299_792_458;

pub fn built_in(name: &str, change: impl FnOnce(&mut Simulation)) -> Detector {
    changed(&Detector::built_in(name).unwrap(), change)
}

pub fn changed(detector: &Detector, change: impl FnOnce(&mut Simulation)) -> Detector {
    let mut simulation = detector.simulation().clone();
    change(&mut simulation);
    detector.with_simulation(simulation).unwrap()
}

/// The whole detector file that the manual gives as its example.
pub fn manual_example() -> &'static str {
    let manual = include_str!("../../../../docs/detectors.md");
    manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

/// A drift chamber of axial and stereo wires, none of which measures z.
pub fn wire_chamber() -> Detector {
    let mut text = "format_version = 1\nname = 'wires'\nfield.bz = 1\nbeam = { sigma_xy = 0.1, sigma_z = 10 }
        simulation = { particles = 6, pt = [0.2, 2], noise = 0.1 }\n"
        .to_owned();
    for (stereo, first) in [0.0, 0.05, 0.0, -0.05, 0.0, 0.05].into_iter().zip((150..).step_by(100)) {
        let r = [0, 16, 32, 48].map(|step| first + step);
        text += &format!(
            "[[layer]]\nshape = 'cylinder'\nr = {r:?}\nz = [-900, 900]\nresolution = 0.15
            stereo = {stereo}\nmaterial = 'argon'\nradiation_lengths = 0.0003\nefficiency = 0.97\n"
        );
    }
    Detector::from_toml(&text).unwrap()
}

/// Five cylinders of this `resolution`, which all of the gun's particles cross, and then `more` of the file.
pub fn five_barrels(resolution: &str, more: &str) -> Result<Detector, DetectorError> {
    Detector::from_toml(&format!(
        "format_version = 1\nname = 'five'\nfield.bz = 1.5\nbeam = {{ sigma_xy = 0.02, sigma_z = 10 }}
        [[layer]]\nshape = 'cylinder'\nr = [35, 70, 140, 250, 400]\nz = [-600, 600]\nthickness = 0.3
        resolution = {resolution}\n{more}"
    ))
}

pub fn true_hits() -> Settings {
    Settings { true_hits: true, ..Settings::default() }
}

pub fn reconstruct(detector: &Detector, settings: Settings, events: &[RawEvent]) -> Vec<RecoEvent> {
    Reconstructor::new(detector, settings).unwrap().reconstruct(events)
}

pub fn wrapped(angle: f64) -> f64 {
    (angle + PI).rem_euclid(TAU) - PI
}

/// The median, and half the range that holds 68%.
pub fn centre_and_width(mut values: Vec<f64>) -> (f64, f64) {
    values.sort_by(f64::total_cmp);
    let at = |share: f64| values[(share * values.len() as f64) as usize];
    (at(0.5), (at(0.84135) - at(0.15865)) / 2.0)
}

#[track_caller]
pub fn assert_standard(values: Vec<f64>, what: &str) {
    assert!(values.len() >= 1000, "too few {what}");
    let (centre, width) = centre_and_width(values);
    assert!(centre.abs() < 0.15 && (0.9..1.1).contains(&width), "{what}: centre {centre}, width {width}");
}

/// d0, z0, φ, θ and q/p of a particle's helix.
pub fn true_perigee(particle: &Particle, tesla: f64) -> [f64; 5] {
    let ([x, y, z], [px, py, pz]) = (particle.vertex, particle.momentum);
    let (pt, phi) = (px.hypot(py), py.atan2(px));
    let radius = RADIUS * pt / (tesla * particle.charge);
    let (centre_x, centre_y, sign) = (x + radius * phi.sin(), y - radius * phi.cos(), radius.signum());
    let phi0 = (centre_x * sign).atan2(-centre_y * sign);
    let z0 = z - wrapped(phi0 - phi) * radius * pz / pt;
    [radius - sign * centre_x.hypot(centre_y), z0, phi0, pt.atan2(pz), particle.charge / pt.hypot(pz)]
}

/// An event with its truth and its result.
pub struct Case {
    pub raw: RawEvent,
    pub particles: Vec<Particle>,
    pub result: RecoEvent,
    /// Each particle's track.
    pub matches: Vec<Option<usize>>,
}

impl Case {
    pub fn new(raw: RawEvent, particles: Vec<Particle>, result: RecoEvent) -> Self {
        assert_eq!(result.remarks.status, 0);
        let mut matches = vec![None; particles.len()];
        for (track, verdict) in
            judge(result.track_hits(), &raw.hit_ids, &particles).unwrap().into_iter().enumerate()
        {
            verdict.particle().into_iter().for_each(|particle| matches[particle] = Some(track));
        }
        Self { raw, particles, result, matches }
    }
}

/// Events, and the hits that make a particle findable in their detector.
pub struct Sample(pub Vec<Case>, pub usize);

impl Sample {
    pub fn new(detector: &Detector, settings: Settings, events: u64) -> Self {
        Self::of(&Simulator::new(detector, 11), &Reconstructor::new(detector, settings).unwrap(), events)
    }

    pub fn of(simulator: &Simulator, reconstructor: &Reconstructor, events: u64) -> Self {
        let (raw, particles): (Vec<_>, Vec<_>) = (0..events).map(|id| simulator.event(id)).unzip();
        let results = reconstructor.reconstruct(&raw);
        let cases = raw.into_iter().zip(particles).zip(results).map(|((a, b), c)| Case::new(a, b, c));
        Self(cases.collect(), reconstructor.detector().findable_hits())
    }

    /// Of the findable particles, at least `efficiency` are found, with at most this share of fakes and duplicates.
    #[track_caller]
    pub fn assert_finds(&self, efficiency: f64, fakes: f64) {
        let (mut wanted, mut found, mut tracks, mut true_tracks) = (0.0, 0.0, 0, 0);
        for case in &self.0 {
            for (_, track) in
                case.particles.iter().zip(&case.matches).filter(|(one, _)| one.hits.len() >= self.1)
            {
                wanted += 1.0;
                found += f64::from(track.is_some());
            }
            tracks += case.result.tracks.len();
            true_tracks += case.matches.iter().flatten().count();
        }
        assert!(wanted >= 100.0 && found >= efficiency * wanted, "found {found} of {wanted}");
        assert!((tracks - true_tracks) as f64 <= fakes * tracks as f64, "{true_tracks} of {tracks} are true");
    }

    /// Those of the particles from the beam.
    pub fn pulls(&self, tesla: f64, parameter: usize) -> Vec<f64> {
        let mut pulls = Vec::new();
        for Case { particles, result, matches, .. } in &self.0 {
            for (particle, track) in particles.iter().zip(matches) {
                if let (0, Some(track)) = (particle.parent_pdg, track) {
                    let fit = &result.tracks[*track];
                    let miss = fit.perigee.to_array()[parameter] - true_perigee(particle, tesla)[parameter];
                    let variance = fit.variances()[parameter];
                    pulls.push(if parameter == 2 { wrapped(miss) } else { miss } / variance.sqrt());
                }
            }
        }
        pulls
    }

    #[track_caller]
    pub fn assert_unit_pulls(&self, tesla: f64) {
        for (parameter, name) in ["d0", "z0", "phi", "theta", "q/p"].into_iter().enumerate() {
            assert_standard(self.pulls(tesla, parameter), &format!("pulls of {name}"));
        }
    }
}
