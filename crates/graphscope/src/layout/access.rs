//! Who may reach what. Nothing in GraphScope authenticates, and a session can upload code.

use oarlock_core::ssh::KeyPair;
use oarlock_core::{Manifest, kind};
use serde_json::json;

use super::{CLUSTER_LABEL, COORDINATOR, ENGINE, FRONTEND, FRONTEND_PORTS, Layout};

impl Layout<'_> {
    /// The key with which mpirun starts the other ranks.
    pub fn secret(&self, entropy: [u8; 32]) -> Manifest {
        let body = json!({"stringData": {"key": KeyPair::from_seed(entropy).private}, "immutable": true});
        self.object(kind::SECRET, &self.name("gs-ssh"), body)
    }

    pub(super) fn network_policy(&self) -> Manifest {
        let members = json!({"matchLabels": {CLUSTER_LABEL: &*self.meta.key.name}});
        // By name, so that each is open only on the pods that declare it. MPI picks its ports freely.
        let names = FRONTEND_PORTS.iter().map(|(name, _)| *name).chain([COORDINATOR, "graphlearn"]);
        let ports: Vec<_> = names.map(|name| json!({"port": name})).collect();
        let rules = json!([{"from": [{"podSelector": members}]}, {"from": self.spec.clients, "ports": ports}]);
        let spec = json!({"podSelector": members, "policyTypes": ["Ingress"], "ingress": rules});
        self.lasting(kind::NETWORK_POLICY, &self.name("gs"), spec)
    }

    pub(super) fn account(&self) -> Manifest {
        self.object(kind::SERVICE_ACCOUNT, &self.name(COORDINATOR), json!({}))
    }

    pub(super) fn role(&self) -> Manifest {
        let pods = [self.pod_names(ENGINE), self.pod_names(FRONTEND)].concat();
        let rules = json!([
            {"apiGroups": [""], "resources": ["pods"], "resourceNames": pods, "verbs": ["get"]},
            {"apiGroups": [""], "resources": ["pods/exec"], "resourceNames": pods, "verbs": ["get", "create"]},
        ]);
        self.of_run(kind::ROLE, &self.name(COORDINATOR), json!({"rules": rules}))
    }

    pub(super) fn binding(&self) -> Manifest {
        let name = self.name(COORDINATOR);
        let body = json!({
            "roleRef": {"apiGroup": kind::ROLE.group(), "kind": kind::ROLE.name, "name": name},
            "subjects": [{"kind": kind::SERVICE_ACCOUNT.name, "namespace": &*self.meta.key.namespace, "name": name}],
        });
        self.of_run(kind::ROLE_BINDING, &name, body)
    }
}
