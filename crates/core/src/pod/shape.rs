//! Everything in a pod's spec that decides where it may run.

use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::sync::LazyLock;

use serde_json::Value;

use super::requests::{is_sidecar, presumed_use, requests};
use super::{Mounts, NodeRules, PodTerm, Spread};
use crate::object::{items, text};
use crate::resources::Resources;
use crate::shared::{Pool, Shared};

/// Pods of one shape filter alike, except where affinity or spread looks at their own labels. Those are left out
/// because they differ from one executor to the next.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// With `pods: 1`.
    pub requests: Resources,
    /// What scores count: the requests, with a little CPU and memory for each container that names none.
    pub presumed_use: Resources,
    pub node_rules: Shared<NodeRules>,
    pub host_ports: Vec<HostPort>,
    pub pod_terms: Vec<PodTerm>,
    pub spread: Vec<Spread>,
    pub mounts: Mounts,
    /// One for each container.
    pub images: Vec<ImageId>,
    pub unsupported: Option<Unsupported>,
}

impl Shape {
    /// Of a pod, or of a template that has a namespace.
    pub fn of(pod: &Value) -> Shared<Self> {
        static SHAPES: LazyLock<Pool<Shape>> = LazyLock::new(Pool::new);
        let spec = &pod["spec"];
        let (inits, mains) = (items(&spec["initContainers"]), items(&spec["containers"]));
        let ports =
            inits.iter().filter(|init| is_sidecar(init)).chain(mains).flat_map(|lasting| items(&lasting["ports"]));
        let requests = requests(pod);
        SHAPES.share(Self {
            unsupported: Unsupported::find(pod, &requests),
            requests,
            presumed_use: presumed_use(pod),
            node_rules: NodeRules::of(spec),
            host_ports: ports.filter_map(|port| HostPort::decode(port, spec["hostNetwork"] == true)).collect(),
            pod_terms: PodTerm::all(pod),
            spread: Spread::all(pod),
            mounts: Mounts::of(pod),
            images: inits.iter().chain(mains).map(|container| ImageId::of(text(&container["image"]))).collect(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    port: u64,
    protocol: String,
    /// `None` for every address.
    ip: Option<String>,
}

impl HostPort {
    fn decode(port: &Value, is_host_network: bool) -> Option<Self> {
        let number = |field: &str| port[field].as_u64().filter(|number| *number > 0);
        Some(Self {
            port: number("hostPort").or_else(|| number("containerPort").filter(|_| is_host_network))?,
            protocol: port["protocol"].as_str().unwrap_or("TCP").to_owned(),
            ip: port["hostIP"].as_str().filter(|ip| !["", "0.0.0.0"].contains(ip)).map(str::to_owned),
        })
    }

    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.ip.is_none() || other.ip.is_none() || self.ip == other.ip)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

/// A hash of an image's name. Nodes list many long names, and a collision only bends a score.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageId(u64);

impl ImageId {
    pub fn of(name: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(name.as_bytes());
        if name.rfind(':') <= name.rfind('/') {
            hasher.write(b":latest");
        }
        Self(hasher.finish())
    }
}

/// Something that only a scheduler can arrange, and that Oarlock does not. Bound without it, the pod would never
/// start or would run in the wrong place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unsupported {
    ResourceClaims,
    NetworkTopology,
    SharedGpu { resource: String },
}

impl Unsupported {
    fn find(pod: &Value, requests: &Resources) -> Option<Self> {
        let annotations = &pod["metadata"]["annotations"];
        let is_confined = annotations["volcano.sh/network-topology-highest-tier"].is_string()
            && !text(&annotations["volcano.sh/network-topology-mode"]).eq_ignore_ascii_case("soft");
        let is_shared_gpu = |name: &&str| name.starts_with("volcano.sh/vgpu-") || name.starts_with("volcano.sh/gpu-");
        if !items(&pod["spec"]["resourceClaims"]).is_empty() {
            Some(Self::ResourceClaims)
        } else if is_confined {
            Some(Self::NetworkTopology)
        } else {
            let resource = requests.iter().map(|(resource, _)| resource.name()).find(is_shared_gpu)?;
            Some(Self::SharedGpu { resource: resource.to_owned() })
        }
    }
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ResourceClaims => f.write_str(
                "`spec.resourceClaims` needs dynamic resource allocation, which Oarlock does not do (hint: request \
                 the device as an extended resource, or use `schedulerName: default-scheduler`)",
            ),
            Self::NetworkTopology => f.write_str(
                "the annotation `volcano.sh/network-topology-highest-tier` needs HyperNodes, which Oarlock does not \
                 read (hint: use pod affinity on a node label, or set `volcano.sh/network-topology-mode: soft`)",
            ),
            Self::SharedGpu { resource } => write!(
                f,
                "the resource `{resource}` needs GPU sharing, which Oarlock does not do (hint: request whole GPUs or \
                 MIG devices)"
            ),
        }
    }
}
