//! What the cache keeps of an object: its metadata and a compact record.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

pub use crate::claim::Claim;
use crate::kind::{self, Key, Kind, Ref};
use crate::time::timestamp;

/// The label, with the value `true`, on every supporting object that Oarlock creates. Watches select by it.
pub const MANAGED_LABEL: &str = "oarlock.dev/managed";

const OWN_ANNOTATIONS: &str = "oarlock.dev/";

/// A recreated object can reuse a name, never a uid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid(Arc<str>);

impl Uid {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub key: Key,
    pub uid: Uid,
    /// The `resourceVersion`, which orders the changes to one kind.
    pub version: u64,
    pub created: Timestamp,
    /// Set once deletion was asked for: when the grace period ends.
    pub deleting: Option<Timestamp>,
    pub owners: Vec<Uid>,
    pub labels: BTreeMap<String, String>,
    /// Only those under `oarlock.dev/`. Others can be large; a record keeps any that its planner reads.
    pub annotations: BTreeMap<String, String>,
}

impl Meta {
    /// Reads the metadata of a whole object. What is missing is left empty, as in a manifest on disk.
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            key: Key::new(text(&metadata["namespace"]), text(&metadata["name"])),
            uid: Uid::new(text(&metadata["uid"])),
            version: resource_version(object),
            created: timestamp(&metadata["creationTimestamp"]).unwrap_or_default(),
            deleting: timestamp(&metadata["deletionTimestamp"]),
            owners: items(&metadata["ownerReferences"]).iter().map(|owner| Uid::new(text(&owner["uid"]))).collect(),
            labels: strings(&metadata["labels"], ""),
            annotations: strings(&metadata["annotations"], OWN_ANNOTATIONS),
        }
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    pub fn is_owned_by(&self, owner: &Meta) -> bool {
        self.owners.contains(&owner.uid)
    }

    /// An entry for `ownerReferences` that makes this object, of `kind`, the controller of another.
    pub fn controller_reference(&self, kind: &Kind) -> Value {
        json!({
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "name": &*self.key.name,
            "uid": self.uid.as_str(),
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }
}

/// The `resourceVersion` of an object or a list, or 0.
pub fn resource_version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default()
}

/// A string, or the empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An array's strings, or none.
pub fn texts(value: &Value) -> Vec<String> {
    items(value).iter().map(|item| text(item).to_owned()).collect()
}

fn strings(map: &Value, prefix: &str) -> BTreeMap<String, String> {
    let entries = map.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with(prefix));
    entries.map(|(key, value)| (key.clone(), text(value).to_owned())).collect()
}

/// The fields of one kind that planners read. An update that leaves the record equal wakes no planner.
pub trait Record: Debug + PartialEq + Send + Sync + Sized + 'static {
    const KIND: &'static Kind;
    /// Whether the server may leave out everything but the metadata.
    const METADATA_ONLY: bool = false;
    /// Whether the last record of a deleted object is kept for a while. See [`View::departed`](crate::View::departed).
    const OUTLIVES_OBJECT: bool = false;

    /// # Errors
    /// Why the object can't be read. The runtime reports that on the object, and hides it from planners.
    fn decode(object: &Value) -> Result<Self, String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object<R> {
    pub meta: Meta,
    pub record: R,
}

impl<R: Record> Object<R> {
    /// # Errors
    /// As [`Record::decode`].
    pub fn decode(object: &Value) -> Result<Self, String> {
        Ok(Self { meta: Meta::of(object), record: R::decode(object)? })
    }

    pub fn reference(&self) -> Ref {
        Ref { kind: R::KIND, key: self.meta.key.clone() }
    }
}

macro_rules! metadata_only {
    ($($record:ident = $kind:ident,)*) => {$(
        /// Planners read only the metadata of this kind.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $record;

        impl Record for $record {
            const KIND: &'static Kind = kind::$kind;
            const METADATA_ONLY: bool = true;

            fn decode(_: &Value) -> Result<Self, String> {
                Ok(Self)
            }
        }
    )*};
}

metadata_only! {
    ConfigMap = CONFIG_MAP,
    HttpRoute = HTTP_ROUTE,
    Ingress = INGRESS,
    Namespace = NAMESPACE,
    NetworkPolicy = NETWORK_POLICY,
    Role = ROLE,
    RoleBinding = ROLE_BINDING,
    SchedulerPluginsPodGroup = SCHEDULER_PLUGINS_POD_GROUP,
    ServiceAccount = SERVICE_ACCOUNT,
    StatefulSet = STATEFUL_SET,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub cluster_ip: String,
    /// Of the first port.
    pub node_port: Option<u16>,
    /// Its address or host name.
    pub load_balancer: Option<String>,
}

impl Record for Service {
    const KIND: &'static Kind = kind::SERVICE;

    fn decode(object: &Value) -> Result<Self, String> {
        let (spec, ingress) = (&object["spec"], &object["status"]["loadBalancer"]["ingress"][0]);
        Ok(Self {
            cluster_ip: text(&spec["clusterIP"]).to_owned(),
            node_port: spec["ports"][0]["nodePort"].as_u64().and_then(|port| port.try_into().ok()),
            load_balancer: ingress["hostname"].as_str().or(ingress["ip"].as_str()).map(str::to_owned),
        })
    }
}
