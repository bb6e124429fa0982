//! Everything that a planner may know.
//!
//! **Invariant:** the view notes each read, and the runtime plans again when something that was read changes.
//! A planner therefore can't forget a wake-up, and needs no table of which object belongs to which.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::cache::{Cache, Index, Stored, Topic};
use crate::kind::{Key, Kind, Ref};
use crate::object::{Meta, Object, Record};
use crate::plan::Request;

/// A request that the server refused, or that keeps failing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub target: Ref,
    pub verb: &'static str,
    /// The [`Plan::attempt`](crate::Plan::attempt) that the request belonged to.
    pub attempt: String,
    pub code: u16,
    pub message: String,
    /// The runtime does not send the same request again before this.
    pub retry_at: Timestamp,
}

impl Refusal {
    /// For a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            _ if self.is_quota() => "QuotaExceeded",
            _ if self.is_denied() => "OperatorForbidden",
            _ if self.is_name_taken() => "NameTaken",
            _ if self.may_pass() => "ServerError",
            _ => "Refused",
        }
    }

    pub fn with_next_try(&self) -> String {
        format!("{self}; the next try is at {}", crate::time::whole_seconds(self.retry_at))
    }

    /// A ResourceQuota is full, or has not counted its use yet. Either passes with time.
    pub fn is_quota(&self) -> bool {
        self.code == 403
            && ["exceeded quota", "status unknown for quota"].iter().any(|text| self.message.contains(text))
    }

    /// The operator itself lacks a permission.
    pub fn is_denied(&self) -> bool {
        let is_rbac = self.message.contains("is forbidden: User ") && self.message.contains(" cannot ");
        self.code == 403 && (is_rbac || self.message.contains("cannot set blockOwnerDeletion"))
    }

    /// Someone else's object has the name that a create asked for.
    pub fn is_name_taken(&self) -> bool {
        self.code == 409
    }

    /// The workload is not at fault, so it should wait and spend no retry. After a 5xx the request may even
    /// have been carried out.
    pub fn may_pass(&self) -> bool {
        self.is_quota() || self.is_denied() || self.is_name_taken() || self.code >= 500
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {} {}: {}", self.verb, self.target, self.message)
    }
}

/// What a live read found.
pub struct Answer {
    pub body: Value,
    /// As the cache would hold it, if the kind is watched.
    pub stored: Option<Arc<dyn Stored>>,
}

/// How a subject's last requests ended.
#[derive(Default)]
pub struct Outcomes {
    /// `None`: the server has no such object. Answers last only until the plan that needed them is carried out.
    pub answers: BTreeMap<Ref, Option<Answer>>,
    pub refusals: Vec<Refusal>,
}

/// Who holds each slot. See [`View::claimed`].
pub type Claims = BTreeMap<String, BTreeSet<Ref>>;

pub struct View<'a> {
    pub now: Timestamp,
    cache: &'a Cache,
    outcomes: &'a Outcomes,
    claims: &'a Claims,
    reads: RefCell<Vec<Topic>>,
    secret: ([u8; 32], u64),
}

impl<'a> View<'a> {
    pub fn new(now: Timestamp, cache: &'a Cache, outcomes: &'a Outcomes, claims: &'a Claims) -> Self {
        Self { now, cache, outcomes, claims, reads: RefCell::default(), secret: Default::default() }
    }

    /// `serial` is never used twice with one secret.
    #[must_use]
    pub fn with_secret(self, secret: [u8; 32], serial: u64) -> Self {
        Self { secret: (secret, serial), ..self }
    }

    /// Bytes for a key, new for each plan. Only the operator has a secret behind them: in a
    /// [`Fixture`](crate::fixture::Fixture) they are public, so `render` must print no key made of them.
    pub fn entropy(&self) -> [u8; 32] {
        let (secret, serial) = self.secret;
        Sha256::new().chain_update(secret).chain_update(serial.to_le_bytes()).finalize().into()
    }

    pub fn into_reads(self) -> Vec<Topic> {
        self.reads.into_inner()
    }

    fn note(&self, topic: Topic) {
        self.reads.borrow_mut().push(topic);
    }

