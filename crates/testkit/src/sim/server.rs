//! An API server in memory: versions, preconditions, graceful deletion and garbage collection, but no schemas.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use oarlock_core::object::{items, resource_version, text};
use oarlock_core::patch::apply as merge;
use oarlock_core::time::whole_seconds;
use oarlock_core::{Kind, Manifest, Meta, Ref, Request, Timestamp, Verb, kind};
use oarlock_runtime::{Call, Failure, Query, Reply};
use serde_json::{Value, json};

const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// Small, so that lists have several pages.
const PAGE_SIZE: usize = 4;
const GRACE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// A user, a kubelet or the garbage collector.
    Others,
    /// `is_late`: the write was held up on its way, or its sender never heard of its outcome. No fencing can stop
    /// such a write, so it may be wrong by the time that it lands.
    Operator { is_late: bool },
}

#[derive(Clone, Debug)]
pub struct Change {
    pub target: Ref,
    pub version: u64,
    pub old: Option<Arc<Value>>,
    pub new: Option<Arc<Value>>,
    pub author: Author,
}

#[derive(Default)]
pub struct Server {
    pub(super) elapsed: Duration,
    objects: BTreeMap<Ref, Arc<Value>>,
    /// Without the Lease's changes, which nobody watches.
    pub(super) log: Vec<Change>,
    version: u64,
    /// Watches can't start before this version.
    pub(super) compacted: u64,
    /// The rest of each unfinished list, by its continue token.
    pages: Vec<(u64, Vec<Arc<Value>>)>,
    /// While set, admission refuses to create pods with this failure, as a ResourceQuota does.
    pub pod_refusal: Option<Failure>,
}

fn not_found() -> Failure {
    Failure::status(404, "NotFound", "not found")
}

fn conflict() -> Failure {
    Failure::status(409, "Conflict", "the object has been modified")
}

/// A strategic merge of a status: as a merge patch, but conditions merge by their type.
fn merge_status(object: &mut Value, patch: &Value) {
    let mut conditions = items(&object["status"]["conditions"]).to_vec();
    for change in items(&patch["status"]["conditions"]) {
        match conditions.iter_mut().find(|condition| condition["type"] == change["type"]) {
            Some(condition) => merge(condition, change),
            None => conditions.push(change.clone()),
        }
    }
    merge(object, patch);
    if !conditions.is_empty() {
        object["status"]["conditions"] = conditions.into();
    }
}

pub(super) fn selects(query: &Query, target: &Ref, object: &Value) -> bool {
    query.kind == target.kind
        && query.namespace.as_ref().is_none_or(|namespace| *namespace == target.key.namespace)
        && query.labels.as_ref().is_none_or(|selector| selector.matches(&Meta::of(object).labels))
}

impl Server {
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    pub fn now(&self) -> Timestamp {
        EPOCH + self.elapsed
    }

    pub fn get(&self, target: &Ref) -> Option<&Arc<Value>> {
        self.objects.get(target)
    }

    /// A copy, so that the caller can change the server as it goes through them.
    pub fn all(&self, kind: &Kind) -> Vec<(Ref, Arc<Value>)> {
        self.objects()
            .filter(|(target, _)| target.kind == kind)
            .map(|(target, object)| (target.clone(), object.clone()))
            .collect()
    }

    /// The object that the first owner reference names.
    pub fn owner(&self, object: &Value) -> Option<&Arc<Value>> {
        let uid = &object["metadata"]["ownerReferences"][0]["uid"];
        self.objects.values().find(|found| found["metadata"]["uid"] == *uid)
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Ref, &Arc<Value>)> {
        self.objects.iter()
    }

    /// Returns whether the name was free and admission agreed.
    pub fn create(&mut self, manifest: Manifest) -> bool {
        self.insert(manifest.target, manifest.body, Author::Others).is_ok()
    }

    /// A merge patch, of the status too. It does nothing if there is no such object.
    pub fn patch(&mut self, target: &Ref, patch: &Value) {
        drop(self.update(target, None, Author::Others, |object| merge(object, patch)));
    }

    /// A pod that is live on a node only starts to terminate, unless `at_once`.
    pub fn delete(&mut self, target: &Ref, at_once: bool) {
        self.remove(target, at_once, Author::Others);
    }

    fn commit(&mut self, target: &Ref, mut new: Option<Value>, author: Author) {
        self.version += 1;
        if let Some(new) = &mut new {
            new["metadata"]["resourceVersion"] = self.version.to_string().into();
        }
        let new = new.map(Arc::new);
        let old = match &new {
            Some(new) => self.objects.insert(target.clone(), new.clone()),
            None => self.objects.remove(target),
        };
        if target.kind != kind::LEASE {
            self.log.push(Change { target: target.clone(), version: self.version, old, new, author });
        }
    }

    fn read(&self, target: &Ref) -> Reply {
        self.get(target).map(|object| Value::clone(object)).ok_or_else(not_found)
    }

