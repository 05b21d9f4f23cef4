//! What the recipes of a prefix set for its users. Values name the prefix as [`PREFIX`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AssemblyError, compiler};
use crate::action::Member;
use crate::platform::{Os, Platform, with_own_separators, with_slashes};
use crate::recipe::{Compiler, Export, ProfileFlags};
use crate::relocate::PREFIX;
use crate::tree::{Entry, Tree};

/// Between the directories of a search path.
const SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exports {
    pub cmake: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    pub prepend: BTreeMap<String, Vec<String>>,
    pub toolchain: Option<String>,
    /// The directories that programs link and load from.
    pub libraries: Vec<String>,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<Compiler>,
    /// The name of a prefix's profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile_flags: Option<ProfileFlags>,
    /// The same flags, for the ends of `CFLAGS` and its like.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub added_flags: BTreeMap<String, String>,
}

impl Exports {
    /// Of `members`, each after its needs, whose merged files are `tree`. A recipe's value beats
    /// that of one it needs.
    pub fn gather(members: &[Member], tree: &Tree, platform: Platform) -> Result<Self, AssemblyError> {
        let toolchain =
            |export: &Export| export.toolchain.iter().map(|path| ("toolchain".to_owned(), in_prefix(path))).collect();
        let mut exports = Self {
            cmake: agree(members, |export| export.cmake.clone())?,
            env: agree(members, |export| export.env.clone())?,
            toolchain: agree(members, toolchain)?.into_values().next(),
            headers: vec![in_prefix("include")],
            ..Self::default()
        };
        let multiarch = format!("lib/{}-linux-gnu", platform.arch.name());
        let present = |path: &String| tree.get(path) == Some(&Entry::Directory);
        let others = ["lib64", &multiarch, "usr/lib", &format!("usr/{multiarch}")].map(str::to_owned);
        exports.libraries = std::iter::once("lib".to_owned())
            .chain(others.into_iter().filter(present))
            .map(|path| in_prefix(&path))
            .collect();

        let declared = members.iter().rev().flat_map(|member| &member.export.prepend);
        declared.for_each(|(name, paths)| exports.append(name, paths.iter().map(|path| in_prefix(path))));
        // Debs taken whole keep their `usr`.
        for top in [PREFIX.to_owned()].into_iter().chain(present(&"usr".to_owned()).then(|| in_prefix("usr"))) {
            exports.append("CMAKE_PREFIX_PATH", [top.clone()]);
            exports.append("PKG_CONFIG_PATH", [format!("{top}/share/pkgconfig")]);
            exports.append("PATH", (platform == Platform::HOST).then(|| format!("{top}/bin")));
        }
        exports.append(
            "PKG_CONFIG_PATH",
            exports.libraries.clone().iter().map(|directory| format!("{directory}/pkgconfig")),
        );
        if platform == Platform::HOST && platform.os == Os::Windows {
            exports.append("PATH", exports.libraries.clone());
        } else if platform.os == Os::Windows && Platform::HOST.os != Os::Windows {
            // Wine puts this on its programs' PATH, and shows this machine's files as Z:.
            let directories = [format!("Z:{PREFIX}/bin"), format!("Z:{PREFIX}/lib")];
            exports.env.entry("WINEPATH".to_owned()).or_insert(directories.join(";"));
        }
        let mut parts = agree(members, |export| {
            let parts = export.compiler.iter().flat_map(|it| [("bin", &it.bin), ("sysroot", &it.sysroot)]);
            parts.map(|(name, path)| (format!("compiler.{name}"), in_prefix(path))).collect()
        })?
        .into_values();
        let owner = members.iter().rfind(|member| member.export.compiler.is_some());
        if let (Some(owner), Some(bin), Some(sysroot)) = (owner, parts.next(), parts.next())
            && platform == Platform::HOST
        {
            compiler::give(&mut exports, Compiler { bin, sysroot }, owner, tree)?;
            // What a person compiles by hand then finds the compiler's runtime.
            exports.append("LD_RUN_PATH", exports.libraries.clone());
        }
        Ok(exports)
    }

    /// Without what makes the compiler the one to use. Its programs stay on `PATH`.
    pub fn forget_compiler(&mut self) {
        if self.compiler.take().is_some() {
            self.env.retain(|name, _| !compiler::VARIABLES.contains(&name.as_str()));
        }
    }

    /// With every value rewritten.
    #[must_use]
    pub fn map(&self, rewrite: impl Fn(&str) -> String) -> Self {
        let table = |table: &BTreeMap<String, String>| {
            table.iter().map(|(name, value)| (name.clone(), rewrite(value))).collect()
        };
        let list = |paths: &[String]| paths.iter().map(|path| rewrite(path)).collect::<Vec<_>>();
        Self {
            cmake: table(&self.cmake),
            env: table(&self.env),
            prepend: self.prepend.iter().map(|(name, paths)| (name.clone(), list(paths))).collect(),
            toolchain: self.toolchain.as_deref().map(&rewrite),
            libraries: list(&self.libraries),
            headers: list(&self.headers),
            compiler: self
                .compiler
                .as_ref()
                .map(|it| Compiler { bin: rewrite(&it.bin), sysroot: rewrite(&it.sysroot) }),
            ..self.clone()
        }
    }

