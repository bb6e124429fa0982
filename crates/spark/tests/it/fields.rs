//! No field is dropped: each field of each CRD, set in turn, changes the result or is reported by name.

use std::collections::BTreeMap;

use oarlock_core::fixture::Fixture;
use oarlock_core::object::{items, text};
use oarlock_core::problem::Segment;
use oarlock_core::{FieldPath, Meta, Object, Planner, Problem, SignedDuration, Timestamp, Verb, schema};
use oarlock_spark::application::{self, ApplicationPlanner};
use oarlock_spark::connect::{self, ConnectPlanner};
use oarlock_spark::scheduled::{self, SchedulePlanner};
use oarlock_spark::settings::Settings;
use serde_json::{Value, json};

use crate::built::{Case, patch, yaml};

/// Values for the fields, by name, that don't take just any text or number.
const SAMPLES: &str = "{sparkVersion: 2.4.8, mainApplicationFile: 'local:///other.jar', memory: 3g, memoryOverhead: 3g,
    memoryLimit: 9g, coreRequest: 300m, coreLimit: '3', memoryOverheadFactor: '0.9', imagePullPolicy: Never,
    serviceType: NodePort, secretType: GCPServiceAccount, batchScheduler: yunikorn, pythonVersion: '3', port: 9000,
    shuffleTrackingEnabled: false, schedule: '*/2 * * * *', timeZone: Asia/Kathmandu, concurrencyPolicy: Forbid,
    minExecutors: 2, initialExecutors: 4, maxExecutors: 8, template: {metadata: {labels: {from: template}}}}";

/// Every path below `at` that ends in a plain value, with that value's schema.
pub fn leaves(schema: &Value, at: FieldPath) -> Vec<(FieldPath, &Value)> {
    if let Some(fields) = schema["properties"].as_object() {
        fields.iter().flat_map(|(name, field)| leaves(field, at.key(name))).collect()
    } else if schema["items"].is_object() {
        leaves(&schema["items"], at.index(0))
    } else if schema["additionalProperties"].is_object() {
        leaves(&schema["additionalProperties"], at.key("spark.sample"))
    } else {
        vec![(at, schema)]
    }
}

pub fn spec_leaves(crd: &Value) -> Vec<(FieldPath, &Value)> {
    leaves(&schema::of_objects(crd)["properties"]["spec"], "spec".into())
}

/// The place at `path`, which is made if it is not there.
pub fn slot<'a>(object: &'a mut Value, path: &[Segment]) -> &'a mut Value {
    path.iter().fold(object, |value, segment| match segment {
        Segment::Key(key) => &mut value[key],
        Segment::Index(index) => {
            if items(value).is_empty() {
                *value = json!([null]);
            }
            &mut value[index]
        }
    })
}

fn sample(name: &str, schema: &Value, current: &Value, samples: &Value) -> Value {
    let fits = |value: &&Value| (schema["type"] == "integer") == value.is_number();
    let named = samples.get(name).filter(fits).cloned();
    named.or_else(|| items(&schema["enum"]).iter().rfind(|value| *value != current).cloned()).unwrap_or_else(|| {
        match text(&schema["type"]) {
            "boolean" => json!(current != true),
            // In a list, text that passes for a URI.
            "string" => json!(if name.is_empty() { "sample:1" } else { "sample" }),
            "object" => json!({"sample": "1"}),
            _ => json!(3),
        }
    })
}

/// The fields that neither change what `observe` sees, nor give rise to a problem of their own.
fn dropped<'a>(
    base: &Value,
    leaves: impl IntoIterator<Item = (FieldPath, &'a Value)>,
    observe: impl Fn(&Value) -> (Value, Vec<Problem>),
) -> Vec<String> {
    let (samples, mut dropped, mut seen) = (yaml(SAMPLES), Vec::new(), BTreeMap::new());
    for (path, schema) in leaves {
        let (last, parent) = path.0.split_last().unwrap();
        // The field's parents are there on both sides, so that only the field itself differs.
        let mut without = base.clone();
        let holder = slot(&mut without, parent);
        if holder.is_null() {
            *holder = if matches!(last, Segment::Key(_)) { json!({}) } else { json!([]) };
        }
        let mut with = without.clone();
        let (field, name) = (slot(&mut with, &path.0), if let Segment::Key(name) = last { name } else { "" });
        *field = sample(name, schema, field, &samples);

        let (before, known) = seen.entry(without.to_string()).or_insert_with(|| observe(&without));
        let (after, problems) = observe(&with);
        let is_named = |problem: &Problem| match path.0.strip_prefix(&problem.field.0[..]) {
            Some([]) => !known.contains(problem),
            Some(_) => problem.message.starts_with("has no effect, since"),
            None => false,
        };
        let is_built = !problems.iter().any(Problem::is_error);
        if !(problems.iter().any(is_named) || (is_built && after != *before)) {
            dropped.push(path.to_string());
        }
    }
    dropped
}