    fn insert(&mut self, target: Ref, mut body: Value, author: Author) -> Reply {
        // Admission comes before the name is looked up, on the real server too.
        if let Some(refusal) = self.pod_refusal.as_ref().filter(|_| target.kind == kind::POD) {
            return Err(refusal.clone());
        }
        if self.objects.contains_key(&target) {
            return Err(Failure::status(409, "AlreadyExists", "already exists"));
        }
        body["metadata"]["uid"] = format!("uid-{}", self.version).into();
        body["metadata"]["creationTimestamp"] = json!(whole_seconds(self.now()));
        if target.kind == kind::SERVICE && body["spec"]["clusterIP"].is_null() {
            body["spec"]["clusterIP"] = "192.0.2.2".into();
        }
        self.commit(&target, Some(body), author);
        self.read(&target)
    }

    fn update(&mut self, target: &Ref, version: Option<u64>, author: Author, edit: impl FnOnce(&mut Value)) -> Reply {
        let mut object = self.read(target)?;
        if version.is_some_and(|version| version != resource_version(&object)) {
            return Err(conflict());
        }
        edit(&mut object);
        if self.get(target).is_some_and(|old| **old != object) {
            self.commit(target, Some(object), author);
        }
        self.read(target)
    }

    fn remove(&mut self, target: &Ref, at_once: bool, author: Author) {
        let Some(object) = self.get(target) else { return };
        let has_ended = matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed");
        if at_once || has_ended || target.kind != kind::POD || object["spec"]["nodeName"].is_null() {
            self.commit(target, None, author);
        } else if object["metadata"]["deletionTimestamp"].is_null() {
            let grace_end = json!(whole_seconds(self.now() + GRACE_PERIOD));
            drop(self.update(target, None, author, |pod| pod["metadata"]["deletionTimestamp"] = grace_end));
        }
    }

    /// Deletes what has owners, none of which exists.
    pub(super) fn collect_garbage(&mut self) {
        let uids: Vec<_> = self.objects.values().map(|object| &object["metadata"]["uid"]).collect();
        let orphans = self.objects.iter().filter(|(_, object)| {
            let owners = items(&object["metadata"]["ownerReferences"]);
            !owners.is_empty() && owners.iter().all(|owner| !uids.contains(&&owner["uid"]))
        });
        for orphan in orphans.map(|(target, _)| target.clone()).collect::<Vec<_>>() {
            self.delete(&orphan, false);
        }
    }

    pub(super) fn compact(&mut self) {
        self.compacted = self.version;
    }

    fn list(&mut self, query: &Query, token: Option<&str>) -> Value {
        let (version, mut page) = match token.and_then(|token| token.parse::<usize>().ok()) {
            Some(position) => self.pages[position].clone(),
            None => {
                let selected = self.objects.iter().filter(|(target, object)| selects(query, target, object));
                (self.version, selected.map(|(_, object)| object.clone()).collect())
            }
        };
        let token = (page.len() > PAGE_SIZE).then(|| {
            self.pages.push((version, page.split_off(PAGE_SIZE)));
            (self.pages.len() - 1).to_string()
        });
        json!({"metadata": {"resourceVersion": version.to_string(), "continue": token}, "items": page})
    }

    /// Any call but a watch.
    pub(super) fn answer(&mut self, call: Call, author: Author) -> Reply {
        let Request { target, verb } = match call {
            Call::Request(request) => request,
            Call::List { query, page } => return Ok(self.list(&query, page.as_deref())),
            Call::Replace(Manifest { target, body }) => {
                return self.update(&target, Some(resource_version(&body)), author, |object| *object = body);
            }
            Call::Watch { .. } | Call::Fetch(_) => unreachable!("the world serves these"),
        };
        match verb {
            Verb::Get => self.read(&target),
            Verb::Create(body) if target.kind == kind::EVENT => Ok(body),
            Verb::Create(body) => self.insert(target, body, author),
            Verb::Status { version, status } => {
                self.update(&target, Some(version), author, |object| object["status"] = status)
            }
            Verb::Patch(patch) => {
                self.update(&target, Some(resource_version(&patch)), author, |object| merge(object, &patch))
            }
            Verb::PatchStatus(patch) => {
                self.update(&target, Some(resource_version(&patch)), author, |object| merge_status(object, &patch))
            }
            Verb::Bind { uid, node } => {
                let pod = self.get(&target).ok_or_else(not_found)?;
                let is_free = pod["spec"]["nodeName"].is_null() && pod["metadata"]["deletionTimestamp"].is_null();
                if pod["metadata"]["uid"] != uid.as_str() || !is_free {
                    return Err(conflict());
                }
                let scheduled = json!({"type": "PodScheduled", "status": "True", "reason": null, "message": null});
                let bound = json!({"spec": {"nodeName": node}, "status": {"conditions": [scheduled]}});
                self.update(&target, None, author, |pod| merge_status(pod, &bound)).map(|_| Value::Null)
            }
            Verb::Evict { uid } => {
                let delete = Verb::Delete { uid, at_once: false, version: None };
                self.answer(Call::Request(Request { target, verb: delete }), author)
            }
            Verb::Resize(_) => Err(Failure::status(422, "Invalid", "this server resizes no pods")),
            Verb::Delete { uid, at_once, version } => {
                let found = self.get(&target).ok_or_else(not_found)?;
                if found["metadata"]["uid"] != uid.as_str()
                    || version.is_some_and(|version| version != resource_version(found))
                {
                    return Err(conflict());
                }
                self.remove(&target, at_once, author);
                Ok(Value::Null)
            }
        }
    }
}