    fn lookup(&self, target: &Ref) -> Option<&'a dyn Stored> {
        self.note(Topic::object(target.kind, &target.key));
        match self.outcomes.answers.get(target) {
            Some(answer) => answer.as_ref()?.stored.as_deref(),
            None => self.cache.get(target.kind, &target.key).map(|stored| &**stored),
        }
    }

    /// The server's answer if it was asked, else the cache's. The cache may lag, so `None` proves that the
    /// object is gone only together with [`asked`](Self::asked).
    pub fn get<R: Record>(&self, key: &Key) -> Option<&'a Object<R>> {
        self.lookup(&Ref { kind: R::KIND, key: key.clone() })?.downcast()
    }

    /// The cache's own copy, for an engine to keep.
    pub fn shared<R: Record>(&self, key: &Key) -> Option<Arc<Object<R>>> {
        crate::cache::typed(self.cache.get(R::KIND, key)?)
    }

    /// As [`get`](Self::get), for an object of any watched kind.
    pub fn meta(&self, target: &Ref) -> Option<&'a Meta> {
        self.lookup(target).map(Stored::meta)
    }

    /// The last record of an object that was deleted a moment ago. A restart loses it, so it can explain an
    /// absence, but a planner must do without it too.
    pub fn departed<R: Record>(&self, key: &Key) -> Option<&'a Object<R>> {
        self.cache.departed(R::KIND, key)?.downcast()
    }

    /// Whether the server has just been asked for this object.
    pub fn asked(&self, target: &Ref) -> bool {
        self.outcomes.answers.contains_key(target)
    }

    /// The whole object, if the server has just been asked for it and has it.
    pub fn answer(&self, target: &Ref) -> Option<&'a Value> {
        Some(&self.outcomes.answers.get(target)?.as_ref()?.body)
    }

    fn members(
        &self,
        kind: &Kind,
        index: &str,
        bucket: &str,
    ) -> impl DoubleEndedIterator<Item = &'a (Timestamp, Key)> + use<'a> {
        self.cache.bucket(kind, index, bucket).into_iter().flatten()
    }

    /// The cached objects in one bucket of an index, in its order.
    pub fn indexed<R: Record>(
        &self,
        index: &Index<R>,
        bucket: &str,
    ) -> impl DoubleEndedIterator<Item = &'a Object<R>> + use<'a, R> {
        self.note(Topic::contents(R::KIND, index.name, bucket));
        let cache = self.cache;
        self.members(R::KIND, index.name, bucket).filter_map(move |(_, key)| cache.get(R::KIND, key)?.downcast())
    }

    /// Only the order of a bucket's members. Changes to the members themselves wake nobody who reads this.
    pub fn times<R: Record>(
        &self,
        index: &Index<R>,
        bucket: &str,
    ) -> impl DoubleEndedIterator<Item = Timestamp> + use<'a, R> {
        self.note(Topic::membership(R::KIND, index.name, bucket));
        self.members(R::KIND, index.name, bucket).map(|(time, _)| *time)
    }

    /// As [`times`](Self::times), but only how many.
    pub fn count<R: Record>(&self, index: &Index<R>, bucket: &str) -> usize {
        self.note(Topic::membership(R::KIND, index.name, bucket));
        self.cache.bucket(R::KIND, index.name, bucket).map_or(0, BTreeSet::len)
    }

    /// The cached objects of a [managed](crate::Watch::managed) kind whose first owner is `owner`.
    pub fn owned(&self, kind: &'static Kind, owner: &Meta) -> impl Iterator<Item = &'a Meta> + use<'a> {
        let (index, cache, namespace) = (crate::cache::BY_OWNER, self.cache, owner.key.namespace.clone());
        self.note(Topic::contents(kind, index, owner.uid.as_str()));
        // Anyone can write any uid into an owner reference, but it means nothing in another namespace.
        let members = self.members(kind, index, owner.uid.as_str()).filter(move |(_, key)| key.namespace == namespace);
        members.filter_map(move |(_, key)| Some(cache.get(kind, key)?.meta()))
    }

    /// How many other subjects hold `slot` through [`Plan::claims`](crate::Plan::claims). Plans run side by side,
    /// so a cap that counted only statuses would let a burst through.
    pub fn claimed(&self, slot: &str, asker: &Ref) -> usize {
        self.note(Topic::claim(slot));
        self.claims.get(slot).map_or(0, |holders| holders.len() - usize::from(holders.contains(asker)))
    }

    /// The server's last "no" to one of `requests`, for a planner that names no attempts.
    pub fn refusal_of<'r>(&self, requests: impl IntoIterator<Item = &'r Request>) -> Option<&'a Refusal> {
        let refusal = |request: &Request| {
            self.refusals("").find(|no| no.target == request.target && no.verb == request.verb.name())
        };
        requests.into_iter().find_map(refusal)
    }

    /// The refusals that requests of this attempt met, and have not overcome since.
    pub fn refusals<'b>(&self, attempt: &'b str) -> impl Iterator<Item = &'a Refusal> + use<'a, 'b> {
        self.outcomes.refusals.iter().filter(move |refusal| refusal.attempt == attempt)
    }
}