    /// For a prefix that is at `path`.
    #[must_use]
    pub fn at(&self, path: &str) -> Self {
        let path = with_slashes(path);
        self.map(|value| value.replace(PREFIX, &path))
    }

    /// These, over `tools`'s. Tools give programs and settings, and no libraries.
    #[must_use]
    pub fn over_tools(mut self, mut tools: Self) -> Self {
        tools.prepend.remove("PKG_CONFIG_PATH");
        if tools.compiler.is_some() {
            tools.prepend.remove("LD_RUN_PATH");
            self.forget_compiler();
        }
        let mut programs = Vec::from_iter(self.compiler.iter().map(|compiler| compiler.bin.clone()));
        programs.extend(tools.prepend.remove("PATH").unwrap_or_default());
        programs.extend(self.prepend.remove("PATH").unwrap_or_default());
        self.append("PATH", programs);
        tools.prepend.into_iter().for_each(|(name, paths)| self.append(&name, paths));
        tools.cmake.extend(self.cmake);
        tools.env.extend(self.env);
        let (toolchain, compiler) = (self.toolchain.or(tools.toolchain), self.compiler.or(tools.compiler));
        Self { cmake: tools.cmake, env: tools.env, toolchain, compiler, ..self }
    }

    /// Each search path's new beginning.
    pub fn search_paths(&self) -> Result<Vec<(&str, String)>, AssemblyError> {
        let mut joined = Vec::new();
        for (name, paths) in self.prepend.iter().filter(|(_, paths)| !paths.is_empty()) {
            if let Some(path) = paths.iter().find(|path| path.contains(SEPARATOR)) {
                return Err(AssemblyError::Unwritable {
                    what: format!("the search path {name}"),
                    text: path.clone(),
                    character: SEPARATOR,
                });
            }
            joined.push((name.as_str(), with_own_separators(&paths.join(&SEPARATOR.to_string()))));
        }
        Ok(joined)
    }

    /// The variables to set in an environment whose present values `current` gives.
    pub fn variables(
        &self,
        current: impl Fn(&str) -> Option<String>,
    ) -> Result<BTreeMap<String, String>, AssemblyError> {
        let mut variables = self.env.clone();
        for (name, first) in self.search_paths()? {
            let rest = variables.get(name).cloned().or_else(|| current(name)).filter(|rest| !rest.is_empty());
            variables
                .insert(name.to_owned(), rest.iter().fold(first, |first, rest| format!("{first}{SEPARATOR}{rest}")));
        }
        for (name, last) in &self.added_flags {
            let before = variables.remove(name).or_else(|| current(name)).filter(|before| !before.is_empty());
            variables.insert(name.clone(), before.map_or_else(|| last.clone(), |before| format!("{before} {last}")));
        }
        Ok(variables)
    }

    fn append(&mut self, name: &str, paths: impl IntoIterator<Item = String>) {
        let present = self.prepend.entry(name.to_owned()).or_default();
        for path in paths {
            if !present.contains(&path) {
                present.push(path);
            }
        }
    }
}

/// A relative path starts at the prefix.
fn in_prefix(path: &str) -> String {
    if path.starts_with('/') || std::path::Path::new(path).is_absolute() {
        path.to_owned()
    } else {
        format!("{PREFIX}/{path}")
    }
}

fn agree(
    members: &[Member],
    pick: impl Fn(&Export) -> BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, AssemblyError> {
    let mut standing = BTreeMap::<String, Vec<(&Member, String)>>::new();
    for member in members {
        let values = pick(&member.export);
        let needs = if values.is_empty() { Default::default() } else { member.all_needs(members) };
        for (name, value) in values {
            let rivals = standing.entry(name).or_default();
            rivals.retain(|(rival, _)| needs.iter().all(|need| members[*need].name != rival.name));
            rivals.push((member, value));
        }
    }
    let settle =
        |(what, rivals): (String, Vec<(&Member, String)>)| match rivals.iter().find(|(_, value)| *value != rivals[0].1)
        {
            None => Ok((what, rivals[0].1.clone())),
            Some(other) => {
                let pair = [&rivals[0], other];
                let values = pair.map(|(_, value)| value.replace(PREFIX, "$PREFIX"));
                Err(AssemblyError::ExportClash { what, recipes: pair.map(|(member, _)| member.name.clone()), values })
            }
        };
    standing.into_iter().map(settle).collect()
}
