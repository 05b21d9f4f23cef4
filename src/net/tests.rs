use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::*;
use crate::support::server::{Request, Response, Server};

const ANN_SECRET: &str = "Basic YW5uOnNlY3JldA==";
const EARLIER: &str = "Sun, 06 Nov 1994 08:49:37 GMT";
const LATER: &str = "Sun, 06 Nov 1994 08:49:38 GMT";

fn net_with(variables: &[(&str, &str)]) -> Net {
    Net::new(&variables.iter().copied().collect(), Mirrors::default(), Connectivity::Online)
}

fn mirrors(pairs: &[(&str, &str)]) -> Result<Mirrors, String> {
    pairs.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect::<BTreeMap<_, _>>().try_into()
}

fn get(url: &str) -> Result<Vec<u8>, NetError> {
    net_with(&[]).read(url, u64::MAX)
}

fn payload() -> Vec<u8> {
    (0..1_000_000_u32).map(|index| (index % 251) as u8).collect()
}

/// A server whose handler is told how many requests came before.
fn scripted(handler: impl Fn(usize, &Request) -> Response + Send + Sync + 'static) -> Server {
    let count = AtomicUsize::new(0);
    Server::new(move |request| handler(count.fetch_add(1, Ordering::SeqCst), request))
}

fn logins(server: &Server) -> Vec<Option<String>> {
    server.log().iter().map(|request| request.header("authorization").map(str::to_owned)).collect()
}

#[test]
fn passing_trouble_is_retried_and_a_missing_file_is_not() {
    let server = scripted(|count, _| match count {
        0 => Response::hang_up(),
        1..=3 => Response::status([408, 429, 503][count - 1]),
        4 => Response::ok("at last"),
        _ => Response::status(404),
    });
    assert_eq!(get(&server.url("a")).unwrap(), b"at last");
    assert!(get(&server.url("a")).unwrap_err().is_not_found());
    assert_eq!(server.requests(), 6);
}

#[test]
fn retry_after_is_honoured_up_to_a_cap_and_retries_end() {
    let server = Server::new(|_| Response::status(503).header("Retry-After", 86400));
    let start = Instant::now();
    let error = net_with(&[("FORGE_HTTP_RETRIES", "1")]).read(&server.url("a"), 9).unwrap_err();
    assert!(error.to_string().contains("answered 503"), "{error}");
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(server.requests(), 2);
}

#[test]
fn a_server_gets_the_whole_wait_once_it_has_answered_and_until_it_has_used_it_up() {
    let server = Server::new(|request| match &*request.target {
        "/well" => Response::ok(""),
        "/busy" => Response::status(503),
        _ => Response::hang_up(),
    });
    let net = net_with(&[]);
    let attempts = |method: &str, path: &str| {
        let before = server.requests();
        net.send(|client| client.request(method.parse().unwrap(), server.url(path))).ok();
        server.requests() - before
    };
    assert!(attempts("GET", "gone") <= 5);
    assert!(attempts("PUT", "busy") > 5);
    assert_eq!(attempts("GET", "well"), 1);
    assert!(attempts("PUT", "busy") <= 5);
    assert!(attempts("GET", "gone") > 5);
    assert_eq!(attempts("PUT", "well"), 1);
    assert!(attempts("PUT", "busy") > 5);
}

