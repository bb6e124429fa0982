//! Follows a flow's Jobs, and starts those whose turn has come.

use oarlock_core::metric::{Sample, Shape};
use oarlock_core::names::is_label_value;
use oarlock_core::pod::Cause;
use oarlock_core::problem::summary;
use oarlock_core::{Event, Key, Manifest, Meta, Object, Plan, Planner, Ref, Request, Severity, View, Watch, json};
use serde_json::json;

use super::{CREATED_BY, FlowPhase, JobCondition, JobFlow, JobRecord, KIND, Period, State, Status, Step, validate};
use crate::job::{self, Job, Phase};
use crate::template::{self, JobTemplate};

pub struct FlowPlanner;

fn job_key(flow: &Meta, step: &str) -> Key {
    flow.key.sibling(&format!("{}-{step}", flow.key.name))
}

fn record_of(job: &Object<Job>) -> (JobRecord, JobCondition) {
    let status = &job.record.status;
    let phase = status.state.phase.unwrap_or(Phase::Pending);
    let phases: Vec<_> = status.conditions.iter().filter(|entry| entry.name.is_empty()).collect();
    let periods = phases.iter().enumerate().map(|(position, entry)| Period {
        state: entry.status.clone(),
        start_timestamp: entry.last_transition_time,
        end_timestamp: phases.get(position + 1).and_then(|next| next.last_transition_time),
    });
    let record = JobRecord {
        name: job.meta.key.name.to_string(),
        uid: job.meta.uid.to_string(),
        state: format!("{phase:?}"),
        start_timestamp: Some(job.meta.created),
        end_timestamp: status.state.last_transition_time.filter(|_| phase.is_final()),
        restart_count: status.retry_count,
        running_histories: periods.collect(),
    };
    let condition = JobCondition {
        phase: record.state.clone(),
        create_time: record.start_timestamp,
        running_duration: status.running_duration.clone(),
        task_status_count: status.task_status_count.clone(),
    };
    (record, condition)
}

fn manifest(flow: &Meta, template: &Object<JobTemplate>) -> Manifest {
    let (key, mut labels, mut annotations) =
        (job_key(flow, &template.meta.key.name), flow.labels.clone(), flow.annotations.clone());
    for (mark, creator) in [(CREATED_BY, flow), (template::CREATED_BY, &template.meta)] {
        let value = format!("{}.{}", creator.key.namespace, creator.key.name);
        labels.extend(is_label_value(&value).then(|| (mark.to_owned(), value.clone())));
        annotations.insert(mark.to_owned(), value);
    }
    let metadata = json!({
        "namespace": &*key.namespace, "name": &*key.name, "labels": labels, "annotations": annotations,
        "ownerReferences": [flow.controller_reference(KIND)],
    });
    Manifest::new(job::KIND, json!({"metadata": metadata, "spec": template.record.spec}))
}

struct Pass<'a> {
    flow: &'a Object<JobFlow>,
    view: &'a View<'a>,
    status: Status,
    questions: Vec<Request>,
    writes: Vec<Request>,
}

