//! What an automatic group looks like. That takes a few whole objects, which are read once for each group.

use std::collections::BTreeMap;

use oarlock_core::gang::{
    AUTOMATIC_LABEL, DEFAULT_QUEUE, DRAWS_ON_ANNOTATION, GROUP_ANNOTATION, GroupDraft, MIN_MEMBER_ANNOTATION, PodGroup,
    QUEUE_ANNOTATION, SIZE_ANNOTATION, declared_size, passes_to_group,
};
use oarlock_core::object::{items, text};
use oarlock_core::pod::requests;
use oarlock_core::{Event, Key, Kind, Meta, Ref, Uid, View, kind};
use serde_json::{Value, json};

use super::spark_group;

/// On a group: its owner is a pod, so it can go as soon as that has ended.
pub const OWNED_BY_POD: &str = "oarlock.dev/owned-by-pod";

const OWNERS: [&Kind; 5] = [
    &Kind::new("apps/v1", "ReplicaSet", "replicasets"),
    &Kind::new("apps/v1", "StatefulSet", "statefulsets"),
    &Kind::new("apps/v1", "DaemonSet", "daemonsets"),
    &Kind::new("batch/v1", "Job", "jobs"),
    kind::DEPLOYMENT,
];

/// What live reads found. `Null` is an object that does not exist.
pub type Answers = BTreeMap<Ref, Value>;
/// The error is the object to read next.
pub type Asking<T> = Result<T, Ref>;
type Notice = (Ref, Uid, Event);

pub struct Inquiry<'a> {
    pub key: &'a Key,
    pub answers: &'a Answers,
    pub view: &'a View<'a>,
}

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str().filter(|value| !value.is_empty())
}

fn class(pod: &Value) -> Option<String> {
    pod["spec"]["priorityClassName"].as_str().filter(|name| !name.is_empty()).map(str::to_owned)
}

/// It neither controls nor blocks, since that would take rights over the owner.
fn owner_reference(api_version: &Value, kind: &Value, named: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "name": named["name"], "uid": named["uid"]})
}

fn owned_by_pod(draft: &mut GroupDraft, pod: &Value) {
    draft.owners = vec![owner_reference(&"v1".into(), &"Pod".into(), &pod["metadata"])];
    draft.annotations.insert(OWNED_BY_POD.into(), "true".into());
}

fn notice(kind: &'static Kind, object: &Value, event: Event) -> Notice {
    let Meta { key, uid, .. } = Meta::of(object);
    (Ref { kind, key }, uid, event)
}

