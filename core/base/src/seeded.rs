//! Seeds for property tests.

use proptest::test_runner::{Config as ProptestConfig, RngSeed};

/// The same few cases every time, unless `ci/checks/fuzz` asks for others and for more.
pub fn seeded(cases: u32) -> ProptestConfig {
    let number = |name| std::env::var(name).map_or(1, |text| text.parse::<u32>().unwrap());
    ProptestConfig {
        cases: cases * number("FABCOLL_TEST_EFFORT"),
        rng_seed: RngSeed::Fixed(number("FABCOLL_TEST_SEED").into()),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
