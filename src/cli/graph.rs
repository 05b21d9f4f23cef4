//! `forge graph`. It neither pins nor writes anything.

use std::collections::HashSet;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::context::{Context, Variants};
use super::{Result, print, print_json};
use crate::platform::Platform;
use crate::recipe::{self, NodeId, Profile};

/// Show all that a recipe draws on
#[derive(Args)]
#[command(after_help = "Example:\n  forge graph hello-openvino --format dot | dot -Tsvg >graph.svg")]
pub struct Graph {
    /// The recipe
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

impl Graph {
    pub fn run(self, context: &Context) -> Result {
        let graph = context.select(&[self.name], Variants::Default)?.remove(0).graph;
        match self.format {
            _ if self.json => print_json(&as_json(&graph)),
            Format::Tree => print(as_tree(&graph)),
            Format::Dot => print(as_dot(&graph)),
            Format::Mermaid => print(as_mermaid(&graph)),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn edges(graph: &recipe::Graph) -> impl Iterator<Item = (NodeId, &str, NodeId)> {
    (0..graph.nodes.len()).flat_map(|from| graph.edges(from).into_iter().map(move |(part, to)| (from, part, to)))
}

fn as_json(graph: &recipe::Graph) -> Value {
    let node = |recipe::Node { recipe, platform, .. }: &recipe::Node| json!({ "name": recipe.name, "version": recipe.version, "platform": platform, "profile": Profile::name_of(recipe.profile.as_deref()), "options": recipe.options });
    json!({
        "root": graph.root,
        "nodes": graph.nodes.iter().map(node).collect::<Value>(),
        "edges": edges(graph).map(|(from, part, to)| json!({ "from": from, "to": to, "kind": part })).collect::<Value>(),
    })
}

fn as_dot(graph: &recipe::Graph) -> String {
    let escaped = |id| label(graph, id).replace('\\', r"\\").replace('"', "\\\"");
    let nodes = (0..graph.nodes.len()).map(|id| format!("  n{id} [label=\"{}\"];\n", escaped(id)));
    let edges = edges(graph).map(|(from, part, to)| match part {
        "need" => format!("  n{from} -> n{to};\n"),
        _ => format!("  n{from} -> n{to} [label=\"{part}\", style=dashed];\n"),
    });
    format!("digraph forge {{\n{}}}\n", nodes.chain(edges).collect::<String>())
}

fn as_mermaid(graph: &recipe::Graph) -> String {
    let escape = |c: char| if "\"#<>&`\n".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() };
    let escaped = |id| label(graph, id).chars().map(escape).collect::<String>();
    let nodes = (0..graph.nodes.len()).map(|id| format!("  n{id}[\"{}\"]\n", escaped(id)));
    let edges = edges(graph).map(|(from, part, to)| match part {
        "need" => format!("  n{from} --> n{to}\n"),
        _ => format!("  n{from} -. {part} .-> n{to}\n"),
    });
    format!("graph TD\n{}", nodes.chain(edges).collect::<String>())
}

fn as_tree(graph: &recipe::Graph) -> String {
    let mut text = String::new();
    draw(graph, graph.root, "need", "", &mut HashSet::new(), &mut text);
    text
}

fn label(graph: &recipe::Graph, id: NodeId) -> String {
    let node = &graph.nodes[id];
    let label = if node.platform == Platform::HOST {
        node.recipe.label()
    } else {
        format!("{} for {}", node.recipe.label(), node.platform)
    };
    node.recipe.profile.iter().fold(label, |label, profile| format!("{label} [{}]", profile.name))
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
