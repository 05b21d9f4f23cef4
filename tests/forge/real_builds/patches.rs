//! Patches as people save them. `src/source/reshape/patch/tests.rs` compares forge with `patch` itself.

use crate::world::World;

#[test]
fn a_patch_saved_with_crlf_and_one_for_a_crlf_file_both_keep_the_file_s_line_endings() {
    let (head, hunk) = ("--- old/list\n+++ new/list\n", "@@ -1,2 +1,2 @@\n one\n-too\n+two\n");
    let crlf = |text: &str| text.replace('\n', "\r\n");
    let cases = [("\n", crlf(head) + &crlf(hunk)), ("\r\n", head.to_owned() + &crlf(hunk))];
    for (ending, patch) in cases {
        let world = World::new();
        world.write("files/list", ["zero", "one", "too", ""].join(ending)).write("recipes/spelling.patch", patch);
        world.recipe("list", "source = { path = '../files', patches = 'spelling.patch' }");
        assert_eq!(world.read(world.build("list").join("list")), ["zero", "one", "two", ""].join(ending));
    }
}
