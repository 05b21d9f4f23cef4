//! Which server and which keys the user's settings lead to.

use std::os::unix::fs::PermissionsExt;

use super::address::Address;
use super::credentials::{Credentials, Origin};
use super::profile::Profile;
use super::*;
use crate::net::{Connectivity, Mirrors};
use crate::report::describe;
use crate::support::server::{Response, Server};

/// A home directory with these two files, whose `bin` is first on `PATH`.
struct Home(tempfile::TempDir);

impl Home {
    fn new(config: &str, credentials: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs_err::create_dir(home.path().join(".aws")).unwrap();
        fs_err::create_dir(home.path().join("bin")).unwrap();
        fs_err::write(home.path().join(".aws/config"), config).unwrap();
        fs_err::write(home.path().join(".aws/credentials"), credentials).unwrap();
        Self(home)
    }

    fn program(&self, name: &str, script: &str) {
        let path = self.0.path().join("bin").join(name);
        // Written by a child, so that no other test's fork holds it open when it is run.
        duct::cmd!("tee", &path).stdin_bytes(format!("#!/bin/sh\n{script}\n")).stdout_null().run().unwrap();
        fs_err::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn env(&self, variables: &[(&str, &str)]) -> Environment {
        let home = self.0.path().to_str().unwrap();
        [("HOME", home), ("PATH", &format!("{home}/bin"))].iter().chain(variables).copied().collect()
    }

    fn url(&self, bucket: &str, variables: &[(&str, &str)]) -> Option<String> {
        let env = self.env(variables);
        let address = Address::new(bucket, &env, &Profile::load(&env).unwrap());
        let url = address.url(&address.region, "a b/c+d", &[("id", "x/y=")]).ok()?;
        Some(url.as_str().strip_suffix("/a%20b/c%2Bd?id=x%2Fy%3D").unwrap().to_owned())
    }

    fn credentials(&self, variables: &[(&str, &str)]) -> Result<Credentials, CacheError> {
        let env = self.env(variables);
        Credentials::new(&env, &Profile::load(&env)?, false)
    }

    /// `ID SECRET`, or the error.
    fn keys(&self, variables: &[(&str, &str)]) -> String {
        self.credentials(variables).map_or_else(|error| describe(&error), |credentials| shown(&credentials))
    }
}

fn shown(credentials: &Credentials) -> String {
    let net = Net::new(&Environment::default(), Mirrors::default(), Connectivity::Online);
    match credentials.current(&net, "auto") {
        Ok(keys) => keys.map(|keys| format!("{} {}", keys.id, keys.secret)).unwrap_or_default(),
        Err(error) => describe(&error),
    }
}

#[test]
fn a_bucket_is_addressed_by_its_region_or_its_endpoint() {
    let home = Home::new("", "");
    let in_region = |bucket, region| home.url(bucket, &[("AWS_REGION", region)]);
    assert_eq!(in_region("sdk", "eu-west-1").unwrap(), "https://sdk.s3.eu-west-1.amazonaws.com");
    assert_eq!(in_region("sdk.ci", "cn-north-1").unwrap(), "https://s3.cn-north-1.amazonaws.com.cn/sdk.ci");
    assert_eq!(in_region("sdk", "eusc-de-east-1").unwrap(), "https://sdk.s3.eusc-de-east-1.amazonaws.eu");
    assert_eq!(home.url("Old_SDK", &[]).unwrap(), "https://s3.us-east-1.amazonaws.com/Old_SDK");
    let both = [("AWS_ENDPOINT_URL", "http://127.0.0.1:1"), ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:2/\n")];
    assert_eq!(home.url("sdk", &both).unwrap(), "http://127.0.0.1:2/sdk");
    assert_eq!(in_region("sdk", "elsewhere.test/"), None);
    assert_eq!(home.url("sdk", &[("AWS_ENDPOINT_URL", "minio:9000")]), None);
}

#[test]
fn a_profile_gives_the_region_the_endpoint_and_the_style_that_no_variable_does() {
    let config = "\u{feff}[default]\r\nregion = eu-north-1\r\n\
                  [profile Own]\nendpoint_url = https://all.test\ns3 =\n  addressing_style = virtual\n\
                  [profile split]\nendpoint_url = https://all.test\nservices = local\n\
                  [services local]\nsts =\n  endpoint_url = https://sts.test\ns3 =\n  endpoint_url = https://s3.test\n";
    let home = Home::new(config, "");
    assert_eq!(home.url("sdk", &[]).unwrap(), "https://sdk.s3.eu-north-1.amazonaws.com");
    assert_eq!(home.url("sdk", &[("AWS_PROFILE", "Own")]).unwrap(), "https://sdk.all.test");
    assert_eq!(home.url("sdk", &[("AWS_PROFILE", "split")]).unwrap(), "https://s3.test/sdk");
    let overruled = [("AWS_PROFILE", "split"), ("AWS_ENDPOINT_URL", "https://env.test")];
    assert_eq!(home.url("sdk", &overruled).unwrap(), "https://env.test/sdk");
}

#[test]
fn keys_come_from_the_environment_then_the_credentials_file_then_the_config() {
    let keys = |id: &str| format!("aws_access_key_id = {id}\nAWS_SECRET_ACCESS_KEY = a#b;c=\n");
    let config = format!("[default]\n{}[profile ci]\n{}[profile half]\naws_access_key_id = x", keys("old"), keys("ci"));
    let home = Home::new(&config, &format!("# note\n[default]\n{}", keys("own")));
    assert_eq!(home.keys(&[]), "own a#b;c=");
    assert_eq!(home.keys(&[("AWS_PROFILE", "ci")]), "ci a#b;c=");
    assert_eq!(home.keys(&[("AWS_SHARED_CREDENTIALS_FILE", "~/absent")]), "old a#b;c=");
    assert_eq!(home.keys(&[("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")]), "a b");
    assert_eq!(home.keys(&[("AWS_SKIP_SIGNATURE", "true")]), "");
    assert!(home.keys(&[("AWS_PROFILE", "half")]).starts_with("AWS_SECRET_ACCESS_KEY is not set"));
    assert!(home.keys(&[("AWS_PROFILE", "typo")]).starts_with("there is no AWS profile `typo`"));
    let error = Home::new("", "[hunter2").keys(&[]);
    assert!(error.contains("credentials: line 1") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_credential_process_runs_again_only_when_its_keys_expire() {
    for (expiration, second) in [("2999-01-01T00:00:00+02:00", "x"), ("2020-01-01T00:00:00Z", "xx")] {
        let home = Home::new("", "");
        let program = home.0.path().join("bin/issue keys");
        let config = format!("[default]\ncredential_process = \"{}\" {expiration}", program.display());
        fs_err::write(home.0.path().join(".aws/config"), config).unwrap();
        let script = r#"printf x >>"$HOME/runs"; read -r runs <"$HOME/runs"
            printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "s", "Expiration": "%s"}' "$runs" "$1""#;
        home.program("issue keys", script);
        let credentials = home.credentials(&[]).unwrap();
        assert_eq!([shown(&credentials), shown(&credentials)], ["x s".to_owned(), format!("{second} s")]);
    }
}

#[test]
fn a_profile_with_a_sign_on_or_a_role_is_left_to_awss_command_line() {
    let home = Home::new("[profile work]\nsso_session = company\n", "");
    let keys = || home.keys(&[("AWS_PROFILE", "work")]);
    assert!(keys().contains("`work` gave no keys: `aws` is not on PATH"));
    home.program("aws", "echo hunter2; echo 'the session has expired' >&2; exit 1");
    assert!(keys().contains("the session has expired") && !keys().contains("hunter2"));
    home.program("aws", r#"printf '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "%s"}' "$*""#);
    assert_eq!(keys(), "a configure export-credentials --profile=work");
}

#[test]
fn keys_beat_a_role_and_only_aws_is_offered_an_instances_role() {
    let origin = |names: &[&str], at_aws| {
        Origin::of(&names.iter().map(|name| (name, "true")).collect(), &Profile::default(), at_aws).unwrap()
    };
    let web = ["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"];
    assert!(matches!(origin(&[web[0], web[1], "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], true), Origin::Keys(_)));
    assert!(matches!(origin(&web, false), Origin::WebIdentity(_)));
    let github = ["AWS_ROLE_ARN", "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"];
    assert!(matches!(origin(&github, true), Origin::WebIdentity(_)));
    assert!(matches!(origin(&github, false), Origin::Nobody));
    assert!(matches!(origin(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"], true), Origin::Container(_)));
    assert!(matches!(origin(&[], true), Origin::Instance(_)));
    assert!(matches!(origin(&[], false), Origin::Nobody));
    assert!(matches!(origin(&["AWS_EC2_METADATA_DISABLED"], true), Origin::Nobody));
}

#[test]
fn a_role_s_keys_come_from_its_service_by_no_proxy_and_are_renewed() {
    let (home, issued) = (Home::new("", ""), std::sync::atomic::AtomicUsize::new(0));
    let service = Server::new(move |request| {
        let has_token = request.header("x-aws-ec2-metadata-token") == Some("session");
        let keys = |year| match issued.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            0 => Response::status(503),
            number => Response::ok(format!(
                r#"{{"AccessKeyId": "{number}", "SecretAccessKey": "s", "Token": "t", "Expiration": "{year}-01-01T00:00:00Z"}}"#
            )),
        };
        match (&*request.method, &*request.path()) {
            ("GET", "/pod") if request.header("authorization") == Some("password") => keys(2020),
            ("PUT", "/latest/api/token") => Response::ok("session"),
            ("GET", "/latest/meta-data/iam/security-credentials/") if has_token => Response::ok("builder"),
            ("GET", "/latest/meta-data/iam/security-credentials/builder") if has_token => keys(2999),
            _ => Response::status(404),
        }
    });
    let (file, pod) = (home.0.path().join("token").display().to_string(), service.url("/pod"));
    let of_pod = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*pod), ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &file)];
    fs_err::write(&file, "wrong").unwrap();
    assert!(home.keys(&of_pod).starts_with("the AWS role gave no keys: it answered 404"));
    fs_err::write(&file, "password\n").unwrap();
    let credentials = home.credentials(&of_pod).unwrap();
    assert_eq!([shown(&credentials), shown(&credentials)], ["1 s", "2 s"]);
    assert_eq!(home.keys(&[of_pod[0], ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "password")]), "3 s");

    let proxy = Server::new(|_| Response::status(502));
    let on_instance = |path| {
        let env =
            home.env(&[("AWS_EC2_METADATA_SERVICE_ENDPOINT", &service.url(path)), ("http_proxy", &proxy.url(""))]);
        let (net, credentials) = (
            Net::new(&env, Mirrors::default(), Connectivity::Online),
            Credentials::new(&env, &Profile::default(), true).unwrap(),
        );
        [(); 2].map(|()| credentials.current(&net, "auto").unwrap().map(|keys| (keys.id.clone(), keys.token.clone())))
    };
    assert_eq!(on_instance("/"), [(); 2].map(|()| Some(("4".to_owned(), Some("t".to_owned())))));
    assert_eq!(on_instance("/no-role"), [None, None]);
}
