//! `import csv`.

use spidercube_tracking::{Detector, Simulator};

use crate::support::{Datasets, Place};

const HEADER: &str = "event,x,y,z,layer,hit_id,particle";

/// The rows of three simulated events, with lengths in this many mm.
fn rows(unit: f64) -> Vec<String> {
    let (simulator, mut rows) = (Simulator::new(&Detector::built_in("cplear").unwrap(), 1), Vec::new());
    for (event, particles) in (0..3).map(|id| simulator.event(id)) {
        for (hit, point) in event.positions.as_chunks::<3>().0.iter().enumerate() {
            // Multiples of 10/64 mm are exact in mm and in cm.
            let [x, y, z] = point.map(|mm| (mm * 6.4).round() / 64.0 * (10.0 / unit));
            let owner = particles.iter().find(|particle| particle.hits.contains(&(hit as u32)));
            let (layer, particle) = (event.layers[hit], owner.map_or(0, |particle| particle.id));
            rows.push(format!("{},{x},{y},{z},{layer},{hit},{particle}", event.id));
        }
    }
    rows
}

fn file(header: &str, rows: &[String]) -> String {
    format!("{header}\n{}\n", rows.join("\n"))
}

fn import(place: &Place, content: impl AsRef<[u8]>, options: &str) -> spidercube_tests::Ended {
    place.write("hits.csv", content);
    place.run(0, &format!("import csv hits.csv --detector cplear -o raw.h5 --force {options}"))
}

fn clean(place: &Place) -> Datasets {
    import(place, file(HEADER, &rows(1.0)), "").ok();
    place.datasets("raw.h5")
}

#[test]
fn a_list_of_hits_gives_the_tracks_of_its_particles() {
    let (place, rows) = (Place::new(), rows(1.0));
    let raw = clean(&place);
    let column =
        |place: usize| rows.iter().map(move |row| row.split(',').nth(place).unwrap().parse::<f64>().unwrap());
    for (column_number, name) in [(1, "x"), (2, "y"), (3, "z"), (4, "layer"), (5, "id")] {
        assert!(column(column_number).eq(place.floats("raw.h5", &format!("hits/{name}"))), "{name}");
    }
    assert_eq!(raw["/particle_hits/hit"].len(), column(6).filter(|&particle| particle > 0.0).count());
    let tracks = ["", "--true-hits"].map(|options| place.reference(options)["/events/track_offsets"].clone());
    assert!(tracks[0] == tracks[1] && tracks[0][3] >= 6, "{tracks:?}");
}

#[test]
fn files_as_people_save_them_give_the_same() {
    let (place, mm) = (Place::new(), rows(1.0));
    let (expected, text) = (clean(&place), file(HEADER, &mm));
    let reversed = |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",") + ",note\n";
    let mut late_first = mm.clone();
    late_first.sort_by_key(|row| std::cmp::Reverse(row.as_bytes()[0]));
    let variants = [
        (text.replace(',', ";").replace('.', ","), ""),
        (text.replace(',', "\t"), ""),
        (text.replace(',', "   "), ""),
        (format!("\u{feff}{}", text.replace('\n', "\r\n")), ""),
        (format!("Hits of run 7\n\n{}", text.replace("\n1,", "\n\n,,,,,,\n1,")), ""),
        (text.to_uppercase().lines().map(reversed).collect(), ""),
        (file(HEADER, &late_first), ""),
        (text.replace("event,x", "trigger,pos_x"), "--column event=trigger,x=pos_x"),
        (text.replace("layer", "chamber"), ""),
        (file(HEADER, &rows(10.0)), "--unit cm"),
        (file(&HEADER.replace("x,y,z", "x (cm),y [cm],z_cm"), &rows(10.0)), ""),
    ];
    for (content, options) in variants {
        import(&place, &content, options).ok();
        assert!(place.datasets("raw.h5") == expected, "{content}");
    }
    place.write("plain.csv", &text);
    let gzipped =
        spidercube_tests::command("gzip").arg("-c").arg(place.path("plain.csv")).output().unwrap().stdout;
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [gzipped, utf16] {
        import(&place, content, "").ok();
        place.assert_holds("raw.h5", &expected);
    }
}

