//! The examples under a real launcher.

use spidercube_tests::{Run, checkout, on_ranks};

#[test]
fn the_farm_counts_the_primes_below_a_million() {
    for ranks in [0, 5] {
        let farm =
            on_ranks(ranks, env!("CARGO_BIN_EXE_farm")).arg(checkout().join("apps/examples/farm.toml")).run();
        assert_eq!(farm.ok().stdout, "78498 primes\n");
    }
}