impl<'a> Pass<'a> {
    fn job(&self, step: &str) -> Option<&'a Object<Job>> {
        self.view.get::<Job>(&job_key(&self.flow.meta, step)).filter(|job| job.meta.is_owned_by(&self.flow.meta))
    }

    fn record(&self, step: &str) -> Option<&JobRecord> {
        let key = job_key(&self.flow.meta, step);
        self.status.job_status_list.iter().find(|record| *record.name == *key.name)
    }

    fn has_completed(&self, step: &str) -> bool {
        self.record(step).is_some_and(|record| record.state == "Completed")
    }

    fn follow(&mut self, step: &Step) {
        let (stored, key) = (&self.flow.record.status, job_key(&self.flow.meta, &step.name));
        let remembered = stored.job_status_list.iter().find(|record| *record.name == *key.name).cloned();
        let remembered =
            remembered.map(|record| (record, stored.conditions.get(&*key.name).cloned().unwrap_or_default()));
        let is_second = |job: &Object<Job>| {
            remembered.as_ref().is_some_and(|(record, _)| !["", job.meta.uid.as_str()].contains(&&*record.uid))
        };
        let (job, second) = self
            .job(&step.name)
            .map_or((None, None), |job| if is_second(job) { (None, Some(job)) } else { (Some(job), None) });
        self.writes.extend(second.map(|job| Request::delete(job::KIND, &job.meta)));
        let (record, condition) = match (remembered, job) {
            (Some(ended), _) if ended.0.has_ended() => ended,
            (_, Some(job)) => record_of(job),
            (Some((record, condition)), None) => {
                let target = Ref { kind: job::KIND, key };
                self.questions.extend((!self.view.asked(&target)).then(|| Request::get(target)));
                (JobRecord { state: "Deleted".into(), ..record }, JobCondition { phase: "Deleted".into(), ..condition })
            }
            (None, None) => return,
        };
        let status = &mut self.status;
        let list = match &*record.state {
            "Pending" => &mut status.pending_jobs,
            "Running" => &mut status.running_jobs,
            "Completed" => &mut status.completed_jobs,
            "Failed" => &mut status.failed_jobs,
            "Terminated" => &mut status.terminated_jobs,
            _ => &mut status.un_know_jobs,
        };
        list.push(record.name.clone());
        status.conditions.insert(record.name.clone(), condition);
        status.job_status_list.push(record);
    }

    /// Returns what keeps the step from starting, if its turn has come.
    fn start(&mut self, step: &Step) -> Option<Cause> {
        if self.record(&step.name).is_some() || !step.depends_on.targets.iter().all(|target| self.has_completed(target))
        {
            return None;
        }
        let (meta, name) = (&self.flow.meta, &step.name);
        let Some(template) = self.view.get::<JobTemplate>(&meta.key.sibling(name)) else {
            return Some(Cause::new("TemplateMissing", &format!("JobTemplate {name} does not exist")));
        };
        let manifest = manifest(meta, template);
        if self.view.meta(&manifest.target).is_some() {
            return Some(Cause::new("NameTaken", &format!("{} belongs to someone else", manifest.target)));
        }
        let refusal = self.view.refusals("").find(|no| no.target == manifest.target);
        self.writes.push(Request::create(manifest));
        refusal.map(|refusal| Cause::new(refusal.reason(), &refusal.to_string()))
    }

    fn advance(&mut self) -> (FlowPhase, Cause) {
        let JobFlow { spec, status: stored } = &self.flow.record;
        let about = |step: &Step, record: &JobRecord| {
            let why = self.job(&step.name).map(|job| &*job.record.status.state.message).filter(|why| !why.is_empty());
            format!("Job {} is {}{}", record.name, record.state, why.map(|why| format!(": {why}")).unwrap_or_default())
        };
        let mut started = spec.flows.iter().filter_map(|step| Some((step, self.record(&step.name)?)));
        let unfinished =
            started.clone().find(|(_, record)| !record.has_ended()).map(|(step, record)| about(step, record));
        if let Some((step, record)) = started.find(|(_, record)| record.has_ended() && record.state != "Completed") {
            let is_told = stored.state.reason == "StepFailed";
            return (
                FlowPhase::Failed,
                Cause::new("StepFailed", &if is_told { stored.state.message.clone() } else { about(step, record) }),
            );
        }
        if spec.flows.iter().all(|step| self.has_completed(&step.name)) {
            let jobs = spec
                .flows
                .iter()
                .filter_map(|step| self.job(&step.name))
                .filter(|_| spec.job_retain_policy == "delete");
            let deletes: Vec<_> =
                jobs.map(|job| Request::delete(job::KIND, &job.meta)).filter(|it| !self.writes.contains(it)).collect();
            self.writes.extend(deletes);
            return (FlowPhase::Succeed, Cause::default());
        }
        let has_begun = self.status.job_status_list.iter().any(|record| record.state != "Pending");
        let phase = if has_begun { FlowPhase::Running } else { FlowPhase::Pending };
        if let Some(errors) = summary(&validate(self.flow), Severity::Error) {
            return (phase, Cause::new("InvalidSpec", &errors));
        }
        let obstacles: Vec<_> = spec.flows.iter().filter_map(|step| self.start(step)).collect();
        (
            phase,
            obstacles
                .into_iter()
                .next()
                .unwrap_or_else(|| Cause::new("WaitingForJobs", &unfinished.unwrap_or_default())),
        )
    }
}

impl Planner for FlowPlanner {
    type Subject = JobFlow;
    const EVENT_SOURCE: &'static str = "vc-controller-manager";

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<Job>(), Watch::of::<JobTemplate>()]
    }

    fn plan(&self, flow: &Object<JobFlow>, view: &View) -> Plan {
        let (stored, mut plan) = (&flow.record.status, Plan::default());
        // Volcano empties the lists of a flow whose Jobs it has deleted.
        let is_history = stored.state.phase == Some(FlowPhase::Succeed)
            && stored.job_status_list.len() < flow.record.spec.flows.len();
        if flow.meta.deleting.is_some() || is_history {
            return plan;
        }
        let mut pass = Pass { flow, view, status: Status::default(), questions: Vec::new(), writes: Vec::new() };
        flow.record.spec.flows.iter().take(super::STEP_LIMIT).for_each(|step| pass.follow(step));
        if !pass.questions.is_empty() {
            return Plan { stages: vec![pass.questions], ..plan };
        }
        let (phase, Cause { reason, message }) = pass.advance();
        if stored.state.phase != Some(phase) && matches!(phase, FlowPhase::Succeed | FlowPhase::Failed) {
            let name = format!("volcano_jobflow_{phase:?}_phase_count").to_lowercase();
            plan.samples.push(Sample::new(name, "JobFlows that ended so.", Shape::Counter, 1.0));
            plan.events.extend((phase == FlowPhase::Failed).then(|| Event::warning("StepFailed", &message)));
        }
        pass.status.state = State { phase: Some(phase), reason, message };
        plan.stage((pass.status != *stored).then(|| Request::status(flow, json::encode(&pass.status))));
        plan.stage(pass.writes);
        plan
    }
}
