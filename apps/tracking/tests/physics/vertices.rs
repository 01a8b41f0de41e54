use spidercube_tracking::{RecoEvent, Settings};

use crate::finding::qualifies_in_cplear;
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
        let vertices = result.vertices.as_chunks::<{ RecoEvent::VERTEX_VALUES }>().0;
        found += vertices.len();
        for z in particles.iter().step_by(10).map(|particle| particle.vertex[2]) {
            let nearest =
                vertices.iter().min_by(|a, b| (a[2] - z).abs().total_cmp(&(b[2] - z).abs())).unwrap();
            pulls.extend(((nearest[2] - z).abs() < 0.2).then(|| (nearest[2] - z) / nearest[8].sqrt()));
        }
    }
    assert!(pulls.len() >= 1078 && found <= 1111, "{} of 1100 among {found}", pulls.len());
    assert_standard(pulls, "pulls of z");
}

#[test]
fn the_k0s_peak_lies_at_its_mass() {
    let (mut decays, mut masses, mut others) = (0, Vec::new(), 0);
    for case in &Sample::new(&built_in("cplear", |_| {}), Settings::default(), 4000).0 {
        let pairs = case.result.v0_tracks.as_chunks::<2>().0;
        match &case.particles[..] {
            [_, _, a, b]
                if a.parent_pdg == 310 && [a, b].iter().all(|one| qualifies_in_cplear(case, one)) =>
            {
                decays += 1;
                let pair =
                    pairs.iter().position(|pair| pair.map(|track| Some(track as usize)) == case.matches[2..]);
                masses.extend(pair.map(|pair| case.result.v0s[RecoEvent::V0_VALUES * pair]));
            }
            particles if particles.iter().all(|particle| particle.parent_pdg == 0) => others += pairs.len(),
            _ => {}
        }
    }
    assert!(decays > 1000 && masses.len() * 100 >= decays * 85, "{} of {decays}", masses.len());
    assert!(others < decays, "{others} pairs in events without a decay");
    let (peak, _) = centre_and_width(masses);
    assert!((peak - 0.4976).abs() < 0.0015, "{peak}");
}
