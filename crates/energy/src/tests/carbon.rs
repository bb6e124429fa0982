use oarlock_core::gang::{PodGroup, START_AT_ANNOTATION, START_REASON_ANNOTATION};
use oarlock_core::{Record, SignedDuration};

use super::*;
use crate::carbon::Provider;
use crate::starts::{Starts, cleanest};

const HOUR: f64 = 3600.0;

fn provider(filter: &str) -> Provider {
    Provider {
        location: "DE".into(),
        filter: filter.into(),
        factor: 1.0 / 3.6e6,
        interval: SignedDuration::from_mins(1),
    }
}

#[test]
fn answers_of_both_providers_are_read() {
    let sdk = json!([{"time": "2026-01-01T01:00:00.1234567+00:00", "rating": 200}, {"time": "2026-01-01T00:00:00Z", "rating": 9}]);
    let cases = [
        ("carbonIntensity", json!({"zone": "DE", "carbonIntensity": 300}), Some(300.0)),
        ("a.1.b", json!({"a": [0, {"b": "250"}]}), Some(250.0)),
        ("rating", sdk, Some(200.0)),
        ("carbonIntensity", json!({"zone": "US", "carbonIntensity": 300}), None),
        ("carbonIntensity", json!({"carbonIntensity": null}), None),
        ("rating", Value::Null, None),
    ];
    for (filter, answer, expected) in cases {
        assert_eq!(provider(filter).latest(&answer).ok().map(|it| (it * 3.6e6).round()), expected, "{answer}");
    }
    let sdk = json!([{"forecastData": [{"timestamp": at(0.0), "value": 5}]}]);
    assert_eq!(provider("").forecast(&sdk), Ok(vec![(at(0.0), 5.0)]));
}

#[test]
fn old_grams_are_never_repriced_and_a_failing_provider_shows() {
    let mut site = Site::new(Kepler::New, Options { provider: Some(provider("g")), ..Options::default() });
    site.add(group::KIND, "g", &json!({}));
    site.pod("p", "a");
    site.scrape_as("p", &json!({}), &[(10.0, 3.6e6), (200.0, 7.2e6)]);
    for (answer, until) in [(json!({"g": 400}), 100.0), (json!({"g": 100}), 150.0), (Value::Null, 300.0)] {
        site.services.borrow_mut().carbon = answer;
        site.until(until);
    }
    assert_eq!(site.status("g")["totalCarbon"], "500.0000000000");
    assert_eq!(site.status("g")["conditions"][1]["reason"], "ProviderFailed");
}

#[test]
fn a_gang_starts_in_the_cleanest_window_or_at_once() {
    let hourly = [400, 300, 100, 200, 500]
        .iter()
        .zip(0..)
        .map(|(value, hour)| json!({"datetime": at(f64::from(hour) * HOUR), "carbonIntensity": value}));
    let forecast = Ok(json!({"zone": "DE", "forecast": Value::from_iter(hourly)}));
    let cases = [
        ("3h", "2h", &forecast, 2.0, "150 g/kWh, against 350 now, which saves 57%"),
        ("1h", "2h", &forecast, 1.0, "200 g/kWh"),
        ("90m", "1h", &forecast, 1.5, "200 g/kWh"),
        ("3h", "9h", &forecast, 0.0, "does not cover"),
        ("soon", "1h", &forecast, 0.0, r#"start-within is "soon""#),
        ("3h", "2h", &Err("403".to_owned()), 0.0, "no forecast: 403"),
    ];
    for (within, runtime, forecast, hours, reason) in cases {
        let (mut starts, forecast) = (EngineFixture::new(Starts::new(provider("")), at(0.0)), forecast.clone());
        starts.fetch = Box::new(move |_| forecast.clone());
        let annotations = json!({"oarlock.dev/start-within": within, "oarlock.dev/expected-runtime": runtime});
        let metadata =
            json!({"namespace": "ns", "name": "gang", "creationTimestamp": at(0.0), "annotations": annotations});
        starts.objects.store(named(PodGroup::KIND, "gang"), json!({"metadata": metadata}));
        starts.run_until(at(1.0));
        let annotations = &starts.objects.get(&named(PodGroup::KIND, "gang")).unwrap()["metadata"]["annotations"];
        assert_eq!(annotations[START_AT_ANNOTATION], json!(at(hours * HOUR)), "{within}");
        assert!(text(&annotations[START_REASON_ANNOTATION]).contains(reason), "{annotations}");
    }
}

/// The figures in docs/energy.md.
#[test]
fn a_replay_of_a_daily_curve_saves_what_the_docs_say() {
    let curve = |hour: f64| 350.0 + 150.0 * (std::f64::consts::TAU * (hour - 1.0) / 24.0).cos();
    let forecast: Vec<_> = (0..72).map(f64::from).map(|hour| (at(hour * HOUR), curve(hour))).collect();
    let saving = |allowance: f64| {
        let plan = |hour: f64| {
            cleanest(&forecast, at(hour * HOUR), at((hour + allowance) * HOUR), SignedDuration::from_hours(2))
        };
        let plans = (0..24).map(|hour| plan(hour.into()).unwrap());
        let (delayed, at_once) = plans.fold((0.0, 0.0), |sums, (_, best, at_once)| (sums.0 + best, sums.1 + at_once));
        (100.0 * (1.0 - delayed / at_once)).round()
    };
    assert_eq!([3.0, 6.0, 12.0, 24.0].map(saving), [10.0, 20.0, 35.0, 42.0]);
}
