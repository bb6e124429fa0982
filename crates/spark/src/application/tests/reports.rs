use std::collections::BTreeSet;

use oarlock_core::cache::Cache;
use oarlock_core::view::{Claims, Outcomes};

use super::*;

#[test]
fn five_thousand_executors_keep_the_status_small() {
    let mut story = Story::running(json!({}));
    (1..=5000).for_each(|id| story.add_executor(id, json!({"phase": "Running"})));
    story.pass_to(1);
    assert_eq!(story.status()["executorState"].as_object().unwrap().len(), 1000);
    assert!(story.status().to_string().len() < 50_000);
    assert!(story.plans.iter().all(|plan| plan.events.len() < 50));
}

#[test]
fn an_executor_that_vanishes_shares_its_drivers_fate() {
    for (code, fate) in [(0, "COMPLETED"), (1, "FAILED")] {
        let mut story = Story::running(json!({}));
        story.add_executor(1, json!({"phase": "Running"}));
        story.add_executor(2, exited(labels::EXECUTOR_CONTAINER, 137, "OOMKilled", 0, 1));
        story.pass_to(1).delete("pi-0123456789abcdef-exec-1");
        let states = |story: &Story| story.status()["executorState"].as_object().unwrap().values().cloned().collect();
        assert_eq!(Value::Array(states(&story)), json!(["UNKNOWN", "FAILED"]));
        assert_eq!(Value::Array(states(story.driver_exits(code, "", 0, 2))), json!([fate, "FAILED"]));
    }
}

#[test]
fn a_run_is_told_in_kubeflows_events() {
    let mut story = Story::running(json!({}));
    story.driver_exits(0, "Completed", 0, 1);
    let reasons: Vec<_> = story.plans.iter().flat_map(|plan| &plan.events).map(|event| event.reason).collect();
    let expected =
        ["SparkApplicationSubmitted", "SparkDriverRunning", "SparkDriverCompleted", "SparkApplicationCompleted"];
    assert_eq!(reasons, expected);
}

/// Argo CD's health check indexes it without a test.
#[test]
fn every_status_has_an_application_state() {
    for spec in [json!({}), json!({"suspend": true}), json!({"driver": {"memory": "lots"}})] {
        let story = Story::submitted(spec);
        let statuses: Vec<_> = story.plans.iter().filter_map(Plan::status).collect();
        assert!(!statuses.is_empty() && statuses.iter().all(|status| status["applicationState"].is_object()));
    }
}

#[test]
fn kubeflows_fifteen_metrics_exist_by_name() {
    let mut samples = Vec::new();
    for code in [0, 1] {
        let mut story = Story::running(json!({}));
        story.driver_exits(code, "", 0, 90);
        samples.extend(story.plans.into_iter().flat_map(|plan| plan.samples));
    }
    let (cache, outcomes, claims) = (Cache::new(&[]), Outcomes::default(), Claims::new());
    let subject = Object::decode(&application("pi", &json!({}))).unwrap();
    samples.extend(MetricNaming::default().gauges(&subject, &View::new(at(0), &cache, &outcomes, &claims)));

    let names: BTreeSet<_> = samples.iter().map(|sample| sample.name.trim_start_matches("spark_")).collect();
    let expected = "application_count application_failed_submission_count application_failure_count \
        application_failure_execution_time_seconds application_running_count application_start_latency_seconds \
        application_start_latency_seconds_histogram application_submit_count application_submit_latency_seconds \
        application_submit_latency_seconds_histogram application_success_count \
        application_success_execution_time_seconds executor_failure_count executor_running_count executor_success_count";
    assert_eq!(Vec::from_iter(names).join(" "), expected);

    let sum = |name: &str| samples.iter().filter(|it| it.name == name).map(|it| it.value).sum::<f64>();
    let counted = ["count", "submit_count", "success_count", "failure_count", "success_execution_time_seconds"];
    assert_eq!(counted.map(|name| sum(&format!("spark_application_{name}"))), [2.0, 2.0, 1.0, 1.0, 90.0]);
    assert!(samples.iter().all(|sample| sample.labels == [("app_type".to_owned(), "Unknown".to_owned())]));
}
