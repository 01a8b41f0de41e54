//! Saves to one folder from several jobs, with mishaps, on a simulated disk.

use std::sync::{Arc, Mutex};

use rand::prelude::*;
use spidercube::{Record, Row};
use spidercube_disk_sim::{Job, Mishaps, ROOT, Simulation, for_each_seed};
use spidercube_files::{Claim, ColumnReader, Disk, Folder, Result};

use crate::manifest::{Manifest, Part, part_name};
use crate::save::{commit, prepare};
use crate::{Existing, part};

const PARTS: usize = 2;

#[derive(Row)]
struct Mark {
    save: u64,
}

fn folder(disk: Arc<dyn Disk>) -> Folder {
    Folder::new(disk, format!("{ROOT}/table"))
}

/// The steps of [`save`](crate::save), for a table whose rows all have the number of this save.
fn save(disk: Arc<dyn Disk>, save: u64, claimed: &Mutex<Vec<u64>>) -> Result<()> {
    let claim = Claim::take(&folder(disk), None)?;
    let (folder, mut parts) = (claim.folder(), Vec::new());
    let generation = prepare(folder, Existing::Replace)?;
    claimed.lock().unwrap().push(save);
    for file in (0..PARTS).map(|number| part_name(generation, number)) {
        let hash = part::write(folder, &file, &Mark::schema(), &[Record::of(&Mark { save })])?;
        parts.push(Part { file, rows: 1, xxh3: format!("{hash:016x}") });
    }
    commit(folder, &Manifest::new(Mark::schema().to_string(), parts), generation)
}

/// The number of the save that is there, which must be whole.
fn load(folder: &Folder) -> Option<u64> {
    let manifest = Manifest::parse(folder, &Manifest::read_text(folder).ok()?).unwrap();
    let marks = manifest.parts.iter().map(|part| {
        part::verify(folder, part, &Mark::schema()).unwrap();
        let file = ColumnReader::open(folder.disk(), &folder.path(&part.file)).unwrap();
        Record(file.whole(&file.place_of("save", spidercube::Scalar::U64).unwrap()).unwrap().into())
            .to::<Mark>()
            .save
    });
    let marks: Vec<u64> = marks.collect();
    assert_eq!(marks, [marks[0]; PARTS]);
    Some(marks[0])
}

#[test]
fn every_seed_leaves_the_last_good_save_or_a_later_one() {
    for_each_seed(150, |seed| {
        let (mut random, simulation) = (SmallRng::seed_from_u64(seed), Simulation::new(seed));
        let (claimed, succeeded) = (&Mutex::new(Vec::new()), &Mutex::new(Vec::new()));
        for round in 0..4 {
            let job = |number| -> Job<'_> {
                Box::new(move |disk| {
                    let has_succeeded = save(disk, number, claimed).is_ok();
                    succeeded.lock().unwrap().extend(has_succeeded.then_some(number));
                })
            };
            let mishaps = if round < 3 { Mishaps::random(&mut random, 100) } else { Mishaps::default() };
            simulation.run(mishaps, (0..random.random_range(1..3)).map(|own| job(2 * round + own)).collect());
            simulation.cut_power();
            let place = |save: u64| claimed.lock().unwrap().iter().position(|&own| own == save);
            let last_good = succeeded.lock().unwrap().iter().filter_map(|&save| place(save)).max();
            assert!(
                load(&folder(simulation.observer())).and_then(place) >= last_good,
                "a good save has been lost"
            );
        }
        assert!(succeeded.lock().unwrap().contains(&6), "a save with no mishaps fails");
    });
}
