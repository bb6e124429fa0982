//! `oarlock check`: what the API server and the operator would say about manifests, without either.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use oarlock_core::names::clip;
use oarlock_core::{Problem, Severity};
use serde_json::Value;

use self::admit::Admitted;
use crate::manifest::{Fault, Manifests, Node};
use crate::output;
use crate::workloads::{Workload, Workloads};

mod admit;
mod hints;
mod metadata;

/// More findings than these in one file help nobody. They are still counted.
const SHOWN_PER_FILE: usize = 200;

pub fn run(files: &[PathBuf], namespace: Option<&str>, workloads: &Workloads) -> anyhow::Result<ExitCode> {
    let mut total = Tally::default();
    for file in files {
        let report = Report::of(file, namespace, workloads);
        output::print(&report.to_string())?;
        report.add_to(&mut total);
    }
    anyhow::ensure!(total.objects + total.skipped + total.errors > 0, "there is no object in the input");
    let Tally { objects, skipped, errors, warnings } = total;
    let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (objects, warnings) = (count(objects, "object"), count(warnings, "warning"));
    output::print(&format!("{objects} checked, {skipped} skipped: {}, {warnings}\n", count(errors, "error")))?;
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Default)]
struct Tally {
    objects: usize,
    skipped: usize,
    errors: usize,
    warnings: usize,
}

struct Finding {
    /// `None` for an object that is skipped.
    severity: Option<Severity>,
    line: Option<usize>,
    message: String,
    hint: String,
}

/// What one file holds, and what is wrong with it.
pub struct Report<'a> {
    file: String,
    findings: Vec<Finding>,
    /// The objects of Oarlock's kinds, as the API server would store them.
    pub objects: Vec<(&'a Workload, Value)>,
}

impl<'a> Report<'a> {
    pub fn of(file: &Path, namespace: Option<&str>, workloads: &'a Workloads) -> Self {
        let name = if file == "-" { "<stdin>".to_owned() } else { file.display().to_string() };
        Self::from_manifests(name, Manifests::read(file), namespace, workloads)
    }

    fn from_manifests(file: String, manifests: Manifests, namespace: Option<&str>, workloads: &'a Workloads) -> Self {
        let error = |Fault { line, message, hint }| Finding { severity: Some(Severity::Error), line, message, hint };
        let mut report =
            Self { file, findings: manifests.faults.into_iter().map(error).collect(), objects: Vec::new() };
        for object in &manifests.objects {
            let problems = match metadata::identify(object, workloads) {
                Ok(Some(workload)) => report.examine(object, workload, namespace),
                Ok(None) => {
                    let message = format!("skipped a {}: not one of Oarlock's kinds", clip(object.text_of("kind"), 80));
                    report.findings.push(Finding {
                        severity: None,
                        line: Some(object.line),
                        message,
                        hint: String::new(),
                    });
                    continue;
                }
                Err(problem) => vec![problem],
            };
            report.findings.extend(problems.into_iter().map(|Problem { severity, field, message, hint }| {
                let subject = if field.0.is_empty() { "this document".to_owned() } else { format!("`{field}`") };
                let message = format!("{} {message}", clip(&subject, 200));
                Finding { severity: Some(severity), line: Some(object.line_of(&field)), message, hint }
            }));
        }
        report.findings.sort_by_key(|finding| finding.line);
        report
    }

    fn examine(&mut self, node: &Node, workload: &'a Workload, namespace: Option<&str>) -> Vec<Problem> {
        let mut admitted = Admitted::new(node, &workload.schema);
        let in_metadata = metadata::complete(&mut admitted.object, namespace);
        admitted.add(in_metadata);
        admitted.add((workload.validate)(&admitted.object));
        self.objects.push((workload, admitted.object));
        admitted.problems
    }

    fn count(&self, severity: Option<Severity>) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub fn has_errors(&self) -> bool {
        self.count(Some(Severity::Error)) > 0
    }

    fn add_to(&self, total: &mut Tally) {
        total.objects += self.objects.len();
        total.skipped += self.count(None);
        total.errors += self.count(Some(Severity::Error));
        total.warnings += self.count(Some(Severity::Warning));
    }
}

/// As compilers print it, so that editors and CI link to the line.
impl std::fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let safe = |text: &str| output::printable(&clip(text, 1000));
        let file = safe(&self.file);
        // Notes and warnings make way, so that a failure always shows its cause.
        let mut shown: Vec<_> = self.findings.iter().collect();
        shown.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        shown.truncate(SHOWN_PER_FILE);
        shown.sort_by_key(|finding| finding.line);
        for Finding { severity, line, message, hint } in shown {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            let level = match severity {
                Some(Severity::Error) => "error",
                Some(Severity::Warning) => "warning",
                None => "note",
            };
            writeln!(f, "{file}{line}: {level}: {}", safe(message))?;
            if !hint.is_empty() {
                writeln!(f, "  hint: {}", safe(hint))?;
            }
        }
        match self.findings.len().saturating_sub(SHOWN_PER_FILE) {
            0 => Ok(()),
            more => writeln!(f, "{file}: note: {more} more are not shown"),
        }
    }
}

#[cfg(test)]
mod tests;
