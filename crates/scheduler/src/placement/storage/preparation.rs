//! The writes that get a pod's claims bound, once the pod has a node.

use oarlock_core::claim::{Claim, SELECTED_NODE};
use oarlock_core::pod::Pod;
use oarlock_core::{Key, Object, Record, Request};
use serde_json::json;

use super::records::{Volume, is_promised_to, reaches, suits};
use super::{Storage, claims_of};
use crate::placement::NodeState;

#[derive(Clone, Debug, PartialEq)]
pub enum Preparation {
    /// Every claim is bound, and the pod can be.
    Ready,
    /// These go out together. They are asked for until the snapshot shows them, and are safe to repeat.
    Write(Vec<Request>),
    /// For a provisioner or the volume controller, as the text says.
    Wait(String),
    /// The node will no longer do, for this reason. Remove the pod and look for another.
    ChooseAgain(String),
}

enum Step {
    Done,
    Write(Request),
    Wait,
}

impl Storage {
    pub(in crate::placement) fn preparation(&self, pod: &Object<Pod>, node: &NodeState) -> Preparation {
        if !node.exists() {
            return Preparation::ChooseAgain(format!("node {} is gone", node.name()));
        }
        let (mut writes, mut awaited) = (Vec::new(), None);
        for claim in claims_of(pod) {
            match self.step(&claim, pod, node) {
                Ok(Step::Done) => {}
                Ok(Step::Write(request)) => writes.push(request),
                Ok(Step::Wait) => awaited = awaited.or(Some(claim.name)),
                Err(why) => return Preparation::ChooseAgain(format!("claim {} {why}", claim.name)),
            }
        }
        match awaited {
            _ if !writes.is_empty() => Preparation::Write(writes),
            Some(claim) => Preparation::Wait(format!("claim {claim} waits for its volume on node {}", node.name())),
            None => Preparation::Ready,
        }
    }

    /// The error completes a sentence that starts with the claim.
    fn step(&self, key: &Key, pod: &Object<Pod>, node: &NodeState) -> Result<Step, String> {
        let name = node.name();
        let claim = self.claims.get(key).filter(|claim| claim.meta.deleting.is_none()).ok_or("was deleted")?;
        if claim.record.is_bound {
            return match self.volumes.get(claim.record.volume.as_str()) {
                Some(volume) if reaches(volume, node) => Ok(Step::Done),
                Some(_) => Err(format!("was bound to a volume that node {name} cannot reach")),
                None => Ok(Step::Wait),
            };
        }
        let choices = self.choices.get(&pod.meta.uid);
        if choices.is_some_and(|choices| choices.refused.as_ref() == Some(key)) {
            return Err(format!("could not be provisioned for node {name}"));
        }
        let choice = choices.and_then(|choices| choices.volumes.get(key)).ok_or("is not bound")?;
        match (choice, &claim.record.selected_node) {
            (Some(volume), _) => match self.volumes.get(volume) {
                Some(volume) if is_promised_to(volume, claim) => Ok(Step::Wait),
                Some(volume) if suits(volume, claim) => Ok(Step::Write(promise(volume, claim))),
                _ => Err(format!("can no longer have volume {volume}")),
            },
            (None, Some(selected)) if **selected == **name => Ok(Step::Wait),
            (None, Some(selected)) => Err(format!("is being provisioned for node {selected}")),
            (None, None) => {
                let patch = json!({"metadata": {"annotations": {SELECTED_NODE: &**name}}});
                Ok(Step::Write(Request::patch(Claim::KIND, &claim.meta, patch)))
            }
        }
    }
}

fn promise(volume: &Object<Volume>, claim: &Object<Claim>) -> Request {
    let Key { namespace, name } = &claim.meta.key;
    let patch = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
        "spec": {"claimRef": {
            "apiVersion": Claim::KIND.api_version,
            "kind": Claim::KIND.name,
            "namespace": &**namespace,
            "name": &**name,
            "uid": claim.meta.uid.as_str(),
        }},
    });
    Request::patch(Volume::KIND, &volume.meta, patch)
}
