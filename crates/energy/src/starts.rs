//! Plans when each flexible gang starts. The scheduler holds it until then, and never past its deadline.

use std::collections::BTreeSet;
use std::sync::Arc;

use oarlock_core::cache::Stored;
use oarlock_core::engine::{Engine, Orders, Settled, Ticket, Tickets, Turn};
use oarlock_core::gang::{
    GroupPhase, PodGroup, RUNTIME_ANNOTATION, START_AT_ANNOTATION, START_REASON_ANNOTATION, START_WITHIN_ANNOTATION,
};
use oarlock_core::time::{after, positive_duration, whole_seconds};
use oarlock_core::{Event, Key, Meta, Record, Ref, Request, SignedDuration, Timestamp, Watch};
use serde_json::json;

use crate::carbon::{self, Provider};

const USUAL_RUNTIME: SignedDuration = SignedDuration::from_hours(1);
const FORECAST_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// How long a failure stands for an answer, or a refused write is left alone.
const PAUSE: SignedDuration = SignedDuration::from_secs(20);

type Forecast = [(Timestamp, f64)];

/// The mean over a run, if the forecast covers it. The last point lasts as long as the one before.
fn mean(forecast: &Forecast, start: Timestamp, runtime: SignedDuration) -> Option<f64> {
    let [.., (before, _), (last, _)] = forecast else { return None };
    let (end, horizon) = (after(start, runtime), after(*last, last.duration_since(*before)));
    let ends = forecast.iter().skip(1).map(|(time, _)| *time).chain([horizon]);
    let parts = forecast.iter().zip(ends).enumerate().map(|(index, ((from, value), to))| {
        // A forecast can begin with the next full hour.
        let from = if index == 0 { start } else { start.max(*from) };
        value * end.min(to).duration_since(from).as_secs_f64().max(0.0)
    });
    (end <= horizon).then(|| parts.sum::<f64>() / runtime.as_secs_f64())
}

/// The start with the lowest mean intensity, that mean, and the mean if it started now. The earliest wins a tie.
pub fn cleanest(
    forecast: &Forecast,
    now: Timestamp,
    deadline: Timestamp,
    runtime: SignedDuration,
) -> Option<(Timestamp, f64, f64)> {
    let at_once = mean(forecast, now, runtime)?;
    // The mean changes its slope only where the run's start or end meets a point.
    let corners = forecast.iter().flat_map(|(time, _)| [*time, after(*time, -runtime)]).chain([deadline]);
    let starts: BTreeSet<_> = corners.filter(|start| (now..=deadline).contains(start)).collect();
    let means = starts.into_iter().filter_map(|start| Some((start, mean(forecast, start, runtime)?)));
    let (start, best) = means.fold((now, at_once), |best, next| if next.1 < best.1 - 1e-9 { next } else { best });
    Some((start, best, at_once))
}

/// The start and its reason. `Err` is the reason for starting at once.
fn plan(
    group: &Meta,
    forecast: &Result<Vec<(Timestamp, f64)>, String>,
    now: Timestamp,
) -> Result<(Timestamp, String), String> {
    let duration = |name| {
        let parsed = |text| positive_duration(text).map_err(|why| format!("{name} is {text:?}: {why}"));
        group.annotation(name).map(parsed).transpose()
    };
    let deadline = after(group.created, duration(START_WITHIN_ANNOTATION)?.unwrap_or_default());
    let runtime = duration(RUNTIME_ANNOTATION)?.unwrap_or(USUAL_RUNTIME);
    let forecast = forecast.as_ref().map_err(|why| format!("there is no forecast: {why}"))?;
    let (start, best, at_once) =
        cleanest(forecast, now, deadline, runtime).ok_or("the forecast does not cover its run")?;
    if start == now {
        return Ok((now, format!("no later start is forecast to be cleaner than {at_once:.0} g/kWh")));
    }
    let saving = 100.0 * (1.0 - best / at_once);
    Ok((start, format!("the forecast then is {best:.0} g/kWh, against {at_once:.0} now, which saves {saving:.0}%")))
}

