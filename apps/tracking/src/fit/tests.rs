//! The seed must leave no trace in a fit.

use super::seed::Seed;
use super::*;
use crate::hit::HitMaker;
use crate::kalman::state::{Covariance, State};
use crate::{Detector, InstructionSet, Simulator, Species};

/// The fits of one busy event, from their own seeds and from adjusted ones.
fn fits(adjust: impl Fn(Seed, &Fitted) -> Seed) -> Vec<[Fitted; 2]> {
    let detector = Detector::built_in("acts-generic").unwrap();
    let (mut event, particles) = Simulator::new(&detector, 1).event(0);
    // Hits of 10 µm, as they have in u at best.
    event.errors =
        event.layers.iter().flat_map(|&layer| if layer < 18 { [0.01; 2] } else { [0.0; 2] }).collect();
    let hits = HitMaker::new(&detector).hits(&event).unwrap();
    let fitter = Fitter::new(
        Filter {
            detector: detector.clone(),
            species: Species::PION,
            instruction_set: InstructionSet::SCALAR,
        },
        &detector.beam(),
        false,
    );
    let both = |particle: &crate::Particle| {
        let requests = [Request { hits: &hits, list: &particle.hits }];
        let own = fitter.fit(&requests).remove(0).unwrap();
        let mut other = None;
        let (mut wave, fit) =
            (Wave::new(&fitter, 1), Fit::new(&fitter, 0, requests[0], &mut vec![]).unwrap());
        let seed = adjust(*fit.seed(), &own);
        wave.fits.push(fit.reseeded(&fitter, seed));
        while !wave.fits.is_empty() {
            wave.run(&mut [&mut other]);
        }
        [own, other.unwrap()]
    };
    particles.iter().map(both).collect()
}

#[track_caller]
fn assert_agree(fits: &[[Fitted; 2]]) {
    let agree = |[own, other]: &&[Fitted; 2]| {
        let ratio = |i| other.fit.variances()[i] / own.fit.variances()[i];
        (own.fit.perigee.qop - other.fit.perigee.qop).powi(2) < 0.1 * own.fit.variances()[4]
            && (0..5).all(|i| (0.75..1.33).contains(&ratio(i)))
    };
    assert!(fits.iter().all(|[own, other]| own.fit.perigee.charge() == other.fit.perigee.charge()));
    assert!(
        fits.iter().filter(agree).count() >= fits.len() * 95 / 100,
        "{}",
        fits.iter().filter(agree).count()
    );
}

#[test]
fn a_seed_of_the_wrong_charge_gives_the_true_one() {
    // Only a fast track's hits can mislead a seed.
    let opposite = |Seed { state, .. }| State { kappa: -state.kappa, ..state };
    let wrong = |seed: Seed| Seed { state: opposite(seed), ..seed };
    assert_agree(&fits(|seed, own| if own.fit.perigee.pt() > 2.5 { wrong(seed) } else { seed }));
}

#[test]
fn a_fit_seeded_with_its_own_result_keeps_its_covariance() {
    assert_agree(&fits(|seed, own| Seed {
        state: State { kappa: own.at_perigee.state.kappa, slope: own.at_perigee.state.slope, ..seed.state },
        ..seed
    }));
}

#[test]
fn precise_hits_and_a_loose_seed_give_a_positive_definite_covariance() {
    let fits = fits(|seed, _| Seed { kappa_error: 100.0, rough: true, ..seed });
    assert_agree(&fits);
    for mut c in fits.into_iter().flatten().map(|track| Covariance { lower: track.fit.covariance }) {
        // Gaussian elimination meets only positive pivots.
        for pivot in 0..5 {
            assert!(c[(pivot, pivot)] > 0.0);
            for (i, j) in (pivot + 1..5).flat_map(|i| (i..5).map(move |j| (i, j))) {
                c[(i, j)] -= c[(i, pivot)] * c[(j, pivot)] / c[(pivot, pivot)];
            }
        }
    }
}