#[test]
fn ignored_columns_are_listed() {
    let (place, mm) = (Place::new(), rows(1.0));
    let notes = |options| import(&place, file("event,x,y,z,chamber,hit_id,mc", &mm), options).ok().stderr;
    assert!(notes("").contains("ignored the columns chamber, mc;"));
    assert!(!notes("--column layer=chamber,particle=mc").contains("ignored"));
}

#[test]
fn a_faulty_file_is_refused_with_its_line_and_cause() {
    let (place, mm) = (Place::new(), rows(1.0));
    let with_row = |row: &str| file(HEADER, &[&mm[..2], &[row.to_owned()], &mm[2..]].concat());
    let faults = [
        (String::new(), "empty"),
        (
            file("event,x,y,height", &mm),
            "line 1: the header lacks the columns z; it has event, x, y, height; --column",
        ),
        (file(HEADER, &rows(10.0)), "in cm: give --unit cm"),
        (file(&HEADER.replace("x,", "x (cm),"), &rows(10.0)), "in cm: give --unit cm"),
        (
            file(&HEADER.replace("x,y,z", "x (m),y (m),z (mm)"), &mm),
            "in mm: correct the unit of 'x (m)', 'y (m)' in the header\n",
        ),
        (
            file(&HEADER.replace("x,", "x (m),"), &rows(10.0)),
            "in cm: correct the unit of 'x (m)' in the header, and give --unit cm",
        ),
        (with_row("0,95,abc,0,0,99,1"), "line 4: y is 'abc'"),
        (with_row("\n0,95,abc,0,0,99,1").replace('\n', "\r\n"), "line 5: y is 'abc'"),
        (with_row("0,95,abc,0,0,99,1").replace('\n', "\r"), "line 4: y is 'abc'"),
        (format!("{HEADER}\n\n0,95,abc,0,0,99,1"), "line 3: y is 'abc'"),
        (with_row("0,95,nan,0,0,99,1"), "line 4: y is 'nan'"),
        (with_row("0,95,0,,0,99,1"), "line 4: z has no value"),
        (with_row("0,95,0,5,0,0,99,1"), "line 4: the row has 8 values"),
        (with_row("0.5,95,0,0,0,99,1"), "line 4: event is '0.5'"),
        (with_row("0,95,0,0,0,1,1"), "line 4: event 0 has the hit id 1 on line 3 too"),
        (with_row("0,180,0,0,0,99,1"), "line 4: the hit at r = 180.00 mm"),
    ];
    for (content, cause) in faults {
        import(&place, content, "").fails(2, &["hits.csv", cause]);
        assert_eq!(place.list("", ""), ["hits.csv"]);
    }
    let skipped = import(&place, with_row("0,180,0,0,0,99,1"), "--skip-unplaced").ok();
    assert!(skipped.stderr.contains(&format!("1 of {} hits do not", mm.len() + 1)), "{}", skipped.stderr);
    place.run(0, "import csv hits.csv --detector cplear -o hits.csv --force").fails(2, &["also an input"]);
}

#[test]
fn a_particles_momentum_vertex_and_charge_are_imported() {
    let place = Place::new();
    // Two hits of a particle, the outer first, between two of noise.
    let truth = |headings: &str, [outer, inner]: [&str; 2], expected: [Option<f64>; 3], note: &str| {
        let rows = [
            "0,0,95,0,0,1,1,1,1,1,1,1".to_owned(),
            format!("0,127,0,0,5,{outer}"),
            format!("0,95,0,0,5,{inner}"),
            "0,0,127,0,0,2,2,2,2,2,2,2".to_owned(),
        ];
        let ended = import(&place, file(&format!("event,x,y,z,particle,{headings}"), &rows), "").ok();
        let read =
            |name| Some(place.floats("raw.h5", &format!("particles/{name}"))[0]).filter(|x| !x.is_nan());
        assert_eq!(["py", "vz", "charge"].map(read), expected, "{outer} {inner}");
        assert!(ended.stderr.contains(note), "{}", ended.stderr);
    };
    let (plain, own) = ("px,py,pz,vx,vy,vz,charge", "1,500,3,4,5,6,-1");
    truth(plain, [own, own], [Some(500.0), Some(6.0), Some(-1.0)], "noise");
    truth(
        "px_MeV,py [MeV/c],pz,vx,vy,vz (cm),q",
        [own, ",,,,,,"],
        [Some(0.5), Some(60.0), Some(-1.0)],
        "noise",
    );
    truth(plain, [own, "1,2,3,4,5,6,-1"], [Some(2.0), None, Some(-1.0)], "line 4: the momentum differs");
    truth(plain, [own, "1,500,3,4,5,7,80"], [Some(500.0), None, None], "line 4: the charge differs");
    truth("px,py,e,vx,vy,vz,charge", [own, own], [None, Some(6.0), Some(-1.0)], "px, py and pz were ignored");
    let in_joules = "event,x,y,z,particle,px (J),py,pz\n0,95,0,0,1,1,1,1\n";
    import(&place, in_joules, "").fails(2, &["'px (J)' is not GeV or MeV"]);
}

