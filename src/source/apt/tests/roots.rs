use super::*;
use crate::support::repository::{Deb, Repository as Served, Signer};
use crate::support::server::Server;
use crate::tree::Tree;

fn pin_on(
    world: &World,
    lower: Option<&Tree>,
    repository: Option<&Repository>,
    packages: &[&str],
) -> Result<AptPin, String> {
    let below = lower.map(|_| "an image");
    let wanted = RootPackages { packages: &strings(packages), repository, below, platform: Platform::HOST };
    let pin = pin_root(&world.fetcher(), &wanted, lower).map_err(|error| describe(&error))?;
    assert_eq!(pin.request(), root_request(&wanted));
    Ok(pin)
}

/// Each package to install and its round, as `a 1 @2`, or the error.
fn plan(installed: Option<&[&str]>, available: &[&str], request: &[&str]) -> String {
    let (world, server) = (World::default(), Server::files([("/Packages", index(available))]));
    let lower = installed.map(|installed| world.store.add(&[&format!("var/lib/dpkg/status = {}", index(installed))]));
    pin_on(&world, lower.as_deref(), Some(&trusted(&server.url(""))), request).map_or_else(
        |error| error,
        |pin| {
            let entries =
                pin.packages.iter().map(|deb| format!("{} {} @{}", deb.name, deb.version, deb.round.unwrap()));
            entries.collect::<Vec<_>>().join(", ")
        },
    )
}

#[test]
fn a_new_root_has_the_essential_set_first_and_pre_dependencies_before_their_users() {
    let available = [
        "dpkg 1; Essential: yes; Pre-Depends: libc; Depends: usrmerge | usr-is-merged",
        "libc 1",
        "usrmerge 1",
        "usr-is-merged 1",
        "python 1; Pre-Depends: minimal, libc",
        "minimal 1",
        "numpy 1; Depends: python",
    ];
    let expected = "dpkg 1 @0, libc 1 @0, minimal 1 @1, numpy 1 @2, python 1 @2, usr-is-merged 1 @0";
    assert_eq!(plan(None, &available, &["numpy"]), expected);
    assert_says(&plan(None, &available[1..], &["numpy"]), &["has no essential `dpkg`"]);
}

#[test]
fn what_is_installed_stays_unless_a_newer_one_is_needed() {
    let installed = ["libc 1", "tool 1; Depends: libc (= 1), gone", "old 1; Status: deinstall ok config-files"];
    let available =
        ["libc 2", "tool 2; Depends: libc (= 2)", "a 1; Depends: libc", "b 1; Depends: libc (>= 2)", "old 1"];
    assert_eq!(plan(Some(&installed), &available, &["a", "tool", "old", "absent | libc"]), "a 1 @1, old 1 @1");
    assert_eq!(plan(Some(&installed), &available, &["b"]), "b 1 @1, libc 2 @1, tool 2 @1");
}

#[test]
fn what_is_installed_is_not_removed_or_downgraded_and_a_hold_is_kept() {
    let installed = ["cublas 1; Status: hold ok installed", "curl 2"];
    let available =
        ["cublas 2", "a 1; Depends: cublas (>= 2)", "b 1; Conflicts: curl", "curl 1", "c 1; Depends: absent"];
    assert_says(&plan(Some(&installed), &available, &["a"]), &["a 1 needs cublas (>= 2)", "cublas (held in the base)"]);
    assert_says(
        &plan(Some(&installed), &available, &["b"]),
        &["b 1 conflicts with curl", "curl (installed in the base)"],
    );
    assert_says(&plan(Some(&installed), &available, &["curl=1"]), &["only one version of curl"]);
    assert_says(&plan(Some(&installed), &available, &["c"]), &["c 1 needs absent, which no package provides"]);
}

#[test]
fn a_base_with_no_dpkg_or_no_sources_says_so() {
    let world = World::default();
    assert_says(&pin_on(&world, Some(&Tree::default()), None, &["a"]).unwrap_err(), &["has no /var/lib/dpkg/status"]);
    let lower = world.store.add(&["var/lib/dpkg/status", "etc/apt/sources.list = deb file:/srv/debs ./"]);
    assert_says(&pin_on(&world, Some(&lower), None, &["a"]).unwrap_err(), &["lists no http or https repository"]);
}

