//! Users' programs for the tests of whole jobs: `programs NAME KEY=VALUE...`.

mod farm;
mod guests;
mod histograms;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::str::FromStr;

struct Options(BTreeMap<String, String>);

impl Options {
    fn get<T: FromStr>(&self, key: &str) -> Option<T> {
        self.0.get(key).map(|value| value.parse().ok().expect("the option has its type"))
    }
}

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().collect();
    let pairs = words.iter().filter_map(|word| word.split_once('='));
    let options = Options(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
    spidercube::launch(|world| match &*words[1] {
        "farm" => farm::run(world, &options),
        "farm-histograms" => histograms::run(world, &options),
        _ => guests::run(world, &options),
    })
}
