//! How to tell a live Kubeflow operator, and the namespaces that it covers.

use oarlock_core::deployment::Deployment;
use oarlock_core::object::Namespace;
use oarlock_core::rival::Rival;
use oarlock_core::selector::Selector;
use oarlock_core::{Index, Key, Object, View};

const NAME_LABEL: &str = "app.kubernetes.io/name";
const NAME: &str = "spark-operator";

const LIVE: Index<Deployment> = Index::new("kubeflow", |Object { meta, record }| {
    let is_webhook = record.arguments.iter().any(|argument| argument == "webhook");
    (record.is_live && !is_webhook && meta.label(NAME_LABEL) == Some(NAME)).then(String::new)
});

/// Kubeflow's operator serves the namespaces that it lists and those that it selects, or with neither, all.
fn covers(operator: &Deployment, namespace: &str, view: &View) -> bool {
    // 2.x takes a list in `--namespaces`, and 1.x one name in `-namespace`. An empty name stands for all.
    let lists = operator.flag("namespaces").chain(operator.flag("namespace"));
    let listed: Vec<_> = lists.flat_map(|list| list.split(',')).map(|name| name.trim_matches('"')).collect();
    let selector = operator.flag("namespace-selector").last().and_then(|selector| selector.parse().ok());
    // A name from an environment variable, or a namespace whose labels can't be read, might match.
    let is_listed = listed.iter().any(|name| *name == namespace || name.is_empty() || name.contains("$("));
    let is_selected = |selector: Selector| {
        view.get::<Namespace>(&Key::new("", namespace)).is_none_or(|found| selector.matches(&found.meta.labels))
    };
    is_listed || selector.map_or(listed.is_empty(), is_selected)
}

pub const KUBEFLOW: Rival = Rival {
    label: (NAME_LABEL, NAME),
    live: LIVE,
    covers,
    reason: "LeftToKubeflow",
    name: "Kubeflow's operator",
    remedy: "scale that Deployment to 0 or take the namespace out of its --namespaces",
};

#[cfg(test)]
mod tests {
    use oarlock_core::deployment::Lookout;
    use oarlock_core::fixture::Fixture;
    use oarlock_core::object::ConfigMap;
    use oarlock_core::rival::Yielding;
    use oarlock_core::{Plan, Planner, Timestamp, Watch};
    use serde_json::json;

    use super::*;

    struct Eager;

    impl Planner for Eager {
        type Subject = ConfigMap;
        const EVENT_SOURCE: &'static str = "test";

        fn watches(&self) -> Vec<Watch> {
            Vec::new()
        }

        fn plan(&self, _: &Object<ConfigMap>, view: &View) -> Plan {
            Plan { wake_at: Some(view.now), ..Plan::default() }
        }
    }

    /// Whether namespace `jobs`, labelled `team=data`, is left to a Deployment in `kubeflow` with these arguments.
    fn yields(arguments: &str, replicas: u32, lookout: Lookout) -> bool {
        let mut fixture = Fixture::new(Yielding { planner: Eager, rival: KUBEFLOW, lookout });
        let metadata =
            json!({"namespace": "kubeflow", "name": "op", "labels": {"app.kubernetes.io/name": "spark-operator"}});
        let pod = json!({"containers": [{"args": arguments.split(' ').collect::<Vec<_>>()}]});
        let spec = json!({"replicas": replicas, "template": {"spec": pod}});
        fixture.insert(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}));
        fixture.insert(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "jobs", "labels": {"team": "data"}}}),
        );
        fixture
            .insert(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "jobs", "name": "a"}}));
        let plan = fixture.plan(&Key::new("jobs", "a"), Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!(plan.events.iter().any(|event| event.message.contains("kubeflow/op")), plan.wake_at.is_none());
        plan.wake_at.is_none()
    }

    #[test]
    fn only_the_namespaces_that_a_live_controller_covers_are_left() {
        let cases = [
            ("controller start", true),
            ("controller start --namespaces=\"\"", true),
            ("controller start --namespaces=a,jobs", true),
            ("controller start --namespaces jobs", true),
            ("controller start --namespaces=a --leader-election-lock-namespace=jobs", false),
            ("controller start --namespace-selector=team=data", true),
            ("controller start --namespaces=a --namespace-selector=team=web", false),
            ("webhook start", false),
            ("-v=2 -namespace=", true),
            ("-v=2 -namespace=jobs", true),
            ("-v=2 -namespace=a", false),
        ];
        for (arguments, expected) in cases {
            assert_eq!(yields(arguments, 1, Lookout::Everywhere), expected, "{arguments}");
        }
        assert!(!yields("controller start", 0, Lookout::Everywhere));
    }

    #[test]
    fn a_deployment_is_believed_only_where_the_lookout_says() {
        let only = |namespace: &str| Lookout::Only(vec![namespace.to_owned()]);
        assert_eq!(
            [only("kubeflow"), only("ops"), Lookout::Nowhere].map(|lookout| yields("", 1, lookout)),
            [true, false, false]
        );
    }
}
