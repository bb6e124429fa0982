//! The quick set. `cargo xtask simulate` runs the long one.

use oarlock_testkit::scenario::ALL;

#[test]
fn no_scenario_breaks_an_invariant() {
    for simulation in ALL {
        simulation.sweep(0..100).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

#[test]
fn a_seed_replays_exactly() {
    for simulation in ALL {
        let digests = [7, 7, 8].map(|seed| simulation.run(seed, false).unwrap_or_else(|failure| panic!("{failure}")));
        assert!(digests[0] == digests[1] && digests[0] != digests[2], "{}: {digests:?}", simulation.name);
    }
}
