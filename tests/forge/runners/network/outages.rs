//! A server in trouble is waited for, once.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::support::git::Repositories;
use crate::support::server::Server;

#[test]
fn a_cache_that_is_busy_for_longer_than_four_retries_is_waited_for_with_a_warning() {
    let team = Team::new(&["app"], 1000);
    let (shelf, refusals) = (team.stock("app"), AtomicUsize::new(0));
    let server =
        Server::new(move |request| match is_for_pack(request).then(|| refusals.fetch_add(1, Ordering::SeqCst)) {
            Some(count @ 0..5) => Response::status([500, 502, 429, 429, 503][count]),
            _ => Response::from_directory(request, &shelf),
        });
    let ran = team.runner(&server.url("")).unset("FORGE_HTTP_PATIENCE").forge("build app").success();
    assert_eq!((ran.subjects("Restoring"), ran.subjects("Building")), (vec!["app"], vec![]));
    assert_eq!(ran.stderr.matches("so forge tries again").count(), 1, "{}", ran.stderr);
    ran.says(&format!("{} answered 429 Too Many Requests, so forge tries again for up to 60 s", server.host()));
}

#[test]
fn a_cache_whose_first_answer_asks_for_a_wait_is_not_taken_for_silent() {
    let team = Team::new(&["app"], 1000);
    let (shelf, asked) = (team.stock("app"), AtomicUsize::new(0));
    // The first two are a lookup's record and the signer.
    let server = Server::new(move |request| match asked.fetch_add(1, Ordering::SeqCst) {
        0..2 => Response::status(503).header("Retry-After", 4),
        _ => Response::from_directory(request, &shelf),
    });
    let mut runner = team.runner(&server.url(""));
    let ran = runner.set("FORGE_HTTP_TIMEOUT", "3").set("FORGE_HTTP_PATIENCE", "60").forge("build app").success();
    assert!(ran.subjects("Building").is_empty(), "{}", ran.stderr);
}

#[test]
fn a_cache_that_stays_down_is_waited_for_once_and_not_for_each_recipe() {
    let team = Team::new(&["first"], 10);
    for (name, need) in [("second", "first"), ("third", "second")] {
        team.source.recipe(name, format!("needs = ['{need}']\nbuild.script = 'touch $PREFIX/{name}'"));
    }
    let server = Server::new(|_| Response::status(503).header("Retry-After", 1));
    let ran = team.runner(&server.url("")).set("FORGE_HTTP_PATIENCE", "1").forge("build third --push").failure();
    assert_eq!((ran.subjects("Building").len(), ran.stderr.matches("is unavailable").count()), (3, 1));
    // Each recipe's record and the signer are asked for together, twice.
    assert!(server.requests() <= 8, "{:#?}", server.log());
}

#[test]
fn git_reports_a_server_in_trouble_and_never_asks_it_for_all_history() {
    let repositories = Repositories::default();
    repositories.commit("r", "echo 1 >file");
    let commit = repositories.commit("r", "echo 2 >file");
    let is_shallow = |request: &Request| String::from_utf8_lossy(&request.body).contains("deepen 1");
    for (status, refusals) in [(503, usize::MAX), (429, usize::MAX), (503, 1)] {
        let (git, refused) = (repositories.handler("http"), AtomicUsize::new(0));
        let server = Server::new(move |request| {
            let fails = is_shallow(request) && refused.fetch_add(1, Ordering::SeqCst) < refusals;
            if fails { Response::status(status) } else { git(request) }
        });
        let mut world = World::new();
        world.recipe("lib", format!("source = {{ git = '{}', rev = '{commit}' }}", server.url("r")));
        let ran = world.set("FORGE_HTTP_PATIENCE", "1").forge("build lib");
        if refusals == 1 {
            ran.success()
        } else {
            ran.failure().says(&format!("answered {status}"))
        };
        assert!(server.log().iter().filter(|request| request.method == "POST").all(is_shallow));
    }
}

#[test]
fn a_limit_that_cannot_be_read_is_named() {
    let server = Server::new(|request| archive(request, 1));
    for name in ["FORGE_HTTP_PATIENCE", "FORGE_HTTP_MIN_SPEED"] {
        let ran = downloader(&server.url("a.tar")).set(name, "a while").forge("build sdk");
        ran.failure().says(&format!("cannot use {name}: `a while` is not"));
    }
}
