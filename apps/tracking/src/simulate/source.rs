//! Makes the charged particles of a collision.

use super::Launch;
use super::random::Random;
use crate::vector::{Vector, dot, length, moved, scaled};
use crate::{Simulation, Species};

const K0S_PDG: i32 = 310;
/// Masses in GeV and the K0S's cτ in mm, from the Particle Data Group.
const K0_MASS: f64 = 0.497_611;
const PI0_MASS: f64 = 0.134_977;
const K0S_DECAY_LENGTH: f64 = 26.84;
/// The share of annihilations that give K± π∓ K0S. Nature's is a few in a thousand; a trigger enriches them.
const KAON_SHARE: f64 = 0.4;
const MOST_PRODUCTS: usize = 8;

/// Particles of either charge, uniform in pT, η and φ.
pub fn gun(
    settings: &Simulation,
    species: Species,
    vertex: Vector,
    random: &mut Random,
    out: &mut Vec<Launch>,
) {
    for _ in 0..settings.particles {
        let (pt, [cos, sin]) = (random.between(settings.pt), random.azimuth());
        let momentum = scaled([cos, sin, libm::sinh(random.between(settings.eta))], pt);
        out.push(Launch { species, charge: random.sign(), vertex, momentum, parent_pdg: 0 });
    }
}

/// An antiproton and a proton at rest become K± π∓ K0S, or two, four or six charged pions and up to two neutral.
pub fn annihilation(vertex: Vector, random: &mut Random, out: &mut Vec<Launch>) {
    let (energy, pion) = (2.0 * Species::PROTON.mass, Species::PION);
    let launch = |species, charge, momentum| Launch { species, charge, vertex, momentum, parent_pdg: 0 };
    if random.unit() >= KAON_SHARE {
        let charged = [2, 2, 2, 2, 4, 4, 4, 4, 4, 6][random.index(10)];
        let masses = [vec![pion.mass; charged], vec![PI0_MASS; random.index(3)]].concat();
        let momenta = phase_space(energy, &masses, random).into_iter().take(charged);
        out.extend(
            momenta
                .zip([1.0, -1.0].into_iter().cycle())
                .map(|(momentum, charge)| launch(pion, charge, momentum)),
        );
        return;
    }
    let momenta = phase_space(energy, &[Species::KAON.mass, pion.mass, K0_MASS], random);
    let (charge, k0) = (random.sign(), momenta[2]);
    out.extend([launch(Species::KAON, charge, momenta[0]), launch(pion, -charge, momenta[1])]);

    let vertex = moved(vertex, K0S_DECAY_LENGTH * random.exponential() / K0_MASS, k0);
    for (at_rest, charge) in phase_space(K0_MASS, &[pion.mass; 2], random).into_iter().zip([1.0, -1.0]) {
        let momentum = boosted(at_rest, pion.mass, k0, K0_MASS);
        out.push(Launch { species: pion, charge, vertex, momentum, parent_pdg: K0S_PDG });
    }
}

/// The momenta of a decay at rest, uniform in phase space (F. James, CERN 68-15).
fn phase_space(total: f64, masses: &[f64], random: &mut Random) -> Vec<Vector> {
    let systems = invariant_masses(total, masses, random);
    let mut momenta = vec![[0.0; 3]];
    for i in 1..masses.len() {
        let recoil = scaled(random.direction(), breakup(systems[i], systems[i - 1], masses[i]));
        for (momentum, &mass) in momenta.iter_mut().zip(masses) {
            *momentum = boosted(*momentum, mass, recoil, systems[i - 1]);
        }
        momenta.push(scaled(recoil, -1.0));
    }
    momenta
}

/// Those of the first product, the first two, and so on. Many products take thousands of trials.
fn invariant_masses(total: f64, masses: &[f64], random: &mut Random) -> [f64; MOST_PRODUCTS] {
    let sums = Vec::from_iter((1..=masses.len()).map(|count| masses[..count].iter().sum::<f64>()));
    let (last, spare) = (masses.len() - 1, total - sums[masses.len() - 1]);
    let bound: f64 = (1..=last).map(|i| breakup(sums[i] + spare, sums[i - 1], masses[i])).product();
    loop {
        // The shares of the spare energy ascend from 0 to 1. They are sorted as they come, with no branch.
        let mut shares = [1.0; MOST_PRODUCTS];
        shares[0] = 0.0;
        for _ in 1..last {
            let mut new = random.unit();
            for share in &mut shares[1..MOST_PRODUCTS - 1] {
                (*share, new) =
                    (if new < *share { new } else { *share }, if new > *share { new } else { *share });
            }
        }
        let mut systems = shares;
        systems.iter_mut().zip(&sums).for_each(|(system, sum)| *system = sum + *system * spare);
        // The weight is the product of the breakup momenta, which is compared without roots or divisions.
        let (mut numerator, mut least) = (1.0, random.unit() * bound);
        for (pair, &mass) in systems.windows(2).zip(&masses[1..]) {
            (numerator, least) = (numerator * kallen(pair[1], pair[0], mass), least * 2.0 * pair[1]);
        }
        if least * least <= numerator {
            return systems;
        }
    }
}

/// Källén's function of the squares of three masses.
fn kallen(parent: f64, a: f64, b: f64) -> f64 {
    (parent + a + b) * (parent - a - b) * (parent + a - b) * (parent - a + b)
}

/// The momentum of each product of a two-body decay at rest.
fn breakup(parent: f64, a: f64, b: f64) -> f64 {
    kallen(parent, a, b).max(0.0).sqrt() / (2.0 * parent)
}

/// A momentum in a parent's rest frame, seen where the parent moves.
fn boosted(momentum: Vector, mass: f64, parent: Vector, parent_mass: f64) -> Vector {
    let (energy, parent_energy) =
        (libm::hypot(length(momentum), mass), libm::hypot(length(parent), parent_mass));
    moved(momentum, (dot(momentum, parent) / (parent_energy + parent_mass) + energy) / parent_mass, parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decays_conserve_energy_and_momentum() {
        let (mut random, masses) = (Random::new(1, 0), [0.14, 0.49, 0.14, 0.135, 0.2]);
        for count in (2..=masses.len()).cycle().take(100) {
            let momenta = phase_space(1.876, &masses[..count], &mut random);
            let energy: f64 = momenta.iter().zip(masses).map(|(&p, mass)| length(p).hypot(mass)).sum();
            assert!((energy - 1.876).abs() < 1e-9);
            assert!(length(momenta.iter().fold([0.0; 3], |sum, &p| moved(sum, 1.0, p))) < 1e-9);
        }
    }

    #[test]
    fn massless_products_share_the_energy_as_phase_space_says() {
        // Each of n has an energy of E / 2 times a beta variate with the shapes 2 and n − 2.
        for count in [3, 4, 6] {
            let (mut random, mut squares, n) = (Random::new(1, 0), vec![0.0; count], count as f64);
            let decays = 2000;
            for _ in 0..decays {
                let momenta = phase_space(2.0, &vec![1e-6; count], &mut random);
                squares.iter_mut().zip(momenta).for_each(|(sum, p)| *sum += dot(p, p) / f64::from(decays));
            }
            let (expected, error) = (6.0 / (n * (n + 1.0)), 1.1 / f64::from(decays).sqrt());
            assert!(squares.iter().all(|own| (own / expected - 1.0).abs() < 4.0 * error), "{squares:?}");
        }
    }
}
