//! A cache that is damaged, slow or away costs a warning and a rebuild, and never a wrong file.

use std::io::Read;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::*;
use crate::support::archives::{Item, tar_of};

#[test]
fn a_damaged_or_half_evicted_entry_is_rebuilt_and_the_next_push_repairs_it() {
    let cut = |team: &Team| {
        let bytes = fs_err::read(team.pack("app")).unwrap();
        fs_err::write(team.pack("app"), &bytes[..bytes.len() / 2]).unwrap();
    };
    let faults: [(fn(&Team), _); 3] = [
        (cut, "app"),
        (|team| fs_err::remove_file(team.pack("app")).unwrap(), "app"),
        (|team| team.evict("lib"), "lib"),
    ];
    let team = Team::new();
    team.recipe("lib", "build.script = 'seq 9000 >$PREFIX/lib.txt'").copier("app", &["lib"]);
    let mut first = team.writer();
    let spare = first.beside("spare");
    let both = format!("{},{}", team.cache.display(), spare.display());
    first.set("FORGE_CACHE", &both).build("app --push");
    for (fault, lost) in faults {
        fault(&team);
        assert!(built(team.reader().set("FORGE_CACHE", &both), "build app").is_empty());
        let world = team.writer();
        let ran = world.forge("build app --push").success().says("has an entry that cannot be used");
        assert_eq!(ran.subjects("Building"), [lost]);
        assert_eq!(world.read(".forge/app/app.txt"), first.read(".forge/app/app.txt"));
        world.forge("verify").success();
        cached(&team.reader(), "build app");
    }
}

#[test]
fn a_changed_byte_in_any_object_is_never_accepted() {
    let text = "the right bytes\n".repeat(100);
    let (team, origin) = (Team::new(), Server::files([("lib.tar", tar_of(&[Item::file("lib.txt", &*text)]))]));
    team.recipe("lib", source(&origin, "lib.tar")).source.forge("lock").success();
    team.writer().build("lib --push");
    let objects = [team.objects("record-"), team.objects("pack-")].concat();
    assert_eq!(objects.len(), 2);
    for object in objects {
        let sound = fs_err::read(&object).unwrap();
        for place in (0..6).map(|sixth| sound.len() * sixth / 6).chain([sound.len() - 1]) {
            let mut changed = sound.clone();
            changed[place] ^= 1;
            fs_err::write(&object, changed).unwrap();
            let world = team.reader();
            let ran = world.forge("build lib --json").success().says("cannot be used");
            assert_eq!(ran.json()[0]["status"], "fetched");
            assert_eq!(world.read(".forge/lib/lib.txt"), text);
        }
        fs_err::write(&object, sound).unwrap();
    }
}

#[test]
fn a_store_file_edited_in_place_is_never_pushed() {
    let team = Team::new();
    team.recipe("lib", "build.script = 'echo right >$PREFIX/lib.txt'");
    let world = team.writer();
    world.build("lib");
    // The size, the mode and the time stay, so only the hash can tell.
    let edit = "for file in $(grep -rlx right \"$FORGE_STORE\"); do
        touch -r $file stamp; chmod u+w $file; echo wrong >$file; chmod u-w $file; touch -r stamp $file; done";
    world.shell(edit).success();
    world.forge("push lib").failure().says("could not push lib").says("forge verify");
    assert!(team.objects("pack-").is_empty() && team.objects("record-").is_empty());
}

#[test]
fn an_unreachable_or_silent_cache_is_a_warning_and_the_next_one_serves() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("app", &["lib"]);
    team.writer().build("lib --push");
    let rude = Server::new(|_| Response::hang_up());
    let silent = Server::new(|_| Response::ok("late").pause_after(0, Duration::from_secs(600)));
    let mut world = team.reader();
    world.set("FORGE_CACHE", format!("{},{},{}", rude.url(""), silent.url(""), team.cache.display()));
    let ran = world.set("FORGE_HTTP_TIMEOUT", "3").forge("build app").success();
    assert_eq!((ran.subjects("Building"), ran.stderr.matches("is unavailable").count()), (vec!["app"], 2));
}

