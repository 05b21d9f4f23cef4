use proptest::prelude::*;

use super::*;
use crate::tree::tests::seeded;

fn pin_in(world: &World, packages: &[&str], request: &[&str], without: &[&str]) -> Result<AptPin, String> {
    let directory = tempfile::tempdir().unwrap();
    fs_err::write(directory.path().join("Packages"), index(packages)).unwrap();
    world.pin(&AptSource { without: strings(without), ..source(request, trusted(&file_url(directory.path()))) })
}

fn solve(packages: &[&str], request: &[&str]) -> String {
    pin_in(&World::default(), packages, request, &[]).map_or_else(|error| error, |pin| chosen(&pin))
}

#[test]
fn an_exact_dependency_beats_a_higher_version_in_any_order() {
    let mut packages = ["trt 10-1+cuda12.9; Depends: lib (= 10-1+cuda12.9)", "lib 10-1+cuda12.9", "lib 10-1+cuda13.0"];
    for _ in 0..2 {
        assert_eq!(solve(&packages, &["trt"]), "lib 10-1+cuda12.9, trt 10-1+cuda12.9");
        assert_eq!(solve(&packages, &["lib", "trt"]), "lib 10-1+cuda12.9, trt 10-1+cuda12.9");
        assert_eq!(solve(&packages, &["lib"]), "lib 10-1+cuda13.0");
        packages.reverse();
    }
}

#[test]
fn a_request_may_bound_the_version() {
    let packages = ["a 1.2.3-1~deb7u1", "a 1.2.3-1", "a 250324", "a 1:1.0.2"];
    assert_eq!(solve(&packages, &["a"]), "a 1:1.0.2");
    assert_eq!(solve(&packages, &["a=1.2.3-1~deb7u1"]), "a 1.2.3-1~deb7u1");
    assert_eq!(solve(&packages, &[" a (<< 2) "]), "a 1.2.3-1");
}

#[test]
fn the_first_alternative_wins_unless_it_clashes_or_another_is_there_anyway() {
    let packages = ["a 1; Depends: x | y", "x 1", "y 1", "b 1; Conflicts: x", "c 1; Depends: d", "d 1; Depends: y"];
    assert_eq!(solve(&packages, &["a"]), "a 1, x 1");
    assert_eq!(solve(&packages, &["a", "b"]), "a 1, b 1, y 1");
    assert_eq!(solve(&packages, &["a", "c"]), "a 1, c 1, d 1, y 1");
}

#[test]
fn a_virtual_package_is_met_by_priority_and_a_versioned_one_by_version() {
    let packages = [
        "a 1; Depends: awk:any",
        "b 1; Depends: awk (>= 2)",
        "gawk 1; Provides: awk (= 3); Conflicts: awk",
        "mawk 9; Provides: other, awk; Priority: required",
    ];
    assert_eq!(solve(&packages, &["a"]), "a 1, mawk 9");
    assert_eq!(solve(&packages, &["a", "b"]), "a 1, b 1, gawk 1");
    assert_says(&solve(&packages, &["gawk", "mawk"]), &["gawk 1 conflicts with awk"]);
}

#[test]
fn breaks_moves_to_a_version_that_it_spares() {
    assert_eq!(solve(&["a 1; Depends: b; Breaks: b (>= 2), b:i386", "b 1", "b 2"], &["a"]), "a 1, b 1");
}

#[test]
fn what_the_repository_lacks_is_a_system_need() {
    let packages = ["a 1; Depends: libc6 (>=2.34), gcc-12 | gcc-13, python3:any, z | b; Recommends: c", "b 1", "c 1"];
    let pin = pin_in(&World::default(), &packages, &["a"], &[]).unwrap();
    assert_eq!(chosen(&pin), "a 1, b 1");
    assert_eq!(pin.system_needs, ["gcc-12 | gcc-13", "libc6 (>= 2.34)", "python3"]);
}

#[test]
fn without_prunes_a_package_with_all_behind_it_and_warns_when_idle() {
    let world = World::default();
    let packages = ["a 1; Depends: big-llvm, b, perl", "big-llvm 1; Depends: c, libz", "b 1", "c 1"];
    let pin = pin_in(&world, &packages, &["a"], &["*-llvm", "perl", "typo"]).unwrap();
    assert_eq!((&*chosen(&pin), pin.system_needs.len()), ("a 1, b 1", 0));
    assert_says(&world.warnings(), &["`typo` in `without` matches no dependency"]);
    assert_eq!(world.warnings().lines().count(), 1);
}

