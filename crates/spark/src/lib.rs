//! Oarlock's planners for Spark on Kubernetes.

mod crds;
mod shared;

pub use crds::crds;

pub mod application;
pub mod connect;
pub mod fingerprint;
pub mod kubeflow;
pub mod labels;
pub mod scheduled;
pub mod settings;
pub mod spec;
pub mod submit;
pub mod validate;
