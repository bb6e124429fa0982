//! Objects that have this cluster's names and belong to someone else, such as a release of upstream's Helm chart.

use oarlock_core::time::after;
use oarlock_core::{Manifest, Meta, Ref, Request, kind};
use serde_json::{Value, json};

use super::objects::FOREIGN_POLL;
use super::{Pass, Progress, wait};
use crate::layout::{APP_LABEL, CLUSTER_LABEL, COORDINATOR, INSTANCE_LABEL};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const HELM_COORDINATOR: &str = "graphscope.coordinator.name";
/// What the chart's Service selects by.
const HELM_LABELS: [&str; 7] = [
    APP_LABEL.0,
    INSTANCE_LABEL,
    "app.kubernetes.io/version",
    MANAGED_BY,
    "helm.sh/chart",
    "graphscope.components",
    HELM_COORDINATOR,
];

fn list<'a>(objects: impl Iterator<Item = &'a Ref>) -> String {
    objects.map(|object| format!("{} {}", object.kind.name, object.key.name)).collect::<Vec<_>>().join(", ")
}

impl Pass<'_> {
    /// Succeeds once no name in `targets` is someone else's. `service` is the coordinator's.
    pub(super) fn claim_names(&mut self, targets: &[Ref], service: &Manifest) -> Progress {
        let cluster = self.layout.meta;
        let found = targets.iter().filter_map(|target| Some((target, self.existing(target)?.into_owned())));
        let foreign: Vec<_> = found.filter(|(_, object)| !object.is_owned_by(cluster)).collect();
        if foreign.is_empty() {
            return Ok(());
        }
        self.plan.wake(after(self.view.now, FOREIGN_POLL));
        // The chart and its coordinator both label what they make so.
        let is_of_release = |object: &Meta| {
            object.label(APP_LABEL.0) == Some(APP_LABEL.1)
                && object.label(INSTANCE_LABEL) == Some(&cluster.key.name)
                && object.label(CLUSTER_LABEL).is_none()
        };
        let others = list(foreign.iter().filter(|(_, object)| !is_of_release(object)).map(|(target, _)| *target));
        if !others.is_empty() {
            return wait("NameTaken", &format!("someone else owns {others}: delete that, or use another name"));
        }
        if !self.layout.spec.adopt_helm_release {
            let (release, objects) = (&cluster.key.name, list(foreign.iter().map(|(target, _)| *target)));
            let hint = "set spec.adoptHelmRelease to take it over, which ends its session";
            return wait("HelmOwned", &format!("the Helm release {release} owns {objects}: {hint}"));
        }
        self.adopt(&foreign, service)
    }

    fn adopt(&mut self, release: &[(&Ref, Meta)], service: &Manifest) -> Progress {
        // When the old coordinator stops, it deletes the engines by name, whoever has made them by then.
        let deployment = self.layout.target(kind::DEPLOYMENT, COORDINATOR);
        let coordinator = release.iter().find(|(target, _)| **target == deployment);
        let is_running = self.instance_pods().any(|pod| pod.meta.label(HELM_COORDINATOR).is_some());
        if coordinator.is_some() || is_running {
            self.plan.stage(coordinator.map(|(_, old)| Request::delete(kind::DEPLOYMENT, old)));
            return wait("Adopting", "the Helm release's coordinator is stopping");
        }
        // The Service goes last: until it is adopted, the passes keep coming here.
        let (kept, rest): (Vec<_>, Vec<_>) = release.iter().partition(|(target, _)| **target == service.target);
        self.plan.stage(rest.iter().map(|(target, old)| Request::delete(target.kind, old)));
        self.plan.stage(kept.iter().map(|(_, old)| Request::patch(kind::SERVICE, old, takeover(service))));
        wait("Adopting", "the Helm release's engines are stopping")
    }
}

fn takeover(service: &Manifest) -> Value {
    let mut patch = json!({"metadata": service.body["metadata"], "spec": service.body["spec"]});
    HELM_LABELS.iter().for_each(|label| patch["spec"]["selector"][label] = Value::Null);
    patch["metadata"]["labels"][MANAGED_BY] = Value::Null;
    patch
}
