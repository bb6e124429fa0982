//! Schemas for values that have no Rust type of their own with one.

use schemars::{JsonSchema, SchemaGenerator};

use super::{INT_OR_STRING, QUANTITY_PATTERN};

/// The schema of a map of quantities, such as `{cpu: 2, memory: 4Gi}`.
pub struct Amounts;

impl JsonSchema for Amounts {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Amounts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "additionalProperties": {INT_OR_STRING: true, "pattern": QUANTITY_PATTERN}})
    }
}

/// The schema of a time. Go clients write `null` for one that is unset.
pub struct Time;

impl JsonSchema for Time {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "format": "date-time", "nullable": true})
    }
}
