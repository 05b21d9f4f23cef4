//! Debs as sources, whose `postinst` never runs.

use crate::support::archives::{Compression, Item, deb_of, items};
use crate::support::material::{bash, material};
use crate::support::repository::{Deb, Repository};
use crate::support::server::Server;
use crate::world::World;

const POSTINST: &str = r#"#!/bin/sh
top=/opt/kit
for tool in cc ld shipped; do
  ln -sf "../libexec/$tool" "$top/bin/$tool"
done
ln -s $top/bin/cc /usr/bin/kit-cc
ln -s $top/kit.conf /etc/ld.so.conf.d/
"#;
const BOTH: &str = "did not make 2 links:\n  /opt/kit/bin/cc -> ../libexec/cc\n  /opt/kit/bin/ld -> ../libexec/ld\n";

fn tells_of_the_links_that_the_recipe_lacks(world: &World, origin: &str) {
    let recipe = format!("[[source]]\n{origin}\nsubdir = 'opt/kit'\n");
    // The deb is in the store before the recipe is built.
    world.recipe("kit", &recipe).forge("lock").success();
    world.forge("build kit").success().says("postinst").says(BOTH);
    world.recipe("kit", format!("{recipe}link = {{ 'bin/cc' = '../libexec/cc' }}\ninto = 'kit'"));
    world.forge("build kit").success().says("did not make 1 link:\n  /opt/kit/bin/ld ->");
    let ran = world.recipe("kit", format!("{recipe}include = 'libexec'")).forge("build kit").success();
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

#[test]
fn a_deb_from_a_url_or_a_path_tells_of_the_links_that_its_postinst_makes_with_ln() {
    let control = [Item::file("./control", "Package: kit\n"), Item::file("./postinst*", POSTINST)];
    let deb = deb_of(&control, &items(&["./opt/kit/libexec/cc", "./opt/kit/bin/shipped"]), Compression::Gzip);
    let server = Server::files([("kit.deb", deb.clone())]);
    tells_of_the_links_that_the_recipe_lacks(&World::new(), &format!("url = '{}'", server.url("kit.deb")));
    tells_of_the_links_that_the_recipe_lacks(World::new().write("recipes/kit.deb", deb), "path = 'kit.deb'");
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn so_does_a_deb_from_a_repository() {
    let deb = Deb::new("kit", "1").file("opt/kit/libexec/cc", "").file("opt/kit/bin/shipped", "");
    let repository = Repository::flat(&[deb.script("postinst", POSTINST)]);
    let server = Server::directory(repository.path());
    let origin = format!("apt = 'kit'\nrepository = {{ url = '{}', suite = './', trusted = true }}", server.url("/"));
    tells_of_the_links_that_the_recipe_lacks(&World::new(), &origin);
}

#[test]
#[ignore = "needs apt and Debian's real packages; run scripts/test"]
fn ordinary_debs_whose_postinst_has_ln_give_no_warning() {
    let names = ["fontconfig-config", "nginx-common", "openssl", "sgml-base", "zsh"];
    let debs = material("debs-with-ln", |directory| {
        bash(
            directory,
            &format!("for name in {}; do apt-get download $name; mv ${{name}}_*.deb $name.deb; done", names.join(" ")),
        );
    });
    let world = World::new();
    for name in names {
        bash(&debs, &format!("dpkg-deb --info {name}.deb postinst | grep 'ln -s'"));
        world.recipe(name, format!("source.path = {:?}", debs.join(format!("{name}.deb"))));
        let ran = world.forge(&format!("build {name}")).success();
        assert!(!ran.stderr.contains("postinst"), "{}", ran.stderr);
    }
}
