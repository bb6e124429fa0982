//! The CustomResourceDefinitions of the Spark kinds.

use serde_json::Value;

pub fn crds() -> Vec<Value> {
    vec![crate::application::crd()]
}
