//! Whether this machine lets the user make a sandbox, for the tests that need one.

use std::io::Write;
use std::sync::LazyLock;

/// The first line of a quick test that needs user namespaces. Where they are refused, the test says
/// that it cannot run, and ends. In CI it fails.
#[macro_export]
macro_rules! needs_namespaces {
    () => {
        if !$crate::support::namespaces::work() {
            return;
        }
    };
}

/// util-linux is asked, not forge: a fault in forge's sandbox must fail its tests, not skip them.
static REFUSAL: LazyLock<Option<String>> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let overlay = "mkdir lower upper work merged; trap 'chmod -R u+rwx work' EXIT
                   mount -t overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work overlay merged";
    let probe = duct::cmd!("unshare", "-r", "--net", "--pid", "--fork", "--mount-proc", "sh", "-ec", overlay);
    let output = probe.dir(directory.path()).stdin_null().stderr_capture().unchecked().run().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).trim().to_owned())
});

pub fn work() -> bool {
    let Some(refusal) = &*REFUSAL else { return true };
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let message = format!("CANNOT RUN {test}: it needs user namespaces with overlays ({refusal})");
    assert!(std::env::var_os("CI").is_none(), "{message}\nNo test may be skipped where CI is set.");
    // Unlike eprintln!, this is shown for a test that passes.
    std::io::stderr().write_all(format!("\n{message}\n").as_bytes()).unwrap();
    false
}
