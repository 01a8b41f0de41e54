use spidercube_tracking::{Detector, Launch, RawEvent, Settings, Simulator, Species};

use crate::support::*;

#[test]
fn cplear_tracks_are_found_among_noise_and_holes() {
    Sample::new(&built_in("cplear", |_| {}), Settings::default(), 1500).assert_finds(0.995, 0.002);
    let crowded = built_in("cplear", |events| (events.vertices, events.noise) = (5, 1.0));
    Sample::new(&crowded, Settings::default(), 60).assert_finds(0.97, 0.01);
}

#[test]
fn silicon_tracks_are_found_in_any_field() {
    for (tesla, pt) in [(2.0, [0.3, 5.0]), (-1.0, [0.15, 1.0]), (4.0, [10.0, 100.0])] {
        let detector =
            built_in("acts-generic", |gun| (gun.pt, gun.noise) = (pt, 0.1)).with_field(tesla).unwrap();
        Sample::new(&detector, Settings::default(), 4).assert_finds(0.995, 0.002);
    }
}

#[test]
fn the_manuals_detector_works_as_it_is_written() {
    let sample = Sample::new(&Detector::from_toml(manual_example()).unwrap(), Settings::default(), 150);
    sample.assert_finds(0.99, 0.002);
    sample.assert_unit_pulls(1.2);
}

#[test]
fn wires_alone_give_tracks_in_space() {
    let sample = Sample::new(&wire_chamber(), Settings::default(), 250);
    sample.assert_finds(0.99, 0.005);
    sample.assert_unit_pulls(1.0);
}

#[test]
fn a_collider_event_is_found_through_to_the_strips() {
    let sample = Sample::new(&built_in("trackml", |_| {}), Settings::default(), 1);
    sample.assert_finds(0.98, 0.005);
    let case = &sample.0[0];
    let true_hits: usize = case.particles.iter().map(|particle| particle.hits.len()).sum();
    assert!(case.raw.hit_count() > 110_000 && case.result.hit_ids.len() > true_hits * 97 / 100);
}

/// A pion that starts 20 to 150 mm from the beam.
fn displaced(number: u32) -> Launch {
    let (phi, r, eta) =
        (f64::from(number), 20.0 + f64::from(number * 37 % 130), f64::from(number % 21) / 10.0 - 1.0);
    let heading = phi + 0.1 * (f64::from(number % 9) - 4.0);
    let (vertex, momentum) =
        ([r * phi.cos(), r * phi.sin(), r * eta], [heading.cos(), heading.sin(), 1.2 * eta]);
    Launch {
        species: Species::PION,
        charge: f64::from(number % 2) * 2.0 - 1.0,
        vertex,
        momentum,
        parent_pdg: 310,
    }
}

#[test]
fn tracks_that_start_away_from_the_beam_are_found() {
    let detector = built_in("acts-generic", |gun| gun.noise = 0.5);
    let (raw, particles) = Simulator::new(&detector, 1).event_of(0, &Vec::from_iter((0..200).map(displaced)));
    let result = reconstruct(&detector, Settings::default(), std::slice::from_ref(&raw)).remove(0);
    Sample(vec![Case::new(raw, particles, result)], detector.findable_hits()).assert_finds(0.98, 0.01);
}

#[test]
fn heavy_noise_hides_few_tracks_from_the_beam_or_away_from_it() {
    let detector = built_in("acts-generic", |gun| gun.noise = 3.0);
    Sample::new(&detector, Settings::default(), 2).assert_finds(0.995, 0.003);
    let (raw, particles) = Simulator::new(&detector, 2).event_of(0, &Vec::from_iter((0..300).map(displaced)));
    let result = reconstruct(&detector, Settings::default(), std::slice::from_ref(&raw)).remove(0);
    Sample(vec![Case::new(raw, particles, result)], detector.findable_hits()).assert_finds(0.97, 0.01);
}

#[test]
fn a_collider_event_needs_no_passes_of_its_own() {
    let text = Detector::built_in_text("trackml").unwrap();
    let passes = text.find("[[finder.pass]]").unwrap()..text.find("[simulation]").unwrap();
    let detector = Detector::from_toml(&text.replace(&text[passes], "")).unwrap();
    Sample::new(&changed(&detector, |gun| gun.vertices = 100), Settings::default(), 1)
        .assert_finds(0.99, 0.005);
}

#[test]
fn two_tracks_may_share_a_hit() {
    let detector = built_in("cplear", |events| events.noise = 0.0);
    // Opposite charges whose circles cross at the second chamber.
    let launch = |charge: f64| {
        let phi = charge * (0.5 * 127.0 / (0.8 * RADIUS / 0.44)).asin();
        let momentum = [0.8 * phi.cos(), 0.8 * phi.sin(), 0.2 * charge];
        Launch { species: Species::PION, charge, vertex: [0.0; 3], momentum, parent_pdg: 0 }
    };
    let (both, _) = Simulator::new(&detector, 1).event_of(0, &[launch(1.0), launch(-1.0)]);
    let mut merged = RawEvent::default();
    merged.push_hit(100, 1, 0, [127.0, 0.0, 0.0]);
    for (hit, &point) in
        both.positions.as_chunks().0.iter().enumerate().filter(|(hit, _)| both.layers[*hit] != 1)
    {
        merged.push_hit(hit as u64, both.layers[hit], 0, point);
    }
    let result = reconstruct(&detector, Settings::default(), &[merged]).remove(0);
    assert_eq!(result.track_hits().filter(|hits| hits.contains(&100)).count(), 2);
}

#[test]
fn noise_alone_gives_next_to_no_tracks() {
    for (name, noise, events, most) in [("cplear", 2.0, 300, 1), ("acts-generic", 1.0, 1, 1)] {
        let detector = built_in(name, |events| events.noise = noise);
        let simulator = Simulator::new(&detector, 5);
        let noise = |id| {
            let (event, mut noise) = (simulator.event(id).0, RawEvent::default());
            for (hit, &point) in event.positions.as_chunks().0.iter().enumerate() {
                if !event.true_hits.contains(&(hit as u32)) {
                    noise.push_hit(hit as u64, event.layers[hit], event.modules[hit], point);
                }
            }
            noise
        };
        let results = reconstruct(&detector, Settings::default(), &Vec::from_iter((0..events).map(noise)));
        assert!(results.iter().map(|result| result.tracks.len()).sum::<usize>() <= most, "{name}");
    }
}

#[test]
fn passes_in_the_file_replace_the_usual_ones() {
    let text = format!("{}\n[[finder.pass]]\nmin_pt = 2\nseed_skips = false\n", manual_example());
    let detector = changed(&Detector::from_toml(&text).unwrap(), |gun| gun.pt = [0.1, 0.15]);
    assert!(
        Sample::new(&detector, Settings::default(), 10).0.iter().all(|case| case.result.tracks.is_empty())
    );
    Sample::new(&changed(&detector, |gun| gun.pt = [2.0, 5.0]), Settings::default(), 20)
        .assert_finds(0.97, 0.01);
}

#[test]
fn a_pass_may_ask_for_fewer_hits_than_the_finder() {
    let detector =
        five_barrels("[0.02, 0.05]", "[finder]\nmin_hits = 7\n[[finder.pass]]\nmin_hits = 4").unwrap();
    Sample::new(&detector, Settings::default(), 20).assert_finds(0.98, 0.01);
}
