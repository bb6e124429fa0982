//! Builds applications from short YAML, and shows the result in a form that short YAML can describe.

use oarlock_core::object::{items, text};
use oarlock_core::{Manifest, Meta, Problem, Timestamp};
use oarlock_spark::settings::Settings;
use oarlock_spark::spec::SparkApplicationSpec;
use oarlock_spark::submit::{self, Application, Attempt, Submission};
use oarlock_spark::validate;
use serde_json::{Value, json};

pub const SUBMISSION_ID: &str = "11111111-2222-8333-8444-555555555555";

const BASE: &str = "
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: pi, namespace: jobs, uid: uid-1}
spec:
  type: Scala
  sparkVersion: 4.0.4
  image: spark
  mainClass: Pi
  mainApplicationFile: local:///pi.jar
  driver: {}
  executor: {}
";

#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// As a JSON merge patch, except that a null stays: it decodes as absent.
pub fn patch(base: &mut Value, changes: &Value) {
    match changes.as_object().filter(|_| base.is_object()) {
        Some(fields) => fields.iter().for_each(|(name, change)| patch(&mut base[name], change)),
        None => *base = changes.clone(),
    }
}

pub struct Case {
    pub object: Value,
    pub settings: Settings,
    pub spark_defaults: Option<String>,
}

impl Case {
    /// A small valid application, with these changes to its spec.
    pub fn new(changes: &str) -> Self {
        Self::patched(&json!({"spec": yaml(changes)}))
    }

    pub fn patched(changes: &Value) -> Self {
        let mut object = yaml(BASE);
        patch(&mut object, changes);
        Self { object, settings: Settings::default(), spark_defaults: None }
    }

    pub fn metadata(mut self, changes: &str) -> Self {
        patch(&mut self.object["metadata"], &yaml(changes));
        self
    }

    pub fn under(self, settings: &Settings) -> Self {
        Self { settings: settings.clone(), ..self }
    }

    pub fn spec(&self) -> SparkApplicationSpec {
        SparkApplicationSpec::from_json(&self.object["spec"]).unwrap()
    }

    pub fn with<T>(&self, run: impl FnOnce(&Application, &Attempt, &Settings) -> T) -> T {
        let attempt = Attempt {
            number: 3,
            submission_id: SUBMISSION_ID,
            fingerprint: "v1:f",
            now: Timestamp::UNIX_EPOCH,
            spark_defaults: self.spark_defaults.as_deref(),
        };
        run(&Application { meta: &Meta::of(&self.object), spec: &self.spec() }, &attempt, &self.settings)
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.with(|app, _, settings| validate::application(app, settings))
    }

    pub fn build(&self) -> Result<Submission, Vec<Problem>> {
        self.with(submit::build)
    }

    /// All that the attempt creates, the UI's objects too.
    #[track_caller]
    pub fn objects(&self) -> Vec<Manifest> {
        let Submission { support, pod } = self.build().unwrap_or_else(|problems| panic!("{problems:#?}"));
        support.into_iter().chain([pod]).chain(self.with(submit::ui).objects).collect()
    }

    /// `conf`, `driver`, `executor` and `launcher`, and each object as `<kind> <name>`.
    #[track_caller]
    pub fn view(&self) -> Value {
        let mut view = json!({});
        for Manifest { target, body } in self.objects() {
            let file = |name: &str| body["data"][name].as_str();
            if let Some(properties) = file("spark.properties") {
                let entries = properties.lines().filter_map(|line| line.split_once('='));
                view["conf"] =
                    entries.map(|(key, value)| (key, value.replace("\\:", ":").replace("\\=", "="))).collect();
            }
            for (role, name) in
                [("executor", "podspec-configmap-key"), ("executor", "executor.json"), ("driver", "driver.json")]
            {
                file(name)
                    .into_iter()
                    .for_each(|template| view[role] = pod_view(serde_json::from_str(template).unwrap()));
            }
            match body["metadata"]["labels"]["spark-role"].as_str() {
                Some(role) => view[role] = pod_view(body.clone()),
                None => view[format!("{} {}", target.kind.name, target.key.name)] = body,
            }
        }
        view
    }

    /// Maps in `expected` may leave fields out, `null` means absent, and a map can stand for a list of named items.
    #[track_caller]
    pub fn gives(&self, expected: &str) {
        let (expected, view) = (yaml(expected), self.view());
        let found = cut_to(&view, &expected);
        assert!(found == expected, "for {}\nwanted {expected}\nfound  {found}", self.object["spec"]);
    }
}

/// The pod's spec beside its `metadata`, with Spark's container as `spark`.
fn pod_view(pod: Value) -> Value {
    let mut view = pod["spec"].clone();
    let is_sparks = |container: &&Value| text(&container["name"]).starts_with("spark-");
    view["spark"] = items(&pod["spec"]["containers"]).iter().find(is_sparks).unwrap().clone();
    view["metadata"] = pod["metadata"].clone();
    view
}

fn cut_to(found: &Value, shape: &Value) -> Value {
    match (found, shape) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().map(|(name, shape)| (name, cut_to(&found[name], shape))).collect()
        }
        // Of items with one name, the last wins, as it does in an environment.
        (Value::Array(items), Value::Object(_)) => {
            cut_to(&items.iter().map(|item| (text(&item["name"]), item.clone())).collect(), shape)
        }
        (Value::Array(items), Value::Array(shapes)) if items.len() == shapes.len() => {
            items.iter().zip(shapes).map(|(item, shape)| cut_to(item, shape)).collect()
        }
        _ => found.clone(),
    }
}

#[track_caller]
pub fn check(spec: &str, expected: &str) {
    Case::new(spec).gives(expected);
}
