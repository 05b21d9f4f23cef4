//! Caches that are slow, throttled, refusing or gone, and what their requests carry.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::mock::{Objects, complaint};
use super::*;
use crate::support::registry;
use crate::support::server::{Request, Response, Server};

#[test]
fn a_lookup_asks_all_caches_and_signers_at_once_and_for_no_pack() {
    let all_asked = Barrier::new(6);
    let server = Server::new(move |_| {
        all_asked.wait();
        Response::status(404)
    });
    let other = SigningKey::generate().public();
    let runner =
        Place::web(&server).then(&Place::at(&server.url("second"))).configured(|cache| cache.keys.push(other)).runner();
    assert_eq!(server.requests(), 0);
    assert_eq!(runner.caches.lookup(Key::from_bytes([0; 32])), []);
    assert!(server.requests() == 6 && server.log().iter().all(|request| !request.target.contains("pack")));
    runner.assert_quiet();
}

#[test]
fn a_small_result_is_restored_in_one_request() {
    let (web, bucket) = (Objects::default().serve(Objects::web), Objects::default().serve(Objects::s3));
    let oci = registry::Contents::default().serve();
    for (server, place) in
        [(&web, Place::web(&web)), (&bucket, Place::bucket(&bucket)), (&oci, Place::registry(&oci.host()))]
    {
        let (first, second) = (place.runner(), place.runner());
        let built = first.small("zlib");
        first.upload(&built);
        let before = server.requests();
        assert!(second.caches.restore(&second.store, built.tree.id(), "zlib").unwrap().is_some());
        assert_eq!(server.requests(), before + 1);
    }
}

#[test]
fn parts_travel_side_by_side_and_before_what_names_them() {
    let both = Barrier::new(2);
    let server = Objects::default().serve(move |objects, request| {
        if request.target.ends_with("-1") || request.target.ends_with("-2") {
            both.wait();
        }
        objects.web(request)
    });
    let (first, second) = (Place::web(&server).runner(), Place::web(&server).runner());
    let built = first.large("sdk");
    first.upload(&built);
    let puts: Vec<_> =
        server.log().into_iter().filter(|request| request.method == "PUT").map(|put| put.target).collect();
    assert!(puts[2].ends_with("-0") && puts[3].contains("record-"), "{puts:?}");

    let before = server.requests();
    assert!(second.caches.holds(built.tree.id()));
    assert!(server.log()[before..].iter().all(|request| request.header("range") == Some("bytes=0-58")));
    assert!(second.gets(&built));
}

#[test]
fn a_push_that_is_cut_short_leaves_no_entry_and_the_next_goes_on_from_there() {
    let broken = Arc::new(AtomicBool::new(true));
    let is_broken = broken.clone();
    let server = Objects::default().serve(move |objects, request| {
        let fails = is_broken.load(Ordering::SeqCst) && request.method == "PUT" && request.target.ends_with("-0");
        if fails { Response::hang_up() } else { objects.web(request) }
    });
    let place = Place::web(&server);
    let first = place.runner();
    let built = first.large("sdk");
    first.failure(&built);
    let reader = place.runner();
    assert!(!reader.gets(&built));
    reader.assert_quiet();
    broken.store(false, Ordering::SeqCst);
    assert!(place.runner_with(first.store).upload(&built) < 2000 && reader.gets(&built));
}

#[test]
fn a_throttled_push_waits_and_its_objects_grow_with_results_not_files() {
    let window = Mutex::new((Instant::now(), 0));
    let objects = Objects::default();
    let server = objects.serve(move |objects, request| {
        let mut window = window.lock();
        if window.0.elapsed() >= Duration::from_millis(900) {
            *window = (Instant::now(), 0);
        }
        window.1 += usize::from(request.method == "PUT");
        if request.method == "PUT" && window.1 > 5 {
            Response::status(429).header("Retry-After", 2)
        } else {
            objects.web(request)
        }
    });
    let runner = Place::web(&server).runner();
    let names: Vec<_> = (0..1000).map(|number| format!("include/{number}.h")).collect();
    for number in 0..10_u8 {
        let own = [number];
        let files: Vec<_> = names.iter().map(|name| (&**name, name.as_bytes())).chain([("own", &own[..])]).collect();
        runner.upload(&runner.result(&number.to_string(), store_files(&runner.store, &files)));
    }
    assert_eq!(objects.0.lock().len(), 21);
    assert!(server.log().iter().filter(|request| request.method == "PUT").count() <= 21 + 4);
}

#[test]
fn a_cache_that_never_stops_throttling_is_a_miss_and_an_unsaved_result() {
    let server = Server::new(|_| Response::status(429).header("Retry-After", 86_400));
    let place = Place::web(&server).with("FORGE_HTTP_RETRIES", "1");
    let (reader, pusher) = (place.runner(), place.runner());
    let built = pusher.small("zlib");
    assert!(!reader.gets(&built));
    reader.assert_warned_once("429 Too Many Requests");
    assert!(pusher.failure(&built).contains("429 Too Many Requests"));
}

