//! A report as a person reads it. Empty sections are left out.

use std::fmt;

use bytesize::ByteSize;

use super::linked::{Need, Supply};
use super::{Answer, Report};
use crate::report::count;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Tree {}", self.tree)?;
        let width = self.sizes.iter().map(|size| size.recipe.len()).max().unwrap_or(0);
        let sizes = self.sizes.iter().map(|size| {
            let bytes = ByteSize(size.bytes).display().iec().to_string();
            format!("{:width$} {bytes:>10} {:>13}", size.recipe, count(size.files, "file"))
        });
        section(f, "Sizes", sizes)?;

        let libraries = self.load.files.iter().flat_map(|file| {
            let needs = file.needs.iter().filter(|need| need.supply != Supply::Host { expected: true });
            let recipe = self.recipes.get(&file.path).map_or(String::new(), |recipe| format!(" ({recipe})"));
            [format!("{}{recipe}", file.path)].into_iter().chain(needs.map(|need| self.need(need)))
        });
        section(f, "Programs and libraries", libraries)?;
        let from_host = self
            .from_host
            .iter()
            .map(|(name, &expected)| format!("{name}{}", if expected { " (expected)" } else { "" }));
        section(f, "Left to the host", from_host)?;
        let floors =
            self.floors.iter().map(|(family, floor)| format!("{family} {}, for {}", floor.version, floor.file));
        section(f, "Oldest runtime that serves", floors)?;
        let gpu = self.gpu.iter().map(|file| {
            format!("{}: {}", file.path, Vec::from_iter(file.code.iter().map(|code| code.target.as_str())).join(" "))
        });
        section(f, "GPU targets", gpu)?;
        let in_binaries = self.leftovers.iter().filter(|it| it.in_binary).map(|it| format!("{}: {}", it.file, it.path));
        section(f, "Build paths in binaries", in_binaries)?;
        section(f, "Findings", self.findings().into_iter())
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = format!("{} is {}", self.target, if self.served { "served" } else { "not served" });
        let none = self.files.is_empty().then(|| "no file has code for its maker's cards".to_owned());
        section(f, &title, self.files.iter().map(ToString::to_string).chain(none))
    }
}

impl Report {
    fn need(&self, need: &Need) -> String {
        let supplier = match &need.supply {
            Supply::Prefix { file } => self.recipes.get(file).map_or(file.as_str(), String::as_str),
            Supply::Unreachable { .. } => "unreachable",
            Supply::Host { .. } => "the host",
        };
        format!("  {}: {supplier}{}", need.name, if need.delayed { ", on first use" } else { "" })
    }
}

fn section(f: &mut fmt::Formatter<'_>, title: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writeln!(f, "\n{title}")?;
        }
        writeln!(f, "  {line}")?;
    }
    Ok(())
}
