//! The tokens that Microsoft Entra ID gives an application, for its secret or for a job's identity.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::cache::CacheError;
use crate::cache::backend::identity::{Identity, trade};
use crate::cache::backend::renewal::{Issued, Renewed};
use crate::cache::backend::transfer::answered;
use crate::environment::Environment;
use crate::net::Net;
use crate::report::{Message, message};

const AUTHORITY: &str = "AZURE_AUTHORITY_HOST";

pub(super) struct Application {
    id: String,
    service: String,
    credential: Credential,
    token: Renewed<String>,
}

enum Credential {
    Secret(String),
    Federated(Identity),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    access_token: Option<String>,
    expires_in: u32,
    error_codes: Vec<u32>,
}

impl Application {
    pub fn named_by(env: &Environment) -> Option<Self> {
        let get = |name| env.get(name).map(str::trim);
        let secret = get("AZURE_CLIENT_SECRET").map(|secret| Credential::Secret(secret.to_owned()));
        let in_file = get("AZURE_FEDERATED_TOKEN_FILE").map(|path| Identity::File(path.into()));
        let credential = secret.or(in_file.or(Identity::from_github(env)).map(Credential::Federated))?;
        let authority = get(AUTHORITY).unwrap_or("https://login.microsoftonline.com").trim_end_matches('/');
        // Some of Azure's libraries take a bare host.
        let scheme = if authority.contains("://") { "" } else { "https://" };
        let service = format!("{scheme}{authority}/{}/oauth2/v2.0/token", get("AZURE_TENANT_ID")?);
        Some(Self { id: get("AZURE_CLIENT_ID")?.to_owned(), service, credential, token: Renewed::new() })
    }

    pub fn token(&self, net: &Net) -> Result<String, CacheError> {
        let failure = |why: Message| CacheError::Unreachable(why.after("the Azure application got no token: "));
        self.token.current(|| self.ask(net).map_err(failure))
    }

    fn ask(&self, net: &Net) -> Result<Issued<String>, Message> {
        let assertion;
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("scope", "https://storage.azure.com/.default"),
            ("client_id", &self.id),
        ];
        match &self.credential {
            Credential::Secret(secret) => form.push(("client_secret", secret)),
            Credential::Federated(identity) => {
                assertion = identity.token(net, "api://AzureADTokenExchange")?;
                form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"));
                form.push(("client_assertion", &assertion));
            }
        }
        let (status, json) = trade(net, &self.service, AUTHORITY, &form)?;
        let answer: Answer = serde_json::from_slice(&json).unwrap_or_default();
        let login = answer.access_token.ok_or_else(|| {
            let code = answer.error_codes.first().map(|code| format!("AADSTS{code}")).unwrap_or_default();
            message!("Entra ID {}", answered(status, &code))
                .hint("check AZURE_CLIENT_ID, AZURE_TENANT_ID, and the application's secret or federated credential")
        })?;
        Ok(Issued { login, expires: Some(SystemTime::now() + Duration::from_secs(answer.expires_in.into())) })
    }
}
