use std::sync::atomic::{AtomicBool, Ordering};

use super::Project;
use crate::support::server::Server;
use crate::world::World;

/// Runs every job on a thread of its own.
fn at_once<T: Sync, R: Send>(items: &[T], job: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.iter().map(|item| scope.spawn(|| job(item))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn sixteen_jobs_and_a_collector_share_a_new_store() {
    let project = Project::new();
    let (world, done) = (&project.world, AtomicBool::new(false));
    world.forge("lock").success();
    fs_err::remove_dir_all(&world.store).unwrap();
    let job = |number: &usize| {
        let ran = world.forge(&format!("build app --prefix ../prefix-{}", number % 4)).success();
        project.assert_prefix_is_right(ran.stdout.trim_end().as_ref());
        (ran.subjects("Fetching").len(), ran.subjects("Building").len())
    };
    let work = std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..10_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                world.forge("gc").success();
            }
        });
        let work = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| at_once(&Vec::from_iter(0..16), job)));
        done.store(true, Ordering::Relaxed);
        work.unwrap()
    });
    assert_eq!(work.into_iter().fold((0, 0), |sum, job| (sum.0 + job.0, sum.1 + job.1)), (1, 1));
    world.forge("verify").success();
}

#[test]
fn processes_that_add_pins_at_once_lose_none() {
    let (world, names) = (World::new(), Vec::from_iter((0..8).map(|number| format!("file{number}"))));
    // No download is answered until every process has read the lockfile and asked for its own.
    let all_asked = std::sync::Barrier::new(names.len());
    let origin = Server::new(move |request| {
        all_asked.wait();
        crate::support::server::Response::ok(request.path())
    });
    for name in &names {
        world.recipe(name, format!("source = {{ url = '{}', unpack = false }}", origin.url(&format!("/{name}"))));
    }
    at_once(&names, |name| world.forge(&format!("lock {name}")).success());
    world.forge("lock --locked").success();
}
