//! The flags of the leader election.

use std::time::Duration;

use clap::{ArgAction, Args};
use oarlock_core::Key;
use oarlock_core::names::is_dns_subdomain;
use oarlock_runtime::Election;

use super::duration;

#[derive(Args)]
#[group(id = "election")]
#[command(next_help_heading = "Election")]
pub struct Flags {
    /// Write only while holding the Lease, which is in the namespace of -n, or else of the kubeconfig or the pod
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    leader_elect: bool,
    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = "oarlock", value_parser = lease_name)]
    lease_name: String,
    /// How long a standby waits for a Lease that is no longer renewed
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    lease_duration: Duration,
    /// How long the leader goes on writing without a renewal. Then it pauses
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = duration)]
    renew_deadline: Duration,
    /// How often the leader renews. A standby looks twice as often
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    retry_period: Duration,
}

fn lease_name(name: &str) -> Result<String, &'static str> {
    is_dns_subdomain(name).then(|| name.to_owned()).ok_or("use lower-case letters, digits, '-' and '.'")
}

impl Flags {
    /// client-go's rules.
    pub fn check(&self) -> Result<(), String> {
        let Self { lease_duration, renew_deadline, retry_period, .. } = self;
        if lease_duration <= renew_deadline {
            return Err(format!(
                "--lease-duration ({lease_duration:?}) must be longer than --renew-deadline ({renew_deadline:?}), \
                 or two replicas could write at once"
            ));
        }
        if *renew_deadline <= retry_period.mul_f64(1.2) {
            return Err(format!(
                "--renew-deadline ({renew_deadline:?}) must be more than 1.2 times --retry-period ({retry_period:?})"
            ));
        }
        Ok(())
    }

    pub fn election(&self, namespace: &str) -> Option<Election> {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "oarlock".to_owned());
        self.leader_elect.then(|| Election {
            lease: Key::new(namespace, &self.lease_name),
            identity: format!("{host}_{:032x}", fastrand::u128(..)),
            lease_duration: self.lease_duration,
            renew_deadline: self.renew_deadline,
            retry_period: self.retry_period,
        })
    }
}
