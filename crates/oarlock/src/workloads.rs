//! The kinds that the offline commands know. A new kind is one more line in [`all`].

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use oarlock_core::cron::TimeZone;
use oarlock_core::gang::{PodGroup, Queue};
use oarlock_core::{FieldPath, Kind, Object, Planner, Problem, Record, schema};
use oarlock_job::command::{self, Command};
use oarlock_job::cron::{self, CronPlanner};
use oarlock_job::job::{self, JobPlanner};
use oarlock_job::{flow, template};
use oarlock_spark::application::{self, ApplicationPlanner};
use oarlock_spark::connect::{self, ConnectPlanner};
use oarlock_spark::scheduled::{self, SchedulePlanner};
use oarlock_spark::settings::Settings;
use serde_json::{Value, json};

use crate::render::{START, first_attempt, stored};

type Validate = dyn Fn(&Value) -> Vec<Problem>;
type Render = dyn Fn(&Value) -> anyhow::Result<Vec<Value>>;

pub type Workloads = [Workload];

pub struct Workload {
    pub kind: &'static Kind,
    /// What the API server holds a manifest to.
    pub schema: Value,
    /// What the operator would refuse or warn of, in an object that fits the schema.
    pub validate: Box<Validate>,
    /// The objects that the first attempt creates.
    pub render: Box<Render>,
}

pub fn all(settings: &Settings) -> Vec<Workload> {
    vec![
        Workload::new(&application::crd(), settings, application::validate, |settings| {
            ApplicationPlanner::new(settings, application::Options::default())
        }),
        Workload::new(&scheduled::crd(), settings, scheduled::validate, |settings| {
            SchedulePlanner::new(settings, scheduled::Options::default())
        }),
        Workload::new(&connect::crd(), settings, |connect, _| connect::validate(connect), ConnectPlanner::new),
        Workload::new(&job::crd(), settings, |job, _| job::validate(job), |_| JobPlanner),
        Workload::new(
            &cron::crd(),
            settings,
            |cron, _| cron::validate(cron),
            |_| CronPlanner { time_zone: TimeZone::UTC },
        ),
        Workload {
            render: Box::new(|cluster| {
                Ok(oarlock_graphscope::objects(&Object::decode(&stored(cluster, START)).map_err(anyhow::Error::msg)?))
            }),
            ..Workload::passive(&oarlock_graphscope::crd(), oarlock_graphscope::validate)
        },
        Workload::passive(&oarlock_energy::group::crd(), oarlock_energy::group::validate),
        Workload::passive(&flow::crd(), flow::validate),
        Workload::passive(&template::crd(), template::validate),
        Workload::passive::<Command>(&command::crd(), |_| Vec::new()),
        Workload::passive::<PodGroup>(&oarlock_scheduler::group_crd(), |group| group.record.problems.clone()),
        Workload::passive::<Queue>(&oarlock_scheduler::queue_crd(), |queue| queue.record.problems.clone()),
    ]
}

impl Workload {
    fn new<P: Planner>(
        crd: &Value,
        settings: &Settings,
        validate: fn(&Object<P::Subject>, &Settings) -> Vec<Problem>,
        planner: fn(Settings) -> P,
    ) -> Self {
        let (for_validate, for_render) = (settings.clone(), settings.clone());
        Self {
            render: Box::new(move |object| first_attempt(planner(for_render.clone()), object)),
            ..Self::passive(crd, move |object| validate(object, &for_validate))
        }
    }

    /// A kind that creates nothing.
    fn passive<R: Record>(crd: &Value, validate: impl Fn(&Object<R>) -> Vec<Problem> + 'static) -> Self {
        let mut schema = schema::of_objects(crd).clone();
        // The server knows the metadata by itself, and ignores a manifest's status.
        schema["properties"]["metadata"] = schema::structural::<ObjectMeta>();
        schema["properties"]["metadata"]["properties"]["managedFields"] = unchecked();
        schema["properties"]["status"] = unchecked();
        Self {
            kind: R::KIND,
            schema,
            validate: Box::new(move |object| match Object::decode(object) {
                Ok(object) => validate(&object),
                Err(why) => {
                    vec![Problem::error(FieldPath::from("spec"), format!("can't be read: {why}"), "correct it")]
                }
            }),
            render: Box::new(|_| Ok(Vec::new())),
        }
    }
}

fn unchecked() -> Value {
    json!({"x-kubernetes-preserve-unknown-fields": true})
}