#[test]
fn a_particles_kind_and_its_parents_are_imported() {
    let place = Place::new();
    let rows = |code: &str| {
        let hits =
            ["0,95,0,0,1,-211,310", "0,127,0,0,1,,", "0,0,95,0,-1,,", &format!("0,0,127,0,2,{code},0")];
        file("event,x,y,z,particle,PDG,parent_pdg", &hits.map(str::to_owned))
    };
    assert_eq!(import(&place, rows("1000020040.0"), "").ok().stderr, "");
    assert_eq!(place.floats("raw.h5", "particles/pdg"), [-211.0, 1000020040.0]);
    assert_eq!(place.floats("raw.h5", "particles/parent_pdg"), [310.0, 0.0]);
    for code in ["pi+", "2.5", "3e9"] {
        import(&place, rows(code), "").fails(2, &[&format!("line 5: PDG is '{code}', which is no PDG code")]);
    }
    let ended = import(&place, rows("13").replace("1,,", "1,13,310"), "").ok();
    assert!(ended.stderr.contains("line 3: the pdg differs"), "{}", ended.stderr);
}

#[test]
fn a_stray_quotation_mark_swallows_no_row() {
    let (place, mm) = (Place::new(), rows(1.0));
    let (expected, last) = (clean(&place), mm.len() - 1);
    // Notes on some rows, in a column before the first, before the last or after it.
    let noted = |notes: &[(usize, &str)], column: usize| {
        let with = |line: &str, note: &str| {
            let mut values = Vec::from_iter(line.split(','));
            values.insert(column, note);
            values.join(",")
        };
        let note = |row| notes.iter().find(|note| note.0 == row).map_or("fine", |note| note.1);
        file(&with(HEADER, "note"), &Vec::from_iter(mm.iter().zip(0..).map(|(row, at)| with(row, note(at)))))
    };
    for column in [0, 6, 7] {
        for note in ["5\" wide", "\"a, \"\"b\"\"\"", "\"of run 7,\nas it was\""] {
            import(&place, noted(&[(3, note)], column), "").ok();
            place.assert_holds("raw.h5", &expected);
        }
        for notes in [&[(3, "\"odd")][..], &[(3, "\""), (4, "\"")], &[(3, "\"odd"), (9, "\"even")]] {
            for newline in ["\n", "\r\n", "\r"] {
                let content = noted(notes, column).replace('\n', newline);
                import(&place, content, "").fails(2, &["line 5: a quotation mark"]);
            }
        }
    }
    import(&place, noted(&[(last, "\"odd")], 6), "").fails(2, &[&format!("line {}: a quotation", last + 2)]);
}

#[test]
fn a_line_has_a_limit() {
    let (place, start) = (Place::new(), "0,95,0,0,");
    let line_of =
        |bytes: usize| format!("event,x,y,z,note\n{start}{}\n1,95,0,0,\n", "a".repeat(bytes - start.len()));
    import(&place, line_of(1 << 20), "").ok();
    assert_eq!(place.floats("raw.h5", "events/id"), [0.0, 1.0]);
    for bytes in [(1 << 20) + 10, 1 << 22] {
        import(&place, line_of(bytes), "").fails(2, &["line 2: a line may have at most 1 MiB"]);
    }
}