#[test]
fn an_unreachable_cache_is_given_up_on_and_the_next_is_used() {
    let silent = Server::new(|_| {
        std::thread::sleep(Duration::from_secs(60));
        Response::hang_up()
    });
    let shelf = Shelf::new();
    let first = shelf.runner();
    let built = first.small("zlib");
    first.upload(&built);
    for server in [silent, Server::new(|_| Response::hang_up()), Server::new(|_| Response::status(503))] {
        for place in [Place::web(&server), Place::bucket(&server), Place::registry(&server.host())] {
            let runner = place.with("FORGE_HTTP_TIMEOUT", "1").then(&shelf.place).runner();
            let started = Instant::now();
            assert!((0..20).all(|_| runner.gets(&built) && runner.caches.holds(built.tree.id())));
            assert!(matches!(runner.push_as(&built, &TEAM)[..], [Pushed::Failed(_), Pushed::Present]));
            assert!(started.elapsed() < Duration::from_secs(15));
            runner.assert_warned_once("is unavailable");
        }
    }
}

#[test]
fn a_cache_that_answers_every_question_late_is_given_up_on_and_still_pushed_to() {
    let is_late = Arc::new(AtomicBool::new(false));
    let (is_throttled, has_refused) = (is_late.clone(), AtomicBool::new(false));
    let server = Objects::default().serve(move |objects, request| {
        let refuses = is_throttled.load(Ordering::SeqCst) && !has_refused.fetch_not(Ordering::SeqCst);
        if refuses { Response::status(429).header("Retry-After", 1) } else { objects.web(request) }
    });
    let runner = Place::web(&server).with("FORGE_HTTP_TIMEOUT", "1").runner();
    let built = runner.small("zlib");
    is_late.store(true, Ordering::SeqCst);
    assert!((0..50).all(|_| !runner.caches.holds(built.tree.id())));
    assert!(server.requests() <= 12);
    runner.assert_warned_once("keeps answering late");
    is_late.store(false, Ordering::SeqCst);
    runner.upload(&built);
}

#[test]
fn a_cache_on_docker_hub_is_warned_of_once_when_it_is_used() {
    let runner = Place { connectivity: Connectivity::Offline, ..Place::registry("docker.io") }.runner();
    runner.assert_quiet();
    for name in ["one", "two"] {
        assert!(matches!(runner.caches.remotes[0].backend.get(name), Err(CacheError::Offline)));
    }
    runner.assert_warned_once("100 in six hours");
}

#[test]
fn a_download_that_breaks_is_resumed() {
    let server = Objects::default().serve(|objects, request| objects.s3(request).cut_after(100_000));
    let first = Place::bucket(&server).runner();
    let built = first.large("sdk");
    first.upload(&built);
    assert!(Place::bucket(&server).runner().gets(&built));
}

#[test]
fn a_server_that_knows_no_ranges_or_lengths_still_holds_its_packs() {
    let server = Objects::default().serve(|objects, request| {
        let mut request = request.clone();
        request.headers.remove("range");
        objects.web(&request).chunked()
    });
    let first = Place::web(&server).runner();
    let built = first.small("zlib");
    first.upload(&built);
    assert!(first.caches.holds(built.tree.id()) && matches!(first.push(&built), Pushed::Present));
}

#[test]
fn offline_only_directories_are_used() {
    let (server, shelf) = (Objects::default().serve(Objects::web), Shelf::new());
    let place = Place { connectivity: Connectivity::Offline, ..Place::web(&server).then(&shelf.place) };
    let (first, second) = (place.runner(), place.runner());
    let built = first.small("zlib");
    assert!(matches!(first.push_as(&built, &TEAM)[..], [Pushed::Failed(CacheError::Offline), Pushed::Uploaded { .. }]));
    assert!(second.gets(&built));
    second.assert_quiet();
    assert_eq!(server.requests(), 0);
}

#[test]
fn the_token_goes_to_the_teams_caches_and_no_message_shows_a_login() {
    let server = Server::new(|_| Response::status(401));
    let sent = |place: Place| {
        let runner = place.with("FORGE_CACHE_TOKEN", " hunter2\n").runner();
        let built = runner.small("zlib");
        assert!(!runner.gets(&built));
        let pushed = runner.caches.push(&runner.store, &[built.key], &built.record, &built.tree, &TEAM);
        runner.assert_warned_once("401");
        assert!(!format!("{:?} {pushed:?}", runner.warnings()).contains("hunter2"));
        server.log().pop().unwrap().header("authorization").map(str::to_owned)
    };
    assert_eq!(sent(Place::web(&server)).unwrap(), "Bearer hunter2");
    assert_eq!(sent(Place::at(&server.url("").replace("://", "://a:hunter2@"))).unwrap(), "Basic YTpodW50ZXIy");
    assert_eq!(sent(Place::web(&server).configured(|cache| cache.push = false)), None);
}

