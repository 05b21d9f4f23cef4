//! Random layers, cut in each of the three ways.

use super::*;
use crate::oracle::dice::Dice;

const SEEDS: u64 = 12;
const DIRECTORIES: [&str; 7] = ["sdk", "sdk/lib", "sdk/lib/deep", "sdk/share", "usr", "usr/lib", "var"];
/// Each may come to be a link to one of the directories, which a layer then writes through.
const DOORS: [&str; 2] = ["sdk/door", "door"];
const NAMES: [&str; 5] = ["a.so", "b.so", "c.h", "d.pc", "e.cmake"];
const CUTS: [&str; 5] = [
    "subdir = 'sdk'",
    "subdir = 'sdk', include = ['lib', 'kept'], into = 'opt'",
    "include = ['sdk/kept', '**/*.so']",
    "subdir = 'sdk', exclude = 'dropped', move = { kept = 'bin/' }, substitute = { file = 'kept', from = 'k', to = 'K' }",
    "exclude = ['{var,usr}', 'sdk/dropped']",
];

/// `files` has those that the layers so far are sure to have, to make hard links to.
fn random_layer(dice: &mut Dice, files: &mut Vec<String>) -> Vec<u8> {
    let place = |dice: &mut Dice| format!("{}/{}", dice.pick(&DIRECTORIES), dice.pick(&NAMES));
    let mut members = Vec::new();
    for _ in 0..dice.below(3) {
        let (directory, name) = (dice.pick(&DIRECTORIES[1..]), dice.pick(&[NAMES[0], NAMES[2], "deep", ".wh..opq"]));
        members.push(Item::file(&format!("{directory}/.wh.{name}"), ""));
        files.retain(|file| !file.starts_with(directory));
    }
    for _ in 0..2 + dice.below(7) {
        let (path, mode) = (place(dice), dice.pick(&["", "", "*"]));
        let target = Some(dice.below(files.len().max(1))).and_then(|index| files.get(index).cloned());
        members.push(match (dice.below(10), target) {
            (0, _) => Item::parse(&format!("{path} -> /{}", place(dice))),
            (1, _) => Item::parse(&format!("{} -> /{}", dice.pick(&DOORS), dice.pick(&DIRECTORIES[1..]))),
            (2, _) => Item::parse(&format!("{path} -> ../{}", dice.pick(&NAMES))),
            (3, Some(target)) => Item::parse(&format!("{path} => {target}")),
            (4, _) => {
                Item::file(&format!("{path}{mode}"), format!("prefix=/sdk\nset(X \"/sdk/lib/{}\")\n", dice.below(3)))
            }
            (5, _) => Item::file(&format!("{}/through{mode}", dice.pick(&DOORS)), dice.below(9).to_string()),
            // Few sizes and few contents, so that files are often alike.
            _ => {
                files.push(path.clone());
                Item::file(
                    &format!("{path}{mode}"),
                    noise(&dice.below(6).to_string(), dice.pick(&[0, 9, 9, 9, 600_000])),
                )
            }
        });
    }
    tar_of(&members)
}

#[test]
fn a_partial_pull_equals_a_whole_one() {
    let mut spared = 0;
    for seed in 0..SEEDS {
        let (mut dice, mut files) = (Dice::new(seed), Vec::new());
        let mut layers = Vec::from_iter((0..3 + dice.below(6)).map(|_| random_layer(&mut dice, &mut files)));
        layers.push(layer(&["sdk/kept = k", "sdk/dropped = d", "sdk/lib/z.so = z", "var/"], &[]));
        let vendor = Vendor::of(layers);
        let alone = with_public_cache(vendor.project());
        for name in ["sdk", "dnn"] {
            let origin =
                if dice.percent(70) { "recipe = 'image'".to_owned() } else { format!("image = '{}'", vendor.image()) };
            alone.recipe(name, format!("source = {{ {origin}, {} }}", dice.pick(&CUTS)));
        }
        let trees = |ran: Ran| [0, 1].map(|index| ran.json()[index]["tree"].as_str().unwrap().to_owned());
        let whole = alone.second_machine("whole");
        whole.build("image");
        let expected = trees(whole.forge("build sdk dnn --json").success());

        let ran = alone.forge("build sdk dnn --json --push").success().says("Listed the files of dnn, sdk");
        assert_eq!(trees(ran), expected, "seed {seed}");
        let cold = alone.second_machine("cold");
        let (ran, read) = vendor.read_by(&cold, "build sdk dnn --json --locked");
        assert!(
            !ran.stderr.contains("did not serve") && read.is_sorted_by(|a, b| a < b),
            "seed {seed}: {}",
            ran.stderr
        );
        assert_eq!(trees(ran), expected, "seed {seed}");
        spared += vendor.layers.len() - read.len();
    }
    assert!(spared > SEEDS as usize, "only {spared} layers were spared");
}
