//! `oarlock render`: the objects that the first attempt creates. It runs the operator's own planners.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use oarlock_core::fixture::Fixture;
use oarlock_core::{Meta, Planner, Ref, Timestamp, Verb, names, patch};
use serde_json::{Value, json};

use crate::check::Report;
use crate::output;
use crate::workloads::Workloads;

/// The start of 2026. With a fixed time and fixed uids, two renderings differ only where their inputs do.
pub const START: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// A planner settles in a few passes. One that does not is at fault, and must not hang the command.
const PASS_LIMIT: usize = 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

pub fn run(file: &Path, format: Format, namespace: Option<&str>, workloads: &Workloads) -> anyhow::Result<ExitCode> {
    let report = Report::of(file, namespace, workloads);
    output::remark(&report.to_string());
    if report.has_errors() {
        return Ok(ExitCode::FAILURE);
    }
    ensure!(!report.objects.is_empty(), "there is no object of Oarlock's kinds in the input");
    let mut items = Vec::new();
    for (workload, object) in &report.objects {
        let subject = Ref { kind: workload.kind, key: Meta::of(object).key };
        items.extend((workload.render)(object).with_context(|| format!("cannot render {subject}"))?);
    }
    // Nothing secret lies behind a key that is made here.
    items.iter_mut().filter(|item| item["kind"] == "Secret").for_each(|secret| secret["stringData"] = json!({}));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    output::print(&match format {
        Format::Yaml => output::yaml_documents(&[list]),
        Format::Json => output::json_document(&list),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Creates `manifest` in an empty cluster, and carries out what `planner` asks for until it has made something and
/// has nothing more to do.
pub fn first_attempt<P: Planner>(planner: P, manifest: &Value) -> anyhow::Result<Vec<Value>> {
    let mut subject = stored(manifest, START);
    // Of suspended work, show what it creates once it is resumed.
    patch::apply(&mut subject, &json!({"spec": {"suspend": null}}));
    let key = Meta::of(&subject).key;
    let mut cluster = Fixture::new(planner);
    let mut created: Vec<(Ref, Value)> = Vec::new();
    let mut now = START;
    for _ in 0..PASS_LIMIT {
        cluster.insert(&subject);
        let plan = cluster.plan(&key, now).context("it can't be read")?;
        let mut is_settled = true;
        for request in plan.requests() {
            let made = created.iter_mut().find(|(target, _)| *target == request.target);
            match (&request.verb, made) {
                (Verb::Status { status, .. }, _) => subject["status"] = status.clone(),
                (Verb::Create(body), None) => created.push((request.target.clone(), body.clone())),
                (Verb::Patch(changes), Some((_, body))) => {
                    patch::apply(body, changes);
                    patch::apply(body, &json!({"metadata": {"uid": null, "resourceVersion": null}}));
                }
                _ => continue,
            }
            is_settled = false;
        }
        created.iter().for_each(|(_, body)| cluster.insert(&stored(body, now)));
        match plan.wake_at {
            _ if !is_settled => {}
            _ if !created.is_empty() => return Ok(created.into_iter().map(|(_, body)| body).collect()),
            Some(later) => now = later,
            None => break,
        }
    }
    anyhow::bail!("it comes to no attempt, with the status {}", subject["status"])
}

/// With what the API server adds.
pub fn stored(manifest: &Value, now: Timestamp) -> Value {
    let mut object = manifest.clone();
    let uid = names::uuid(&[&manifest["kind"].to_string(), &Meta::of(manifest).key.to_string()]);
    let added = json!({"uid": uid, "resourceVersion": "1", "creationTimestamp": now, "deletionTimestamp": null});
    patch::apply(&mut object["metadata"], &added);
    // A Job makes its pods once a scheduler has admitted its group.
    if manifest["kind"] == "PodGroup" {
        object["status"] = json!({"phase": "Inqueue"});
    }
    object
}
