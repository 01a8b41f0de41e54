//! Several writers share the merge of one result file.

use std::os::unix::fs::MetadataExt;

use crate::support::{Place, open};

/// It has work for three writers.
const FARM: &str = "farm out=out.h5 padding=9001 writers=all";

/// Asserts that the farm of squares, with that padding, has left so many results.
pub fn assert_padded(place: &Place, name: &str, tasks: u64) {
    let file = open(&place.path(name));
    let numbers = |dataset| file.dataset(dataset).unwrap().read_raw::<u64>().unwrap();
    assert_eq!(numbers("square"), Vec::from_iter((0..tasks).map(|key| key * key)));
    assert_eq!(numbers("padding/offsets"), Vec::from_iter((0..=tasks).map(|key| 9001 * key)));
    let padding: Vec<u8> = file.dataset("padding/values").unwrap().read_raw().unwrap();
    assert!(padding.chunks(9001).enumerate().all(|(key, row)| row == [key as u8; 9001]));
}

#[test]
fn other_writers_go_on_with_a_merge_and_grow_its_result() {
    let (place, line) = (Place::new(), format!("{FARM} tasks=3000"));
    // The log takes the output's name, so the merged file stays in the work folder.
    place.run(3, &format!("{line} log=out.h5")).fails(2, &["another program has made"]);
    std::fs::remove_file(place.path("out.h5")).unwrap();
    let mut bookmarks = place.list("out.h5.work", ".bookmark");
    bookmarks.sort();
    assert_eq!(bookmarks.len(), 3);
    let merging = place.path("out.h5.work/0.merging");
    let (by_three, file) =
        (std::fs::read(&merging).unwrap(), std::fs::File::options().write(true).open(&merging).unwrap());

    // As if the second writer had been killed before it got to the middle of the file.
    std::fs::remove_file(place.path(&format!("out.h5.work/{}", bookmarks[1]))).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, &[0; 1 << 20], 13_000_000).unwrap();
    assert!(!place.run(2, &line).ok().stderr.contains("damaged"));
    assert_eq!(place.path("out.h5").metadata().unwrap().ino(), file.metadata().unwrap().ino());
    assert!(std::fs::read(place.path("out.h5")).unwrap() == by_three);
    assert_padded(&place, "out.h5", 3000);

    assert!(!place.run(3, &format!("{FARM} tasks=3100")).ok().stderr.contains("damaged"));
    assert_padded(&place, "out.h5", 3100);
    assert_eq!(place.list("", ".work"), [""; 0]);
}
