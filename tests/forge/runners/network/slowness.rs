//! A server that drips costs a bounded time, and a slow link still does its work.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::*;
use crate::support::git::Repositories;
use crate::support::registry::Contents;
use crate::support::server::Server;

const TICK: Duration = Duration::from_millis(200);

fn dripping(response: Response) -> Response {
    response.trickle(1, TICK)
}

fn impatient(mut world: World) -> World {
    world.set("FORGE_HTTP_TIMEOUT", "2").set("FORGE_HTTP_PATIENCE", "1");
    world
}

/// The address of a server that is given each connection as it is.
fn raw_server(serve: impl Fn(TcpStream) -> std::io::Result<()> + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (socket, serve) in listener.incoming().flatten().zip(std::iter::repeat(serve)) {
            std::thread::spawn(move || serve(socket));
        }
    });
    url
}

#[test]
fn a_cache_of_any_kind_that_drips_is_given_up_and_the_next_one_serves() {
    let team = Team::new(&["app"], 200_000);
    let (shelf, contents) = (team.stock("app"), Contents::default());
    let honest = contents.serve();
    team.runner(&format!("{},oci://{}/cache", shelf.display(), honest.host())).build("app --push");
    let root = shelf.clone();
    let server = Server::new(move |request| {
        let response = match request.target.starts_with("/v2/") {
            true => contents.answer(request),
            false => Response::from_directory(
                &Request { target: request.path().replace("/bucket", ""), ..request.clone() },
                &root,
            ),
        };
        if response.body.len() > 100_000 { dripping(response) } else { response }
    });
    std::thread::scope(|scope| {
        for cache in [server.url(""), "s3://bucket".to_owned(), format!("oci://{}/cache", server.host())] {
            let mut runner = impatient(team.runner(&format!("{cache},{}", shelf.display())));
            runner.set("AWS_ENDPOINT_URL", server.url("")).set("AWS_SKIP_SIGNATURE", "true");
            scope.spawn(move || {
                let ran =
                    runner.forge("build app").success().says("is unavailable").says("slower than 8.0 KiB a second");
                assert!(ran.subjects("Building").is_empty(), "{}", ran.stderr);
            });
        }
    });
}

#[test]
fn a_slow_link_restores_a_result_that_takes_several_timeouts() {
    let team = Team::new(&["app"], 256 << 10);
    let shelf = team.stock("app");
    let server = Server::new(move |request| Response::from_directory(request, &shelf).trickle(8 << 10, TICK));
    let ran = impatient(team.runner(&server.url(""))).forge("build app").success();
    assert!(ran.subjects("Building").is_empty() && !ran.stderr.contains("warning"), "{}", ran.stderr);
}

#[test]
fn downloads_that_share_a_slow_link_are_judged_together() {
    // Each comes at half the lowest speed, and would use its allowance up in two thirds of its time.
    let server = Server::new(|request| archive(request, 58 << 10).trickle(1 << 10, TICK));
    let mut world = impatient(World::new());
    let names: Vec<_> = (0..6).map(|number| format!("part{number}")).collect();
    for name in &names {
        world.recipe(name, format!("source = {{ url = '{}', into = '{name}' }}", server.url(&format!("{name}.tar"))));
    }
    world.set("FORGE_HTTP_MIN_SPEED", "10KiB").forge("lock").success();
}

#[test]
fn a_vendor_that_drips_is_named_and_its_alternate_is_used() {
    let slow = Server::new(|request| dripping(archive(request, 10_000)));
    let quick = Server::new(|request| archive(request, 10_000));
    let world = impatient(World::new());
    world.recipe("sdk", format!("source.url = ['{}', '{}']", slow.url("a.tar"), quick.url("a.tar")));
    world.forge("build sdk").success().says(&format!("{} stayed slower than 1.0 KiB a second", slow.url("a.tar")));
}

#[test]
fn a_token_or_a_list_of_refs_that_drips_is_an_error() {
    let realm = Server::new(|_| dripping(Response::ok(vec![b' '; 10_000])));
    let challenge = format!("Bearer realm=\"{}\"", realm.url("token"));
    let registry = Server::new(move |_| Response::status(401).header("WWW-Authenticate", &challenge));
    let repositories = Repositories::default();
    repositories.commit("r", "touch file");
    let handler = repositories.handler("http");
    let git = Server::new(move |request| dripping(handler(request)));
    std::thread::scope(|scope| {
        for source in
            [format!("image = '{}/sdk:1'", registry.host()), format!("git = '{}', rev = 'main'", git.url("r"))]
        {
            scope.spawn(move || {
                let world = impatient(World::new());
                world.recipe("sdk", format!("source = {{ {source} }}"));
                world.forge("build sdk").failure().says("stayed slower than").says("FORGE_HTTP_MIN_SPEED");
            });
        }
    });
}

#[test]
fn headers_that_drip_end_at_the_timeout() {
    let url = raw_server(|mut socket| {
        socket.write_all(b"HTTP/1.1 200 OK\r\nX-Endless: ")?;
        loop {
            socket.write_all(b"x")?;
            std::thread::sleep(TICK);
        }
    });
    let ran = downloader(&format!("{url}/a.tar"))
        .set("FORGE_HTTP_TIMEOUT", "1")
        .set("FORGE_HTTP_RETRIES", "0")
        .forge("build sdk");
    ran.failure().says("cannot reach");
}

#[test]
fn a_push_that_is_taken_and_never_answered_fails_and_leaves_the_prefix() {
    let server = Server::new(|request| {
        if request.method == "PUT" {
            std::thread::sleep(Duration::from_secs(600));
        }
        Response::status(404)
    });
    let runner = impatient(Team::new(&["app"], 200_000).runner(&server.url("")));
    runner.forge("build app --push").failure().says("could not push app").says("stayed slower than");
    assert!(runner.project.join(".forge/app/app").exists());
}

#[test]
fn a_push_over_a_slow_link_outlasts_its_allowance() {
    const BYTES: usize = 24 << 20;
    let url = raw_server(|mut socket| {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            socket.read_exact(&mut byte)?;
            head.extend(byte);
        }
        let head = String::from_utf8_lossy(&head).to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = (&socket).take(length.unwrap_or(0));
        while std::io::copy(&mut (&mut body).take(BYTES as u64 / 32), &mut std::io::sink())? > 0 {
            std::thread::sleep(TICK);
        }
        let status = if head.starts_with("put") { 201 } else { 404 };
        write!(socket, "HTTP/1.1 {status} Mock\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
    });
    impatient(Team::new(&["app"], BYTES).runner(&url)).forge("build app --push").success();
}
