//! A job that follows from a seed, and what its result files must hold.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rand::prelude::*;
use spidercube::{Layout, Ranks, Record, Row, Scalar, Schema, TableLayout, column};
use spidercube_disk_sim::ROOT;
use spidercube_files::{ColumnReader, Dataset, Disk, Source};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::identity::Input;
use crate::shape::Shape;
use crate::store::Stamp;
use crate::{Durable, Parts, Start};

const KEYS_AN_INPUT: u64 = 9;

#[derive(Row)]
struct Task {
    key: u64,
    version: u64,
}

#[derive(Debug, PartialEq, Row)]
struct Stored {
    key: u64,
    /// 0 for a stand-in.
    version: u64,
    size: u8,
    list: Vec<u16>,
}

/// Those whose numbers or places depend on the rows before them.
fn counted_datasets() -> [Dataset; 4] {
    [
        ("ends", Source::RunningSum(3)),
        ("rows", Source::RowNumbers(3)),
        ("indices", Source::Indices(2, 3)),
        ("keys", Source::Repeated(0, 3)),
    ]
    .map(|(name, source)| Dataset::new(name, "", source))
}

/// What they must hold.
fn counts(rows: &[Stored]) -> [Vec<u64>; 4] {
    let (mut ends, mut numbers, mut indices) = (vec![0], Vec::new(), Vec::new());
    for (number, row) in (0..).zip(rows) {
        indices.push(numbers.len() as u64 + u64::from(row.size));
        for &length in &row.list {
            ends.push(ends[ends.len() - 1] + u64::from(length));
            numbers.push(number);
        }
    }
    let keys = numbers.iter().map(|&number| rows[number as usize].key).collect();
    [ends, numbers, indices, keys]
}

#[derive(Row)]
struct Terms {
    weights: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// One file, of keys that count up, or of hashes of which a run may make only some.
    Farm,
    Hashes,
    /// Inputs with one file for all, or one for each.
    Inputs,
    PerInput,
}

#[derive(Debug)]
pub(super) struct Model {
    pub kind: Kind,
    pub fan_in: usize,
    pub has_stand_ins: bool,
    has_sums: bool,
    keeps_all: bool,
    /// Whether its files also have the datasets of [`counted_datasets`].
    has_counts: bool,
    seed: u64,
}

/// What one run is asked for.
#[derive(Clone, Debug)]
pub(super) struct Request {
    /// Another one is another job.
    pub version: u64,
    pub start: Start,
    pub inputs: u64,
    pub keys: BTreeSet<u64>,
    pub ranks: u32,
    pub has_bad_tasks: bool,
    /// The chance of being told to stop, at each step.
    pub stops: f64,
}

impl Model {
    pub fn new(random: &mut SmallRng) -> Self {
        Self {
            kind: [Kind::Farm, Kind::Hashes, Kind::Inputs, Kind::PerInput][random.random_range(0..4)],
            fan_in: random.random_range(2..5),
            has_stand_ins: random.random(),
            has_sums: random.random(),
            keeps_all: random.random(),
            has_counts: random.random_bool(0.3),
            seed: random.random(),
        }
    }

    fn hash(&self, number: u64) -> u64 {
        xxh3_64_with_seed(&number.to_le_bytes(), self.seed)
    }

    pub fn keys(&self, inputs: u64) -> BTreeSet<u64> {
        (0..inputs * KEYS_AN_INPUT)
            .map(|key| if self.kind == Kind::Hashes { self.hash(key) } else { key })
            .collect()
    }

    pub fn is_bad(&self, key: u64) -> bool {
        self.hash(key).is_multiple_of(11)
    }

    /// A job that knows how many keys it has looks at none once all are done, nor at those of a finished file.
    pub fn may_lack_digest(&self, key: u64) -> bool {
        matches!(self.kind, Kind::Inputs | Kind::PerInput) || self.has_stand_ins && self.is_bad(key)
    }

    pub fn output(&self) -> PathBuf {
        Path::new(ROOT).join(if self.kind == Kind::PerInput { "" } else { "out.h5" })
    }

    pub fn inputs(&self, request: &Request) -> Vec<Input> {
        let count = if matches!(self.kind, Kind::Inputs | Kind::PerInput) { request.inputs } else { 0 };
        (0..count).map(|input| Input::of(&Path::new(ROOT).join(format!("input {input}")))).collect()
    }

    pub fn options(&self, request: &Request) -> (Durable, Shape) {
        let parts = match self.kind {
            Kind::Farm | Kind::Hashes => Parts::One,
            Kind::Inputs => Parts::OneOf(request.inputs * KEYS_AN_INPUT),
            Kind::PerInput => Parts::PerInput(
                (0..request.inputs).map(|input| (format!("{input}.h5").into(), KEYS_AN_INPUT)).collect(),
            ),
        };
        let options =
            Durable::new(self.output()).start(request.start).parts(parts).setting("version", request.version);
        let datasets = [Dataset::for_each_column(&Stored::schema()), counted_datasets().into()].concat();
        let options = if self.has_counts { options.datasets(datasets) } else { options };
        let mut options = if self.keeps_all { options } else { options.keep(column("size").lt(3)) };
        let mut columns = Stored::schema();
        columns.0.extend(self.has_sums.then(|| "weights: f64[2]".parse().unwrap()));
        let results =
            TableLayout::new(["all"], ["all"]).with_columns(columns).sums(self.has_sums.then_some("weights"));
        let layout = Layout::new()
            .role("all", Ranks::All)
            .table("tasks", TableLayout::new(["all"], ["all"]).with_columns(Task::schema()))
            .table("results", results);
        let assignment = layout.assign(&vec![0; request.ranks as usize]).unwrap();
        let shape = options.shape(&layout, &assignment, ["tasks", "results"], "key").unwrap();
        (options, shape)
    }

