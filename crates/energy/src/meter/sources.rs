//! What a round asks Prometheus and the carbon provider, and how an account uses the answers.

use std::collections::{BTreeMap, BTreeSet};

use oarlock_core::engine::{Fetch, Settled, Turn};
use oarlock_core::time::{after, whole_seconds};
use oarlock_core::{Conditions, Key, SignedDuration, Timestamp};
use serde_json::Value;

use super::{Meter, Options, Purpose};
use crate::carbon::{self, Intensities};
use crate::group::{CARBON_GAUGE, ENERGY_GAUGE};
use crate::ledger::{Admission, LOOK_BACK, Ledger, MEMBER_LIMIT, Sighting};
use crate::prometheus::{self, Window};

pub(super) const COUNTING: &str = "Counting";
const INTENSITY_STALE: &str = "IntensityStale";

/// The most that one query adds to an account.
const LONGEST_STEP: SignedDuration = SignedDuration::from_mins(10);
const INTENSITY_RETRY: SignedDuration = SignedDuration::from_mins(5);

pub(super) enum Question {
    Samples { from: Timestamp, to: Timestamp, namespaces: BTreeSet<String> },
    Remembered(&'static str),
    Intensity,
}

pub(super) struct Sources {
    /// Each with the namespaces that it covers.
    windows: Vec<(Window, BTreeSet<String>)>,
    /// Why a query of this round failed.
    pub failure: Option<String>,
    /// The series of each gauge, for groups that reload their totals.
    pub remembered: BTreeMap<&'static str, Result<Vec<Value>, String>>,
    open_questions: usize,
    rounds: usize,
    intensities: Intensities,
    pub intensity_due: Option<Timestamp>,
    /// Whether the provider has answered or failed in this term. Until then nothing is priced.
    has_intensity: bool,
    intensity_failure: Option<String>,
}

impl Sources {
    pub fn new(options: &Options) -> Self {
        Self {
            windows: Vec::new(),
            failure: None,
            remembered: BTreeMap::new(),
            open_questions: 0,
            rounds: 0,
            intensities: Intensities::constant(options.intensity),
            intensity_due: options.provider.as_ref().map(|_| Timestamp::MIN),
            has_intensity: options.provider.is_none(),
            intensity_failure: None,
        }
    }

    pub fn has_answers(&self) -> bool {
        self.open_questions == 0 && self.has_intensity
    }
}

impl Meter {
    fn ask(&mut self, question: Question, fetch: Fetch) {
        self.sources.open_questions += usize::from(!matches!(question, Question::Intensity));
        self.orders.fetches.push((self.tickets.issue(Purpose::Question(question)), fetch));
    }

    pub(super) fn ask_for_intensity(&mut self, now: Timestamp) {
        if self.sources.intensity_due.take_if(|due| *due <= now).is_some() {
            self.ask(Question::Intensity, carbon::fetch(carbon::LATEST));
        }
    }

    pub(super) fn ask_prometheus(&mut self, turn: &Turn) {
        let now = turn.view.now;
        (self.sources.windows, self.sources.remembered, self.sources.failure) = (Vec::new(), BTreeMap::new(), None);
        self.sources.rounds += 1;
        if self.groups.values().any(|group| (turn.serves)(&group.meta.key.namespace) && self.must_reload(group)) {
            for gauge in [ENERGY_GAUGE, CARBON_GAUGE] {
                self.ask(Question::Remembered(gauge), prometheus::remembered(gauge, now));
            }
        }
        let groups = self.groups.values().map(|group| (&group.meta.key, &group.record.status.ledger));
        let ledgers = self.ledgers.values().map(|ledger| (&ledger.meta.key, &ledger.record.status.ledger));
        let accounts =
            groups.chain(ledgers).filter(|(key, _)| self.options.model.is_none() && (turn.serves)(&key.namespace));
        let active = accounts
            .filter_map(|(key, ledger)| Some((ledger.as_ref().filter(|it| !it.members.is_empty())?.cursor, key)));
        let recent = after(now, -self.options.interval * 3);
        let (current, behind): (Vec<_>, Vec<_>) =
            active.map(|(cursor, key)| (cursor, key.clone())).partition(|(cursor, _)| *cursor >= recent);

        self.ask_for_samples(&current, now);
        // In turn, so that an account that can't be stored holds up no other.
        if let Some((anchor, _)) = behind.get(self.sources.rounds % behind.len().max(1)) {
            let (earliest, to) = (after(*anchor, -LOOK_BACK), after(*anchor, LONGEST_STEP).min(now));
            let near: Vec<_> = behind.iter().filter(|(cursor, _)| (earliest..to).contains(cursor)).cloned().collect();
            self.ask_for_samples(&near, to);
        }
    }

