//! Keeps the UI's Service and routes in place while a driver is live. The application runs without them.

use oarlock_core::object::{MANAGED_LABEL, Service};
use oarlock_core::{Manifest, Request};
use serde_json::json;

use super::pass::{POLL, Pass, Standing};
use super::status::{DriverInfo, State, UI_UNAVAILABLE};
use crate::labels;
use crate::submit::{self, Attempt};

impl Pass<'_> {
    pub(super) fn expose_ui(&mut self) {
        let pod_name = self.status.driver_info.pod_name.clone();
        if !self.state().is_some_and(State::is_active) {
            // A status that Kubeflow's operator finished still has its UI objects.
            if !self.record.status.state().is_some_and(State::is_terminal) || self.status.termination_time.is_none() {
                self.status.driver_info = DriverInfo { pod_name, ..DriverInfo::default() };
            }
            return self.status.conditions.remove(UI_UNAVAILABLE);
        }
        let Some(application) = self.application() else { return };
        let attempt = Attempt {
            number: self.status.run_number,
            submission_id: &self.status.submission_id,
            fingerprint: &self.record.fingerprint,
            now: self.view.now,
            spark_defaults: None,
        };
        let ui = submit::ui(&application, &attempt, self.settings);
        let service =
            ui.service_name.as_deref().and_then(|name| self.view.get::<Service>(&self.meta.key.sibling(name)));
        let ip =
            service.filter(|service| service.meta.is_owned_by(self.meta)).map(|service| &service.record.cluster_ip);
        let ui_address = ip
            .zip(ui.port)
            .map(|(ip, port)| if ip.contains(':') { format!("[{ip}]:{port}") } else { format!("{ip}:{port}") });
        self.status.driver_info = DriverInfo {
            pod_name,
            ui_address: ui_address.or(self.status.driver_info.ui_address.take()),
            ui_service_name: ui.service_name,
            ui_port: ui.port,
            ui_ingress_name: ui.ingress_name,
            ui_ingress_address: ui.ingress_address,
        };
        // Until the submission is stored, its objects would be taken for those of the next one.
        if self.status.submission_id != self.record.status.submission_id {
            return;
        }
        let troubles: Vec<_> = ui.objects.into_iter().filter_map(|manifest| self.ensure(manifest)).collect();
        match troubles.first() {
            Some((reason, message)) => self.status.conditions.set(UI_UNAVAILABLE, true, reason, message, self.view.now),
            None => self.status.conditions.remove(UI_UNAVAILABLE),
        }
    }

    /// Returns the reason and message if the object can't be had.
    fn ensure(&mut self, manifest: Manifest) -> Option<(&'static str, String)> {
        let target = manifest.target.clone();
        let refusal = self.view.refusals(&self.next_id).find(|refusal| refusal.target == target);
        let trouble = refusal.map(|refusal| (refusal.reason(), refusal.to_string()));
        let Some(holder) = self.view.meta(&target) else {
            self.plan.extras.push(Request::create(manifest));
            return trouble;
        };
        let is_unmarked = holder.label(labels::SUBMISSION_ID).is_none();
        match self.standing(holder) {
            Standing::Foreign => {
                self.plan.wake(self.view.now + POLL);
                return trouble.or(Some(("NameTaken", format!("{target} belongs to someone else"))));
            }
            _ if holder.label(MANAGED_LABEL).is_some() => {}
            // Kubeflow's operator made it for this run. With our labels it is watched, and removed in time.
            standing if standing == Standing::Current || is_unmarked => {
                let labels = json!({MANAGED_LABEL: "true", labels::SUBMISSION_ID: self.status.submission_id});
                self.plan.extras.push(Request::patch(target.kind, holder, json!({"metadata": {"labels": labels}})));
            }
            _ => self.remove_unwatched(target.kind, holder),
        }
        None
    }
}
