//! Oarlock's planners for Spark on Kubernetes.

mod crds;

pub use crds::crds;

pub mod application;
pub mod fingerprint;
pub mod kubeflow;
pub mod labels;
pub mod settings;
pub mod spec;
pub mod submit;
pub mod validate;
