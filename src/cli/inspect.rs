//! `forge inspect` and `sbom`: what a prefix holds, by its binaries and by its pins.

use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::building::Built;
use super::context::Context;
use super::{Result, print, print_json};
use crate::assembly::merge_members;
use crate::inspect::{self, Answer, GpuTarget, Report};
use crate::report::{count, message};
use crate::tree::TreePath;

/// Show a prefix's libraries, GPU targets, oldest glibc and sizes
#[derive(Args)]
#[command(after_help = "Example:\n  forge inspect ort-tensorrt --strict --gpu-target sm_89")]
pub struct Inspect {
    /// The recipe, which is built if need be
    name: String,
    /// Fail if there is any finding
    #[arg(long)]
    strict: bool,
    /// Fail unless every library with GPU code serves this card, such as sm_89 or gfx1031
    #[arg(long, value_name = "TARGET", value_delimiter = ',', value_parser = super::usage::value::<GpuTarget>)]
    gpu_target: Vec<GpuTarget>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// Print a CycloneDX bill of materials for a prefix, with no build
#[derive(Args)]
#[command(after_help = "Example:\n  forge sbom hello-openvino >hello-openvino.cdx.json")]
pub struct Sbom {
    /// The recipe
    name: String,
    /// The output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Document<'a> {
    name: &'a str,
    #[serde(flatten)]
    report: &'a Report,
    findings: &'a [String],
    gpu_targets: &'a [Answer],
}

impl Inspect {
    pub fn run(self, context: &Context) -> Result {
        let built = Built::untested(context, &self.name)?;
        built.prefix()?;
        let members = built.report.members([&built.plan.root])?;
        let store = &*built.engine.services.store;
        let owners: Vec<_> = members.iter().map(|(step, outcome)| (step.name(), &*outcome.tree)).collect();
        let merged = merge_members(store, &built.report.prefix([&built.plan.root])?)?;
        let mut report = inspect::report(store, &merged, &owners, &crate::prefix::sysroots(&members))?;
        report.expect_from_host(|name| {
            let is_declared = |name| members.iter().any(|(step, _)| step.recipe.from_host.matches(&name));
            TreePath::new(name).is_ok_and(is_declared)
        });
        let findings = report.findings();
        let answers: Vec<_> = self.gpu_target.iter().map(|target| report.answer(target)).collect();
        if self.json {
            print_json(&Document { name: &self.name, report: &report, findings: &findings, gpu_targets: &answers })?;
        } else {
            print(answers.iter().fold(report.to_string(), |text, answer| format!("{text}{answer}")))?;
        }

        let unserved: Vec<_> = answers.iter().filter(|answer| !answer.served).map(|answer| &*answer.target).collect();
        if !unserved.is_empty() {
            let hint = "build for that target too, or pin a release that has it";
            return Err(message!("`{}` does not serve {}", self.name, unserved.join(", ")).hint(hint).into());
        }
        if self.strict && !findings.is_empty() {
            let lines: String = findings.iter().map(|finding| format!("\n  {finding}")).collect();
            let hint = match report.from_host.values().all(|expected| *expected) {
                true => "pin releases that agree, or mend the files with a source's `move`, `link` or `substitute`",
                false => "add the recipe that has a missing library to `needs`, or list the library in `from-host`",
            };
            return Err(message!("`{}` has {}:{lines}", self.name, count(findings.len(), "finding")).hint(hint).into());
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Sbom {
    pub fn run(self, context: &Context) -> Result {
        let (_, plan) = context.plan_one(&self.name)?;
        print_json(&crate::sbom::document(&plan))?;
        Ok(ExitCode::SUCCESS)
    }
}
