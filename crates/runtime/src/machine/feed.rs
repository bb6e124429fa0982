//! Keeps the cache in step with one kind in one namespace, or in all: list, then watch.
//!
//! **Invariant:** a cached object never goes back to an older version. That is how the reply to one of our own
//! writes can go straight into the cache and stay there while a lagging watch catches up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use oarlock_core::cache::Stored;
use oarlock_core::object::{items, resource_version, text};
use oarlock_core::{Key, Meta, Watch};
use serde_json::Value;

use super::mirror::Mirror;
use crate::api::{Call, Failure, Query, Reply};
use crate::clock::{Instant, Jitter};

const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Short, because nothing works until the feed does.
const LONGEST_RETRY: Duration = Duration::from_secs(4);
const LONGEST_RETRY_IF_OPTIONAL: Duration = Duration::from_secs(60);
/// A watch that ends sooner has failed, whatever it says.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

enum Phase {
    Listing(Listing),
    Watching,
}

#[derive(Default)]
struct Listing {
    next_page: Option<String>,
    seen: BTreeSet<Key>,
}

pub struct Feed {
    pub query: Query,
    decode: fn(&Value) -> Arc<dyn Stored>,
    is_optional: bool,
    phase: Phase,
    /// The cache has every change up to this version.
    version: u64,
    /// When to make the next call. `NEVER` while one is under way.
    pub due: Instant,
    failures: u32,
    /// Whether a list has been completed since the last [`refresh`](Self::refresh).
    pub is_fresh: bool,
    pub was_listed: bool,
    /// The CRD or the permission that is missing.
    pub lack: Option<String>,
}

impl Feed {
    pub fn new(watch: &Watch, namespace: Option<Arc<str>>) -> Self {
        let Watch { kind, decode, metadata_only, fields, .. } = *watch;
        Self {
            query: Query { kind, namespace, labels: watch.labels.clone(), fields, metadata_only },
            decode,
            is_optional: watch.optional,
            phase: Phase::Listing(Listing::default()),
            version: 0,
            due: Instant::default(),
            failures: 0,
            is_fresh: false,
            was_listed: false,
            lack: None,
        }
    }

    /// The next call and its timeout. The server ends a watch on time, so one that overstays has hung.
    pub fn call(&mut self, call_timeout: Duration, watch_timeout: Duration, jitter: &mut Jitter) -> (Call, Duration) {
        self.due = Instant::NEVER;
        let query = self.query.clone();
        match &self.phase {
            Phase::Listing(listing) => (Call::List { query, page: listing.next_page.clone() }, call_timeout),
            Phase::Watching => {
                let lasts = jitter.stretch(watch_timeout);
                (Call::Watch { query, from: self.version, lasts }, lasts + watch_timeout / 2)
            }
        }
    }

    /// Starts over with a list. The caller cancels the call that is under way.
    pub fn refresh(&mut self, now: Instant) {
        (self.phase, self.is_fresh) = (Phase::Listing(Listing::default()), false);
        self.retry_now(now);
    }

    pub fn is_watching(&self) -> bool {
        matches!(self.phase, Phase::Watching) && self.due == Instant::NEVER
    }

    pub fn retry_now(&mut self, now: Instant) {
        (self.due, self.failures) = (now, 0);
    }

    pub fn on_reply(&mut self, reply: Reply, sent: Instant, now: Instant, mirror: &mut Mirror, jitter: &mut Jitter) {
        match (reply, &self.phase) {
            (Ok(page), Phase::Listing(_)) => {
                self.on_page(&page, mirror);
                self.due = now;
            }
            (Ok(_), Phase::Watching) if now.since(sent) >= SHORTEST_WATCH => self.retry_now(now),
            (Ok(_), Phase::Watching) => self.back_off(Duration::ZERO, now, jitter),
            (Err(failure), _) => {
                self.on_failure(&failure);
                self.back_off(failure.retry_after(), now, jitter);
            }
        }
    }

    fn back_off(&mut self, retry_after: Duration, now: Instant, jitter: &mut Jitter) {
        self.failures = self.failures.saturating_add(1);
        let cap = if self.is_optional && self.lack.is_some() { LONGEST_RETRY_IF_OPTIONAL } else { LONGEST_RETRY };
        self.due = now + jitter.backoff(self.failures, FIRST_RETRY, cap).max(jitter.stretch(retry_after));
    }

