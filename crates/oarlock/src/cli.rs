//! The command line. Exit status: 0 fine, 1 the input or the workload failed, 2 wrong usage.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use oarlock_core::names::is_dns_label;

use crate::{check, crds, operator, output, render, spark_settings, workloads};

/// Runs data and batch workloads on Kubernetes.
#[derive(Parser)]
#[command(name = "oarlock", version)]
struct Cli {
    #[command(flatten)]
    cluster: Cluster,
    #[command(subcommand)]
    command: Command,
}

/// Which cluster and namespace a command works in, as for kubectl.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of objects that name none
    #[arg(short, long, global = true, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    let rule = "a namespace is at most 63 lower-case letters, digits and '-', with no '-' at either end";
    is_dns_label(name).then(|| name.to_owned()).ok_or(rule)
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds {
        /// With `delegate`, the other scheduler's CRDs are left out
        #[arg(long, value_name = "MODE", default_value = "own")]
        scheduling: crds::Scheduling,
    },
    /// Report every error and warning in manifests, without a cluster
    Check {
        /// YAML or JSON; `-` is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        spark: spark_settings::Flags,
    },
    /// Print the objects that the first attempt creates, without a cluster
    Render {
        /// YAML or JSON; `-` is standard input
        file: PathBuf,
        /// The format of the List
        #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
        output: render::Format,
        #[command(flatten)]
        spark: spark_settings::Flags,
    },
    /// Run the controllers until SIGTERM
    Operator(Box<operator::Flags>),
}

fn run(Cli { cluster, command }: Cli) -> anyhow::Result<ExitCode> {
    let namespace = cluster.namespace.as_deref();
    match command {
        Command::Crds { scheduling } => {
            output::print(&output::yaml_documents(&crds::all(scheduling))).map(|()| ExitCode::SUCCESS)
        }
        Command::Check { files, spark } => check::run(&files, namespace, &workloads::all(&spark.settings()?)),
        Command::Render { file, output, spark } => {
            render::run(&file, output, namespace, &workloads::all(&spark.settings()?))
        }
        Command::Operator(flags) => operator::run(cluster, &flags).map(|()| ExitCode::SUCCESS),
    }
}

/// For flags that are wrong only together.
pub fn exit_for_usage(message: &str) -> ! {
    <Cli as clap::CommandFactory>::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        output::remark(&format!("error: {error:#}\n"));
        ExitCode::FAILURE
    })
}
