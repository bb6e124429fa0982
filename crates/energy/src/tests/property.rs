use fastrand::Rng;
use oarlock_core::engine::Settled;

use super::*;

/// Ten minutes of pods that come, reset and go, while Prometheus, the API server and the operator fail.
fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let mut site = Site::with_group(if rng.bool() { Kepler::Old } else { Kepler::New });
    site.until(20.0);
    // Each name's pod: its uid, whether it matches, and its counter.
    let mut slots: [Option<(String, bool, f64)>; 4] = Default::default();
    let (mut truth, mut shown) = (0.0, 0.0);
    for tick in 1..=20 {
        let now = f64::from(tick) * 30.0;
        site.until(now);
        for (index, slot) in slots.iter_mut().enumerate() {
            if slot.is_some() && rng.u8(..4) == 0 {
                site.delete(&format!("p{index}"));
                *slot = None;
            }
            if slot.is_none() && rng.bool() {
                let (uid, matches) = (format!("p{index}#{tick}"), rng.u8(..4) > 0);
                site.pod(&uid, if matches { "a" } else { "b" });
                *slot = Some((uid, matches, 0.0));
            }
            let Some((uid, matches, counter)) = slot else { continue };
            let used = f64::from(rng.u32(1..1000));
            *counter = if used < *counter && rng.u8(..5) == 0 { used } else { *counter + used };
            truth += if *matches { used } else { 0.0 };
            site.scrape(uid, now + 10.0, &[*counter]);
        }
        site.services.borrow_mut().fault = (rng.u8(..3) == 0).then(|| Err("down".to_owned()));
        // A restart forgets pods that were never stored, so only one of the two happens in a run.
        if seed.is_multiple_of(2) {
            let fails = rng.u8(..3) == 0;
            site.meter.intercept =
                Box::new(move |_| fails.then(|| Settled::Failed { why: "500".into(), is_in_doubt: false }));
        } else if rng.u8(..3) == 0 {
            site.down_until(now + f64::from(rng.u8(..15)));
        }
        let total = site.joules().unwrap_or(0.0);
        assert!((shown..=truth).contains(&total), "seed {seed}: {total} after {shown}, of {truth}");
        shown = total;
    }
    site.services.borrow_mut().fault = None;
    site.meter.intercept = Box::new(|_| None);
    site.until(1000.0);
    assert_eq!(site.joules().unwrap_or(0.0), truth, "seed {seed}");
}

#[test]
fn random_lives_and_faults_end_with_the_true_total() {
    (0..200).for_each(run);
}
