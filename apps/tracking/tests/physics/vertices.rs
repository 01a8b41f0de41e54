use spidercube_tracking::{Detector, Launch, Settings, Simulator, Species, V0};

use crate::support::*;

#[test]
fn piled_up_vertices_are_found_with_unit_pulls() {
    let sample = Sample::new(
        &built_in("acts-generic", |gun| (gun.vertices, gun.particles) = (20, 10)),
        true_hits(),
        55,
    );
    let (mut pulls, mut found) = (Vec::new(), 0);
    for Case { particles, result, .. } in &sample.0 {
        found += result.vertices.len();
        // One to one, and the nearest pairs first.
        let truths = particles.iter().step_by(10).map(|particle| particle.vertex[2]).enumerate();
        let mut pairs = Vec::from_iter(truths.flat_map(|(truth, z)| {
            result.vertices.iter().enumerate().map(move |(at, vertex)| (vertex.position[2] - z, truth, at))
        }));
        pairs.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        while let Some((miss, truth, at)) = pairs.pop().filter(|pair| pair.0.abs() < 0.2) {
            pulls.push(miss / result.vertices[at].covariance[5].sqrt());
            pairs.retain(|pair| pair.1 != truth && pair.2 != at);
        }
    }
    // Of 20 vertices along a beam of σ = 55 mm, 2% are within 0.2 mm of a later one.
    assert!(pulls.len() >= 1067 && found <= pulls.len() + 11, "{} of 1100 among {found}", pulls.len());
    assert_standard(pulls, "pulls of z");
}

#[test]
fn the_k0s_peak_lies_at_its_mass() {
    let is_in_the_peak = |mass: f64| (mass - 0.4976).abs() < 0.03;
    let (mut decays, mut masses, mut others) = (0, Vec::new(), 0);
    let sample = Sample::new(&built_in("cplear", |_| {}), Settings::default(), 4000);
    for case in &sample.0 {
        let is_findable = |particle: &spidercube_tracking::Particle| particle.hits.len() >= sample.1;
        let has_decay = matches!(&case.particles[..], [_, _, a, b] if a.parent_pdg == 310 && is_findable(a) && is_findable(b));
        decays += usize::from(has_decay);
        for v0 in &case.result.v0s {
            if has_decay && v0.tracks.map(|track| Some(track as usize)) == case.matches[2..] {
                masses.push(v0.mass());
            } else {
                others += usize::from(is_in_the_peak(v0.mass()));
            }
        }
    }
    assert!(decays > 1000 && masses.len() * 100 >= decays * 84, "{} of {decays}", masses.len());
    // docs/performance.md claims a purity of 88%.
    let true_pairs = masses.iter().filter(|&&mass| is_in_the_peak(mass)).count();
    assert!(
        true_pairs * 100 >= 88 * (true_pairs + others),
        "{true_pairs} true and {others} other pairs in the peak"
    );
    let (peak, _) = centre_and_width(masses);
    assert!((peak - 0.4976).abs() < 0.0015, "{peak}");
}

/// Thick layers, of which a decay at 120 mm has crossed three that its daughters have not.
fn thick_barrel() -> Detector {
    Detector::from_toml(
        "format_version = 1\nname = 'thick'\nfield.bz = 2\nbeam = { sigma_xy = 0.02, sigma_z = 1 }
        [[layer]]\nshape = 'cylinder'\nr = [30, 60, 100, 150, 200, 260, 330, 400, 480]\nz = [-900, 900]
        resolution = [0.02, 0.05]\nradiation_lengths = 0.02\nmaterial = 'polystyrene'
        [[passive]]\nshape = 'cylinder'\nr = [20, 135]\nz = [-900, 900]\nradiation_lengths = 0.03\nmaterial = 'polystyrene'",
    )
    .unwrap()
}

/// The daughters of a particle of this mass and 2 GeV, which decays after `flight` mm at right angles to its path.
fn decay(mass: f64, daughters: [Species; 2], flight: f64, number: u32) -> [Launch; 2] {
    let ([a, b], momentum) = (daughters.map(|species| species.mass), 2.0);
    let across = ((mass * mass - (a + b).powi(2)) * (mass * mass - (a - b).powi(2))).sqrt() / (2.0 * mass);
    let ((sin, cos), (up, aside)) = (f64::from(number).sin_cos(), (0.37 * f64::from(number)).sin_cos());
    [(daughters[0], 1.0), (daughters[1], -1.0)].map(|(species, charge)| {
        let (along, left) = (momentum / mass * across.hypot(species.mass), charge * across * aside);
        let momentum = [along * cos - left * sin, along * sin + left * cos, charge * across * up];
        Launch { species, charge, vertex: [flight * cos, flight * sin, 0.0], momentum, parent_pdg: 1 }
    })
}

#[test]
fn a_v0_has_its_daughters_momenta_and_its_mass_whatever_they_crossed() {
    type Mass = fn(&V0) -> f64;
    let kinds: [(f64, [Species; 2], Mass); 3] = [
        (0.497_611, [Species::PION, Species::PION], V0::mass),
        (1.115_683, [Species::PROTON, Species::PION], V0::mass_lambda),
        (1.115_683, [Species::PION, Species::PROTON], V0::mass_antilambda),
    ];
    let (detector, count) = (thick_barrel(), 600);
    for ((mass, daughters, mass_of), flight) in
        kinds.into_iter().flat_map(|kind| [(kind, 10.0), (kind, 120.0)])
    {
        let launches = Vec::from_iter((0..count).map(|number| decay(mass, daughters, flight, number)));
        let simulator = Simulator::new(&detector, 1);
        let events =
            Vec::from_iter(launches.iter().zip(0..).map(|(pair, id)| simulator.event_of(id, pair).0));
        let results = reconstruct(&detector, true_hits(), &events);
        let found = Vec::from_iter(
            results.iter().zip(&launches).filter_map(|(result, pair)| Some((result.v0s.first()?, pair))),
        );
        let what = format!("{} {} after {flight} mm", daughters[0].name, daughters[1].name);
        assert!(found.len() >= count as usize * 9 / 10, "{what}: {}", found.len());

        let (peak, _) = centre_and_width(found.iter().map(|(v0, _)| mass_of(v0)).collect());
        assert!((peak - mass).abs() < 0.0006, "{what}: {peak}");
        // Each layer takes 1.7 MeV, so the three inside the far decay would show.
        let slower = usize::from(daughters[1] == Species::PION);
        let size = |[x, y, z]: [f64; 3]| x.hypot(y).hypot(z);
        let (excess, _) = centre_and_width(
            found.iter().map(|(v0, pair)| size(v0.momenta[slower]) - size(pair[slower].momentum)).collect(),
        );
        assert!(excess.abs() < 0.0025, "{what}: {excess}");
        // The median of a χ² with one degree of freedom is 0.455. Of two meeting points the better is kept.
        let (chi2, _) = centre_and_width(found.iter().map(|(v0, _)| v0.chi2).collect());
        assert!((0.28..0.62).contains(&chi2), "{what}: {chi2}");
    }
}

#[test]
fn the_mass_as_a_photon_is_that_of_two_electrons() {
    // Two momenta of 1 GeV that are 0.1 rad apart.
    let (sin, cos) = 0.05f64.sin_cos();
    let v0 = V0 { momenta: [[cos, sin, 0.0], [cos, -sin, 0.0]], ..V0::default() };
    assert!((v0.mass_photon() - 2.0 * sin.hypot(0.000_511)).abs() < 1e-7);
}