    fn on_failure(&mut self, failure: &Failure) {
        let kind = self.query.kind;
        let place = self.query.namespace.as_ref().map_or(String::new(), |name| format!(" in namespace {name}"));
        let lack = match failure.code() {
            Some(404) => Some(format!("the CRD {kind} is not installed")),
            Some(403) => Some(format!("no permission to list and watch {kind}{place}")),
            _ => None,
        };
        // The server reports a version that it has forgotten as 410, and one that it has not reached as 504.
        if lack.is_some() || matches!(failure.code(), Some(410 | 504)) {
            self.phase = Phase::Listing(Listing::default());
        }
        match &lack {
            Some(_) if lack == self.lack => {}
            Some(lack) if self.is_optional => tracing::info!("{lack}; going on without it"),
            Some(lack) => tracing::error!(%failure, "{lack}; what needs it waits until that is mended"),
            None if failure.code() == Some(410) => tracing::debug!(%kind, "the watch is too old; listing again"),
            None => tracing::warn!(%failure, "cannot follow {kind}{place}; trying again"),
        }
        self.lack = lack.or(self.lack.take());
    }

    fn on_page(&mut self, page: &Value, mirror: &mut Mirror) {
        let Phase::Listing(listing) = &mut self.phase else { return };
        let (kind, version) = (self.query.kind, resource_version(page));
        // Versions go back only when etcd is restored from a backup. What is cached is then of a lost future.
        let horizon = if version < self.version { u64::MAX } else { version };
        for item in items(&page["items"]) {
            let stored = (self.decode)(item);
            let meta = stored.meta();
            listing.seen.insert(meta.key.clone());
            if mirror.version(kind, &meta.key) <= horizon {
                mirror.put(kind, stored);
            }
        }
        listing.next_page = Some(text(&page["metadata"]["continue"]).to_owned()).filter(|token| !token.is_empty());
        if listing.next_page.is_some() {
            return;
        }
        let is_covered = |meta: &Meta| self.query.namespace.as_ref().is_none_or(|name| *name == meta.key.namespace);
        let cached = mirror.cache.all(kind).map(|stored| stored.meta());
        let vanished =
            cached.filter(|meta| is_covered(meta) && meta.version <= horizon && !listing.seen.contains(&meta.key));
        for key in vanished.map(|meta| meta.key.clone()).collect::<Vec<_>>() {
            mirror.remove(kind, &key);
        }
        if self.lack.take().is_some() {
            tracing::info!(%kind, "now available");
        }
        (self.phase, self.version, self.is_fresh, self.was_listed) = (Phase::Watching, version, true, true);
    }

    /// # Errors
    /// The failure that an `ERROR` event carries. It ends the watch.
    pub fn on_event(&mut self, event: &Value, mirror: &mut Mirror) -> Result<(), Failure> {
        let (kind, object) = (self.query.kind, &event["object"]);
        let version = resource_version(object);
        match text(&event["type"]) {
            "ADDED" | "MODIFIED" => mirror.put_if_newer(kind, (self.decode)(object)),
            "DELETED" => {
                let last = (self.decode)(object);
                let key = last.meta().key.clone();
                if mirror.version(kind, &key) <= version {
                    mirror.put(kind, last);
                    mirror.remove(kind, &key);
                }
            }
            "BOOKMARK" => {}
            _ => {
                let code = object["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(Failure::status(code, text(&object["reason"]), text(&object["message"])));
            }
        }
        (self.version, self.failures) = (self.version.max(version), 0);
        Ok(())
    }

    /// Decodes an object that came in a reply, and caches it if the watch has yet to bring it.
    pub fn remember(&self, object: &Value, mirror: &mut Mirror) -> Arc<dyn Stored> {
        let stored = (self.decode)(object);
        let meta = stored.meta();
        let is_selected = self.query.labels.as_ref().is_none_or(|selector| selector.matches(&meta.labels));
        if is_selected && self.query.fields.is_none() && self.lack.is_none() && meta.version > self.version {
            mirror.put_if_newer(self.query.kind, stored.clone());
        }
        stored
    }
}