    fn ask_for_samples(&mut self, accounts: &[(Timestamp, Key)], to: Timestamp) {
        let Some(from) = accounts.iter().map(|(cursor, _)| after(*cursor, -LOOK_BACK)).min() else { return };
        let namespaces: BTreeSet<_> = accounts.iter().map(|(_, key)| &*key.namespace).collect();
        let fetch = prometheus::samples(&self.options.old_metric, &namespaces, from, to);
        self.ask(
            Question::Samples { from, to, namespaces: namespaces.into_iter().map(str::to_owned).collect() },
            fetch,
        );
    }

    pub(super) fn take_answer(&mut self, question: Question, outcome: Settled, now: Timestamp) {
        let answer = match outcome {
            Settled::Failed { why, .. } => Err(why),
            Settled::Refused(refusal) => Err(refusal.message),
            Settled::Done(answer) | Settled::Stale(answer) => Ok(answer),
        };
        let sources = &mut self.sources;
        match (question, &self.options.provider) {
            (Question::Samples { from, to, namespaces }, _) => {
                sources.open_questions -= 1;
                match answer.and_then(|answer| Window::read(&answer, from, to)) {
                    Ok(window) => sources.windows.push((window, namespaces)),
                    Err(why) => sources.failure = Some(why),
                }
            }
            (Question::Remembered(gauge), _) => {
                sources.open_questions -= 1;
                sources.remembered.insert(gauge, answer.and_then(|answer| Ok(prometheus::series(&answer)?.to_vec())));
            }
            (Question::Intensity, Some(provider)) => {
                let latest = answer.and_then(|answer| provider.latest(&answer));
                match latest {
                    Ok(first) if !sources.has_intensity => sources.intensities = Intensities::constant(first),
                    Ok(next) => sources.intensities.record(now, next),
                    Err(_) => {}
                }
                let wait = if latest.is_ok() { provider.interval } else { provider.interval.min(INTENSITY_RETRY) };
                (sources.intensity_due, sources.has_intensity) = (Some(after(now, wait)), true);
                sources.intensity_failure = latest.err();
            }
            (Question::Intensity, None) => {}
        }
    }

    /// One step of an account, and what its conditions say about it.
    pub(super) fn advance(
        &self,
        account: &Key,
        (ledger, conditions): (&mut Ledger, &mut Conditions),
        pods: &BTreeMap<&str, Sighting>,
        admission: Admission,
    ) {
        let Sources { windows, failure, intensities, intensity_failure, .. } = &self.sources;
        // The pods are as of then.
        let (now, had_members) = (self.pods.indexed_at, !ledger.members.is_empty());
        let was_counting = conditions.get(COUNTING).is_some_and(|condition| condition.is_true());
        if self.started == Some(now) && had_members && was_counting && now > after(ledger.cursor, LOOK_BACK) {
            ledger.gap = Some(format!("{}/{}", whole_seconds(ledger.cursor), whole_seconds(now)));
        }
        ledger.enrol(pods, |name| self.pods.named(&account.sibling(name)), admission, now);
        match &self.options.model {
            Some(model) => ledger.estimate(pods, model, intensities, now),
            None => {
                let covering = windows.iter().filter(|(_, namespaces)| namespaces.contains(&*account.namespace));
                covering.for_each(|(window, _)| ledger.measure(&account.namespace, window, intensities));
            }
        }

        let (is_counting, reason, message) = match failure {
            _ if ledger.members.is_empty() => (true, "NoPods", "no pod counts at present".to_owned()),
            Some(why) if ledger.cursor < now => (false, "QueryFailed", format!("{why}; the gap is filled later")),
            _ if ledger.uncounted_pods > 0 => {
                (false, "TooManyPods", format!("only {MEMBER_LIMIT} pods count at a time: split it"))
            }
            _ if self.options.model.is_some() => (true, "Modelled", "estimated from the pods' requests".to_owned()),
            _ if now > after(ledger.cursor, LONGEST_STEP) => {
                (false, "CatchingUp", "earlier samples are being counted".to_owned())
            }
            _ if ledger.members.values().all(|member| member.counters.is_empty()) => {
                (false, "NoData", "Prometheus has no series of Kepler for these pods yet".to_owned())
            }
            _ => (true, "Measured", "from Kepler's counters".to_owned()),
        };
        conditions.set(COUNTING, is_counting, reason, &message, now);
        match intensity_failure.as_ref().filter(|_| !ledger.members.is_empty()) {
            Some(why) => conditions.set(
                INTENSITY_STALE,
                true,
                "ProviderFailed",
                &format!("{why}; the last value is in use"),
                now,
            ),
            None => conditions.remove(INTENSITY_STALE),
        }
    }
}
