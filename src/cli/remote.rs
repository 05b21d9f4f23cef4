//! `--on`, and `forge remote-job`, which is its other end.

use std::process::ExitCode;

use super::Result;
use super::context::{Context, store_path};
use crate::environment::Environment;
use crate::project::RemoteConfig;
use crate::remote::{self, Surroundings};
use crate::report::{listed, message, suggestion};

/// The remotes that `--on` names. If none of them has a GPU, those of the project that have one join them.
pub fn chosen(context: &Context, names: &[String]) -> Result<Vec<RemoteConfig>> {
    let known = &context.project.config.remotes;
    let mut chosen = Vec::<RemoteConfig>::new();
    for name in names.iter().map(|name| name.trim()) {
        let mut found = known.iter().filter(|remote| remote.name == name);
        match (found.next(), found.next()) {
            (Some(_), None) if chosen.iter().any(|remote| remote.name == name) => {}
            (Some(remote), None) => chosen.push(remote.clone()),
            (Some(_), Some(_)) => {
                return Err(message!("forge.toml has two remotes named `{name}`").hint("rename one of them").into());
            }
            (None, _) => {
                let names = || known.iter().map(|remote| &remote.name);
                let hint = match suggestion(name, names()) {
                    Some(near) => near,
                    None if known.is_empty() => {
                        "add a [[remote]] with that `name`, and `slurm`, `ssh` or `command`".into()
                    }
                    None => format!("it has {}", listed(names())),
                };
                return Err(message!("forge.toml has no remote named `{name}`").hint(hint).into());
            }
        }
    }
    if chosen.iter().all(|remote| !remote.gpu) && !chosen.is_empty() {
        chosen.extend(
            known.iter().filter(|remote| remote.gpu).map(|it| RemoteConfig { takes_builds: false, ..it.clone() }),
        );
    }
    Ok(chosen)
}

pub fn serve() -> Result {
    let env: Environment = std::env::vars_os().collect();
    let store_path = |ordered: Option<_>| store_path(&env, ordered.or_else(|| env.path("FORGE_STORE")));
    let surroundings = Surroundings { env: env.clone(), store_path: &store_path, hang_up: || std::process::exit(0) };
    remote::serve(std::io::stdin(), std::io::stdout(), surroundings)?;
    Ok(ExitCode::SUCCESS)
}
