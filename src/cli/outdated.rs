//! `forge outdated`. It neither pins nor writes anything in the project.

use clap::Args;
use serde_json::{Value, json};

use super::context::Context;
use super::corrections::copies;
use super::lock::every_form;
use super::{Error, Result, exit_code, print, print_json, table};
use crate::lock::{Finding, survey};
use crate::lockfile::Locking;
use crate::project::{CatalogCopy, Import, Standing};
use crate::report::{Reporter, count};
use crate::source::{Newer, Outlook};

/// Show newer versions of sources, and the catalog's corrections
#[derive(Args)]
#[command(after_help = "Examples:\n  forge outdated\n  forge outdated --offline # only the catalog's corrections")]
pub struct Outdated {
    /// The recipes to look at, with all that they draw on [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print every source, and every copy from the catalog, as JSON
    #[arg(long)]
    json: bool,
}

impl Outdated {
    pub fn run(self, context: &Context) -> Result {
        let (names, copies) = (context.or_all(&self.names)?, copies(context, &self.names)?);
        let mut errors = Vec::new();
        let findings =
            (!context.global.offline).then(|| ask(context, &names, self.names.is_empty(), &mut errors)).transpose()?;
        for Finding { recipe, source, outlook, .. } in findings.iter().flatten() {
            let subject =
                recipe.as_ref().map_or(format!("the import {source}"), |it| format!("{source} of `{}`", it.name));
            errors.extend(
                outlook.as_ref().err().map(|it| it.clone().after(format!("could not check {subject}: ")).into()),
            );
        }
        if self.json {
            let sources = findings.as_ref().map(|all| Value::from_iter(all.iter().map(|it| json_of(context, it))));
            print_json(&json!({ "sources": sources, "catalog": Value::from_iter(copies.iter().map(json_of_copy)) }))?;
        } else {
            let findings = findings.as_deref().unwrap_or_default();
            let tables = [newer_table(context, findings), unchecked_table(findings), copies_table(&copies)];
            print(Vec::from_iter(tables.into_iter().flatten()).join("\n"))?;
        }
        context.terminal.errors(&errors);
        let old = copies.iter().filter(|copy| copy.is_old()).count();
        let of_catalog = format!("{} from the catalog {} old", count(old, "file"), if old == 1 { "is" } else { "are" });
        let summary = match findings {
            None => format!("no source, since forge is offline; {of_catalog}"),
            Some(findings) => {
                let checked =
                    Vec::from_iter(findings.iter().filter(|it| matches!(it.outlook, Ok(Outlook::Checked(_)))));
                let behind = checked.iter().filter(|it| !newer(it).is_empty()).count();
                format!("{} of {}, {behind} outdated; {of_catalog}", checked.len(), count(findings.len(), "source"))
            }
        };
        context.terminal.status("Checked", &summary);
        Ok(exit_code(errors.is_empty()))
    }
}

/// A recipe that does not load adds to `errors`, and the others are still asked about.
fn ask(context: &Context, names: &[String], is_all: bool, errors: &mut Vec<Error>) -> Result<Vec<Finding>> {
    let selections = every_form(context, names).unwrap_or_else(|error| {
        let (sound, broken): (Vec<_>, Vec<_>) =
            names.chunks(1).map(|it| every_form(context, it)).partition(Result::is_ok);
        errors.extend(broken.into_iter().filter_map(Result::err));
        errors.extend(errors.is_empty().then_some(error));
        sound.into_iter().flatten().flatten().collect()
    });
    let graphs = Vec::from_iter(selections.iter().map(|selection| &selection.graph));
    let recipes = || graphs.iter().flat_map(|graph| &graph.nodes).map(|node| &node.recipe);
    let is_used = |import: &Import| is_all || recipes().any(|recipe| recipe.directory().starts_with(import.root()));
    let imports = context.project.imports.all.iter().filter(|import| import.is_direct() && is_used(import));
    let imports = Vec::from_iter(imports.filter_map(|import| import.repository.as_ref()));
    Ok(survey(&*context.services()?, &context.project.pins(Locking::Frozen)?, &graphs, &imports))
}

fn name_of(finding: &Finding) -> String {
    finding.recipe.as_ref().map_or_else(|| format!("import {}", finding.source), |recipe| recipe.name.clone())
}

fn newer(finding: &Finding) -> &[Newer] {
    if let Ok(Outlook::Checked(newer)) = &finding.outlook { newer } else { &[] }
}

