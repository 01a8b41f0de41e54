use spidercube_tracking::{
    Calibration, Detector, FittedTrack, Motion, Part, RawTrack, Reconstructor, Settings, Simulator, Source,
    Species,
};

use crate::support::*;

#[test]
fn modules_give_unit_pulls_and_use_both_hits_of_an_overlap() {
    let detector = built_in("acts-generic", |_| {}).with_field(-2.0).unwrap();
    let sample = Sample::new(&detector, true_hits(), 10);
    sample.assert_unit_pulls(-2.0);

    let (mut pairs, mut used) = (0, 0);
    for case in &sample.0 {
        for (particle, hits) in case.particles.iter().zip(case.result.track_hits()) {
            let layer = |hit: u32| case.raw.layers[hit as usize];
            for pair in particle.hits.windows(2).filter(|pair| layer(pair[0]) == layer(pair[1])) {
                pairs += 1;
                used += usize::from(pair.iter().all(|&hit| hits.contains(&hit.into())));
            }
        }
    }
    assert!(pairs > 2000 && used > pairs * 99 / 100, "{used} of {pairs}");
}

#[test]
fn a_slow_kaon_has_unit_pulls_only_as_a_kaon() {
    let detector = built_in("cplear", |gun| {
        (gun.source, gun.particle, gun.pt, gun.eta) = (Source::Gun, "kaon".into(), [0.35; 2], [-0.1, 0.1]);
    });
    Sample::new(&detector, Settings { mass: Species::KAON.into(), ..true_hits() }, 200)
        .assert_unit_pulls(0.44);
    let (centre, width) = centre_and_width(Sample::new(&detector, true_hits(), 200).pulls(0.44, 4));
    assert!(width > 1.15, "{centre} {width}");
}

#[test]
fn a_further_hypothesis_gives_what_a_fit_of_its_own_does() {
    let detector = built_in("cplear", |gun| {
        (gun.source, gun.particle, gun.pt) = (Source::Gun, "proton".into(), [0.3, 1.0])
    });
    let of =
        |names: &str| Sample::new(&detector, Settings { mass: names.parse().unwrap(), ..true_hits() }, 20).0;
    let [all, pions, kaons, protons] = ["pion, Proton,kaon,pion", "pion", "kaon", "proton"].map(of);
    for (at, case) in all.iter().enumerate() {
        assert_eq!(case.result.tracks, pions[at].result.tracks);
        let alone = kaons[at]
            .result
            .tracks
            .iter()
            .zip(&protons[at].result.tracks)
            .flat_map(|(&kaon, &proton)| [kaon, proton]);
        assert!(case.result.refits.len() >= 10 && case.result.refits.iter().copied().eq(alone));
    }
}

#[test]
fn an_electron_has_sound_errors_only_with_its_bremsstrahlung() {
    let more =
        "[[passive]]\nshape = 'cylinder'\nr = [50, 100, 200]\nz = [-600, 600]\nradiation_lengths = 0.02";
    let detector =
        changed(&five_barrels("[0.02, 0.05]", more).unwrap(), |gun| gun.particle = "electron".into());
    let far_off = |species: Species| {
        let pulls =
            Sample::new(&detector, Settings { mass: species.into(), ..true_hits() }, 200).pulls(1.5, 4);
        let share = pulls.iter().filter(|pull| pull.abs() > 5.0).count() as f64 / pulls.len() as f64;
        (share, centre_and_width(pulls).1)
    };
    let (as_electron, as_pion) = (far_off(Species::ELECTRON), far_off(Species::PION));
    assert!(as_electron.0 < 0.06 && (0.5..1.2).contains(&as_electron.1), "{as_electron:?}");
    assert!(as_pion.0 > 0.12 && as_pion.1 > 1.5, "{as_pion:?}");
}

#[test]
fn a_field_map_gives_unit_pulls() {
    let detector = built_in("trackml", |gun| (gun.vertices, gun.pt, gun.eta) = (10, [0.3, 3.0], [-3.0, 3.0]));
    Sample::new(&detector, true_hits(), 5).assert_unit_pulls(2.0);
}

#[test]
fn residuals_have_unit_pulls() {
    let sample = Sample::new(&built_in("cplear", |_| {}), Settings { residuals: true, ..true_hits() }, 500);
    let residuals = || sample.0.iter().flat_map(|case| &case.result.residuals);
    for axis in 0..2 {
        let measured = residuals().filter(|values| values[2 + axis] > 0.0);
        assert_standard(
            measured.map(|values| f64::from(values[axis] / values[2 + axis])).collect(),
            "residuals",
        );
    }
}

#[test]
fn a_calibration_undoes_shifts_rotations_and_a_wrong_field() {
    for (name, events, tesla) in [("cplear", 600, 0.44), ("acts-generic", 8, 2.0)] {
        let detector = Detector::built_in(name).unwrap();
        let shifts = [(0, [1.0, -0.5, 0.0]), (2, [0.0, 1.0, 2.0])];
        let motions = shifts.map(|(layer, shift)| (Part::layer(layer), Motion::shifted(shift))).into();
        let mut calibration = Calibration { motions, field_scale: 1.1, beam: None };
        calibration.scatter(&detector, [0.0, 0.001], [0.1, 0.002], 1);
        let simulator = Simulator::new(&detector, 3).miscalibrated(&calibration).unwrap();

        let nominal = Reconstructor::new(&detector, true_hits()).unwrap();
        assert!(centre_and_width(Sample::of(&simulator, &nominal, events).pulls(1.1 * tesla, 4)).1 > 1.5);
        let finder =
            Reconstructor::new(&detector, Settings::default()).unwrap().calibrated(&calibration).unwrap();
        let sample = Sample::of(&simulator, &finder, events);
        sample.assert_finds(0.99, 0.002);
        sample.assert_unit_pulls(1.1 * tesla);
    }
}

#[test]
fn a_fit_that_keeps_all_its_hits_and_residuals_takes_the_most_bytes() {
    let detector = Detector::built_in("cplear").unwrap();
    let mass = "pion,electron,muon,kaon,proton".parse().unwrap();
    let reconstructor =
        Reconstructor::new(&detector, Settings { mass, residuals: true, true_hits: false }).unwrap();
    let events = Vec::from_iter((0..20).map(|id| Simulator::new(&detector, 1).event(id).0));
    let raw: Vec<RawTrack> = reconstructor.find(&events).into_iter().flat_map(|(_, tracks)| tracks).collect();
    let spare = |(raw, fitted): (&RawTrack, FittedTrack)| {
        let mut bytes = Vec::new();
        fitted.write_to(&mut bytes);
        FittedTrack::max_bytes(raw.hit_count()) as i64 - bytes.len() as i64
    };
    // The bound also holds for tracks along z, which take a little more with every device under test.
    let least = raw.iter().zip(reconstructor.fit(&raw)).map(spare).min().unwrap();
    assert!((0..200).contains(&least), "{least}");
}
