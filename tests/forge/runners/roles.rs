//! AWS's keys last an hour, and a build may take longer.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::pushing::{assert_kept, is_restored, pusher};
use crate::support::identities::{Identities, ROLE, SECRET};
use crate::support::server::{Request, Response, Server};
use crate::world::World;

const HOUR: Duration = Duration::from_secs(3600);

fn key_id(request: &Request) -> String {
    let credential = request.header("authorization").and_then(|header| header.split_once("Credential="));
    credential.map_or("nobody", |(_, rest)| rest.split('/').next().unwrap()).to_owned()
}

/// A bucket at which the keys `exported` expire when the first upload comes, as at the end of a long build.
fn bucket(world: &mut World) -> Server {
    let (objects, is_late) = (Mutex::new(std::collections::HashMap::new()), Arc::new(Mutex::new(false)));
    let server = Server::new(move |request| {
        let refusal = |status, code| Response::new(status, format!("<Error><Code>{code}</Code></Error>"));
        *is_late.lock() |= request.method == "PUT";
        if request.header("x-amz-security-token") != Some(&format!("{SECRET}-session")) {
            refusal(403, "AccessDenied")
        } else if key_id(request) == "exported" && *is_late.lock() {
            refusal(400, "ExpiredToken")
        } else if request.method == "PUT" {
            objects.lock().insert(request.path(), request.body.clone());
            Response::ok("")
        } else {
            objects
                .lock()
                .get(&request.path())
                .map_or(refusal(404, "NoSuchKey"), |bytes| Response::file(request, bytes))
        }
    });
    world.set("FORGE_CACHE", "s3://bucket/cache").set("AWS_ENDPOINT_URL", server.url(""));
    server
}

/// As `configure-aws-credentials` does.
fn export_keys(world: &mut World) {
    world.set("AWS_ACCESS_KEY_ID", "exported").set("AWS_SECRET_ACCESS_KEY", format!("{SECRET}-key"));
    world.set("AWS_SESSION_TOKEN", format!("{SECRET}-session")).set("AWS_REGION", "eu-west-1");
}

#[test]
fn keys_that_expire_during_a_build_give_way_to_the_role_and_the_build_sees_no_secret() {
    for isolation in ["", "--no-sandbox"] {
        let identities = Identities::start(HOUR);
        let mut world = pusher(&identities);
        let bucket = bucket(&mut world);
        export_keys(world.set("AWS_ROLE_ARN", ROLE));
        let ran = world.forge(&format!("build sdk --push --verbose {isolation}")).success().says("PREFIX=");
        assert_kept(SECRET, &world, &ran);
        assert!(!ran.stderr.contains("ACTIONS_ID_TOKEN"), "{}", ran.stderr);

        let signers = Vec::from_iter(bucket.log().iter().map(key_id));
        assert_eq!((&*signers[0], &**signers.last().unwrap(), identities.trades()), ("exported", "role-1", 1));
        assert!(is_restored(&world));
    }
}

#[test]
fn expired_keys_with_no_role_say_what_to_do_and_a_later_push_saves_the_result() {
    let identities = Identities::start(HOUR);
    let mut world = pusher(&identities);
    let _bucket = bucket(&mut world);
    export_keys(&mut world);
    let failed = world.forge("build sdk --push").failure().says("(ExpiredToken)").says("run `forge push`");
    failed.says("set AWS_ROLE_ARN").says("id-token: write");
    assert_eq!(identities.server.requests(), 0);

    world.set("AWS_ROLE_ARN", ROLE).forge("push sdk").success();
    assert!(is_restored(&world));
}

#[test]
fn a_role_s_keys_are_kept_while_they_last_and_renewed_with_a_new_identity_token() {
    for life in [HOUR, Duration::from_secs(30)] {
        let identities = Identities::start(life);
        let mut world = pusher(&identities);
        let bucket = bucket(&mut world);
        world.set("AWS_ROLE_ARN", ROLE).forge("build sdk --push").success();
        assert_eq!(identities.trades(), if life == HOUR { 1 } else { bucket.requests() });
    }
}

#[test]
fn a_token_in_a_file_is_traded_too() {
    let identities = Identities::start(HOUR);
    let mut world = pusher(&identities);
    let _bucket = bucket(&mut world);
    world.write("token", format!("\u{feff}{SECRET}-file\r\n"));
    world.set("AWS_WEB_IDENTITY_TOKEN_FILE", "token").set("AWS_ROLE_ARN", ROLE).forge("build sdk --push").success();
    assert_eq!((identities.server.requests(), identities.trades()), (1, 1));
}

#[test]
fn a_refused_role_names_who_refused_and_is_not_replaced_by_another_login() {
    let identities = Identities::start(HOUR);
    let plain = Server::new(|_| Response::status(500));
    for (name, value, said) in [
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/other", "STS answered 403 Forbidden (AccessDenied)"),
        ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "hunter2-old", "GitHub gave no identity token: it answered 401"),
        ("AWS_ENDPOINT_URL_STS", &plain.url(""), "AWS_ENDPOINT_URL_STS is not an https:// URL"),
    ] {
        let mut world = pusher(&identities);
        let bucket = bucket(&mut world);
        let ran = world.set("AWS_ROLE_ARN", ROLE).set(name, value).forge("build sdk --push").failure().says(said);
        assert_kept(SECRET, &world, &ran);
        assert_eq!((bucket.requests(), plain.requests()), (0, 0));
    }
}