#[test]
fn retry_after_may_be_a_time_by_the_servers_clock() {
    let busy = Response::status(429).header("Date", EARLIER).header("Retry-After", LATER);
    let server = scripted(move |count, _| if count == 0 { busy.clone() } else { Response::ok("") });
    let start = Instant::now();
    get(&server.url("a")).unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn a_range_is_asked_for_only_with_a_strong_validator() {
    for (headers, condition) in [
        (vec![("Last-Modified", EARLIER), ("Date", LATER)], Some(EARLIER)),
        (vec![("Last-Modified", LATER), ("Date", LATER)], None),
        (vec![("Last-Modified", EARLIER), ("Date", LATER), ("ETag", "W/\"a\"")], None),
        (vec![], None),
    ] {
        let whole = headers.iter().fold(Response::ok("one two"), |it, (name, value)| it.header(name, value));
        let server = scripted(move |count, _| whole.clone().cut_after([3, 7][count]));
        assert_eq!(get(&server.url("a")).unwrap(), b"one two");
        let again = &server.log()[1];
        assert_eq!((again.header("if-range"), again.header("range")), (condition, condition.and(Some("bytes=3-"))));
    }
}

#[test]
fn a_write_that_is_sent_to_a_login_page_has_not_succeeded() {
    let server = Server::new(|request| match &*request.target {
        "/login" => Response::ok("<form>"),
        _ => Response::status(303).header("Location", "/login"),
    });
    let status = |method: reqwest::Method| {
        net_with(&[]).send(|client| client.request(method.clone(), server.url("a"))).unwrap().status()
    };
    assert_eq!([reqwest::Method::PUT, reqwest::Method::POST].map(status), [303, 200]);
}

#[test]
fn a_download_that_keeps_breaking_resumes_for_as_long_as_it_advances() {
    let server = Server::new(|request| Response::file(request, &payload()).cut_after(100_000));
    assert!(get(&server.url("a")).unwrap() == payload());
    let log = server.log();
    assert_eq!((log.len(), log[1].header("range")), (10, Some("bytes=100000-")));
    assert!(log[1].header("if-range").is_some());
}

#[test]
fn a_server_that_ignores_ranges_still_gives_each_byte_once() {
    let server = scripted(|count, _| Response::ok(payload()).chunked().cut_after([5000, 100, usize::MAX][count]));
    assert!(get(&server.url("a")).unwrap() == payload());
}

#[test]
fn two_versions_of_a_file_are_never_spliced() {
    let tagged = scripted(|count, request| Response::file(request, &[count as u8; 100]).cut_after(50 + 50 * count));
    let untagged = scripted(|count, _| Response::ok([count as u8; 100]).cut_after(50 + 50 * count));
    for server in [tagged, untagged] {
        assert!(matches!(get(&server.url("a")), Err(NetError::Changed { .. })));
    }
}

#[test]
fn a_download_that_never_advances_fails_and_stays_failed() {
    let server = Server::new(|_| Response::ok(payload()).cut_after(10));
    let mut body = net_with(&[]).open(&server.url("a")).unwrap();
    let error = NetError::from_read(body.read_to_end(&mut vec![]).unwrap_err());
    assert!(matches!(error, NetError::Interrupted { received: 10, .. }), "{error}");
    let requests = server.requests();
    assert!(body.read(&mut [0]).is_err());
    assert!(requests > 1 && server.requests() == requests);
}

#[test]
fn a_stalled_download_resumes() {
    let server = scripted(|count, request| {
        Response::file(request, b"slow bytes").pause_after(4, Duration::from_secs(if count == 0 { 60 } else { 0 }))
    });
    assert_eq!(net_with(&[("FORGE_HTTP_TIMEOUT", "1")]).read(&server.url("a"), 99).unwrap(), b"slow bytes");
    assert!(server.requests() > 1);
}

#[test]
fn an_upload_outlasts_the_stall_timeout_and_follows_a_redirect() {
    let server = scripted(|count, _| {
        std::thread::sleep(Duration::from_millis(1200 * count as u64));
        if count == 0 { Response::redirect("/b") } else { Response::status(201) }
    });
    let body = || reqwest::blocking::Body::new(io::Cursor::new(payload()));
    let response = net_with(&[("FORGE_HTTP_TIMEOUT", "1")]).send(|client| client.put(server.url("a")).body(body()));
    assert_eq!(response.unwrap().status(), 201);
    assert!(server.requests() == 2 && server.log()[1].body == payload());
}

#[test]
fn a_login_never_follows_a_redirect_to_another_port() {
    let storage = scripted(|count, _| if count == 0 { Response::redirect("/d") } else { Response::ok("") });
    let elsewhere = storage.url("c");
    let origin = scripted(move |count, _| Response::redirect(if count == 0 { "/b" } else { &elsewhere }));
    get(&format!("http://ann:secret@{}/a", origin.host())).unwrap();
    assert_eq!(logins(&origin), [Some(ANN_SECRET.into()), Some(ANN_SECRET.into())]);
    assert_eq!(logins(&storage), [None, None]);
}

#[test]
fn netrc_serves_its_own_host_and_yields_to_the_caller() {
    let (server, home) = (Server::new(|_| Response::ok("")), tempfile::tempdir().unwrap());
    let text = "\u{feff}machine 127.0.0.1\r\n login ann\r\n password secret\r\ndefault login x password y\r\n";
    fs_err::write(home.path().join(".netrc"), text).unwrap();
    let net = net_with(&[("HOME", home.path().to_str().unwrap())]);
    net.read(&server.url("a"), 9).unwrap();
    net.read(&server.url("a").replace("127.0.0.1", "localhost"), 9).unwrap();
    net.send(|client| client.get(format!("http://u:p@{}/", server.host())).bearer_auth("t")).unwrap();
    assert_eq!(logins(&server), [Some(ANN_SECRET.into()), None, Some("Bearer t".into())]);
}

#[test]
fn no_error_shows_a_secret() {
    let (refusing, silent) = (Server::new(|_| Response::status(403)), Server::new(|_| Response::hang_up()));
    let looping = Server::new(|_| Response::redirect("/a?token=hunter2"));
    for host in [refusing.host(), silent.host(), looping.host(), "127.0.0.1:port".to_owned()] {
        let error = get(&format!("http://ann:hunter2@{host}/a?v=1&X-Amz-Signature=hunter2")).unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains(&format!("http://{host}/a?v=1")) && !text.contains("hunter2"), "{text}");
    }
    let netrc = tempfile::NamedTempFile::new().unwrap();
    fs_err::write(&netrc, "machine a password two hunter2").unwrap();
    let error = net_with(&[("NETRC", netrc.path().to_str().unwrap())]).read(&refusing.url("a"), 9).unwrap_err();
    assert!(error.to_string().contains("not a netrc file") && !error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn a_company_authority_is_trusted_through_ssl_cert_file_only() {
    let server = Server::tls(|_| Response::ok("inside"));
    let error = get(&server.url("a")).unwrap_err();
    assert!(crate::report::describe(&error).contains("SSL_CERT_FILE"), "{error}");
    let net = net_with(&[("SSL_CERT_FILE", Server::ca_file().to_str().unwrap())]);
    assert_eq!(net.read(&server.url("a"), 9).unwrap(), b"inside");
}

#[test]
fn a_redirect_never_gives_up_tls() {
    let plain = Server::new(|_| Response::ok(""));
    let target = plain.url("a");
    let server = Server::tls(move |_| Response::redirect(&target));
    let net = net_with(&[("SSL_CERT_FILE", Server::ca_file().to_str().unwrap())]);
    assert!(matches!(net.read(&server.url("a"), 9), Err(NetError::Redirect { .. })));
    assert_eq!(plain.requests(), 0);
}

#[test]
fn proxies_carry_all_but_the_exempt_hosts() {
    let (plain, secure) = (Server::new(|_| Response::ok("direct")), Server::tls(|_| Response::ok("tunnelled")));
    let tunnel = Response::tunnel(&secure);
    let proxy = Server::new(move |it| if it.method == "CONNECT" { tunnel.clone() } else { Response::ok("proxied") });
    let (address, ca) = (format!("http://ann:secret@{}", proxy.host()), Server::ca_file());
    let net = net_with(&[("ALL_PROXY", &address), ("SSL_CERT_FILE", ca.to_str().unwrap())]);
    assert_eq!(net.read(&plain.url("a"), 99).unwrap(), b"proxied");
    assert_eq!(net.read(&secure.url("a"), 99).unwrap(), b"tunnelled");
    let seen: Vec<_> = proxy.log().iter().map(|it| it.header("proxy-authorization") == Some(ANN_SECRET)).collect();
    assert_eq!((seen, secure.log()[0].header("proxy-authorization")), (vec![true, true], None));
    for exempt in ["*", "a.test, 127.0.0.1", "127.0.0.0/8"] {
        let net = net_with(&[("http_proxy", &proxy.host()), ("no_proxy", exempt)]);
        assert_eq!(net.read(&plain.url("a"), 99).unwrap(), b"direct");
    }
}

#[test]
fn offline_only_files_can_be_read() {
    let (server, file) = (Server::new(|_| Response::ok("")), tempfile::NamedTempFile::with_prefix("é ").unwrap());
    fs_err::write(&file, "local").unwrap();
    let net = Net::new(&Environment::default(), Mirrors::default(), Connectivity::Offline);
    assert!(matches!(net.read(&server.url("a"), 9), Err(NetError::Offline { .. })));
    assert_eq!(server.requests(), 0);
    let url = format!("file://{}", file.path().display());
    assert_eq!(net.read(&url, 5).unwrap(), b"local");
    assert!(matches!(net.read(&url, 4), Err(NetError::TooLong { .. })));
    assert!(net.read(&format!("{url}.gone"), 5).unwrap_err().is_not_found());
}

#[test]
fn the_longest_mirror_wins() {
    let table = [("https://a.test", "http://m/1/"), ("https://a.test/x/", "http://m/2"), ("B.test", "http://m/3/")];
    let net = Net::new(&Environment::default(), mirrors(&table).unwrap(), Connectivity::Offline);
    for (url, expected) in [
        ("https://a.test/f", "http://m/1/f"),
        ("https://ann:secret@a.test/x/f?v=1", "http://m/2/f?v=1"),
        ("https://a.testing/f", "https://a.testing/f"),
        ("https://b.test/f", "http://m/3/f"),
        ("https://b.test:8443/f", "https://b.test:8443/f"),
    ] {
        assert_eq!(net.mirrored(url), expected);
    }
    assert_eq!((net.registry_mirror("b.test"), net.registry_mirror("c.test")), (Some("http://m/3"), None));
    assert!(mirrors(&[("a.test", "localhost:5000")]).is_err() && mirrors(&[("a.test/x", "http://m")]).is_err());
}

#[test]
fn a_public_url_keeps_all_but_its_secrets() {
    for (url, expected) in [
        ("https://t0ken@h/a@b?private_token=x", "https://h/a@b"),
        ("https://ann:p/w@h/a", "https://h/a"),
        ("https://h/a?id=7&sig=x&API-Key=y#top", "https://h/a?id=7#top"),
        ("ssh://git:pw@h/r.git", "ssh://git@h/r.git"),
        ("git@h:r.git", "git@h:r.git"),
        ("file:///a@b/c", "file:///a@b/c"),
    ] {
        assert_eq!(public_url(url), expected);
    }
}

proptest! {
    #![proptest_config(crate::tree::tests::seeded())]

    #[test]
    fn no_password_survives_in_a_public_url(before in "[a-zé:@%]{0,6}", after in "[a-zé:/?#%&=]{0,8}") {
        let public = public_url(&format!("https://ann:{before}SECRET@host/{after}"));
        prop_assert!(public.starts_with("https://host/"), "{public}");
    }
}
