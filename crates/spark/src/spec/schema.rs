//! What the CRD says beyond the types: required fields, and the refusals that the API server makes itself.

pub(crate) use oarlock_core::schema::{refusal, requiring, scanning_refusal};
use serde_json::Value;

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
