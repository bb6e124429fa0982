//! What the CRD says beyond the types: required fields, and the refusals that the API server makes itself.

use schemars::Schema;
use serde_json::{Value, json};

const OWN_CREDENTIALS: &str = "remove it: pods use the token of their service account";

/// Keys that `sparkConf` may not hold, each with the fix.
pub(crate) const FORBIDDEN_CONF: [(&str, &str); 13] = [
    ("spark.master", "remove it: the operator sets it"),
    ("spark.kubernetes.driver.master", "remove it, or set driver.kubernetesMaster"),
    ("spark.kubernetes.container.image", "set the image field"),
    ("spark.kubernetes.driver.container.image", "set the image field"),
    ("spark.kubernetes.executor.container.image", "set the image field"),
    ("spark.kubernetes.authenticate.driver.serviceAccountName", "give the account in the driver's own fields"),
    ("spark.kubernetes.authenticate.executor.serviceAccountName", "give the account in the executor's own fields"),
    ("spark.kubernetes.authenticate.oauthToken", OWN_CREDENTIALS),
    ("spark.kubernetes.authenticate.oauthTokenFile", OWN_CREDENTIALS),
    ("spark.kubernetes.authenticate.driver.oauthToken", OWN_CREDENTIALS),
    ("spark.kubernetes.authenticate.driver.oauthTokenFile", OWN_CREDENTIALS),
    ("spark.kubernetes.authenticate.executor.oauthToken", OWN_CREDENTIALS),
    ("spark.kubernetes.authenticate.executor.oauthTokenFile", OWN_CREDENTIALS),
];

/// For a struct with `#[serde(default)]`: names its required fields, and keeps the blanks that decoding falls back on
/// from becoming defaults that the API server would store.
pub(crate) fn requiring(required: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
        for field in fields.filter_map(|(_, field)| field.as_object_mut()) {
            if let Some(default) = field.remove("default").and_then(without_blanks) {
                field.insert("default".to_owned(), default);
            }
        }
        if !required.is_empty() {
            schema.insert("required".to_owned(), required.into());
        }
    }
}

fn without_blanks(default: Value) -> Option<Value> {
    match default {
        Value::String(text) if !text.is_empty() => Some(text.into()),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter_map(|(name, field)| Some((name, without_blanks(field)?)));
            Some(Value::Object(kept.collect())).filter(|kept| *kept != json!({}))
        }
        _ => None,
    }
}

/// A CEL rule that refuses a value for which `fault` holds, with `@` standing for the value.
///
/// A stored object that has the fault already may keep it. Otherwise, before Kubernetes 1.33, even its status could
/// not be written.
pub(crate) fn refusal(fault: &str, message: &str) -> Value {
    let (new, old) = (fault.replace('@', "self"), fault.replace('@', "oldSelf.value()"));
    json!({"rule": format!("!({new}) || (oldSelf.hasValue() && ({old}))"), "optionalOldSelf": true, "message": message})
}

/// A [`refusal`] that walks a list or a string. The server's cost estimate takes `oldSelf.value()` for unbounded, so
/// a stored value is only compared, and keeps its fault while it stays as it is.
pub(crate) fn scanning_refusal(fault: &str, message: &str) -> Value {
    let rule = format!("!({}) || (oldSelf.hasValue() && oldSelf.value() == self)", fault.replace('@', "self"));
    json!({"rule": rule, "optionalOldSelf": true, "message": message})
}

pub(super) fn spec_rules() -> Vec<Value> {
    let selects = |at: &str| format!("has({at}.nodeSelector) && size({at}.nodeSelector) > 0");
    vec![
        refusal(
            &format!("{} && ({} || {})", selects("@"), selects("@.driver"), selects("@.executor")),
            "nodeSelector is not allowed on both the application and its driver or executor: keep one of the two",
        ),
        refusal(
            "(has(@.driver.template) || has(@.executor.template)) && @.sparkVersion.matches('^v?[0-2]([.]|$)')",
            "a template needs Spark 3.0.0 or later: raise sparkVersion",
        ),
    ]
}

pub(crate) fn spark_conf_rules() -> Vec<Value> {
    let rule =
        |(key, fix)| refusal(&format!("'{key}' in @"), &format!("sparkConf key \"{key}\" is not allowed: {fix}"));
    FORBIDDEN_CONF.map(rule).into()
}

pub(super) fn driver_ingress_rules() -> Vec<Value> {
    let repeats = |field: &str| {
        format!("@.exists(a, has(a.{field}) && !@.exists_one(b, has(b.{field}) && b.{field} == a.{field}))")
    };
    vec![
        scanning_refusal(&repeats("servicePort"), "each entry needs a servicePort of its own"),
        scanning_refusal(&repeats("ingressURLFormat"), "each entry needs an ingressURLFormat of its own"),
        scanning_refusal(
            "@.exists(a, !has(a.ingressURLFormat) || a.ingressURLFormat == '')",
            "each entry needs an ingressURLFormat",
        ),
    ]
}
