//! Leaves a namespace to a live Kubeflow operator that covers it. Two operators would run every application twice.

use oarlock_core::kind::DEPLOYMENT;
use oarlock_core::metric::Sample;
use oarlock_core::object::{Namespace, items, text};
use oarlock_core::selector::Selector;
use oarlock_core::{Event, Index, Key, Kind, Object, Plan, Planner, Record, View, Watch};
use serde_json::Value;

/// The namespaces that a Deployment of Kubeflow's operator serves: those listed and those selected, or with
/// neither, all.
#[derive(Debug, PartialEq, Eq)]
struct KubeflowOperator {
    is_live: bool,
    namespaces: Vec<String>,
    selector: Option<Selector>,
}

/// The values of a flag, written with one dash or two, and with `=` or as the next argument.
fn flag<'a>(arguments: &'a [&str], name: &'a str) -> impl Iterator<Item = &'a str> {
    arguments.iter().enumerate().filter_map(move |(position, argument)| {
        match argument.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
            "" => arguments.get(position + 1).copied(),
            rest => rest.strip_prefix('='),
        }
    })
}

impl Record for KubeflowOperator {
    const KIND: &'static Kind = DEPLOYMENT;

    fn decode(deployment: &Value) -> Result<Self, String> {
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let arguments: Vec<_> =
            items(&container["command"]).iter().chain(items(&container["args"])).map(text).collect();
        let counts = [
            &deployment["spec"]["replicas"],
            &deployment["status"]["replicas"],
            &deployment["status"]["terminatingReplicas"],
        ];
        // 2.x takes a list in `--namespaces`, and 1.x one name in `-namespace`. An empty name stands for all.
        let listed =
            flag(&arguments, "namespaces").chain(flag(&arguments, "namespace")).flat_map(|list| list.split(','));
        Ok(Self {
            is_live: !arguments.contains(&"webhook") && counts.iter().any(|count| count.as_u64() > Some(0)),
            namespaces: listed.map(|name| name.trim_matches('"').to_owned()).collect(),
            selector: flag(&arguments, "namespace-selector").last().and_then(|selector| selector.parse().ok()),
        })
    }
}

impl KubeflowOperator {
    fn covers(&self, namespace: &str, view: &View) -> bool {
        // A name from an environment variable, or a namespace whose labels can't be read, might match.
        let is_listed = self.namespaces.iter().any(|name| name == namespace || name.is_empty() || name.contains("$("));
        let is_selected = |selector: &Selector| {
            view.get::<Namespace>(&Key::new("", namespace)).is_none_or(|found| selector.matches(&found.meta.labels))
        };
        is_listed || self.selector.as_ref().map_or(self.namespaces.is_empty(), is_selected)
    }
}

const LIVE: Index<KubeflowOperator> = Index::new("live", |operator| operator.record.is_live.then(String::new));

/// Where a Deployment of Kubeflow's operator is believed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Lookout {
    #[default]
    Everywhere,
    /// Whoever may create a Deployment could otherwise stop Oarlock in other namespaces.
    Only(Vec<String>),
    Nowhere,
}

/// A planner that stands back wherever Kubeflow's operator is at work.
pub struct Yielding<P> {
    pub planner: P,
    pub lookout: Lookout,
}

impl<P> Yielding<P> {
    fn rival<'a>(&self, namespace: &str, view: &View<'a>) -> Option<&'a Key> {
        let is_believed = |home: &str| match &self.lookout {
            Lookout::Everywhere => true,
            Lookout::Only(namespaces) => namespaces.iter().any(|name| name == home),
            Lookout::Nowhere => false,
        };
        let mut believed = view.indexed(&LIVE, "").filter(|operator| is_believed(&operator.meta.key.namespace));
        believed.find(|operator| operator.record.covers(namespace, view)).map(|operator| &operator.meta.key)
    }
}

impl<P: Planner> Planner for Yielding<P> {
    type Subject = P::Subject;
    const EVENT_SOURCE: &'static str = P::EVENT_SOURCE;

    fn watches(&self) -> Vec<Watch> {
        let mut watches = self.planner.watches();
        if self.lookout != Lookout::Nowhere {
            let operators = Watch::of::<KubeflowOperator>().labelled("app.kubernetes.io/name", "spark-operator");
            watches.extend([operators.indexed(&LIVE).everywhere().optional(), Watch::of::<Namespace>().optional()]);
        }
        watches
    }

    fn plan(&self, subject: &Object<P::Subject>, view: &View) -> Plan {
        let namespace = &subject.meta.key.namespace;
        let Some(rival) = self.rival(namespace, view) else { return self.planner.plan(subject, view) };
        let message = format!(
            "Kubeflow's operator (Deployment {rival}) covers namespace {namespace}, so Oarlock leaves it alone; \
             to hand over, scale that Deployment to 0 or take the namespace out of its --namespaces"
        );
        Plan { events: vec![Event::normal("LeftToKubeflow", message)], ..Plan::default() }
    }

    fn gauges(&self, subject: &Object<P::Subject>, view: &View) -> Vec<Sample> {
        let is_ours = self.rival(&subject.meta.key.namespace, view).is_none();
        if is_ours { self.planner.gauges(subject, view) } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use oarlock_core::Timestamp;
    use oarlock_core::fixture::Fixture;
    use oarlock_core::object::ConfigMap;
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
        let mut fixture = Fixture::new(Yielding { planner: Eager, lookout });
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
