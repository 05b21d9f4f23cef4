//! `forge sbom`.

use serde_json::{Value, json};

use crate::support::archives::{tar, tar_gz, zip};
use crate::support::git::Repositories;
use crate::support::material::{bash, wheels};
use crate::support::registry::{Contents, sha256};
use crate::support::repository::{ARCHITECTURE, Deb, Repository};
use crate::support::server::Server;
use crate::world::World;

/// Checks the schema strictly, and what a schema cannot: package URLs, SPDX expressions and the graph.
const VALIDATE: &str = r#"
import json, sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.spdx import is_expression
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL
text = open(sys.argv[1]).read()
validator = JsonStrictValidator(SchemaVersion.V1_6)
error = validator.validate_str(text)
assert error is None, error
assert validator.validate_str(text.replace('"SHA-256"', '"SHA256"')) is not None
bom = json.loads(text)
walk = lambda parent: [it for child in parent.get("components", []) for it in [child, *walk(child)]]
refs = [it["bom-ref"] for it in [bom["metadata"]["component"], *walk(bom)]]
edges = {it["ref"]: it["dependsOn"] for it in bom["dependencies"]}
reach = lambda ref: {ref}.union(*map(reach, edges.get(ref, [])))
assert sorted(reach(refs[0])) == sorted(refs)
assert all(is_expression(it["expression"]) for c in walk(bom) for it in c.get("licenses", []) if "expression" in it)
print(*sorted({PackageURL.from_string(it["purl"]).type for it in walk(bom)}))
"#;

fn named<'a>(parent: &'a Value, name: &str) -> &'a Value {
    let mut components = parent["components"].as_array().unwrap().iter();
    components.find(|it| it["name"] == name).unwrap_or_else(|| panic!("no {name} in {parent:#}"))
}

