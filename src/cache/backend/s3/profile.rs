//! The profile that AWS's own tools would use, from `~/.aws/config` and `~/.aws/credentials`.
//! No error quotes either file.

use std::collections::HashMap;

use configparser::ini::Ini;

use crate::cache::CacheError;
use crate::environment::Environment;
use crate::report::message;

type Section = HashMap<String, Option<String>>;

#[derive(Default)]
pub(super) struct Profile {
    pub name: String,
    settings: Section,
    /// The `[services NAME]` section that it names.
    services: Section,
}

impl Profile {
    /// The default profile need not exist.
    pub fn load(env: &Environment) -> Result<Self, CacheError> {
        let name = env.get("AWS_PROFILE").or(env.get("AWS_DEFAULT_PROFILE")).map_or("default", str::trim);
        let mut config = read(env, "AWS_CONFIG_FILE", "config")?;
        let sections = [
            config.remove("default").filter(|_| name == "default"),
            config.remove(&format!("profile {name}")),
            read(env, "AWS_SHARED_CREDENTIALS_FILE", "credentials")?.remove(name),
        ];
        if name != "default" && sections.iter().all(Option::is_none) {
            return Err(CacheError::Unreachable(
                message!("there is no AWS profile `{name}`")
                    .hint("check AWS_PROFILE; `aws configure list-profiles` lists them"),
            ));
        }
        let settings = sections.into_iter().flatten().flatten().map(|(key, value)| (key.to_lowercase(), value));
        let mut profile = Self { name: name.to_owned(), settings: settings.collect(), services: Section::new() };
        let services = profile.get("services").and_then(|name| config.remove(&format!("services {name}")));
        profile.services = services.unwrap_or_default();
        Ok(profile)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_deref().filter(|value| !value.is_empty())
    }

    pub fn endpoint(&self) -> Option<&str> {
        under_s3(&self.services, "endpoint_url").or(self.get("endpoint_url"))
    }

    pub fn addressing_style(&self) -> Option<&str> {
        under_s3(&self.settings, "addressing_style")
    }
}

/// One of the indented lines that follow `s3 =`.
fn under_s3<'a>(section: &'a Section, name: &str) -> Option<&'a str> {
    let mut pairs = section.get("s3")?.as_deref()?.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

fn read(env: &Environment, variable: &str, usual_name: &str) -> Result<HashMap<String, Section>, CacheError> {
    let path = match env.path(variable) {
        Some(path) => path.strip_prefix("~").ok().and_then(|rest| Some(env.home()?.join(rest))).or(Some(path)),
        None => env.home().map(|home| home.join(".aws").join(usual_name)),
    };
    let Some(path) = path else { return Ok(HashMap::new()) };
    let unreadable = |why: String| {
        CacheError::Unreachable(
            message!("cannot read {}: {why}", path.display())
                .hint(format!("mend it, or set {variable} to another file")),
        )
    };
    let bytes = match std::fs::read(&path) {
        // A container's user often cannot enter the home that it is given.
        Err(_) if !path.is_file() => Vec::new(),
        result => result.map_err(|error| unreadable(error.to_string()))?,
    };
    let mut ini = Ini::new_cs();
    ini.set_multiline(true);
    // A secret or a command may hold `#` or `;`.
    ini.set_inline_comment_symbols(Some(&[]));
    ini.read(encoding_rs::UTF_8.decode(&bytes).0.into_owned()).map_err(unreadable)
}
