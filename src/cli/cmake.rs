//! The commands that CMake runs. Every `forge.cmake` that was ever written calls `cmake-configure`, so its flags stay.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use clap::Args;

use super::building::Built;
use super::context::{Context, Variants};
use super::{Result, Terminal, print};
use crate::digest::TreeId;
use crate::prefix::{self, Installation};
use crate::project::Import;
use crate::report::{Reporter, message};
use crate::tree::{Entry, TreePath};

/// Has `forge.cmake` run forge again.
const TRY_AGAIN: u8 = 75;

/// Build a recipe for forge.cmake
#[derive(Args)]
pub struct Configure {
    /// The recipe
    name: String,
    /// Write here what CMake is to include
    #[arg(long, value_name = "FILE")]
    script: PathBuf,
    /// CMake's build directory
    #[arg(long, value_name = "DIR")]
    build_dir: PathBuf,
    /// The project's own toolchain file, if this is not empty
    #[arg(long, value_name = "FILE", default_value = "")]
    toolchain: String,
    /// Do not run the recipe's [test]
    #[arg(long)]
    no_test: bool,
}

impl Configure {
    pub fn run(self, context: &Context) -> Result {
        let (started, build_directory) = (SystemTime::now(), crate::platform::real_path(&self.build_dir)?);
        // First, so that a `path` source does not take it either.
        let holds_sources =
            build_directory.join("CMakeLists.txt").exists() || context.directory.starts_with(&build_directory);
        if !holds_sources && !build_directory.join(".gitignore").exists() {
            fs_err::write(build_directory.join(".gitignore"), "*\n")?;
        }
        let built = if self.no_test { Built::untested(context, &self.name) } else { Built::new(context, &self.name) }?;

        let mut inputs = self.project_files(context)?;
        inputs.extend(built.engine.services.local_files.paths_read());
        // CMake itself writes there.
        inputs.retain(|path| *path != build_directory && (holds_sources || !path.starts_with(&build_directory)));
        // The build files will be newer than this edit, so no build tool would notice it.
        let is_fresh = |path: &&PathBuf| {
            let modified = path.metadata().and_then(|found| found.modified());
            modified.is_ok_and(|time| time > started && time <= SystemTime::now())
        };
        if let Some(path) = inputs.iter().find(is_fresh) {
            context.terminal.status("Checking", &format!("again, as {} changed meanwhile", path.display()));
            return Ok(ExitCode::from(TRY_AGAIN));
        }

        let own = Some(&self.toolchain).filter(|path| !path.is_empty()).map(|path| context.directory.join(path));
        let inputs = Vec::from_iter(inputs);
        let script = prefix::script_for_build_directory(built.prefix()?, own.as_deref(), &inputs, &*context.terminal);
        if !std::fs::read(&self.script).is_ok_and(|old| old == script.as_bytes()) {
            self.script.parent().map(fs_err::create_dir_all).transpose()?;
            fs_err::write(&self.script, script)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The recipes' files, and of each project that gives one its settings, its pins and the list of its recipes.
    fn project_files(&self, context: &Context) -> Result<BTreeSet<PathBuf>> {
        let mut files = BTreeSet::new();
        for selection in context.select(std::slice::from_ref(&self.name), Variants::Default)? {
            let documents = selection.graph.nodes.iter().flat_map(|node| node.recipe.document.files());
            files.extend(documents.filter_map(|file| crate::platform::real_path(file.path()).ok()));
        }
        let shelves = files.iter().filter_map(|file| file.ancestors().find(|it| it.ends_with("recipes")));
        let projects = context.project.imports.all.iter().map(Import::root).chain([context.project.root()]);
        let roots: BTreeSet<_> = shelves.filter_map(Path::parent).chain(projects).collect();
        let of_root = |root: &Path| ["forge.toml", "lockfile.toml", "recipes"].map(|name| root.join(name));
        let settings = Vec::from_iter(roots.into_iter().flat_map(of_root));
        files.extend(settings);
        Ok(files)
    }
}

/// Add what the installed files load, for forge_install_runtime. Reads the install prefix and then those files from
/// standard input, one on a line, and prints the files that it adds.
#[derive(Args)]
pub struct Install {
    /// forge's prefix
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// The id that its files must have
    #[arg(long, value_name = "ID")]
    placed: TreeId,
    /// Where in the install prefix its files go
    #[arg(long, value_name = "DIR")]
    destination: String,
    /// Write copies in place of links
    #[arg(long)]
    no_symlinks: bool,
    /// Add these files of the prefix
    #[arg(long, value_name = "GLOB")]
    files: Vec<String>,
    /// Leave these out, with what only they need
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Do not check these installed files
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
    /// A shared library that the project builds
    #[arg(long, value_name = "SONAME")]
    own_library: Vec<String>,
}

impl Install {
    pub fn run(self, terminal: &Terminal) -> Result {
        let input = std::io::read_to_string(std::io::stdin())?;
        let mut paths = input.lines().map(Path::new);
        let real = |path: &Path| crate::platform::real_path(path).or_else(|_| std::path::absolute(path));
        // The file itself may be a link.
        let in_real_directory = |path: &Path| match path.parent().zip(path.file_name()) {
            Some((directory, name)) => Ok(real(directory)?.join(name)),
            None => real(path),
        };
        let destination = TreePath::new(&self.destination).map_err(|_| {
            message!("the DESTINATION `{}` is not inside the install prefix", self.destination)
                .hint("give forge_install_runtime a relative one, such as `lib/app`")
        })?;
        let installation = Installation {
            prefix: self.prefix,
            placed: self.placed,
            top: real(paths.next().ok_or("standard input must name the install prefix")?)?,
            installed: paths.map(in_real_directory).collect::<std::io::Result<_>>()?,
            destination,
            has_symlinks: !self.no_symlinks && cfg!(unix),
            own_libraries: self.own_library,
            files: self.files,
            exclude: self.exclude.try_into()?,
            allow: self.allow.try_into()?,
        };
        let added = prefix::install_runtime(&installation, terminal)?;
        super::bundle::note_origins(terminal, &added);
        let paths = added.tree.iter().filter(|(_, entry)| **entry != Entry::Directory);
        print(paths.map(|(path, _)| format!("{path}\n")).collect::<String>())?;
        Ok(ExitCode::SUCCESS)
    }
}
