//! The state that the steps of one build share.

use std::collections::BTreeSet;

use oarlock_core::object::{MANAGED_LABEL, text};
use oarlock_core::{FieldPath, Kind, Manifest, Problem, kind};
use serde_json::Value;

use super::conf::{Conf, Fault, Origin};
use super::draft::Draft;
use super::names::Ids;
use super::{Application, Attempt, Submission, layers};
use crate::labels::{APP_NAME, FINGERPRINT_ANNOTATION, PROTECT_DRIVER_ANNOTATION, RUN_ANNOTATION, SUBMISSION_ID};
use crate::settings::Settings;
use crate::spec::SPARK_APPLICATION;

const CONFIG_MAP_LIMIT: usize = 1 << 20;

/// What Cluster Autoscaler and Karpenter look for before they drain a node.
const KEEP_NODE: [(&str, &str); 2] =
    [("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), ("karpenter.sh/do-not-disrupt", "true")];

pub struct Job<'a> {
    pub app: Application<'a>,
    pub attempt: Attempt<'a>,
    pub settings: &'a Settings,
    pub ids: Ids,
    pub conf: Conf,
    pub problems: Vec<Problem>,
    support: Vec<Manifest>,
}

impl<'a> Job<'a> {
    pub fn new(app: Application<'a>, attempt: Attempt<'a>, settings: &'a Settings) -> Self {
        let ids = Ids::new(&app.meta.key.name, attempt.submission_id);
        let mut job =
            Self { app, attempt, settings, ids, conf: Conf::default(), problems: Vec::new(), support: Vec::new() };
        layers::stack(&mut job);
        job
    }

    /// A property's value, if it is set and sound. If it is not sound, that becomes an error.
    pub fn read<T>(&mut self, key: &str, parse: fn(&str) -> Result<T, Fault>) -> Option<T> {
        let property = self.conf.property(key)?;
        parse(property.value).map_err(|fault| self.problems.push(property.error(fault))).ok()
    }

    /// Sets a property, with a warning if that overrides another value in `sparkConf`.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>, origin: Origin) {
        let (key, value) = (key.into(), value.into());
        if let Some(lost) = self.conf.property(&key).filter(|old| old.value != value) {
            let winner = match (&origin, lost.origin) {
                (Origin::Field(field), Origin::SparkConf) => Some(format!("`{field}`")),
                (Origin::Operator, Origin::SparkConf | Origin::Field(_)) => Some("the operator".to_owned()),
                (Origin::Policy, Origin::SparkConf | Origin::Field(_)) => Some("an enforced setting".to_owned()),
                _ => None,
            };
            let fault = |winner| Fault::new(format!("has no effect, since {winner} overrides it"), "remove it");
            self.problems.extend(winner.map(|winner| lost.warning(fault(winner))));
        }
        self.conf.set(key, value, origin);
    }

    pub fn warn(&mut self, field: impl Into<FieldPath>, message: impl Into<String>, hint: impl Into<String>) {
        self.problems.push(Problem::warning(field, message, hint));
    }

    pub fn refuse(&mut self, field: impl Into<FieldPath>, message: impl Into<String>, hint: impl Into<String>) {
        self.problems.push(Problem::error(field, message, hint));
    }

    pub fn add(&mut self, kind: &'static Kind, name: &str, body: Value) {
        self.support.push(owned(&self.app, &self.attempt, kind, name, body));
    }

    pub fn add_files(&mut self, name: &str, files: Vec<(&str, String)>, source: &str) {
        let mut body = self.config_map(files, source);
        body["immutable"] = true.into();
        self.add(kind::CONFIG_MAP, name, body);
    }

    /// If a ConfigMap can't hold the files, the error points at `source`.
    pub fn config_map(&mut self, files: Vec<(&str, String)>, source: &str) -> Value {
        let size: usize = files.iter().map(|(name, content)| name.len() + content.len()).sum();
        if size > CONFIG_MAP_LIMIT {
            let message = format!("comes to {size} bytes, and a ConfigMap holds at most {CONFIG_MAP_LIMIT}");
            self.refuse(source, message, "move large values to a file or a volume");
        }
        Value::from_iter([("data", Value::from_iter(files))])
    }

    pub fn protect(&mut self, driver: &mut Draft) {
        let asked = self.app.meta.annotation(PROTECT_DRIVER_ANNOTATION).and_then(|asked| {
            let field = FieldPath::from("metadata.annotations").key(PROTECT_DRIVER_ANNOTATION);
            let fault = Fault::new("has no effect", "write \"true\" or \"false\"");
            asked.parse().map_err(|_| self.problems.push(fault.warning(field, asked))).ok()
        });
        if asked.unwrap_or(self.settings.protect_drivers) {
            for (key, value) in KEEP_NODE {
                let annotation = &mut driver.pod["metadata"]["annotations"][key];
                if text(annotation).is_empty() {
                    *annotation = value.into();
                }
            }
        }
    }

    pub fn finish(mut self, pod: Manifest) -> (Submission, Vec<Problem>) {
        // Several steps read the same property.
        let mut seen = BTreeSet::new();
        self.problems.retain(|problem| seen.insert((problem.field.clone(), problem.message.clone())));
        (Submission { support: self.support, pod }, self.problems)
    }
}

/// Names `body`, and marks it as one of this attempt's objects.
pub fn owned(app: &Application, attempt: &Attempt, kind: &'static Kind, name: &str, mut body: Value) -> Manifest {
    let metadata = &mut body["metadata"];
    metadata["name"] = name.into();
    metadata["namespace"] = (*app.meta.key.namespace).into();
    metadata["labels"][MANAGED_LABEL] = "true".into();
    metadata["labels"][APP_NAME] = (*app.meta.key.name).into();
    metadata["labels"][SUBMISSION_ID] = attempt.submission_id.into();
    metadata["annotations"][RUN_ANNOTATION] = attempt.number.to_string().into();
    metadata["annotations"][FINGERPRINT_ANNOTATION] = attempt.fingerprint.into();
    add_first_owner(metadata, app.meta.controller_reference(SPARK_APPLICATION));
    Manifest::new(kind, body)
}

pub fn add_first_owner(metadata: &mut Value, owner: Value) {
    match &mut metadata["ownerReferences"] {
        Value::Array(owners) => {
            owners.retain(|other| other["uid"] != owner["uid"]);
            owners.insert(0, owner);
        }
        none => *none = Value::Array(vec![owner]),
    }
}