/// What a planner writes in its first hour, and when. `happen` says what becomes of each object that it creates.
fn story<P: Planner>(planner: impl Fn() -> P, subject: &Value, happen: fn(&mut Value, usize, Timestamp)) -> Vec<Value> {
    let (key, start) = (Meta::of(subject).key, Timestamp::from_second(1_800_000_000).unwrap());
    let (mut subject, mut objects, mut now, mut story) = (subject.clone(), BTreeMap::new(), start, Vec::new());
    let mut created = 0;
    for _ in 0..40 {
        let mut cluster = Fixture::new(planner());
        objects.values().chain([&subject]).for_each(|object| cluster.insert(object));
        let (plan, written) = (cluster.plan(&key, now).unwrap(), story.len());
        for request in plan.requests() {
            let mut entry = json!({"at": now, "verb": request.verb.name(), "kind": request.target.kind.name});
            match &request.verb {
                Verb::Status { status, .. } => subject["status"] = status.clone(),
                Verb::Create(body) => {
                    let mut object = body.clone();
                    created += 1;
                    patch(&mut object, &json!({"metadata": {"uid": created.to_string(), "creationTimestamp": now}}));
                    happen(&mut object, created, now);
                    objects.insert(request.target.clone(), object);
                    entry["body"] = body.clone();
                }
                Verb::Patch(changes) => {
                    objects.get_mut(&request.target).into_iter().for_each(|it| oarlock_core::patch::apply(it, changes))
                }
                Verb::Delete { .. } => drop(objects.remove(&request.target)),
                _ => continue,
            }
            story.push(entry);
        }
        match plan.wake_at.filter(|wake| *wake < start + SignedDuration::from_hours(1)) {
            _ if story.len() > written => {}
            Some(wake) => now = wake,
            None => break,
        }
    }
    story
}

fn is_lifecycle((path, _): &(FieldPath, &Value)) -> bool {
    ["spec.suspend", "spec.restartPolicy", "spec.timeToLiveSeconds"]
        .iter()
        .any(|field| path.to_string().starts_with(field))
}

/// An application with every feature on, so that each feature's fields have something to act on.
pub fn rich_application() -> Case {
    let role = "{volumeMounts: [{name: v, mountPath: /v}], secrets: [{name: s, path: /s}], configMaps: [{name: c, path: /c}],
        envSecretKeyRefs: {spark.sample: {name: s, key: k}}, gpu: {name: a.io/gpu, quantity: 1}, ports: [{containerPort: 1}]}";
    let spec = format!(
        "{{batchScheduler: volcano, volumes: [{{name: v}}], dynamicAllocation: {{enabled: true}}, driver: {role}, executor: {role},
           driverIngressOptions: [{{servicePort: 1, ingressURLFormat: a.test}}],
           monitoring: {{exposeDriverMetrics: true, prometheus: {{jmxExporterJar: /j.jar}}}}}}"
    );
    Case::new(&spec).under(&Settings { ingress_url_format: Some("ui.test".into()), ..Settings::default() })
}

fn observe_objects(object: &Value) -> (Value, Vec<Problem>) {
    let case = Case { object: object.clone(), ..rich_application() };
    let problems = case.problems();
    let objects = if problems.iter().any(Problem::is_error) { Vec::new() } else { case.objects() };
    let limit = oarlock_spark::submit::executor_memory_limit(&case.spec()).map(|limit| limit.to_string());
    (objects.into_iter().map(|object| object.body).chain([json!(limit)]).collect(), problems)
}

