//! Starting forge on a remote, and what the launcher said while it ran.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;

use crate::environment::Environment;
use crate::exec::quote;
use crate::project::{Launcher, RemoteConfig};
use crate::report::Reporter;
use crate::sandbox::start_launcher;

pub const SUBCOMMAND: &str = "remote-job";

const TAIL_LINES: usize = 10;
/// How long a launcher gets to end by itself, once its input has.
const GRACE: Duration = Duration::from_secs(20);

/// Starts of the names of variables that no launcher gets: forge's own, the signing key among them, and caches' logins.
const KEPT_HERE: [&str; 4] = ["FORGE_", "ACTIONS_ID_TOKEN_", "ACTIONS_RUNTIME_", "AZURE_STORAGE_"];
/// `srun` hands all its variables on, so it does not get those with one of these in their name either.
/// Other launchers may need them, to reach a machine in a cloud.
const KEPT_FROM_SRUN: [&str; 8] = ["AWS_", "AZURE_", "PIP_", "UV_", "TOKEN", "SECRET", "PASSWORD", "_KEY"];

/// It ends with the thread that has started it.
pub(super) struct Launch {
    process: duct::Handle,
    said: Arc<Mutex<VecDeque<String>>>,
    /// Hangs up when the launcher's errors have all been read.
    reading: mpsc::Receiver<()>,
}

impl Launch {
    /// Also gives the far side's input and output. What the launcher says is shown as it comes,
    /// since that is how Slurm tells of a queue.
    pub fn start(
        remote: &RemoteConfig,
        recipe: &str,
        env: &Environment,
        reporter: Arc<dyn Reporter>,
    ) -> io::Result<(Self, PipeWriter, PipeReader)> {
        let words = command_line(remote, recipe);
        let is_kept = |name: &str| {
            KEPT_HERE.iter().any(|start| name.starts_with(start))
                || (matches!(remote.launcher, Launcher::Slurm(_))
                    && KEPT_FROM_SRUN.iter().any(|part| name.contains(part)))
        };
        let variables = env.iter().filter(|(name, _)| !is_kept(&name.to_string_lossy().to_uppercase()));
        let ((far_input, input), (output, far_output), (errors, far_errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let command = duct::cmd(&words[0], &words[1..]).full_env(variables).unchecked();
        let process = start_launcher(&command.stdin_file(far_input).stdout_file(far_output).stderr_file(far_errors))
            .map_err(|error| io::Error::new(error.kind(), format!("could not run `{}`: {error}", words[0])))?;

        let (said, (still_reading, reading)) = (Arc::<Mutex<VecDeque<_>>>::default(), mpsc::channel());
        let (tail, name) = (said.clone(), remote.name.clone());
        std::thread::Builder::new().spawn(move || {
            for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line).trim_end().to_owned();
                if !line.is_empty() {
                    reporter.status("Remote", &format!("{name}: {line}"));
                    let mut tail = tail.lock();
                    tail.push_back(line);
                    (tail.len() > TAIL_LINES).then(|| tail.pop_front());
                }
            }
            drop::<mpsc::Sender<()>>(still_reading);
        })?;
        Ok((Self { process, said, reading }, input, output))
    }

    /// Waits for the launcher, whose input must have ended. Gives how it ended, and its last words.
    pub fn finish(self) -> String {
        let status = match self.process.wait_timeout(GRACE) {
            Ok(Some(output)) => output.status.to_string(),
            _ => {
                self.process.kill().and_then(|()| self.process.wait()).ok();
                "it had to be killed".to_owned()
            }
        };
        // A connection that ssh keeps for later may hold the pipe open.
        self.reading.recv_timeout(Duration::from_millis(200)).ok();
        self.said.lock().iter().fold(format!("({status})"), |text, line| format!("{text}\n  | {line}"))
    }
}

fn command_line(remote: &RemoteConfig, recipe: &str) -> Vec<String> {
    let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|word| (*word).to_owned()));
    let far = owned(&[&remote.forge, SUBCOMMAND]);
    match &remote.launcher {
        // Of two settings, srun takes the later and ssh the earlier, so the user's win.
        Launcher::Slurm(options) => {
            [owned(&["srun", &format!("--job-name=forge-{recipe}")]), options.clone(), owned(&["--ntasks=1"]), far]
                .concat()
        }
        Launcher::Ssh(words) => {
            let (options, destination) = words.split_at(words.len().saturating_sub(1));
            let own = owned(&["-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30"]);
            // A shell reads it there.
            let program = match remote.forge.strip_prefix("~/") {
                Some(in_home) => format!("~/{}", quote(in_home)),
                None => quote(&remote.forge),
            };
            [owned(&["ssh"]), options.to_vec(), own, destination.to_vec(), owned(&[&program, SUBCOMMAND])].concat()
        }
        Launcher::Command(words) => [words.clone(), far].concat(),
    }
}
