//! The CustomResourceDefinitions of the Spark kinds.

use serde_json::Value;

use crate::{application, connect, scheduled};

pub fn crds() -> Vec<Value> {
    vec![application::crd(), scheduled::crd(), connect::crd()]
}