#[test]
fn an_unsatisfiable_request_is_explained_in_package_names() {
    let packages = ["a 1; Depends: lib (= 1)", "b 1; Depends: lib (= 2)", "c 1; Depends: lib (>> 2)", "lib 1", "lib 2"];
    let clash = solve(&packages, &["a", "b"]);
    assert_says(&clash, &["a 1 needs lib (= 1)", "b 1 needs lib (= 2)", "only one version of lib", "hint: "]);
    assert_says(&solve(&packages, &["c"]), &["c 1 needs lib (>> 2), but there is only lib 2, 1"]);
    assert_says(&solve(&packages, &["lib=3"]), &["has no `lib (= 3)`", "it has lib 2, 1"]);
    assert_says(&solve(&["rocm-core 1"], &["rocm-croe"]), &["did you mean `rocm-core`?"]);
    assert_says(&solve(&packages, &["-oDebug"]), &["`-oDebug` is not a package request"]);
}

#[test]
fn a_defective_package_is_passed_over_or_named() {
    assert_eq!(solve(&["a 2; Depends: b (~ 1)", "a 1"], &["a"]), "a 1");
    assert_says(&solve(&["a 2; Depends: b (~ 1)"], &["a"]), &["a 2 is unusable: `b (~ 1)` is not a relation"]);
    assert_says(&solve(&["a 1; Filename: ../a.deb"], &["a"]), &["a 1 has no Filename inside the repository"]);
    assert_says(&solve(&["a 1; SHA256:"], &["a"]), &["a 1 has no SHA256"]);
    assert_says(&solve(&["a 1; Architecture: s390x"], &["a"]), &["has no `a`"]);
}

#[test]
fn a_request_names_no_key_login_or_order() {
    let plain = source(&["a", "b"], signed("https://vendor.invalid/apt", "noble"));
    let mut other = source(&["b", "a", "b"], signed("https://user:secret@vendor.invalid/apt/", "noble"));
    other.repository.key = Some("/no/such/file".to_owned());
    assert_eq!(request(&plain, Platform::HOST), request(&other, Platform::HOST));
    other.without = strings(&["c"]);
    assert_ne!(request(&plain, Platform::HOST), request(&other, Platform::HOST));
}

/// A relation on package `p0` to `p3`, at any version or at 1 or 2.
type Wish = (usize, Option<usize>);

proptest! {
    #![proptest_config(seeded())]

    /// Four names with two versions each are few enough to try every choice.
    #[test]
    fn a_choice_is_found_whenever_one_exists_and_is_sound(rules in prop::collection::vec((
        prop::collection::vec(prop::collection::vec((0..4usize, prop::option::of(1..3usize)), 1..3), 0..3),
        prop::collection::vec((0..4usize, prop::option::of(1..3usize)), 0..3),
    ), 8)) {
        let write = |wishes: &[Wish], joint| {
            let atom = |&(name, version): &Wish| version.map_or(format!("p{name}"), |it| format!("p{name} (= {it})"));
            wishes.iter().map(atom).collect::<Vec<_>>().join(joint)
        };
        let lines: Vec<_> = rules.iter().enumerate().map(|(number, (depends, conflicts))| {
            let depends = depends.iter().map(|group| write(group, " | ")).collect::<Vec<_>>().join(", ");
            format!("p{} {}; Depends: {depends}; Conflicts: {}", number / 2, number % 2 + 1, write(conflicts, ", "))
        }).collect();
        let is_sound = |choice: [usize; 4]| {
            let met = |&(name, version): &Wish| choice[name] > 0 && version.is_none_or(|it| it == choice[name]);
            choice[0] > 0 && (0..4).filter(|&name| choice[name] > 0).all(|name| {
                let (depends, conflicts) = &rules[name * 2 + choice[name] - 1];
                depends.iter().all(|group| group.iter().any(met)) && !conflicts.iter().any(|it| it.0 != name && met(it))
            })
        };
        match pin_in(&World::default(), &lines.iter().map(String::as_str).collect::<Vec<_>>(), &["p0"], &[]) {
            Ok(pin) => {
                let version = |name| pin.versions().get(&format!("p{name}")).map_or(0, |it| it.parse().unwrap());
                prop_assert!(is_sound([0, 1, 2, 3].map(version)), "{}", chosen(&pin));
            }
            Err(why) => prop_assert!(!(0..81).any(|n| is_sound([n % 3, n / 3 % 3, n / 9 % 3, n / 27])), "{why}"),
        }
    }
}