#[test]
fn a_throttled_push_waits_as_it_is_told_and_its_objects_grow_with_results_not_files() {
    let team = Team::new();
    let archive = |result| {
        let files: Vec<_> = (0..1000).map(|file| Item::file(&format!("{result}/{file}"), file.to_string())).collect();
        (format!("{result}.tar"), tar_of(&files))
    };
    let (origin, names) = (Server::files((0..10).map(archive)), Vec::from_iter((0..10).map(|it| format!("r{it}"))));
    (0..10).for_each(|result| _ = team.recipe(&names[result], source(&origin, &format!("{result}.tar"))));
    team.recipe("all", format!("needs = {names:?}")).source.forge("lock").success();

    let (directory, window) = (team.cache.clone(), Mutex::new((Instant::now(), 0)));
    let cache = Server::new(move |request| {
        let (opened, uploads) = &mut *window.lock();
        if request.method == "PUT" {
            if *uploads == 0 || opened.elapsed().as_secs() >= 2 {
                (*opened, *uploads) = (Instant::now(), 0);
            }
            *uploads += 1;
            if *uploads > 5 {
                return Response::status(429).header("Retry-After", 2);
            }
        }
        shelf(&directory, request)
    });
    let ran = team.writer().set("FORGE_CACHE", cache.url("")).forge("build all --push");
    assert!(ran.stdout.ends_with(".forge/all\n"), "{}", ran.stderr);
    let unsaved = planned(&team.reader(), "all");
    let errors: String = ran.stderr.lines().filter(|line| line.starts_with("error: could not push")).collect();
    assert!(unsaved.iter().all(|name| errors.contains(name)), "{unsaved:?}\n{}", ran.stderr);
    assert_eq!(ran.code, Some(i32::from(!errors.is_empty())));
    // A pack and a record for each recipe, and the signer.
    assert!((6..=23).contains(&team.objects("").len()));
    assert!(cache.log().iter().filter(|request| request.method == "PUT").count() < 120);
}

#[test]
fn four_processes_share_a_store_and_one_that_is_killed_blocks_nobody() {
    let files: Vec<_> = (0..1000).map(|file| Item::file(&format!("include/{file}.h"), file.to_string())).collect();
    let (archive, (arrived, arrivals)) = (tar_of(&files), std::sync::mpsc::channel());
    let (hash, turn) = (crate::support::registry::sha256(&archive), Mutex::new(0..));
    let origin = Server::new(move |_| {
        let pause = if turn.lock().next() == Some(0) { 600 } else { 1 };
        arrived.send(()).ok();
        Response::ok(&archive[..]).pause_after(archive.len() / 2, Duration::from_secs(pause))
    });
    let world = World::new();
    world.recipe("sdk", format!("source = [{{ url = '{}', sha256 = '{}' }}]", origin.url("sdk.tar"), &hash[7..]));
    world.forge("lock").success();
    let start = || {
        let mut command = world.command("build sdk --locked");
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::piped()).spawn().unwrap()
    };
    let mut doomed = start();
    arrivals.recv().unwrap();
    let mut others = Vec::from([(); 4].map(|()| start()));
    doomed.kill().unwrap();
    doomed.wait().unwrap();

    let mut has_finished = false;
    while !others.is_empty() {
        others.retain_mut(|process| {
            let Some(status) = process.try_wait().unwrap() else { return true };
            let mut stderr = String::new();
            process.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
            assert!(status.success(), "{stderr}");
            has_finished = true;
            false
        });
        if has_finished {
            (0..1000).for_each(|file| assert_eq!(world.read(format!(".forge/sdk/include/{file}.h")), file.to_string()));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(origin.requests(), 2);
    world.forge("verify").success();
}
