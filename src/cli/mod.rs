//! The command line. Only this module prints, reads the environment or chooses an exit code.
//! Status goes to stderr and data to stdout.

mod add;
mod building;
mod bundle;
mod cache;
mod cmake;
mod context;
mod corrections;
mod describe;
mod disk;
mod doctor;
mod explain;
mod graph;
mod image;
mod init;
mod inspect;
mod list;
mod lock;
mod outdated;
mod plan;
mod push;
mod remote;
mod run;
mod stopping;
mod terminal;
mod update;
mod usage;
mod verify;
mod wrap;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::builder::FalseyValueParser;
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::platform::Platform;
use terminal::{Terminal, Verbosity};

type Error = crate::report::AnyError;
type Result<T = ExitCode> = std::result::Result<T, Error>;

/// Recipes are loaded by recursion, and may nest thousands deep.
const STACK_BYTES: usize = 128 << 20;

/// Builds native ML and GPU SDKs from pinned recipes, and composes prefixes for CMake
#[derive(Parser)]
#[command(name = "forge", version, max_term_width = 80)]
#[command(after_help = "Example:\n  cmake -B build --toolchain \"$(forge build openvino)/forge/toolchain.cmake\"")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// Set an option; separate a list's items with commas
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = assignment)]
    with: Vec<(String, String)>,
    /// Build in this profile: release, debug, or one from forge.toml
    #[arg(long, global = true, hide_env_values = true, env = "FORGE_PROFILE", value_name = "NAME")]
    profile: Option<String>,
    /// Build this checkout in place of the recipe's first source
    #[arg(long, global = true, value_name = "NAME=DIR", value_parser = assignment)]
    source: Vec<(String, String)>,
    /// Build for this platform, such as windows-x86_64
    #[arg(long, global = true, value_name = "P", value_parser = usage::value::<Platform>)]
    platform: Option<Platform>,
    /// Take from the caches what a machine of this platform built, and build nothing here
    #[arg(long, global = true, hide_env_values = true, env = "FORGE_BUILD_PLATFORM", value_name = "P", value_parser = usage::value::<Platform>)]
    build_platform: Option<Platform>,
    /// Run every build in this base, or with this compiler; `host` is this machine
    #[arg(long, global = true, value_name = "RECIPE")]
    base: Option<String>,
    /// Fail rather than change lockfile.toml
    #[arg(long, global = true, hide_env_values = true, env = "FORGE_LOCKED", value_parser = FalseyValueParser::new())]
    locked: bool,
    /// Fail rather than use the network
    #[arg(long, global = true, hide_env_values = true, env = "FORGE_OFFLINE", value_parser = FalseyValueParser::new())]
    offline: bool,
    /// Run host builds without namespaces
    #[arg(long, global = true, hide_env_values = true, env = "FORGE_NO_SANDBOX", value_parser = FalseyValueParser::new())]
    no_sandbox: bool,
    /// How many jobs all builds share [default: the processors]
    #[arg(short, long, global = true, hide_env_values = true, env = "FORGE_JOBS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// Run as if started in this directory
    #[arg(short = 'C', long, global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Show what builds print
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
    /// Show only warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    Build(building::Build),
    Run(run::Run),
    Env(run::Env),
    Shell(run::Shell),
    Bundle(bundle::Bundle),
    Lock(lock::Lock),
    Update(update::Update),
    Outdated(outdated::Outdated),
    Add(add::Add),
    Init(init::Init),
    List(list::List),
    Graph(graph::Graph),
    Log(explain::Log),
    Why(explain::Why),
    Inspect(inspect::Inspect),
    Sbom(inspect::Sbom),
    Push(push::Push),
    Plan(plan::Plan),
    /// Manage the keys that sign results
    #[command(subcommand)]
    Key(cache::Key),
    /// Name or prune a cache
    #[command(subcommand)]
    Cache(cache::Cache),
    Verify(verify::Verify),
    Du(disk::Du),
    Gc(disk::Gc),
    Doctor(doctor::Doctor),
    Completions(describe::Completions),
    Man(describe::Man),
    Schema(describe::Schema),
    #[command(hide = true)]
    CmakeConfigure(cmake::Configure),
    #[command(hide = true)]
    CmakeInstall(cmake::Install),
    /// Run one job for a forge on another machine
    #[command(hide = true, name = crate::remote::SUBCOMMAND)]
    RemoteJob,
}

impl Command {
    /// The others read no recipe, or have work to do even when an import cannot be had.
    fn starts_with_imports(&self) -> bool {
        match self {
            Self::Key(_) | Self::Verify(_) | Self::Du(_) | Self::Gc(_) | Self::Doctor(_) => false,
            Self::List(command) => !command.catalog,
            Self::Update(command) => command.catalog,
            _ => true,
        }
    }

