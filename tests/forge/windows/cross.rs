//! Windows prefixes and bundles, made on Linux.

use crate::support::wine::{Wine, windows_path};

#[test]
#[ignore = "needs Wine and MinGW; run scripts/test"]
fn wine_runs_a_program_in_the_directory_and_environment_that_it_is_given() {
    let (wine, directory) = (Wine::start(), tempfile::tempdir().unwrap());
    assert_eq!(wine.run(directory.path(), "cmd", &["/c", "cd"]), windows_path(directory.path()) + "\n");
    let output = wine.command("cmd").args(["/c", "echo %GREETING%& ver"]).env("GREETING", "hello").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.starts_with("hello\r\n") && printed.contains("Windows 10."), "{printed}");
}
