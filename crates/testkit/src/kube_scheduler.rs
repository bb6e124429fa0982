//! The real kube-scheduler, as an oracle for which nodes a pod may go to. It binds nothing.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use oarlock_core::object::{text, texts};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::Api;
use crate::environment::{RUNTIME, installed, lock};
use crate::operator::spawn_mortal;

type Verdicts = Arc<Mutex<BTreeMap<String, Vec<String>>>>;

/// It reads the cluster as it starts, and hands the nodes that pass its filters to an extender, which refuses them all.
pub struct KubeScheduler {
    process: Child,
    extender: JoinHandle<()>,
    verdicts: Verdicts,
}

async fn refuse_all(
    request: http::Request<Incoming>,
    verdicts: Verdicts,
) -> Result<http::Response<String>, Infallible> {
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let question: Value = serde_json::from_slice(&body).unwrap_or_default();
    let mut nodes = texts(&question["NodeNames"]);
    nodes.sort();
    lock(&verdicts).insert(text(&question["Pod"]["metadata"]["name"]).to_owned(), nodes);
    Ok(http::Response::new(json!({"NodeNames": []}).to_string()))
}

impl KubeScheduler {
    pub fn start(api: &Api) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port is free");
        let url = format!("http://{}", listener.local_addr().expect("the listener is bound"));
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": api.kubeconfig(), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true}],
        });
        let file = api.kubeconfig().with_file_name("kube-scheduler.json");
        std::fs::write(&file, config.to_string()).expect("the cluster's folder is writable");

        let verdicts = Verdicts::default();
        let shared = verdicts.clone();
        let extender = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let verdicts = shared.clone();
                let service = service_fn(move |request| refuse_all(request, verdicts.clone()));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        let mut command = Command::new(installed("api").join("kube-scheduler"));
        command.args(["--secure-port=0", "--config"]).arg(file);
        Self { process: spawn_mortal(&command, Stdio::null(), Stdio::null()), extender, verdicts }
    }

    /// In order. Ask once the pod has the condition `PodScheduled`.
    pub fn feasible_nodes(&self, pod: &str) -> Vec<String> {
        lock(&self.verdicts).get(pod).cloned().unwrap_or_default()
    }
}

impl Drop for KubeScheduler {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        self.extender.abort();
    }
}