    fn takes_source(&self) -> bool {
        matches!(self, Self::Build(_) | Self::Run(_) | Self::Env(_) | Self::Shell(_) | Self::Bundle(_))
            || matches!(self, Self::Inspect(_) | Self::Sbom(_) | Self::Why(_) | Self::Log(_) | Self::CmakeConfigure(_))
    }
}

fn assignment(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

/// Runs the command that the process's arguments name. Call it first, before any thread starts.
pub fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    share_freed_memory();
    let Cli { command, global } = usage::parse();
    #[cfg(unix)]
    survive_file_size_limit();
    let verbosity = match (global.quiet, global.verbose) {
        (true, _) => Verbosity::Quiet,
        (_, true) => Verbosity::Verbose,
        _ => Verbosity::Normal,
    };
    let terminal = Arc::new(Terminal::new(verbosity));
    let for_command = terminal.clone();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(command, global, for_command));
    let result = thread
        .map_err(Error::from)
        .and_then(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    result.unwrap_or_else(|error| {
        terminal.error(&*error);
        ExitCode::FAILURE
    })
}

/// glibc keeps eight heaps for each core, and each holds on to what it has freed. With one for each
/// core, importing an SDK's debs takes a third less memory. Left alone, it also moves ever larger
/// blocks into those heaps, and xz's would then be held in each.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn share_freed_memory() {
    let cores = crate::parallel::cores();
    let heaps = cores.min(16) as libc::c_int;
    for (setting, value) in [
        (libc::M_ARENA_MAX, heaps),
        (libc::M_MMAP_THRESHOLD, 4 << 20),
        (libc::M_TRIM_THRESHOLD, 8 << 20),
        // A thread's heap otherwise grows by one system call for each page.
        (libc::M_TOP_PAD, 8 << 20),
    ] {
        // SAFETY: there is no other thread yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Makes a write past `ulimit -f` an error that names its file, where the signal would end forge
/// without a word. A handler, unlike ignoring, is not handed down to builds.
#[cfg(unix)]
fn survive_file_size_limit() {
    extern "C" fn nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGXFSZ, nothing as extern "C" fn(libc::c_int) as libc::sighandler_t) };
}

fn run(command: Command, global: Global, terminal: Arc<Terminal>) -> Result {
    let directory = global.directory.clone().unwrap_or_default();
    if !global.source.is_empty() && !command.takes_source() {
        let what = "--source is for the commands that make or explain a prefix; nothing made from a checkout is shared";
        let commands = "give it to build, run, env, shell, bundle, inspect, sbom, why or log";
        return Err(crate::report::Message::from(what).hint(commands).into());
    }
    let starts_with_imports = command.starts_with_imports();
    let context = || {
        let context = context::Context::new(global, terminal.clone())?;
        if starts_with_imports { context.with_imports() } else { Ok(context) }
    };
    match command {
        Command::Build(command) => command.run(&context()?),
        Command::Run(command) => command.run(&context()?),
        Command::Env(command) => command.run(&context()?),
        Command::Shell(command) => command.run(&context()?),
        Command::Bundle(command) => command.run(&context()?),
        Command::Lock(command) => command.run(&context()?),
        Command::Update(command) => command.run(context()?),
        Command::Add(command) => command.run(&context()?),
        Command::Init(command) => command.run(&context()?),
        Command::List(command) => command.run(context()?),
        Command::Graph(command) => command.run(&context()?),
        Command::Outdated(command) => command.run(&context()?),
        Command::Log(command) => command.run(&context()?),
        Command::Why(command) => command.run(&context()?),
        Command::Inspect(command) => command.run(&context()?),
        Command::Sbom(command) => command.run(&context()?),
        Command::Push(command) => command.run(&context()?),
        Command::Plan(command) => command.run(&context()?),
        Command::Key(command) => command.run(&context()?),
        Command::Cache(command) => command.run(&context()?),
        Command::Verify(command) => command.run(&context()?),
        Command::Du(command) => command.run(&context()?),
        Command::Gc(command) => command.run(&context()?),
        Command::Doctor(command) => command.run(&context()?),
        Command::Completions(command) => command.run(Cli::command()),
        Command::Man(command) => command.run(Cli::command(), &directory),
        Command::Schema(command) => command.run(),
        Command::CmakeConfigure(command) => command.run(&context()?),
        Command::CmakeInstall(command) => command.run(&terminal),
        Command::RemoteJob => remote::serve(),
    }
}

/// Writes data to stdout. A reader that has seen enough, as `head` does, is no error.
fn print(data: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(data.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(format!("could not write to stdout: {error}").into())
        }
        _ => Ok(()),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// Rows with their columns lined up.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().iec().to_string()
}

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
