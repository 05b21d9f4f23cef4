//! A job's OpenID Connect token, which a cloud trades for a login. It lasts only minutes, so each
//! trade takes a new one. No error quotes a token or an answer.

use std::path::PathBuf;

use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::transfer::read_answer;
use crate::cache::CacheError;
use crate::environment::Environment;
use crate::net::Net;
use crate::report::{Message, message};

pub(super) enum Identity {
    /// Kubernetes and GitLab write it there.
    File(PathBuf),
    /// GitHub Actions issues it, to a job with `id-token: write`.
    GitHub { url: String, bearer: String },
}

#[derive(Deserialize)]
struct Answer {
    value: String,
}

impl Identity {
    pub fn from_github(env: &Environment) -> Option<Self> {
        let get = |name| Some(env.get(name)?.trim().to_owned());
        Some(Self::GitHub { url: get("ACTIONS_ID_TOKEN_REQUEST_URL")?, bearer: get("ACTIONS_ID_TOKEN_REQUEST_TOKEN")? })
    }

    /// A file's token has the audience that its writer chose.
    pub fn token(&self, net: &Net, audience: &str) -> Result<String, Message> {
        let (url, bearer) = match self {
            Self::File(path) => {
                let bytes = fs_err::read(path).map_err(|error| Message::of(&error))?;
                return Ok(encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned());
            }
            Self::GitHub { url, bearer } => (url, bearer),
        };
        let failure = |why: &str| {
            message!("GitHub gave no identity token: {why}")
                .hint("run forge in a step of the job itself, which needs the permission `id-token: write`")
        };
        let mut url = Url::parse(url).map_err(|_| failure("ACTIONS_ID_TOKEN_REQUEST_URL is not a URL"))?;
        url.query_pairs_mut().append_pair("audience", audience);
        let response = net.send(|client| client.get(url.clone()).bearer_auth(bearer));
        let response = response.map_err(|error| Message::of(&CacheError::from(error)).after("cannot ask GitHub: "))?;
        let status = response.status();
        let answer = serde_json::from_slice::<Answer>(&read_answer(response).unwrap_or_default());
        Ok(answer.map_err(|_| failure(&format!("it answered {status}")))?.value)
    }
}

/// Posts a form with a secret in it to a token service, whose address comes from the variable `setting`.
pub(super) fn trade(
    net: &Net,
    service: &str,
    setting: &str,
    form: &[(&str, &str)],
) -> Result<(StatusCode, Vec<u8>), Message> {
    let url = Url::parse(service).ok().filter(|url| url.scheme() == "https");
    let url = url.ok_or_else(|| message!("{setting} is not an https:// URL").hint("correct it or unset it"))?;
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let kind = "application/x-www-form-urlencoded";
    let response = net.send(|client| client.post(url.clone()).header(CONTENT_TYPE, kind).body(form.clone()));
    let response = response.map_err(|error| Message::of(&error))?;
    Ok((response.status(), read_answer(response).map_err(|error| Message::of(&error))?))
}
