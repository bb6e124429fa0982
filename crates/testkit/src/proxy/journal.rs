//! What the proxy saw.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use http::Method;
use serde_json::Value;

use crate::environment::lock;

#[derive(Clone, Debug)]
pub struct Request {
    /// When it arrived at the proxy.
    pub at: Instant,
    pub method: Method,
    /// Without the query.
    pub path: String,
    pub query: String,
    /// Null unless it is JSON.
    pub body: Value,
    /// What the sender was told, if anything yet.
    pub status: Option<u16>,
    /// What the real server answered, if the request got there.
    pub server_status: Option<u16>,
    pub(super) index: usize,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    /// A write of anything but a Lease or an Event.
    pub fn is_work(&self) -> bool {
        self.is_write() && !matches!(self.resource(), "leases" | "events")
    }

    /// A write that the real server accepted.
    pub fn committed(&self) -> bool {
        self.is_write() && self.server_status.is_some_and(|status| status < 300)
    }

    /// The plural in the path, such as `pods`.
    pub fn resource(&self) -> &str {
        let segments: Vec<&str> = self.path.split('/').collect();
        let (["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..]) = &segments[..] else { return "" };
        match rest {
            ["namespaces", _, resource, ..] | [resource, ..] => resource,
            [] => "",
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = if self.is_watch() { "WATCH" } else { self.method.as_str() };
        match self.status {
            Some(status) => write!(f, "{method} {} {status}", self.path),
            None => write!(f, "{method} {} unanswered", self.path),
        }
    }
}

#[derive(Default)]
pub(super) struct Journal {
    requests: Mutex<Vec<Request>>,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

impl Journal {
    pub fn record(&self, head: &http::request::Parts, body: &[u8]) -> Request {
        let mut requests = lock(&self.requests);
        let request = Request {
            at: Instant::now(),
            method: head.method.clone(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            body: serde_json::from_slice(body).unwrap_or_default(),
            status: None,
            server_status: None,
            index: requests.len(),
        };
        requests.push(request.clone());
        request
    }

    pub fn amend(&self, index: usize, change: impl FnOnce(&mut Request)) {
        change(&mut lock(&self.requests)[index]);
    }

    pub fn requests(&self) -> Vec<Request> {
        lock(&self.requests).clone()
    }

    pub fn take_off(&self) -> InFlight<'_> {
        self.peak.fetch_max(self.in_flight.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        InFlight(&self.in_flight)
    }

    pub fn peak_in_flight(&self) -> usize {
        self.peak.load(Ordering::SeqCst)
    }
}

pub(super) struct InFlight<'a>(&'a AtomicUsize);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}
