//! The keys of a container's or an EC2 instance's role, which a service beside this machine hands out.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;

use super::answer::Keys;
use super::signature::AccessKeys;
use crate::cache::CacheError;
use crate::cache::backend::renewal::{Issued, Renewed};
use crate::environment::Environment;
use crate::net::{Net, may_pass};
use crate::report::{Message, message};

const CONTAINER_SERVICE: &str = "http://169.254.170.2";
const INSTANCE_SERVICE: &str = "http://169.254.169.254";
const ATTEMPTS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Role {
    service: Service,
    keys: Renewed<Arc<AccessKeys>>,
}

enum Service {
    /// A password in a file beats the other, and Kubernetes replaces it now and then.
    Container {
        url: String,
        token: Option<String>,
        token_file: Option<String>,
    },
    Instance {
        url: String,
    },
}

impl Role {
    /// The one that the environment names.
    pub fn of_container(env: &Environment) -> Option<Self> {
        let get = |name| Some(env.get(name)?.trim().to_owned());
        let relative = get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{CONTAINER_SERVICE}{path}"));
        let url = relative.or_else(|| get("AWS_CONTAINER_CREDENTIALS_FULL_URI"))?;
        let [token, token_file] =
            ["AWS_CONTAINER_AUTHORIZATION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"].map(get);
        Some(Self { service: Service::Container { url, token, token_file }, keys: Renewed::new() })
    }

    pub fn of_instance(env: &Environment) -> Self {
        let url = env.get("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or(INSTANCE_SERVICE).trim().trim_end_matches('/');
        Self { service: Service::Instance { url: url.to_owned() }, keys: Renewed::new() }
    }

    pub fn keys(&self, net: &Net) -> Result<Arc<AccessKeys>, CacheError> {
        let failure = |why: Message| {
            let hint = "check the role's trust policy and the AWS_ variables that name it";
            CacheError::Unreachable(why.after("the AWS role gave no keys: ").hint(hint))
        };
        self.keys.current(|| self.service.issue(net).map_err(failure))
    }
}

impl Service {
    fn issue(&self, net: &Net) -> Result<Issued<Arc<AccessKeys>>, Message> {
        let answer = match self {
            Self::Container { url, token, token_file } => {
                let read =
                    token_file.as_ref().map(fs_err::read_to_string).transpose().map_err(|it| Message::of(&it))?;
                let token = read.as_ref().or(token.as_ref());
                self.ask(net, Method::GET, url, token.map(|token| ("authorization", token.trim())))?
            }
            Self::Instance { url } => {
                let life = Some(("x-aws-ec2-metadata-token-ttl-seconds", "600"));
                let token = self.ask(net, Method::PUT, &format!("{url}/latest/api/token"), life)?;
                let (roles, token) = (format!("{url}/latest/meta-data/iam/security-credentials/"), token.trim());
                let ask = |url: &str| self.ask(net, Method::GET, url, Some(("x-aws-ec2-metadata-token", token)));
                ask(&format!("{roles}{}", ask(&roles)?.trim()))?
            }
        };
        Ok(serde_json::from_str(&answer).ok().and_then(Keys::issued).ok_or("its answer is malformed")?)
    }

    /// No error quotes an answer.
    fn ask(&self, net: &Net, method: Method, url: &str, header: Option<(&str, &str)>) -> Result<String, Message> {
        let client = net.client_for_neighbour(url).map_err(|error| Message::of(&error))?;
        let mut attempt = 0;
        loop {
            let request = header
                .into_iter()
                .fold(client.request(method.clone(), url), |it, (name, value)| it.header(name, value));
            let error = match request.send().and_then(|it| it.error_for_status()).and_then(|it| it.text()) {
                Ok(text) => return Ok(text),
                Err(error) => error,
            };
            // Off EC2 nothing answers for the instance, and each attempt costs a second.
            let unanswered = matches!(self, Self::Container { .. });
            attempt += 1;
            if attempt == ATTEMPTS || !error.status().map_or(unanswered, may_pass) {
                return Err(error
                    .status()
                    .map_or("it does not answer".into(), |status| message!("it answered {status}")));
            }
            std::thread::sleep(PAUSE * 2u32.pow(attempt));
        }
    }
}
