//! Where the demo runs, and what it has to take away again.
//!
//! **Invariant:** in a cluster of the user's, it changes and deletes only what it made.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Result, bail};

use super::progress;
use crate::process::{self, checkout, lab};

pub const APACHE_SPARK: &str = "docker.io/apache/spark";

pub struct Site {
    /// Of the lab's cluster, or of the namespace in the user's.
    name: String,
    context: Option<String>,
    kubectl: PathBuf,
    operator: Option<Child>,
    operator_log: PathBuf,
    /// Commands that remove what has been made, oldest first.
    undo: Vec<Command>,
}

impl Site {
    pub fn new(context: Option<&str>) -> Self {
        let name = format!("oarlock-demo-{}", std::process::id());
        Self {
            operator_log: env::temp_dir().join(format!("{name}.log")),
            name,
            context: context.map(str::to_owned),
            kubectl: "kubectl".into(),
            operator: None,
            undo: Vec::new(),
        }
    }

    /// Makes the cluster ready for Spark, and returns the repository of Spark's image there.
    pub fn prepare(&mut self, spark: &str) -> Result<&'static str> {
        if let Some(context) = &self.context {
            if Command::new("kubectl").args(["version", "--client"]).output().is_err() {
                self.kubectl = process::install("kubectl")?.join("kubectl");
            }
            progress(&format!("Creating the namespace {} in {context}", self.name));
            process::output(self.kubectl().args(["create", "namespace", &self.name]))?;
            self.undo_with_kubectl(&["delete", "namespace", &self.name.clone()]);
            return Ok(APACHE_SPARK);
        }
        progress("Installing Kubernetes and building Spark's image, which takes minutes the first time");
        process::install("node")?;
        process::output(lab("spark-image").args(["--build", spark]))?;

        progress("Starting a cluster");
        let mut down = self.lab("cluster");
        down.arg("down");
        self.undo.push(down);
        process::output(self.lab("cluster").arg("up"))?;
        progress("Loading the image");
        process::output(self.lab("spark-image").arg(spark))?;
        Ok("lab.local/spark")
    }

    pub fn start_operator(&mut self, oarlock: &Path) -> Result<()> {
        self.install_crds(&process::output(Command::new(oarlock).arg("crds"))?)?;
        progress("Starting the operator");
        let mut command = self.client(oarlock);
        command.args(["operator", "--listen", "127.0.0.1:0", "--leader-elect=false"]);
        if let Some(context) = &self.context {
            command.args(["--context", context, "--namespaces", &self.name]);
        }
        let log = File::create_new(&self.operator_log)?;
        self.operator =
            Some(command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?);
        Ok(())
    }

    fn install_crds(&mut self, crds: &str) -> Result<()> {
        let names = process::output_for(self.kubectl().args(["create", "--dry-run=client", "-oname", "-f-"]), crds)?;
        let names: Vec<&str> = names.lines().collect();
        if process::output(self.kubectl().args(["get", "--ignore-not-found", "-oname"]).args(&names))?.is_empty() {
            if self.context.is_some() {
                self.undo_with_kubectl(&[&["delete", "--ignore-not-found"], &names[..]].concat());
            }
            process::output_for(self.kubectl().args(["apply", "-f-"]), crds)?;
        } else if process::output_for(self.kubectl().args(["diff", "-f-"]), crds).is_err() {
            bail!(
                "the cluster has other CRDs for Spark, and the demo does not replace them\n\
                 hint: use another cluster, or upgrade them with `oarlock crds | kubectl apply -f -`"
            );
        }
        // kubectl fails on a CRD that has no conditions yet.
        for condition in ["--for=jsonpath={.status.conditions[0].type}", "--for=condition=Established"] {
            process::output(self.kubectl().args(["wait", condition]).args(&names))?;
        }
        Ok(())
    }

    pub fn check_operator(&mut self) -> Result<()> {
        if let Some(operator) = &mut self.operator
            && let Some(status) = operator.try_wait()?
        {
            bail!("the operator ended with {status}:\n{}", fs::read_to_string(&self.operator_log)?);
        }
        Ok(())
    }

    pub fn kubectl(&self) -> Command {
        let mut kubectl = self.client(&self.kubectl);
        if let Some(context) = &self.context {
            kubectl.args(["--context", context, "--namespace", &self.name]);
        }
        kubectl
    }

    /// Leaves everything running, and says how to reach and stop it.
    pub fn keep(mut self) {
        let mut get = self.kubectl();
        get.args(["get", "sparkapplications,pods"]);
        eprintln!("\nIt is still running. The operator's log is {}. To look around:", self.operator_log.display());
        eprintln!("  {}\nTo stop it:", self.spell(&get));
        // In the lab, the operator goes down with the cluster.
        if let (Some(operator), Some(_)) = (self.operator.take(), &self.context) {
            eprintln!("  kill {}", operator.id());
        }
        for command in std::mem::take(&mut self.undo).iter().rev() {
            eprintln!("  {}", self.spell(command));
        }
    }

    /// A command for a program that talks to the cluster.
    fn client(&self, program: impl AsRef<OsStr>) -> Command {
        if self.context.is_some() {
            return Command::new(program);
        }
        let mut command = self.lab("cluster");
        command.arg("run").arg(program);
        command
    }

    fn lab(&self, script: &str) -> Command {
        let mut command = lab(script);
        command.env("LAB_NAME", &self.name);
        command
    }

    fn undo_with_kubectl(&mut self, args: &[&str]) {
        let mut command = self.client(&self.kubectl);
        command.args(self.context.iter().flat_map(|context| ["--context", context])).args(args);
        self.undo.push(command);
    }

    /// The command as the user would type it in the checkout.
    fn spell(&self, command: &Command) -> String {
        let sudo = (self.context.is_none() && env::var_os("SUDO_USER").is_some()).then(|| "sudo".to_owned());
        let variables =
            command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let program = Path::new(command.get_program());
        let program = program.strip_prefix(checkout()).unwrap_or(program).display().to_string();
        let args = command.get_args().map(|arg| arg.display().to_string());
        sudo.into_iter().chain(variables).chain([program]).chain(args).collect::<Vec<_>>().join(" ")
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !self.undo.is_empty() {
            progress("Cleaning up");
        }
        if let Some(operator) = &mut self.operator {
            process::end_group(operator);
            let _ = fs::remove_file(&self.operator_log);
        }
        for mut command in std::mem::take(&mut self.undo).into_iter().rev() {
            // Out of reach of a second Ctrl-C.
            if process::run(command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null())).is_err() {
                progress(&format!("That failed. Try again with: {}", self.spell(&command)));
            }
        }
    }
}