#[test]
fn each_field_of_an_application_shapes_its_objects() {
    let crd = application::crd();
    let leaves: Vec<_> = spec_leaves(&crd).into_iter().filter(|leaf| !is_lifecycle(leaf)).collect();
    assert!(leaves.len() > 1000, "{}", leaves.len());
    assert_eq!(dropped(&rich_application().object, leaves, observe_objects), [""; 0]);
}

#[test]
fn the_sweep_notices_a_field_that_does_nothing() {
    let unread = [(FieldPath::from("spec.driver.unread"), &json!({"type": "string"}))];
    assert_eq!(dropped(&rich_application().object, unread, observe_objects), ["spec.driver.unread"]);
}

#[test]
fn each_lifecycle_field_changes_what_the_planner_does_or_when() {
    let crash = |pod: &mut Value, _, now: Timestamp| {
        let exit = json!({"terminated": {"exitCode": 1, "startedAt": now, "finishedAt": now}});
        pod["status"] =
            json!({"phase": "Failed", "containerStatuses": [{"name": "spark-kubernetes-driver", "state": exit}]});
    };
    let observe = |object: &Value| {
        let mut unsubmittable = object.clone();
        unsubmittable["spec"]["image"].take();
        let planner = || ApplicationPlanner::new(Settings::default(), application::Options::default());
        let writes = [object, &unsubmittable].into_iter().flat_map(|object| story(planner, object, crash));
        // Not the bodies: their ids derive from the spec's fingerprint, and so change with any field.
        (writes.map(|write| json!([write["at"], write["verb"], write["kind"]])).collect(), Vec::new())
    };
    let base =
        Case::new("{restartPolicy: {type: OnFailure, onFailureRetries: 1, onSubmissionFailureRetries: 1}}").object;
    let (crd, inert) = (application::crd(), json!({"type": "integer"}));
    let leaves = spec_leaves(&crd).into_iter().filter(is_lifecycle).chain([("spec.failureRetries".into(), &inert)]);
    assert_eq!(dropped(&base, leaves, observe), ["spec.failureRetries"]);
}

#[test]
fn each_field_of_a_schedule_changes_its_runs() {
    let mut base = yaml("{kind: ScheduledSparkApplication, spec: {schedule: '*/7 * * * *'}}");
    let application = Case::new("{}").object;
    patch(&mut base, &json!({"apiVersion": application["apiVersion"], "metadata": application["metadata"]}));
    base["spec"]["template"] = application["spec"].clone();
    let end = |run: &mut Value, number: usize, now: Timestamp| {
        let state = ["RUNNING", "COMPLETED", "FAILED"][number % 3];
        run["status"] = json!({"applicationState": {"state": state}, "terminationTime": now});
    };
    let observe = |object: &Value| {
        let planner = || SchedulePlanner::new(Settings::default(), scheduled::Options::default());
        (
            story(planner, object, end).into(),
            scheduled::validate(&Object::decode(object).unwrap(), &Settings::default()),
        )
    };
    // A run's spec is a copy of the template, so one field stands for all of them.
    let is_swept = |path: &str| !path.starts_with("spec.template.") || path == "spec.template.proxyUser";
    let crd = scheduled::crd();
    assert_eq!(
        dropped(&base, spec_leaves(&crd).into_iter().filter(|(path, _)| is_swept(&path.to_string())), observe),
        [""; 0]
    );
}

#[test]
fn each_field_of_a_connect_server_shapes_its_objects() {
    let base = yaml(
        "{apiVersion: sparkoperator.k8s.io/v1alpha1, kind: SparkConnect, metadata: {name: c, namespace: jobs, uid: u},
          spec: {sparkVersion: 4.0.4, image: spark, server: {}, executor: {}, dynamicAllocation: {enabled: true}}}",
    );
    let observe = |object: &Value| {
        let mut writes = story(|| ConnectPlanner::new(Settings::default()), object, |_, _, _| {});
        for write in &mut writes {
            write["body"]["metadata"]["annotations"]["oarlock.dev/fingerprint"].take();
        }
        (writes.into(), connect::validate(&Object::decode(object).unwrap()))
    };
    let crd = connect::crd();
    assert_eq!(dropped(&base, spec_leaves(&crd), observe), [""; 0]);
}
