//! GitHub's issuer of identity tokens, and the services of AWS and Azure that take them, as one server
//! on loopback. An identity token serves once, as a real one has expired before the next is needed.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::json;

use super::server::{Request, Response, Server};

/// It is part of every secret that this server takes or gives, but for Azure's tokens.
pub const SECRET: &str = "hunter2";
pub const ROLE: &str = "arn:aws:iam::123456789012:role/cache";

pub struct Identities {
    pub server: Server,
}

/// The identity tokens that have not been traded, and how many there have been.
#[derive(Default)]
struct Issued {
    unused: HashSet<String>,
    count: usize,
}

impl Identities {
    /// The logins that it gives last for `life`. AWS's key ids are `role-1`, `role-2` and so on.
    pub fn start(life: Duration) -> Self {
        let issued = Mutex::new(Issued::default());
        let server = Server::tls(move |request| match (&*request.method, &*request.path()) {
            ("GET", "/idtoken") => issued.lock().github(request),
            ("POST", "/sts") => issued.lock().sts(&form(request), life),
            ("POST", "/tenant/oauth2/v2.0/token") => issued.lock().entra(&form(request), life),
            _ => Response::status(404),
        });
        Self { server }
    }

    /// The variables of a job with `id-token: write`, and those that lead to this server.
    pub fn env(&self) -> [(&'static str, String); 5] {
        [
            ("ACTIONS_ID_TOKEN_REQUEST_URL", self.server.url("idtoken?api-version=2.0")),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", format!("{SECRET}-request")),
            ("AWS_ENDPOINT_URL_STS", self.server.url("sts")),
            ("AZURE_AUTHORITY_HOST", self.server.url("")),
            ("SSL_CERT_FILE", Server::ca_file().display().to_string()),
        ]
    }

    /// How often a login was asked for.
    pub fn trades(&self) -> usize {
        self.server.log().iter().filter(|request| request.method == "POST").count()
    }
}

fn form(request: &Request) -> HashMap<String, String> {
    assert_eq!(request.header("content-type"), Some("application/x-www-form-urlencoded"));
    url::form_urlencoded::parse(&request.body).into_owned().collect()
}

impl Issued {
    fn github(&mut self, request: &Request) -> Response {
        if request.header("authorization") != Some(&format!("Bearer {SECRET}-request")) {
            return Response::new(401, format!("{:?}", request.headers));
        }
        assert_eq!(request.query("api-version").unwrap(), "2.0");
        self.count += 1;
        let token = format!("{SECRET}+{} for {}", self.count, request.query("audience").unwrap_or_default());
        self.unused.insert(token.clone());
        Response::ok(json!({"count": token.len(), "value": token}).to_string())
    }

    /// Besides its own, it takes the token that a test writes to a file.
    fn takes(&mut self, token: &str, audience: &str) -> bool {
        token == format!("{SECRET}-file") || (self.unused.remove(token) && token.ends_with(&format!(" for {audience}")))
    }

    fn sts(&mut self, form: &HashMap<String, String>, life: Duration) -> Response {
        assert_eq!([&form["Action"], &form["Version"]], ["AssumeRoleWithWebIdentity", "2011-06-15"]);
        assert!(form["RoleSessionName"].len() >= 2);
        let (token, schema) = (&form["WebIdentityToken"], r#"xmlns="https://sts.amazonaws.com/doc/2011-06-15/""#);
        let refusal = |status, code| {
            let error = format!("<Error><Type>Sender</Type><Code>{code}</Code><Message>{token}</Message></Error>");
            Response::new(status, format!("<ErrorResponse {schema}>{error}<RequestId>1</RequestId></ErrorResponse>"))
        };
        if !self.takes(token, "sts.amazonaws.com") {
            return refusal(400, "InvalidIdentityToken");
        } else if form["RoleArn"] != ROLE {
            return refusal(403, "AccessDenied");
        }
        Response::ok(format!(
            "<AssumeRoleWithWebIdentityResponse {schema}>
               <AssumeRoleWithWebIdentityResult>
                 <Audience>sts.amazonaws.com</Audience>
                 <Credentials>
                   <SessionToken>{SECRET}-session</SessionToken><SecretAccessKey>{SECRET}-key</SecretAccessKey>
                   <Expiration>{}</Expiration><AccessKeyId>role-{}</AccessKeyId>
                 </Credentials>
               </AssumeRoleWithWebIdentityResult>
               <ResponseMetadata><RequestId>1</RequestId></ResponseMetadata>
             </AssumeRoleWithWebIdentityResponse>",
            humantime::format_rfc3339_seconds(SystemTime::now() + life),
            self.count
        ))
    }

    fn entra(&mut self, form: &HashMap<String, String>, life: Duration) -> Response {
        assert_eq!([&form["grant_type"], &form["client_id"]], ["client_credentials", "application"]);
        let is_known = match form.get("client_secret") {
            Some(secret) => *secret == format!("{SECRET}-client"),
            None => {
                assert_eq!(form["client_assertion_type"], "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
                self.takes(&form["client_assertion"], "api://AzureADTokenExchange")
            }
        };
        if !is_known {
            let said =
                json!({"error": "invalid_client", "error_description": format!("{form:?}"), "error_codes": [7000215]});
            return Response::new(401, said.to_string());
        }
        let token = azure_token(form["scope"].strip_suffix("/.default").unwrap());
        Response::ok(json!({"token_type": "Bearer", "expires_in": life.as_secs(), "access_token": token}).to_string())
    }
}

/// A token with Entra ID's claims and no true signature, which Azurite does not check.
pub fn azure_token(audience: &str) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let claims =
        json!({"aud": audience, "iss": "https://sts.windows.net/tenant/", "iat": now, "nbf": now, "exp": now + 3600});
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims, json!("signature")];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}
