//! Wine, to run Windows programs. Each [`Wine`] is a machine of its own, which stops when dropped.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::material::{bash, material};

/// Wine 8 lacks this library, from which Rust's standard library takes random bytes.
const BCRYPTPRIMITIVES: &str = "
unsigned char SystemFunction036(void *buffer, unsigned long size);
__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long size) { return SystemFunction036(buffer, size); }";

pub struct Wine {
    /// Holds the Wine prefix, the home directory and the server's socket.
    directory: tempfile::TempDir,
}

impl Wine {
    /// Windows 10, 64-bit only, with a registry and a `C:` of its own. `Z:` is this machine's `/`.
    pub fn start() -> Self {
        // Linux starts the heap anywhere in the gigabyte above Wine's loader, and so now and then on the page
        // that Windows fixes at 0x7ffe0000. The preloader reserves that page first; Debian packages it apart.
        let [loader, preloader] = ["wine64", "wine64-preloader"].map(|name| Path::new("/usr/lib/wine").join(name));
        assert!(
            preloader.exists() || !loader.exists(),
            "install wine64-preloader: without it, one Windows program in several thousand fails to start"
        );
        let installed = material("wine-1", |directory| {
            let wine = Self::empty();
            wine.serve();
            wine.finish(wine.command("winecfg").args(["-v", "win10"]));
            wine.stop();
            fs_err::write(directory.join("shim.c"), BCRYPTPRIMITIVES).unwrap();
            let keep = format!(
                "cp -a '{}'/{{drive_c,*.reg}} .; find drive_c -type l -delete
                 x86_64-w64-mingw32-gcc -shared -s shim.c -o drive_c/windows/system32/bcryptprimitives.dll",
                wine.prefix().display()
            );
            bash(directory, &keep);
        });
        let wine = Self::empty();
        // Windows' own 700 MB are links. The time stamp keeps Wine from installing them again.
        let copy = format!(
            "cp -rs '{0}/drive_c' .; cp '{0}'/*.reg .; echo disable >.update-timestamp
             mkdir dosdevices; ln -s ../drive_c dosdevices/c:; ln -s / dosdevices/z:",
            installed.display()
        );
        bash(&wine.prefix(), &copy);
        wine.serve();
        wine
    }

    /// A Windows program, by its path here or by a name such as `cmd`. Give it a `current_dir`, and
    /// `env`s: it has none of the test's. `WINEPATH` adds to its `PATH`, in [`windows_path`]s.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.own("wine");
        command.arg(program);
        command
    }

    /// Runs a program in `directory`, and gives what it prints, with LF endings. It must succeed.
    #[track_caller]
    pub fn run(&self, directory: &Path, program: impl AsRef<OsStr>, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).current_dir(directory).output().unwrap();
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "{}\n{stdout}{stderr}", output.status);
        stdout.replace("\r\n", "\n")
    }

    /// Where `C:\` is on this machine.
    pub fn drive_c(&self) -> PathBuf {
        self.prefix().join("drive_c")
    }

    fn empty() -> Self {
        let wine = Self { directory: tempfile::tempdir().unwrap() };
        fs_err::create_dir(wine.prefix()).unwrap();
        wine
    }

    fn prefix(&self) -> PathBuf {
        self.directory.path().join("prefix")
    }

    /// Windows' services start here, or they would hold the first program's pipes open. Should the
    /// test be killed, the server ends by itself after five idle minutes.
    fn serve(&self) {
        self.finish(self.own("wineserver").arg("-p300"));
        self.finish(&mut self.command("wineboot"));
    }

    /// Ends this prefix's server and programs, and no others.
    fn stop(&self) {
        for flag in ["-k", "-w"] {
            self.own("wineserver").arg(flag).status().ok();
        }
    }

    fn finish(&self, command: &mut Command) {
        let log = self.directory.path().join("log");
        let file = std::fs::File::options().create(true).append(true).open(&log).unwrap();
        let status = command.stdout(file.try_clone().unwrap()).stderr(file).status().unwrap();
        assert!(status.success(), "{command:?}: {status}\n{}", fs_err::read_to_string(log).unwrap());
    }

    fn own(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().stdin(Stdio::null()).env("WINEPREFIX", self.prefix());
        command.envs(["HOME", "TMPDIR"].map(|name| (name, self.directory.path())));
        command.envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C.UTF-8")]);
        // Wine is quiet, unless it cannot lay out a program's memory.
        command.env("WINEDEBUG", "-all,err+virtual");
        // Without .NET and the browser, Wine does not offer to download Mono and Gecko.
        command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=");
        command
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        self.stop();
    }
}

/// An absolute path of this machine, as a Windows program names it.
pub fn windows_path(path: impl AsRef<Path>) -> String {
    format!("Z:{}", path.as_ref().display()).replace('/', r"\")
}
