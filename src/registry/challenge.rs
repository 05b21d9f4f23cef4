//! What a registry asks for in `WWW-Authenticate`, and how its token service is asked in turn.

use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use url::Url;

use super::reference::is_loopback;
use super::{Credentials, MAX_ANSWER_BYTES};
use crate::net::{Client, NetError, RequestBuilder, Response};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Challenge {
    Basic,
    Bearer(TokenService),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TokenService {
    pub realm: Url,
    pub service: Option<String>,
    pub scope: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

impl Challenge {
    /// The best challenge in `WWW-Authenticate` headers.
    pub fn best<'a>(headers: impl Iterator<Item = &'a str>) -> Option<Self> {
        let challenges = headers.flat_map(|header| http_auth::ChallengeParser::new(header).map_while(Result::ok));
        challenges.filter_map(Self::read).min_by_key(|challenge| *challenge == Self::Basic)
    }

    /// Whether both send a client to the same place for its token.
    pub fn has_same_service(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Bearer(a), Self::Bearer(b)) if a.realm == b.realm && a.service == b.service)
    }

    fn read(challenge: http_auth::ChallengeRef) -> Option<Self> {
        let parameter = |name: &str| {
            let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        match challenge.scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer(TokenService {
                realm: parameter("realm")?.parse().ok()?,
                service: parameter("service"),
                scope: parameter("scope"),
            })),
            _ => None,
        }
    }
}

impl TokenService {
    pub fn exposes_logins(&self) -> bool {
        self.realm.scheme() != "https" && !is_loopback(&self.realm)
    }

    /// Asks for `actions` on the repository `name`, and for whatever else the registry named.
    pub fn request(&self, client: &Client, name: &str, actions: &str, login: Option<&Credentials>) -> RequestBuilder {
        let resource = format!("repository:{name}:");
        let own = format!("{resource}{actions}");
        // Older registries want `*` for a deletion.
        let is_covered = |scope: &str| {
            let asked = |action: &str| actions.split(',').any(|own| own == action);
            scope.strip_prefix(&resource).is_some_and(|named| !asked("delete") || named.split(',').all(asked))
        };
        let others = self.scope.iter().flat_map(|it| it.split_whitespace()).filter(|it| !is_covered(it));
        let scopes: Vec<_> = [&*own].into_iter().chain(others).collect();
        let service = self.service.as_deref().map(|service| ("service", service));
        if let Some(Credentials::IdentityToken(token)) = login {
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(service)
                .extend_pairs([("grant_type", "refresh_token"), ("client_id", "forge"), ("refresh_token", token)])
                .append_pair("scope", &scopes.join(" "))
                .finish();
            return client
                .post(self.realm.clone())
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form);
        }
        let mut url = self.realm.clone();
        url.query_pairs_mut().extend_pairs(service).extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
        match login {
            Some(Credentials::Password { user, password }) => client.get(url).basic_auth(user, Some(password)),
            _ => client.get(url),
        }
    }
}

/// The token in a token service's answer.
pub(super) fn granted_token(response: Response) -> Result<Option<String>, NetError> {
    let grant = serde_json::from_slice::<Grant>(&response.read_all(MAX_ANSWER_BYTES)?).ok();
    Ok(grant.and_then(|grant| grant.token.into_iter().chain(grant.access_token).find(|token| !token.is_empty())))
}