#[test]
#[ignore = "needs pip, cyclonedx-python-lib and apt-ftparchive; run scripts/test"]
fn every_kind_of_source_is_listed_and_the_document_is_valid() {
    let mut world = World::new();
    let debs = Repository::flat(&[
        Deb::new("libstdc++-x", "1:2.0+dfsg~1").field("Depends", "data, libc6"),
        Deb::new("data", "1").field("Architecture", "all"),
    ]);
    let (apt, images) = (Server::directory(debs.path()), Contents::default());
    let (registry, image) = (images.serve(), images.image("25.03", &format!("linux/{ARCHITECTURE}"), &[&tar(&["a"])]));
    let archive = tar_gz(&["z.h"]);
    let mirror = Server::files([("z-1.3.tgz", archive.clone()), ("re2.zip", b"R".to_vec())]);
    let git = Repositories::default();
    let commit = git.commit("ort", "echo \"re2;https://vendor.test/re2.zip;$(printf R | sha1sum | cut -c-40)\" >deps");
    let metadata = "My_Sdk-1.0.dist-info/METADATA = Metadata-Version: 2.1\nName: My_Sdk\nVersion: 1.0\n";
    let wheel = zip(&[metadata, "My_Sdk-1.0.dist-info/WHEEL = Wheel-Version: 1.0\nTag: py3-none-any\n"]);
    let links = world.beside("wheels");
    world.write(links.join("My_Sdk-1.0-py3-none-any.whl"), &wheel);
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", links);

    world.write("forge.toml", format!("mirrors.'https://vendor.test/' = '{}'", mirror.url("")));
    let repository = format!("repository = {{ url = '{}', suite = './', trusted = true }}", apt.url(""));
    world.recipe("debs", format!("license = 'Vendor EULA'\n[[source]]\napt = ['libstdc++-x']\n{repository}"));
    world.recipe("ngc", format!("base.image = '{}/nvidia/tensorrt:25.03'", registry.host()));
    world.recipe("cut", "[[source]]\nrecipe = 'ngc'");
    let url = "url = 'https://me:hunter2@vendor.test/z-1.3.tgz?token=hunter2'";
    world.recipe("z", format!("version = '1.3'\nlicense = 'Zlib'\n[[source]]\n{url}\n[[source]]\n{url}\ninto = 'b'"));
    world.recipe("wheel", format!("license = 'MIT'\n[[source]]\npip = 'my.sdk==1.0'\n[[source]]\n{url}"));
    world.recipe("tool", "").write("recipes/app/main.c", "").recipe(
        "app",
        format!(
            "version = '1.0 \"rc\"'\nlicense = 'MIT OR Apache-2.0 WITH LLVM-exception'\nneeds = ['debs', 'cut', 'wheel']\n\
             build = {{ needs = ['z'], tools = ['tool'], script = 'false' }}\n[[source]]\npath = 'app'\n[[source]]\n\
             git = '{}/ort'\nprefetch = {{ format = 'ort-deps', list = 'deps', into = 'mirror' }}",
            git.root().display()
        ),
    );

    let ran = world.forge("sbom app").success();
    let validator = wheels("cyclonedx", "'cyclonedx-python-lib[json-validation]==11.14.0'");
    world.write("bom.json", &ran.stdout).write("validate.py", VALIDATE);
    let kinds = bash(&world.project, &format!("PYTHONPATH='{}' python3 validate.py bom.json", validator.display()));
    assert_eq!(kinds, "deb generic oci pypi\n");

    let bom = ran.json();
    let recipes: Vec<_> = bom["components"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(recipes, ["app", "cut", "debs", "ngc", "wheel", "z"]);
    let package = |recipe, name| named(named(&bom, recipe), name);
    let hash = |recipe, name| format!("sha256:{}", package(recipe, name)["hashes"][0]["content"].as_str().unwrap());
    let purl = |recipe, name| package(recipe, name)["purl"].as_str().unwrap();
    assert_eq!([hash("z", "z-1.3.tgz"), hash("app", "re2")], [sha256(&archive), sha256(b"R")]);
    assert_eq!(hash("ngc", "nvidia/tensorrt"), image["digest"]);
    assert!(purl("z", "z-1.3.tgz").ends_with("download_url=https:%2F%2Fvendor.test%2Fz-1.3.tgz"));
    assert!(purl("debs", "libstdc++-x").contains("/libstdc%2B%2B-x@1:2.0%2Bdfsg~1?arch="));
    assert!(purl("debs", "data").contains("?arch=all&"));
    assert_eq!(purl("app", "ort"), format!("pkg:generic/ort@{commit}"));
    assert_eq!(purl("wheel", "my-sdk"), "pkg:pypi/my-sdk@1.0?file_name=My_Sdk-1.0-py3-none-any.whl");
    assert_eq!(hash("wheel", "my-sdk"), sha256(&wheel));
    assert_eq!(package("wheel", "my-sdk")["licenses"], json!([{ "expression": "MIT" }]));
    assert_eq!(package("debs", "libstdc++-x")["licenses"], json!([{ "license": { "name": "Vendor EULA" } }]));
    assert_eq!(package("debs", "data")["licenses"], Value::Null);

    let plain = ran.stdout.replace("%2F", "/");
    for private in ["hunter2", &mirror.host(), git.root().to_str().unwrap(), world.project.to_str().unwrap()] {
        assert!(!plain.contains(private), "{private}");
    }
    let mut other = world.second_machine("elsewhere");
    bash(&other.project, "mkdir cc; printf '#!/bin/sh\\necho cc 1.0' >cc/cc; chmod +x cc/cc");
    let path = format!("{}/cc:/usr/bin:/bin", other.project.display());
    assert_eq!(other.set("PATH", path).forge("sbom app --offline").success().stdout, ran.stdout);
    other.write("recipes/app/main.c", "int x;");
    assert_ne!(other.forge("sbom app --offline").success().json()["serialNumber"], bom["serialNumber"]);
}
