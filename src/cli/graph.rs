//! `forge graph`. It neither pins nor writes anything.

use std::collections::HashSet;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::context::{Context, Variants, import_as_json};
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
        let labels = Vec::from_iter(graph.nodes.iter().map(|node| label(context, node)));
        match self.format {
            _ if self.json => print_json(&as_json(context, &graph)),
            Format::Tree => print(as_tree(&graph, &labels)),
            Format::Dot => print(as_dot(&graph, &labels)),
            Format::Mermaid => print(as_mermaid(&graph, &labels)),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn edges(graph: &recipe::Graph) -> impl Iterator<Item = (NodeId, &str, NodeId)> {
    (0..graph.nodes.len()).flat_map(|from| graph.edges(from).into_iter().map(move |(part, to)| (from, part, to)))
}

fn as_json(context: &Context, graph: &recipe::Graph) -> Value {
    let node = |recipe::Node { recipe, platform, .. }: &recipe::Node| {
        json!({
            "name": recipe.name,
            "version": recipe.version,
            "platform": platform,
            "profile": Profile::name_of(recipe.profile.as_deref()),
            "options": recipe.options,
            "import": import_as_json(context, recipe),
        })
    };
    json!({
        "root": graph.root,
        "nodes": graph.nodes.iter().map(node).collect::<Value>(),
        "edges": edges(graph).map(|(from, part, to)| json!({ "from": from, "to": to, "kind": part })).collect::<Value>(),
    })
}

fn as_dot(graph: &recipe::Graph, labels: &[String]) -> String {
    let escaped = |id: usize| labels[id].replace('\\', r"\\").replace('"', "\\\"");
    let nodes = (0..graph.nodes.len()).map(|id| format!("  n{id} [label=\"{}\"];\n", escaped(id)));
    let edges = edges(graph).map(|(from, part, to)| match part {
        "need" => format!("  n{from} -> n{to};\n"),
        _ => format!("  n{from} -> n{to} [label=\"{part}\", style=dashed];\n"),
    });
    format!("digraph forge {{\n{}}}\n", nodes.chain(edges).collect::<String>())
}

fn as_mermaid(graph: &recipe::Graph, labels: &[String]) -> String {
    let escape = |c: char| if "\"#<>&`\n".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() };
    let escaped = |id: usize| labels[id].chars().map(escape).collect::<String>();
    let nodes = (0..graph.nodes.len()).map(|id| format!("  n{id}[\"{}\"]\n", escaped(id)));
    let edges = edges(graph).map(|(from, part, to)| match part {
        "need" => format!("  n{from} --> n{to}\n"),
        _ => format!("  n{from} -. {part} .-> n{to}\n"),
    });
    format!("graph TD\n{}", nodes.chain(edges).collect::<String>())
}

fn label(context: &Context, recipe::Node { recipe, platform, .. }: &recipe::Node) -> String {
    let label = if *platform == Platform::HOST { recipe.label() } else { format!("{} for {platform}", recipe.label()) };
    let label = recipe.profile.iter().fold(label, |label, profile| format!("{label} [{}]", profile.name));
    context.project.imports.label_of(recipe).iter().fold(label, |label, import| format!("{label} (from {import})"))
}

struct Tree<'a> {
    graph: &'a recipe::Graph,
    labels: &'a [String],
    drawn: HashSet<NodeId>,
}

impl Tree<'_> {
    /// A recipe that was drawn before is marked `(*)`, and not opened again.
    fn draw(&mut self, id: NodeId, part: &str, indent: &str, text: &mut String) {
        let (edges, is_new) = (self.graph.edges(id), self.drawn.insert(id));
        let part = if part == "need" { String::new() } else { format!(" ({part})") };
        *text += &format!("{}{part}{}\n", self.labels[id], if is_new || edges.is_empty() { "" } else { " (*)" });
        for (index, (part, below)) in edges.iter().enumerate().filter(|_| is_new) {
            let (branch, trunk) =
                if index + 1 == edges.len() { ("└── ", "    ") } else { ("├── ", "│   ") };
            *text += &format!("{indent}{branch}");
            self.draw(*below, part, &format!("{indent}{trunk}"), text);
        }
    }
}

fn as_tree(graph: &recipe::Graph, labels: &[String]) -> String {
    let mut text = String::new();
    Tree { graph, labels, drawn: HashSet::new() }.draw(graph.root, "need", "", &mut text);
    text
}