impl<'a> Inquiry<'a> {
    pub fn read(&self, kind: &'static Kind, name: &str) -> Asking<&'a Value> {
        let key = if kind.is_namespaced() { self.key.sibling(name) } else { Key::new("", name) };
        let target = Ref { kind, key };
        self.answers.get(&target).ok_or(target)
    }

    /// `cause` is a pod that belongs in the group, or the executors' ConfigMap. `None` if it is gone.
    pub fn draft(&self, cause: &Ref) -> Asking<Option<(GroupDraft, Option<Notice>)>> {
        let object = self.read(cause.kind, &cause.key.name)?;
        if object.is_null() {
            return Ok(None);
        }
        let labels = [(AUTOMATIC_LABEL.to_owned(), "true".to_owned())].into();
        let mut draft = GroupDraft { labels, min_member: 1, priority_class: class(object), ..GroupDraft::default() };
        draft.queue = annotation(object, QUEUE_ANNOTATION).map(str::to_owned);
        let event = match spark_group(&Meta::of(object)) {
            Some(_) => Some(self.for_executors(cause.kind, object, &mut draft)?),
            None => self.for_pod(object, &mut draft)?,
        };
        Ok(Some((draft, event)))
    }

    fn settle_queue(&self, draft: &mut GroupDraft) -> Asking<String> {
        if draft.queue.is_none() {
            let namespace = self.read(kind::NAMESPACE, &self.key.namespace)?;
            draft.queue = annotation(namespace, QUEUE_ANNOTATION).map(str::to_owned);
        }
        Ok(draft.queue.get_or_insert_with(|| DEFAULT_QUEUE.to_owned()).clone())
    }

    fn for_pod(&self, pod: &'a Value, draft: &mut GroupDraft) -> Asking<Option<Notice>> {
        // Nearest first: a pod, its ReplicaSet, and that one's Deployment.
        let mut chain = vec![pod];
        while let Some(owner) =
            chain.last().map(|object| &object["metadata"]["ownerReferences"][0]).filter(|_| chain.len() < 3)
            && let Some(kind) =
                OWNERS.iter().find(|kind| owner["kind"] == kind.name && owner["apiVersion"] == kind.api_version)
        {
            chain.push(self.read(kind, text(&owner["name"]))?);
        }
        let nearest = |name: &str| chain.iter().find_map(|object| annotation(object, name));
        draft.queue = nearest(QUEUE_ANNOTATION).map(str::to_owned);
        self.settle_queue(draft)?;

        let mut faults = Vec::new();
        let stated = chain[1..].iter().find_map(|owner| annotation(owner, MIN_MEMBER_ANNOTATION));
        match stated.map(|count| (count, count.parse::<u16>())) {
            Some((_, Ok(count))) => draft.min_member = count.max(1).into(),
            Some((count, Err(_))) => faults.push(format!("{MIN_MEMBER_ANNOTATION} is {count:?}: write a whole number")),
            None => {}
        }
        draft.min_resources = requests(pod).times(draft.min_member.into());
        match nearest(SIZE_ANNOTATION).map(declared_size) {
            Some(Ok(size)) => draft.min_resources = draft.min_resources.at_least(&size),
            Some(Err(problem)) => faults.push(problem.to_string()),
            None => {}
        }
        for object in chain.iter().rev() {
            let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
            let passed = annotations.filter(|(name, _)| passes_to_group(name));
            draft.annotations.extend(passed.map(|(name, value)| (name.clone(), text(value).to_owned())));
        }
        match items(&pod["metadata"]["ownerReferences"]).first() {
            Some(owner) => draft.owners = vec![owner_reference(&owner["apiVersion"], &owner["kind"], owner)],
            None => owned_by_pod(draft, pod),
        }
        let warning = (!faults.is_empty()).then(|| Event::warning("AnnotationIgnored", faults.join("; ")));
        Ok(warning.map(|warning| notice(kind::POD, pod, warning)))
    }

    /// It gets no `minResources`. The driver's own group holds the room, and counting it here too could block both.
    fn for_executors(&self, kind: &'static Kind, executor: &'a Value, draft: &mut GroupDraft) -> Asking<Notice> {
        let driver = self.driver_of(executor)?;
        let mut size = "It holds no room for them".to_owned();
        if let Some(driver) = driver {
            let name = annotation(driver, GROUP_ANNOTATION).filter(|name| **name != *self.key.name);
            let group = name.and_then(|name| self.view.get::<PodGroup>(&self.key.sibling(name)));
            let drivers_queue = group.map(|group| &*group.record.queue).or(annotation(driver, QUEUE_ANNOTATION));
            draft.queue = draft.queue.take().or(drivers_queue.map(str::to_owned));
            let drivers_class = group.and_then(|group| group.record.priority_class.clone()).or(class(driver));
            draft.priority_class = draft.priority_class.take().or(drivers_class);
            if let Some(group) = group.filter(|group| Some(&group.record.queue) == draft.queue.as_ref()) {
                draft.annotations.insert(DRAWS_ON_ANNOTATION.into(), group.meta.key.name.to_string());
                size = format!("They share what is held for the driver ({})", group.record.min_resources);
            }
            owned_by_pod(draft, driver);
        }
        let message = format!(
            "made PodGroup {} for the executors, in queue {}. {size}. Spark ignores podGroupTemplateFile in client \
             mode: before the driver starts, annotate it with {QUEUE_ANNOTATION} for another queue, and with \
             {SIZE_ANNOTATION} (such as \"cpu=4,memory=16Gi\") to hold room for the whole application",
            self.key.name,
            self.settle_queue(draft)?,
        );
        let event = Event::normal("PodGroupCreated", message);
        Ok(match driver {
            Some(driver) => notice(kind::POD, driver, event),
            None => notice(kind, executor, event),
        })
    }
}