    pub fn task(&self, key: u64, version: u64) -> Record {
        Record::of(&Task { key, version })
    }

    fn stored(&self, key: u64, version: u64) -> Stored {
        let hash = self.hash(key ^ version);
        Stored {
            key,
            version,
            size: (self.hash(key) % 4) as u8,
            list: vec![hash as u16; (hash % 40) as usize],
        }
    }

    /// Integers, so that plain addition is exact.
    fn terms(&self, key: u64, version: u64) -> [f64; 2] {
        [1.0, (self.hash(key ^ version) >> 24) as f64]
    }

    pub fn result(&self, key: u64, version: u64) -> Record {
        let mut row = Record::of(&self.stored(key, version)).0.to_vec();
        if self.has_sums {
            Terms { weights: self.terms(key, version).into() }.encode(&mut row);
        }
        Record(row.into())
    }

    pub fn stand_in(&self, key: u64) -> Record {
        self.result(key, 0)
    }

    /// Each result file that a job of so many inputs has, with the keys that may be in it.
    pub fn files(&self, inputs: u64) -> Vec<(PathBuf, BTreeSet<u64>)> {
        let of_input =
            |input| (self.output().join(format!("{input}.h5")), &self.keys(input + 1) - &self.keys(input));
        if self.kind == Kind::PerInput {
            (0..inputs).map(of_input).collect()
        } else {
            vec![(self.output(), self.keys(inputs))]
        }
    }

    /// Asserts that a file, if it exists, is a whole result of one version. Gives that, and the keys
    /// that have results of their own.
    pub fn check(&self, disk: &dyn Disk, path: &Path) -> Option<(u64, BTreeSet<u64>)> {
        disk.exists(path).unwrap().then_some(())?;
        let (stamp, file) = (
            Stamp::read(disk, path).unwrap().expect("it has a stamp"),
            ColumnReader::open(disk, path).unwrap(),
        );
        assert!(file.is_intact().unwrap(), "{} is damaged", path.display());
        let version: u64 = stamp.identity.settings["version"].parse().unwrap();
        let words = |place: &std::ops::Range<u64>| {
            Vec::from_iter(file.whole(place).unwrap().as_chunks().0.iter().copied().map(u64::from_le_bytes))
        };
        let listed = words(&file.annexes().unwrap().unwrap()[0]);
        let keys = if listed.is_empty() {
            stamp.keys.iter().flat_map(|&[first, last]| first..=last).collect()
        } else {
            listed
        };
        assert!(
            keys.is_sorted_by(|one, other| one < other) && keys.len() as u64 == stamp.totals.keys,
            "it has the keys {keys:?}"
        );
        let set_aside = BTreeSet::<u64>::from_iter(
            file.attribute("set_aside").unwrap().split_whitespace().map(|key| key.parse().unwrap()),
        );
        let own = BTreeSet::from_iter(keys.iter().copied().filter(|key| !set_aside.contains(key)));

        let schema: Schema = Stored::schema();
        let (blocks, mut rows) =
            (file.rows(&schema, &Dataset::for_each_column(&schema)).unwrap(), Vec::<Stored>::new());
        while (rows.len() as u64) < blocks.rows() {
            rows.extend(
                blocks
                    .read(rows.len() as u64..blocks.rows())
                    .unwrap()
                    .into_iter()
                    .map(|row| Record(row).to::<Stored>()),
            );
        }
        for (Dataset { name, source, .. }, expected) in
            counted_datasets().iter().zip(counts(&rows)).filter(|_| self.has_counts)
        {
            let scalar = if matches!(source, Source::Repeated(..)) { Scalar::U64 } else { Scalar::I64 };
            assert!(
                words(&file.place_of(name, scalar).unwrap()) == expected,
                "{} has wrong {name}",
                path.display()
            );
        }
        let expected = keys.iter().map(|key| self.stored(*key, if own.contains(key) { version } else { 0 }));
        assert!(
            expected.filter(|row| self.keeps_all || row.size < 3).eq(rows),
            "{} has wrong rows",
            path.display()
        );
        if self.has_sums {
            let expected = [0, 1]
                .map(|at| own.iter().fold(0.0, |sum, &key| sum + self.terms(key, version)[at]).to_bits());
            assert!(
                words(&file.place_of("weights", Scalar::F64).unwrap()) == expected,
                "{} has wrong sums",
                path.display()
            );
        }
        Some((version, own))
    }
}
