//! Starting this very program again, with none of its environment.

use std::ffi::{CStr, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// Leads to the running program even when its file has been replaced or deleted.
const EXE: &str = "/proc/self/exe";

struct Launch {
    program: PathBuf,
    /// forge's file, where `program` is the loader: some run `ld.so forge` to get a newer glibc.
    argument: Option<PathBuf>,
    /// Where forge's own libraries were found, which may have taken the user's `LD_LIBRARY_PATH`.
    library_path: OsString,
}

pub(super) fn command() -> io::Result<Command> {
    static LAUNCH: OnceLock<Launch> = OnceLock::new();
    let launch = match LAUNCH.get() {
        Some(launch) => launch,
        None => Launch::find().map(|found| LAUNCH.get_or_init(|| found))?,
    };
    let mut command = Command::new(&launch.program);
    command.arg0("forge").args(&launch.argument).env_clear().env("LD_LIBRARY_PATH", &launch.library_path);
    Ok(command)
}

impl Launch {
    fn find() -> io::Result<Self> {
        let maps = match fs_err::read("/proc/self/maps") {
            // A chroot with no /proc can still run jobs without a sandbox.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { program: started_as()?, argument: None, library_path: OsString::new() });
            }
            other => other?,
        };
        let (mut own, mut directories) = (None, Vec::new());
        for (addresses, file) in maps.split(|&byte| byte == b'\n').filter_map(mapped_code) {
            if addresses.contains(&(command as *const ()).addr()) {
                own = Some(file.to_owned());
            } else {
                directories.extend(file.parent().filter(|directory| !directories.contains(directory)));
            }
        }
        // The system's own come last, as they did for forge.
        let is_system = |directory: &&Path| {
            ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|top| directory.starts_with(top))
        };
        directories.sort_by_key(is_system);
        // SAFETY: this only reads a number. It is 0 if the kernel has loaded no interpreter.
        let is_under_loader = unsafe { libc::getauxval(libc::AT_BASE) } == 0 && !directories.is_empty();
        let library_path = std::env::join_paths(directories).unwrap_or_default();
        Ok(Self { program: EXE.into(), argument: own.filter(|_| is_under_loader), library_path })
    }
}

/// The addresses and the file in a line of `maps`, if the line is about a file's code.
fn mapped_code(line: &[u8]) -> Option<(std::ops::Range<usize>, &Path)> {
    let (head, file) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
    let (addresses, rights) = str::from_utf8(head).ok()?.split_once(' ')?;
    let (start, end) = addresses.split_once('-')?;
    let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    rights.starts_with("r-x").then(|| (addresses, Path::new(OsStr::from_bytes(file))))
}

/// The path that was given to the kernel.
fn started_as() -> io::Result<PathBuf> {
    // SAFETY: Linux gives every process this entry, a C string that lasts as long as the process.
    let path = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as *const libc::c_char) };
    std::path::absolute(OsStr::from_bytes(path.to_bytes()))
}