fn next_step(context: &Context, finding: &Finding, newer: &Newer) -> String {
    let Some(recipe) = &finding.recipe else {
        return if newer.needs_edit { "edit forge.toml" } else { "forge update --imports" }.to_owned();
    };
    if !newer.needs_edit {
        return format!("forge update {}", recipe.name);
    }
    let is_version = |value: &str| {
        let is_edge = |c: char| !c.is_ascii_digit();
        let pinned = newer.pinned.as_deref().unwrap_or_default();
        let stands_alone = |(at, _): (usize, &str)| {
            pinned[..at].chars().last().is_none_or(|c| is_edge(c) && c != '.')
                && pinned[at + value.len()..].chars().next().is_none_or(is_edge)
        };
        value.contains(|c: char| c.is_ascii_digit())
            && finding.source.contains(value)
            && pinned.match_indices(value).any(stands_alone)
    };
    let path = recipe.document.path();
    match (
        recipe.options.iter().find(|(_, value)| is_version(&value.to_string())),
        context.project.imports.label_of(recipe),
    ) {
        (Some((option, _)), _) => format!("change the option `{option}`"),
        (_, Some(import)) => format!("edit it in {import}"),
        _ => format!("edit {}", path.strip_prefix(context.project.root()).unwrap_or(path).display()),
    }
}

/// With its heading, unless it has no rows. Platforms and variants often give the same row.
fn headed<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Option<String> {
    let mut all = vec![heading.map(str::to_owned).to_vec()];
    for row in rows.map(Vec::from) {
        if !all.contains(&row) {
            all.push(row);
        }
    }
    (all.len() > 1).then(|| table(&all))
}

fn newer_table(context: &Context, findings: &[Finding]) -> Option<String> {
    let shown = |version: &Option<String>| {
        let version = version.as_deref().unwrap_or("-");
        let hash =
            version.rsplit(':').next().filter(|it| it.len() >= 40 && it.bytes().all(|it| it.is_ascii_hexdigit()));
        hash.map_or(version, |hash| &hash[..12]).to_owned()
    };
    let rows =
        findings.iter().flat_map(|finding| newer(finding).iter().map(move |it| (finding, it))).map(|(finding, it)| {
            let what = format!("{} {}", finding.kind.unwrap_or_default(), it.name);
            [name_of(finding), what, shown(&it.pinned), shown(&it.available), next_step(context, finding, it)]
        });
    headed(["Recipe", "Source", "Pinned", "Available", "Next step"], rows)
}

fn unchecked_table(findings: &[Finding]) -> Option<String> {
    let rows = findings.iter().filter_map(|finding| {
        let Ok(Outlook::Unchecked(why)) = &finding.outlook else { return None };
        Some([name_of(finding), why.clone()])
    });
    headed(["Recipe", "Not checked"], rows)
}

fn copies_table(copies: &[CatalogCopy]) -> Option<String> {
    let rows = copies.iter().filter_map(|copy| {
        let standing = match copy.standing {
            Standing::Same => return None,
            Standing::Edited => "you edited it",
            Standing::Old => "the catalog has corrections",
            Standing::OldAndEdited => "the catalog has corrections, and you edited it",
            Standing::Own => "your own recipe, with the same name",
            Standing::Later => "a later forge copied it",
        };
        let (file, next) = (format!("recipes/{}.toml", copy.name), copy.is_old().then_some("forge update --catalog"));
        let others = copy.differing().filter(|path| !file.ends_with(*path) && copy.standing != Standing::Own).count();
        let file = if others == 0 { file } else { format!("{file} ({} beside it)", count(others, "file")) };
        Some([file, standing.to_owned(), next.unwrap_or_default().to_owned()])
    });
    headed(["Copy from the catalog", "Difference", "Next step"], rows)
}

fn json_of(context: &Context, finding: &Finding) -> Value {
    let (status, reason) = match &finding.outlook {
        Ok(Outlook::Checked(newer)) => (if newer.is_empty() { "current" } else { "outdated" }, None),
        Ok(Outlook::Unchecked(why)) => ("unchecked", Some(why.as_str())),
        Err(error) => ("failed", Some(error.text())),
    };
    let newer = newer(finding).iter().map(|it| {
        let (by, next) = (if it.needs_edit { "edit" } else { "update" }, next_step(context, finding, it));
        json!({ "name": it.name, "pinned": it.pinned, "available": it.available, "by": by, "next": next })
    });
    json!({
        "recipe": finding.recipe.as_ref().map(|recipe| &recipe.name),
        "kind": finding.kind,
        "source": finding.source,
        "status": status,
        "reason": reason,
        "newer": Value::from_iter(newer),
    })
}

fn json_of_copy(copy: &CatalogCopy) -> Value {
    let files = Value::from_iter(copy.differing().map(|path| format!("recipes/{path}")));
    json!({ "name": copy.name, "status": copy.standing, "files": files })
}
