//! Slices and stopping, through the action.

use super::*;
use crate::runners::job::{Job, yaml};

fn run(fleet: &Fleet, inputs: &[(&str, &str)]) -> Job {
    let shared =
        [("cache", &*fleet.cache), ("host-id", "fleet"), ("signing-key", fleet.key["secret"].as_str().unwrap())];
    Job::run(&fleet.source, &[&shared, inputs].concat())
}

#[test]
#[ignore = "needs ccache, cmake, ninja and python3-yaml; run scripts/test"]
fn one_setting_spreads_a_build_and_a_slice_exports_nothing() {
    let fleet = Fleet::new();
    let planned = run(&fleet, &[("plan", "app --stage 0"), ("shards", "2")]);
    let matrix: serde_json::Value = serde_json::from_str(planned.get("matrix")).unwrap();
    assert_eq!(matrix["include"].as_array().unwrap().len(), 2);
    for entry in matrix["include"].as_array().unwrap() {
        let slice = run(&fleet, &[("build", entry["args"].as_str().unwrap())]);
        assert_eq!([slice.get("steps.export.outcome"), slice.get("prefix")], ["success", ""], "{}", slice.log);
        assert!(!slice.world.project.join(".forge/app").exists());
    }
    let linked = run(&fleet, &[("build", "app"), ("build-flags", "-j2")]);
    assert!(linked.log.contains(&format!("{OBJECTS} hits, 0 misses")), "{}", linked.log);
    assert_works(&linked.world, 2 * FILES);

    let refused = run(&fleet, &[("plan", "app"), ("shards", "2"), ("cache", "github")]).log;
    assert!(refused.contains("::error::shards takes"), "{refused}");
}

#[test]
#[ignore = "needs ccache, cmake, ninja and python3-yaml; run scripts/test"]
fn the_action_stops_in_time() {
    let stopped = run(&Fleet::new(), &[("build", "app"), ("build-flags", "-j3"), ("stop-after", "1s")]);
    assert_eq!(stopped.get("steps.build.outcome"), "failure");
    assert!(stopped.log.contains("stopped by --stop-after"), "{}", stopped.log);
}

#[test]
#[ignore = "needs ccache, cmake, ninja and python3-yaml; run scripts/test"]
fn a_signal_to_the_step_s_first_process_saves_the_work() {
    let (fleet, action) = (Fleet::new(), yaml("action.yml"));
    let step = action["runs"]["steps"].as_array().unwrap().iter().find(|step| step["id"] == "build").unwrap();
    let mut runner = fleet.runner();
    runner.set("BUILD", "app").set("FLAGS", "-j3 --verbose").set("RUNNER_TEMP", ".");
    runner.write("step.sh", step["run"].as_str().unwrap());
    let cancel =
        "bash -eo pipefail step.sh 2>log & until grep -qs '| half-way$' log; do kill -0 $! || exit; sleep 0.1; done
                  kill $!; wait $! || cat log >&2";
    runner.shell(cancel).says("Saved the compiler cache of app");
    assert_eq!(counts(&fleet.runner().forge("build app -j2").success()), [[FILES, OBJECTS - FILES]]);
}
