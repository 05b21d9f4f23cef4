//! Why a machine refuses a sandbox, and what its owner can do about it.

use std::io;
use std::path::Path;

pub(super) const MAKE_NAMESPACE: &str = "make a user namespace";
const ALLOW_IN_APPARMOR: &str = "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`";

pub(super) fn for_this_machine(action: &str, cause: &io::Error) -> String {
    let mounted = action.strip_prefix("mount ").filter(|_| cause.kind() == io::ErrorKind::PermissionDenied);
    match mounted.and_then(|path| crate::store::closed_to_root(Path::new(path))) {
        Some(closed) => format!(
            "in a sandbox, root cannot enter another user's private directory, as {} is; run forge as that user, \
             or set FORGE_STORE to a directory of root's own",
            closed.display()
        ),
        None if action == MAKE_NAMESPACE && cause.kind() == io::ErrorKind::InvalidInput => {
            "this kernel has no user namespaces, or forge is running under an emulator such as qemu-user".to_owned()
        }
        None => remedy(cause, Path::new("/")),
    }
}

/// `root` is where the machine's `/proc` and container markers are.
pub(super) fn remedy(cause: &io::Error, root: &Path) -> String {
    let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let setting = |name: &str| read(&format!("proc/sys/{name}")).trim().to_owned();
    let filtered = read("proc/self/status").lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let in_container = [".dockerenv", "run/.containerenv"].iter().any(|marker| root.join(marker).exists());
    let refused = cause.kind() == io::ErrorKind::PermissionDenied;
    let restricted = setting("kernel/apparmor_restrict_unprivileged_userns") == "1";

    if refused && (in_container || filtered) {
        let options = "this container forbids namespaces; start it with `--security-opt seccomp=unconfined \
             --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, and keep the store on a volume";
        // The limit is on programs that have no profile, so `apparmor=unconfined` does not lift it.
        let host = format!("; its host restricts them too, so also run {ALLOW_IN_APPARMOR} on the host");
        format!("{options}{}", if restricted { &host } else { "" })
    } else if refused && restricted {
        format!("AppArmor restricts user namespaces here, as on Ubuntu 24.04; allow them with {ALLOW_IN_APPARMOR}")
    } else if setting("kernel/unprivileged_userns_clone") == "0" {
        "user namespaces are switched off; allow them with `sudo sysctl kernel.unprivileged_userns_clone=1`".to_owned()
    } else if setting("user/max_user_namespaces") == "0" {
        "user namespaces are switched off; allow them with `sudo sysctl user.max_user_namespaces=15000`".to_owned()
    } else if cause.kind() == io::ErrorKind::InvalidInput {
        "overlays need Linux 5.12 or later, and a store on a local file system such as ext4 or XFS; FORGE_STORE moves it".to_owned()
    } else {
        "the sandbox needs Linux 5.12 or later, with user namespaces allowed; `forge doctor` checks this machine"
            .to_owned()
    }
}
