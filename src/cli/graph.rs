//! `forge list` and `graph`: the recipes as they stand. Neither pins or writes anything.

use std::collections::HashSet;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::json;

use super::context::{Context, Variants};
use super::{Result, exit_code, print, print_json, table};
use crate::platform::Platform;
use crate::project::Project;
use crate::recipe::{self, NodeId};
use crate::report::Reporter;

/// List the project's recipes, or the catalog's
#[derive(Args)]
#[command(after_help = "Example:\n  forge list --catalog")]
pub struct List {
    /// List the recipes that `forge add` can bring
    #[arg(long)]
    catalog: bool,
    /// Show each recipe's options too
    #[arg(long)]
    options: bool,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

/// Show all that a recipe draws on
#[derive(Args)]
#[command(after_help = "Example:\n  forge graph hello-openvino --format dot | dot -Tsvg >graph.svg")]
pub struct Graph {
    name: String,
    /// How to draw it
    #[arg(long, value_enum, default_value = "tree")]
    format: Format,
    /// Print nodes and edges as JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Tree,
    Dot,
    Mermaid,
}

impl List {
    pub fn run(self, context: &Context) -> Result {
        let names = if self.catalog { Project::catalog_names() } else { context.project.names()? };
        if names.is_empty() {
            context
                .terminal
                .status("Note", "this project has no recipes; `forge list --catalog` shows what `forge add` can bring");
        }
        let mut recipes = Vec::new();
        for name in &names {
            match context.select(std::slice::from_ref(name), Variants::Default) {
                Ok(selections) => {
                    recipes.extend(selections.iter().map(|it| it.graph.nodes[it.graph.root].recipe.clone()))
                }
                Err(error) => context.terminal.error(&*error),
            }
        }
        if self.json {
            let entry = |recipe: &std::sync::Arc<recipe::Recipe>| json!({ "name": recipe.name, "version": recipe.version, "description": recipe.description, "license": recipe.license, "options": recipe.options });
            print_json(&recipes.iter().map(entry).collect::<Vec<_>>())?;
        } else {
            let mut rows = Vec::new();
            for recipe in &recipes {
                rows.push(vec![
                    recipe.name.clone(),
                    recipe.version.clone().unwrap_or_default(),
                    recipe.description.clone().unwrap_or_default(),
                ]);
                let options = recipe.options.iter().filter(|_| self.options);
                rows.extend(options.map(|(name, value)| {
                    vec![String::new(), String::new(), format!("--with {name}={}", value.as_typed())]
                }));
            }
            print(table(&rows))?;
        }
        Ok(exit_code(recipes.len() == names.len()))
    }
}

impl Graph {
    pub fn run(self, context: &Context) -> Result {
        let graph = context.select(&[self.name], Variants::Default)?.remove(0).graph;
        let ids = 0..graph.nodes.len();
        let edges =
            || ids.clone().flat_map(|from| graph.edges(from).into_iter().map(move |(part, to)| (from, part, to)));
        if self.json {
            let node = |node: &recipe::Node| json!({ "name": node.recipe.name, "version": node.recipe.version, "platform": node.platform, "options": node.recipe.options });
            let edges: Vec<_> =
                edges().map(|(from, part, to)| json!({ "from": from, "to": to, "kind": part })).collect();
            print_json(
                &json!({ "root": graph.root, "nodes": graph.nodes.iter().map(node).collect::<Vec<_>>(), "edges": edges }),
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut text = String::new();
        match self.format {
            Format::Tree => draw(&graph, graph.root, "need", "", &mut HashSet::new(), &mut text),
            Format::Dot => {
                text += "digraph forge {\n";
                text.extend(ids.clone().map(|id| {
                    format!("  n{id} [label=\"{}\"];\n", label(&graph, id).replace('\\', r"\\").replace('"', "\\\""))
                }));
                text.extend(edges().map(|(from, part, to)| match part {
                    "need" => format!("  n{from} -> n{to};\n"),
                    _ => format!("  n{from} -> n{to} [label=\"{part}\", style=dashed];\n"),
                }));
                text += "}\n";
            }
            Format::Mermaid => {
                text += "graph TD\n";
                let escape =
                    |c: char| if "\"#<>&`\n".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() };
                text.extend(
                    ids.clone().map(|id| {
                        format!("  n{id}[\"{}\"]\n", label(&graph, id).chars().map(escape).collect::<String>())
                    }),
                );
                text.extend(edges().map(|(from, part, to)| match part {
                    "need" => format!("  n{from} --> n{to}\n"),
                    _ => format!("  n{from} -. {part} .-> n{to}\n"),
                }));
            }
        }
        print(text)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn label(graph: &recipe::Graph, id: NodeId) -> String {
    let node = &graph.nodes[id];
    if node.platform == Platform::HOST {
        node.recipe.label()
    } else {
        format!("{} for {}", node.recipe.label(), node.platform)
    }
}

/// A recipe that was drawn before is marked `(*)`, and not opened again.
fn draw(graph: &recipe::Graph, id: NodeId, part: &str, indent: &str, drawn: &mut HashSet<NodeId>, text: &mut String) {
    let (edges, is_new) = (graph.edges(id), drawn.insert(id));
    let part = if part == "need" { String::new() } else { format!(" ({part})") };
    *text += &format!("{}{part}{}\n", label(graph, id), if is_new || edges.is_empty() { "" } else { " (*)" });
    for (index, (part, below)) in edges.iter().enumerate().filter(|_| is_new) {
        let (branch, trunk) = if index + 1 == edges.len() { ("└── ", "    ") } else { ("├── ", "│   ") };
        *text += &format!("{indent}{branch}");
        draw(graph, *below, part, &format!("{indent}{trunk}"), drawn, text);
    }
}