#[test]
fn s3s_403_for_an_absent_object_is_a_miss_with_one_hint() {
    let server = Objects::default().serve(|objects, request| match objects.s3(request) {
        absent if absent.status == 404 => complaint(403, "AccessDenied"),
        other => other,
    });
    let (first, second) = (Place::bucket(&server).runner(), Place::bucket(&server).runner());
    let built = first.small("zlib");
    assert!(!second.gets(&built) && !second.gets(&built));
    first.upload(&built);
    assert!(second.gets(&built));
    second.assert_warned_once("s3:ListBucket");
}

#[test]
fn a_session_that_expires_during_an_upload_fails_it_by_name_and_leaves_no_chunks() {
    for (status, failing) in [(400, "partNumber=2"), (200, "?uploadId=")] {
        let objects = Objects::default();
        let server = objects.serve(move |objects, request| {
            let fails = request.method != "DELETE" && request.target.contains(failing);
            if fails { complaint(status, "ExpiredToken") } else { objects.s3(request) }
        });
        let runner = Place::bucket(&server).with("AWS_SESSION_TOKEN", "hunter2").runner();
        let built = runner.result("sdk", store_files(&runner.store, &[("lib", &noise("lib", 10 * MIB))]));
        let failure = runner.failure(&built);
        assert!(failure.contains("(ExpiredToken)\nhint: renew") && !failure.contains("hunter2"), "{failure}");
        assert_eq!(server.log()[0].header("x-amz-security-token"), Some("hunter2"));
        assert_eq!(objects.0.lock().len(), 0);
    }
}

#[test]
fn a_public_bucket_is_read_unsigned() {
    let server = Objects::default().serve(Objects::s3);
    let first = Place::bucket(&server).runner();
    let built = first.small("zlib");
    first.upload(&built);
    let signed = server.requests();
    assert!(Place::bucket(&server).with("AWS_SKIP_SIGNATURE", "true").runner().gets(&built));
    let has_signature: Vec<_> = server.log().iter().map(|request| request.header("authorization").is_some()).collect();
    assert!(!has_signature[..signed].contains(&false) && !has_signature[signed..].contains(&true));
}

#[test]
fn a_bucket_in_another_region_is_followed_there() {
    let in_header = complaint(301, "PermanentRedirect").header("x-amz-bucket-region", "eu-west-1");
    let in_body = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>";
    for elsewhere in [in_header, Response::new(400, in_body)] {
        let is_right = |request: &Request| request.header("authorization").unwrap().contains("/eu-west-1/s3/");
        let server = Objects::default()
            .serve(move |objects, request| if is_right(request) { objects.s3(request) } else { elsewhere.clone() });
        let runner = Place::bucket(&server).runner();
        runner.upload(&runner.small("zlib"));
        assert_eq!(server.log().iter().filter(|request| !is_right(request)).count(), 1);
    }
}

#[test]
fn an_upload_begins_again_after_trouble_that_s3_calls_passing() {
    for (status, code, failing) in [
        (400, "RequestTimeout", "partNumber=2"),
        (200, "InternalError", "?uploadId="),
        (409, "OperationAborted", "record"),
    ] {
        let has_failed = AtomicBool::new(false);
        let server = Objects::default().serve(move |objects, request| {
            let fails = request.method != "GET" && request.target.contains(failing);
            if fails && !has_failed.swap(true, Ordering::SeqCst) {
                complaint(status, code)
            } else {
                objects.s3(request)
            }
        });
        let runner = Place::bucket(&server).runner();
        let built = runner.result("sdk", store_files(&runner.store, &[("lib", &noise("lib", 9 * MIB))]));
        runner.upload(&built);
        assert!(Place::bucket(&server).runner().gets(&built));
        let typed: Vec<_> = server.log().into_iter().filter(|it| it.header("content-type").is_some()).collect();
        assert!(typed.iter().all(|it| it.header("authorization").unwrap().contains("SignedHeaders=content-type;")));
    }
}

#[test]
fn an_object_that_s3_has_archived_is_written_again() {
    let server = Objects::default().serve(|objects, request| match objects.s3(request) {
        absent if absent.status == 404 => complaint(403, "InvalidObjectState"),
        other => other,
    });
    let runner = Place::bucket(&server).runner();
    runner.upload(&runner.small("zlib"));
    runner.assert_quiet();
}

#[test]
fn a_missing_bucket_and_a_mangled_key_are_named() {
    let server = Server::new(|_| complaint(404, "NoSuchBucket"));
    let mangled = Place::bucket(&server).with("AWS_SESSION_TOKEN", "two\nlines");
    for (place, words) in [(Place::bucket(&server), "hint: make the bucket"), (mangled, "AWS_SESSION_TOKEN")] {
        let runner = place.runner();
        assert!(!runner.gets(&runner.small("zlib")));
        runner.assert_warned_once(words);
    }
}
