//! `--on`, through a real Slurm whose node has no network.

use super::remotes::add_remote;
use super::*;
use crate::support::services::Nginx;
use crate::support::slurm::Slurm;

fn on_login_node(mut world: World, slurm: &Slurm) -> World {
    world.set("PATH", format!("{}:/usr/bin:/bin", slurm.programs().display()));
    add_remote(&world, "cluster", "slurm = ['--partition=cpu', '--cpus-per-task=1']\nslots = 4");
    world
}

#[test]
#[ignore = "needs root, Slurm, nginx, ccache, cmake and ninja; run scripts/test"]
fn slices_run_as_jobs_on_a_node_that_cannot_reach_the_cache() {
    let (slurm, nginx) = (Slurm::start(), Nginx::start());
    let fleet = Fleet { cache: nginx.writable_url(), ..Fleet::new() };
    assert_eq!(slurm.run(&format!("srun curl -s {} || echo unreachable", nginx.url())), "unreachable\n");
    // Bytes of every value must pass through srun, both ways.
    let noise = "head -c 3000000 /dev/urandom >$PREFIX/noise";
    fleet.source.recipe("noise", format!("build.script = '{noise}'"));
    let after = "after = 'echo $JOBS >$PREFIX/jobs; cp $PREFIX/noise $PREFIX/echo'";
    fleet.source.recipe("app", format!("needs = 'noise'\n{}", APP.replace("after = 'true'", after)));
    let runner = on_login_node(fleet.runner(), &slurm);
    runner.forge("build noise").success();
    let ran = runner.forge("build app --on cluster --shards 4 --push").success();
    assert_eq!((counts(&ran).len(), counts(&ran).last()), (5, Some(&[OBJECTS, 0])), "{}", ran.stderr);
    assert_works(&runner, 2 * FILES);
    assert_eq!(runner.shell("cd .forge/app; cmp noise echo; cat jobs").success().stdout, "1\n");
    assert!(fleet.runner().forge("build app").success().subjects("Building").is_empty());
}

#[test]
#[ignore = "needs root and Slurm; run scripts/test"]
fn a_killed_job_is_tried_again_and_a_cancelled_run_leaves_no_job() {
    let slurm = Slurm::start();
    let mut world = on_login_node(World::new(), &slurm);
    let go_on = world.beside("go-on");
    let script = format!("echo waiting; until [ -e {} ]; do sleep 0.1; done; echo done >$PREFIX/file", go_on.display());
    world.recipe("app", format!("build.script = '{script}'"));
    let queue = || slurm.run("squeue --noheader --format '%j %T'");

    add_remote(&world, "busy", "slurm = ['--partition=closed']");
    for (remote, sign, state) in [("cluster", "| waiting", "RUNNING"), ("busy", "waiting for resources", "PENDING")] {
        let mut running = Running::start(&world, &format!("build app --on {remote} --no-sandbox"));
        running.reach(sign);
        assert_eq!(queue(), format!("forge-app {state}\n"));
        running.signal("TERM");
        wait_until("the queue is empty", || queue().is_empty());
    }

    let mut running = Running::start(&world, "build app --on cluster --no-sandbox");
    running.reach("| waiting");
    slurm.run("scancel --name forge-app");
    running.reach("trying again");
    fs_err::write(go_on, "").unwrap();
    running.finish().1.success();
    assert_eq!(world.read(".forge/app/file"), "done\n");

    let spy = format!("#!/bin/sh\nenv >{:?}\nexec {:?} \"$@\"", world.project.join("seen"), forge_of(&world));
    world.write("spy", spy).shell("chmod +x spy").success();
    let remote = format!(
        "[[remote]]\nname = 'spied'\nslurm = '--partition=cpu'\nforge = {:?}\nstore = {:?}\n",
        world.project.join("spy"),
        world.beside("spied")
    );
    world.write("forge.toml", world.read("forge.toml") + &remote).recipe("app", "build.script = 'touch $PREFIX/new'");
    world.set("AZURE_CLIENT_SECRET", "a-login").set("GITHUB_TOKEN", "a-login").set("LOADEDMODULES", "gcc");
    world.forge("build app --on spied").success();
    assert!(world.read("seen").contains("LOADEDMODULES=gcc") && !world.read("seen").contains("a-login"));

    add_remote(&world, "typo", "slurm = ['--partition=cpus']");
    world.recipe("app", "build.script = 'true'").forge("build app --on typo").failure().says("nvalid partition");
}
