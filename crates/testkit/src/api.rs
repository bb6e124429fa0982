//! A blocking client for one namespace of an API server.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::environment::{RUNTIME, installed, lock, output_of, try_output_of, unique};
use crate::kind::Kind;
use crate::wait::{PATIENCE, poll};

static KUBECTL: LazyLock<PathBuf> = LazyLock::new(|| installed("kubectl").join("kubectl"));

/// An answer other than success.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

/// Reads and writes objects in the namespace that its kubeconfig names, and those that have no namespace.
pub struct Api {
    pub(crate) client: kube::Client,
    kubeconfig: PathBuf,
    /// The path of each kind's collection, by `apiVersion/kind`.
    collections: Mutex<HashMap<String, String>>,
}

impl Api {
    pub fn new(kubeconfig: impl Into<PathBuf>) -> Self {
        let kubeconfig = kubeconfig.into();
        let file = Kubeconfig::read_from(&kubeconfig).expect("the kubeconfig is readable");
        let client = RUNTIME.block_on(async {
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            let mut config = config.expect("the kubeconfig is complete");
            config.default_retry = false;
            config.proxy_url = None;
            kube::Client::try_from(config).expect("the kubeconfig makes a client")
        });
        Self { client, kubeconfig, collections: Mutex::default() }
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A kubeconfig with only the rights of a service account in this namespace.
    #[track_caller]
    pub fn kubeconfig_as(&self, service_account: &str) -> PathBuf {
        let token = self.kubectl(&["create", "token", service_account]);
        self.edited_kubeconfig(|config| config["users"][0]["user"] = json!({"token": token.trim()}))
    }

    /// The copy lies beside the original, so that it goes when the cluster does.
    pub(crate) fn edited_kubeconfig(&self, edit: impl FnOnce(&mut Value)) -> PathBuf {
        let text = fs::read(&self.kubeconfig).expect("the kubeconfig is readable");
        let mut config = serde_json::from_slice(&text).expect("the lab's kubeconfigs are JSON");
        edit(&mut config);
        let path = self.kubeconfig.with_file_name(unique("kubeconfig"));
        fs::write(&path, config.to_string()).expect("the cluster's folder is writable");
        path
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).expect("the server accepts the object")
    }

    #[track_caller]
    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        self.request(Method::POST, &self.collection(kind_of(object)), Some(object))
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        unless_missing(self.request(Method::GET, &self.path(kind, name), None))
    }

    /// The objects that match a label selector, which may be empty.
    #[track_caller]
    pub fn list(&self, kind: Kind, selector: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={}", self.collection(kind), selector.replace(' ', "+"));
        // The server answers 429 while it fills its cache of a kind whose CRD has just changed.
        let is_settled = |answer: &Result<Value, Refusal>| !matches!(answer, Err(Refusal { code: 429, .. }));
        let answer = crate::wait_for("a list", || Some(self.request(Method::GET, &path, None)).filter(is_settled));
        let mut list = answer.expect("the server lists the kind");
        serde_json::from_value(list["items"].take()).expect("a list has items")
    }

    /// Sends a whole object back, as Go clients do.
    #[track_caller]
    pub fn try_replace(&self, object: &Value) -> Result<Value, Refusal> {
        let name = object["metadata"]["name"].as_str().expect("the object has a name");
        self.request(Method::PUT, &self.path(kind_of(object), name), Some(object))
    }

    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, merge_patch: &Value) -> Value {
        self.try_patch(kind, name, merge_patch).expect("the server accepts the patch")
    }

    #[track_caller]
    pub fn try_patch(&self, kind: Kind, name: &str, merge_patch: &Value) -> Result<Value, Refusal> {
        self.request(Method::PATCH, &self.path(kind, name), Some(merge_patch))
    }

    /// Merges `status` into the object's `status`.
    #[track_caller]
    pub fn patch_status(&self, kind: Kind, name: &str, status: &Value) -> Value {
        self.patch(kind, &format!("{name}/status"), &json!({"status": status}))
    }

    /// Whether there was such an object.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) -> bool {
        unless_missing(self.request(Method::DELETE, &self.path(kind, name), None)).is_some()
    }

    /// Waits until the object exists and `condition` holds. A failure shows the object as last seen.
    #[track_caller]
    pub fn wait_until(&self, kind: Kind, name: &str, what: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        let met = poll(PATIENCE, || {
            last = self.get(kind, name).unwrap_or_default();
            (!last.is_null() && condition(&last)).then_some(())
        });
        assert!(met.is_some(), "waited {PATIENCE:?} in vain until {} {name} {what}. Last seen: {last:#}", kind.1);
        last
    }

    /// Any request. A `PATCH` is a merge patch.
    #[track_caller]
    pub fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Refusal> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(&method).uri(path).header("content-type", content_type);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let call = self.client.request::<Value>(request.expect("the path is a URI"));
        match RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, call).await }) {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(Refusal { code: status.code, message: status.message }),
            Ok(Err(error)) => panic!("{method} {path} failed: {error:?}"),
            Err(_) => panic!("{method} {path} got no answer in {PATIENCE:?}"),
        }
    }

    /// `kubectl apply` of YAML or JSON.
    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.try_kubectl(&["apply", "-f", "-"], manifests).expect("kubectl applies the manifests");
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        output_of(self.kubectl_command().args(args))
    }

    /// Standard output if kubectl succeeds, else standard error.
    pub fn try_kubectl(&self, args: &[&str], stdin: &str) -> Result<String, String> {
        try_output_of(self.kubectl_command().args(args), stdin)
    }

    fn kubectl_command(&self) -> Command {
        let mut command = Command::new(&*KUBECTL);
        command.env("KUBECONFIG", &self.kubeconfig);
        command.env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubectl-cache"));
        command
    }

    #[track_caller]
    fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", self.collection(kind))
    }

    #[track_caller]
    fn collection(&self, (api_version, kind): Kind) -> String {
        let key = format!("{api_version}/{kind}");
        if let Some(path) = lock(&self.collections).get(&key) {
            return path.clone();
        }
        let root = format!("{}/{api_version}", if api_version == "v1" { "/api" } else { "/apis" });
        // Discovery shows a CRD a moment after it is established.
        let resource = crate::wait_for(&format!("the server to serve {key}"), || {
            let served = self.request(Method::GET, &root, None).ok()?;
            let is_it = |it: &&Value| it["kind"] == kind && it["name"].as_str().is_some_and(|name| !name.contains('/'));
            served["resources"].as_array()?.iter().find(is_it).cloned()
        });
        let plural = resource["name"].as_str().expect("a resource has a name");
        let path = if resource["namespaced"] == true {
            format!("{root}/namespaces/{}/{plural}", self.client.default_namespace())
        } else {
            format!("{root}/{plural}")
        };
        lock(&self.collections).insert(key, path.clone());
        path
    }
}

#[track_caller]
fn kind_of(object: &Value) -> Kind<'_> {
    object["apiVersion"].as_str().zip(object["kind"].as_str()).expect("the object has `apiVersion` and `kind`")
}

#[track_caller]
fn unless_missing(answer: Result<Value, Refusal>) -> Option<Value> {
    match answer {
        Err(Refusal { code: 404, .. }) => None,
        answer => Some(answer.expect("the server answers")),
    }
}
