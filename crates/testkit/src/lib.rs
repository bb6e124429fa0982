//! Clusters, faults and a simulation for Oarlock's tests.
//!
//! Every call blocks, objects are JSON, and whatever goes wrong unexpectedly panics with the reason.
//!
//! ```no_run
//! use oarlock_testkit::{Cluster, Operator, kind};
//! # let (binary, manifest) = ("oarlock", "");
//!
//! let cluster = Cluster::api();
//! cluster.install_crds(binary);
//! let namespace = cluster.namespace("retry");
//! let _operator = Operator::start(binary, namespace.kubeconfig(), &["--namespaces", namespace.name()]);
//!
//! namespace.apply(manifest);
//! namespace.wait_until(kind::POD, "pi-driver", "exists", |_| true);
//! namespace.kubelet().exit("pi-driver", 137, "OOMKilled");
//! ```

mod api;
mod cluster;
mod environment;
pub mod kind;
mod kube_scheduler;
mod kubelet;
mod namespace;
mod operator;
mod prometheus;
mod proxy;
pub mod scenario;
pub mod sim;
mod sweep;
mod wait;

pub use api::{Api, Refusal};
pub use cluster::{Cluster, Forward};
pub use environment::{checkout, installed, lab, shared_dir, spark_home};
pub use kube_scheduler::KubeScheduler;
pub use kubelet::Kubelet;
pub use namespace::Namespace;
pub use operator::{Operator, Signal, http_get};
pub use prometheus::Prometheus;
pub use proxy::{Fault, Injected, Kill, Proxy, Request, Rule};
pub use sweep::{Ending, Sweep};
pub use wait::{holds_for, wait_for, wait_within};