#[test]
#[ignore = "needs gpg, reprepro and apt-utils; run scripts/test"]
fn an_image_is_served_by_its_own_sources_and_keys() {
    let (vendor_key, distribution_key) = (Signer::default(), Signer::default());
    let info = rocm_info("1.0.0.60200-66~24.04");
    let hip = Deb::new("hip", "1").field("Depends", "info (= 1.0.0.60200-66~24.04), cmake");
    let vendor = Served::pooled("noble", &[hip, info], &vendor_key);
    let distribution =
        Served::pooled("noble", &[rocm_info("5.7.1-3build1"), Deb::new("cmake", "3")], &distribution_key);
    let backports = Served::flat(&[Deb::new("cmake", "4")]);
    backports.release("NotAutomatic: yes\n").sign(&distribution_key);
    let [vendor_url, distribution_url, backports_url] =
        [&vendor, &distribution, &backports].map(|it| Server::directory(it.path()));
    let image = |world: &World, order: &str, signed_by: &str| {
        let stanza =
            format!("Types: deb\nURIs: {}\nSuites: noble\nComponents: main\nSigned-By:{signed_by}", vendor_url.url(""));
        world.store.add(&[
            "var/lib/dpkg/status",
            &format!("etc/apt/sources.list.d/{order}.sources = {stanza}"),
            &format!(
                "etc/apt/sources.list.d/m.list = deb {} noble main\ndeb {} ./",
                distribution_url.url(""),
                backports_url.url("")
            ),
            &format!("etc/apt/trusted.gpg.d/distribution.asc = {}", distribution_key.public_key()),
            &format!("usr/share/keyrings/vendor.asc = {}", vendor_key.public_key()),
        ])
    };
    let inline: String =
        vendor_key.public_key().lines().map(|it| format!("\n {}", if it.is_empty() { "." } else { it })).collect();
    for (order, signed_by) in [("a", " /usr/share/keyrings/vendor.asc"), ("z", &*inline)] {
        let world = World::default();
        let lower = image(&world, order, signed_by);
        let pin = pin_on(&world, Some(&lower), None, &["hip"]).unwrap();
        assert_eq!(chosen(&pin), "cmake 3, hip 1, info 1.0.0.60200-66~24.04");
        assert_eq!(chosen(&pin_on(&world, Some(&lower), None, &["cmake (>= 4)"]).unwrap()), "cmake 4");
        let debs = fetch_debs(&World::default().fetcher(), None, &pin).unwrap();
        assert_eq!(
            debs.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>(),
            ["cmake.deb", "hip.deb", "info.deb"]
        );
    }
    let world = World::default();
    let lower = image(&world, "a", &format!(" {}", distribution_key.fingerprint));
    assert_says(&pin_on(&world, Some(&lower), None, &["hip"]).unwrap_err(), &["unknown key", &vendor_key.fingerprint]);
}

#[test]
#[ignore = "needs gpg, reprepro and apt-utils; run scripts/test"]
fn an_images_sources_may_be_a_snapshot_and_name_a_suite_twice_or_a_component_that_it_lacks() {
    let signer = Signer::default();
    let repository = Served::pooled("noble", &[Deb::new("a", "1")], &signer);
    repository.release("Valid-Until: Thu, 02 Jan 2020  3:04:05 UTC\n").sign(&signer);
    let server = Server::directory(repository.path());
    let (world, url) = (World::default(), server.url(""));
    let pin_with = |options: &str| {
        let lower = world.store.add(&[
            "var/lib/dpkg/status",
            &format!("etc/apt/sources.list = deb {options} {url} noble gone\ndeb {options} {url} noble main"),
            &format!("etc/apt/trusted.gpg.d/key.asc = {}", signer.public_key()),
        ]);
        pin_on(&world, Some(&lower), None, &["a"])
    };
    assert_eq!(chosen(&pin_with("[check-valid-until=no]").unwrap()), "a 1");
    assert_says(&world.warnings(), &["lists no gone/binary-"]);
    assert_eq!(server.log().iter().filter(|request| request.target.ends_with("InRelease")).count(), 1);
    assert_says(&pin_with("").unwrap_err(), &["was valid until 2020-01-02"]);
}

fn rocm_info(version: &str) -> Deb {
    Deb::new("info", version).file("usr/bin/info", version)
}
