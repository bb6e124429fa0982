//! How objects are addressed.

use std::fmt;
use std::sync::Arc;

/// A resource that the API server serves, at the one version that Oarlock speaks.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub plural: &'static str,
    pub api_version: &'static str,
    pub name: &'static str,
    is_namespaced: bool,
}

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { plural, api_version, name, is_namespaced: true }
    }

    pub const fn cluster_wide(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { plural, api_version, name, is_namespaced: false }
    }

    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &'static str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_namespaced(&self) -> bool {
        self.is_namespaced
    }
}

/// As RBAC and CRD names spell it: `pods`, `leases.coordination.k8s.io`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

pub const CONFIG_MAP: &Kind = &Kind::new("v1", "ConfigMap", "configmaps");
pub const DEPLOYMENT: &Kind = &Kind::new("apps/v1", "Deployment", "deployments");
pub const EVENT: &Kind = &Kind::new("v1", "Event", "events");
pub const HTTP_ROUTE: &Kind = &Kind::new("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
pub const INGRESS: &Kind = &Kind::new("networking.k8s.io/v1", "Ingress", "ingresses");
pub const LEASE: &Kind = &Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const NAMESPACE: &Kind = &Kind::cluster_wide("v1", "Namespace", "namespaces");
pub const NETWORK_POLICY: &Kind = &Kind::new("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
pub const POD: &Kind = &Kind::new("v1", "Pod", "pods");
pub const PVC: &Kind = &Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const ROLE: &Kind = &Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles");
pub const ROLE_BINDING: &Kind = &Kind::new("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings");
pub const SCHEDULER_PLUGINS_POD_GROUP: &Kind = &Kind::new("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups");
pub const SECRET: &Kind = &Kind::new("v1", "Secret", "secrets");
pub const SERVICE: &Kind = &Kind::new("v1", "Service", "services");
pub const SERVICE_ACCOUNT: &Kind = &Kind::new("v1", "ServiceAccount", "serviceaccounts");
pub const STATEFUL_SET: &Kind = &Kind::new("apps/v1", "StatefulSet", "statefulsets");
pub const VOLCANO_POD_GROUP: &Kind = &Kind::new("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups");

/// An object's place among its kind. The namespace of a cluster-wide object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// An object's place in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ref {
    pub kind: &'static Kind,
    pub key: Key,
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.key)
    }
}
