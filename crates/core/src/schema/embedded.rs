//! Kubernetes' own types inside a spec. They travel as JSON, so a field that is newer than this build is kept.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// JSON with the schema of `T`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Embedded<T> {
    json: Value,
    #[serde(skip)]
    schema: PhantomData<T>,
}

impl<T> From<Value> for Embedded<T> {
    fn from(json: Value) -> Self {
        Self { json, schema: PhantomData }
    }
}

impl<T> Deref for Embedded<T> {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl<T: JsonSchema> JsonSchema for Embedded<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Embedded_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = generator.subschema_for::<T>();
        schema.insert(super::EMBEDDED.to_owned(), true.into());
        schema
    }
}
