//! The metrics of Kubeflow's operator, by name.

use std::collections::BTreeSet;

use oarlock_core::metric::{Sample, Shape};
use oarlock_core::pod::Phase;
use oarlock_core::{Meta, Object, Timestamp, View};

use super::pass::{has_role, labelled_pods};
use super::record::SparkApplication;
use super::report::entered;
use super::status::{ExecutorState, State, Status};

const SUBMIT_BUCKETS: &[f64] = &[0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];
const START_BUCKETS: &[f64] = &[30.0, 60.0, 90.0, 120.0, 150.0, 180.0, 210.0, 240.0, 270.0, 300.0];

/// As upstream's `--metrics-prefix` and `--metrics-labels`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetricNaming {
    prefix: String,
    /// Each takes its value from the application's label of that name.
    labels: BTreeSet<String>,
}

impl Default for MetricNaming {
    fn default() -> Self {
        Self::new("", &["app_type".to_owned()])
    }
}

fn as_metric_name(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

impl MetricNaming {
    /// Characters that Prometheus does not allow become `_`, and labels that it can't have at all are left out.
    pub fn new(prefix: &str, labels: &[String]) -> Self {
        let is_usable = |label: &String| label.starts_with(char::is_alphabetic) && label != "le";
        Self {
            prefix: as_metric_name(prefix),
            labels: labels.iter().map(|label| as_metric_name(label)).filter(is_usable).collect(),
        }
    }

    fn sample(&self, application: &Meta, name: &str, help: &'static str, shape: Shape, value: f64) -> Sample {
        let sample = Sample::new(format!("{}{name}", self.prefix), help, shape, value);
        self.labels.iter().fold(sample, |sample, label| {
            let own =
                application.labels.iter().find(|(key, _)| as_metric_name(key) == *label).map(|(_, value)| &**value);
            let value = own.or((label == "namespace").then_some(&application.key.namespace)).unwrap_or("Unknown");
            sample.label(label, value)
        })
    }

    pub(super) fn gauges(&self, application: &Object<SparkApplication>, view: &View) -> Vec<Sample> {
        let is_running = application.record.status.state() == Some(State::Running);
        let pods = labelled_pods(&application.meta, view);
        let executors = pods.filter(|pod| has_role(pod, "executor") && pod.record.phase == Phase::Running).count();
        let gauge = |name, help, count: usize| self.sample(&application.meta, name, help, Shape::Gauge, count as f64);
        vec![
            gauge("spark_application_running_count", "Applications whose driver is running.", is_running.into()),
            gauge("spark_executor_running_count", "Executors that are running.", executors),
        ]
    }

    /// What a change of status adds to the counters and distributions.
    pub(super) fn changes(&self, application: &Meta, old: &Status, new: &Status, now: Timestamp) -> Vec<Sample> {
        let state = entered(old, new);
        let is_new = old.state().is_none() && old.spec_fingerprint.is_empty();
        let is_submitted = state == Some(State::Submitted) && old.submission_id != new.submission_id;
        let ended_as = |wanted: ExecutorState| {
            let ended = new.executor_state.iter().filter(|(_, state)| **state == wanted);
            ended.filter(|(name, _)| old.executor_state.get(*name) != Some(&wanted)).count()
        };
        // Zeros too, so that a series exists before its first step, which `increase()` would otherwise miss.
        let counts = [
            ("spark_application_count", "New applications.", is_new.into()),
            ("spark_application_submit_count", "Submissions that created a driver.", is_submitted.into()),
            (
                "spark_application_failed_submission_count",
                "Submissions that failed.",
                (state == Some(State::SubmissionFailed)).into(),
            ),
            (
                "spark_application_success_count",
                "Applications that completed.",
                (state == Some(State::Completed)).into(),
            ),
            ("spark_application_failure_count", "Applications that failed.", (state == Some(State::Failed)).into()),
            ("spark_executor_success_count", "Executors that completed.", ended_as(ExecutorState::Completed)),
            ("spark_executor_failure_count", "Executors that failed.", ended_as(ExecutorState::Failed)),
        ];
        let wanted = counts.into_iter().filter(|(.., count)| is_new || *count > 0);
        let mut samples: Vec<_> = wanted
            .map(|(name, help, count)| self.sample(application, name, help, Shape::Counter, count as f64))
            .collect();

        let (name, help, since, buckets) = match state {
            Some(State::Submitted) if is_submitted && new.submission_attempts == 1 => (
                "submit_latency",
                "From creation to the first submission.",
                Some(application.created),
                Some(SUBMIT_BUCKETS),
            ),
            Some(State::Running) if new.execution_attempts == 1 => (
                "start_latency",
                "From creation until the first driver runs.",
                Some(application.created),
                Some(START_BUCKETS),
            ),
            Some(State::Completed) => (
                "success_execution_time",
                "From the last submission to completion.",
                new.last_submission_attempt_time,
                None,
            ),
            Some(State::Failed) => (
                "failure_execution_time",
                "From the last submission to failure.",
                new.last_submission_attempt_time,
                None,
            ),
            _ => return samples,
        };
        if let Some(seconds) = since.map(|since| now.duration_since(since).as_secs_f64().max(0.0)) {
            let name = format!("spark_application_{name}_seconds");
            samples.push(self.sample(application, &name, help, Shape::Summary, seconds));
            let histogram = |buckets| {
                self.sample(application, &format!("{name}_histogram"), help, Shape::Histogram(buckets), seconds)
            };
            samples.extend(buckets.map(histogram));
        }
        samples
    }
}
