//! The estimate where no meter exists, with Cloud Carbon Footprint's coefficients.

use oarlock_core::resources::{Resource, Resources};

const WATTS_PER_GIGABYTE: f64 = 0.392;
/// Cloud Carbon Footprint assumes the same without usage data.
const UTILISATION: f64 = 0.5;

/// Watts for one vCPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Model {
    pub idle: f64,
    pub busy: f64,
}

impl Model {
    pub const AWS: Self = Self { idle: 0.74, busy: 3.5 };
    pub const GCP: Self = Self { idle: 0.68, busy: 4.11 };
    pub const AZURE: Self = Self { idle: 0.74, busy: 3.54 };

    pub fn watts(&self, requests: &Resources) -> f64 {
        let cores = requests.get(&Resource::Cpu) as f64 / 1e3;
        let gigabytes = requests.get(&Resource::Memory) as f64 / 1e9;
        cores * (self.idle + UTILISATION * (self.busy - self.idle)) + gigabytes * WATTS_PER_GIGABYTE
    }
}