pub struct Starts {
    provider: Provider,
    /// `None` for the forecast, or the group that is being written.
    tickets: Tickets<Option<Key>>,
    unplanned: BTreeSet<Key>,
    writing: BTreeSet<Key>,
    forecast: Result<Vec<(Timestamp, f64)>, String>,
    /// `None` while it is being fetched.
    expires: Option<Timestamp>,
    paused_until: Timestamp,
}

impl Starts {
    pub fn new(provider: Provider) -> Self {
        Self {
            provider,
            tickets: Tickets::default(),
            unplanned: BTreeSet::new(),
            writing: BTreeSet::new(),
            forecast: Ok(Vec::new()),
            expires: Some(Timestamp::MIN),
            paused_until: Timestamp::MIN,
        }
    }
}

impl Engine for Starts {
    const NAME: &'static str = "carbon-aware-starts";
    const EVENT_SOURCE: &'static str = "energy-controller";

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<PodGroup>()]
    }

    fn observe(&mut self, Ref { key, .. }: &Ref, object: Option<&Arc<dyn Stored>>) {
        let is_unplanned = object.and_then(|object| object.downcast::<PodGroup>()).is_some_and(|group| {
            let has = |name| group.meta.annotation(name).is_some();
            let is_pending = group.record.status.phase.is_none_or(|phase| phase == GroupPhase::Pending);
            is_pending && has(START_WITHIN_ANNOTATION) && !has(START_AT_ANNOTATION)
        });
        if is_unplanned {
            self.unplanned.insert(key.clone());
        } else {
            self.unplanned.remove(key);
        }
    }

    fn step(&mut self, turn: &Turn) -> Orders {
        let (now, mut orders) = (whole_seconds(turn.view.now), Orders::default());
        let due: Vec<_> =
            self.unplanned.difference(&self.writing).filter(|key| (turn.serves)(&key.namespace)).cloned().collect();
        match self.expires {
            _ if due.is_empty() => {}
            _ if turn.view.now < self.paused_until => orders.wake_at = Some(self.paused_until),
            None => {}
            Some(expires) if expires <= now => {
                self.expires = None;
                orders.fetches.push((self.tickets.issue(None), carbon::fetch(carbon::FORECAST)));
            }
            Some(_) => {
                for group in due.iter().filter_map(|key| turn.view.get::<PodGroup>(key)) {
                    let planned = plan(&group.meta, &self.forecast, now);
                    if let Err(why) = &planned {
                        orders.events.push((
                            group.reference(),
                            group.meta.uid.clone(),
                            Event::warning("NotDelayed", why),
                        ));
                    }
                    let (start, reason) = planned.unwrap_or_else(|why| (now, why));
                    let patch = json!({"metadata": {"annotations": {START_AT_ANNOTATION: start, START_REASON_ANNOTATION: reason}}});
                    self.writing.insert(group.meta.key.clone());
                    let ticket = self.tickets.issue(Some(group.meta.key.clone()));
                    orders.requests.push((ticket, Request::patch(PodGroup::KIND, &group.meta, patch)));
                }
            }
        }
        orders
    }

    fn settle(&mut self, ticket: Ticket, outcome: Settled, now: Timestamp) {
        match (self.tickets.redeem(ticket).flatten(), outcome) {
            (Some(group), outcome) => {
                self.writing.remove(&group);
                if matches!(outcome, Settled::Refused(_)) {
                    self.paused_until = after(now, PAUSE);
                }
            }
            (None, Settled::Done(answer)) => {
                (self.forecast, self.expires) = (self.provider.forecast(&answer), Some(after(now, FORECAST_LIFETIME)));
            }
            (None, Settled::Failed { why, .. }) => (self.forecast, self.expires) = (Err(why), Some(after(now, PAUSE))),
            (None, _) => self.expires = Some(now),
        }
    }
}
