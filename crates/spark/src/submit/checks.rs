//! Faults that no step of a build would trip over, but Spark, Kubernetes or the user later would.

mod exposure;
mod fields;
mod properties;

use oarlock_core::names::{is_label_value, is_qualified_name};

use super::conf::{Fault, quoted};
use super::job::Job;

pub fn run(job: &mut Job) {
    fields::check(job);
    properties::check(job);
    exposure::check(job);
}

fn annotation_fault(key: &str) -> Option<Fault> {
    let hint = "use up to 63 letters, digits, '-', '_' and '.', after an optional domain and '/'";
    (!is_qualified_name(key)).then(|| Fault::new(format!("has the malformed key {}", quoted(key)), hint))
}

fn label_fault(key: &str, value: &str) -> Option<Fault> {
    let hint = "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    annotation_fault(key).or_else(|| (!is_label_value(value)).then(|| Fault::new("is not a label's value", hint)))
}
