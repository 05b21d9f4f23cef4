//! This machine's GPUs, as a sandbox needs them: the device files, and the half of the driver that
//! is libraries, which must match the kernel's half and so cannot come from a base.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::environment::Environment;
use crate::report::{Reporter, message};

/// What a job is given under `/dev`: NVIDIA's, AMD's, any with a render node, Intel's NPU, and WSL's.
const DEVICES: [&str; 5] = ["nvidia", "kfd", "dri", "accel", "dxg"];
/// The devices that stand for a card which can compute, but for their numbers. A virtual machine's display
/// has only `dri/cardN`, and a driver with no card still has `nvidiactl` or `kfd`.
const CARDS: [&str; 5] = [NVIDIA_CARD, "dev/dri/renderD", "dev/accel/accel", "dev/accel", "dev/dxg"];
const NVIDIA_CARD: &str = "dev/nvidia";
/// WSL's libraries only load the real driver, by its path in Windows' driver store.
const WSL_LIBRARIES: &str = "usr/lib/wsl/lib";
const WSL_DRIVER_STORE: &str = "usr/lib/wsl/drivers";
const DRIVER_LIBRARIES: [&str; 6] =
    ["libcuda.so", "libcudadebugger.so", "libnvidia-", "libnvcuvid.so", "libnvoptix.so", "libdxcore.so"];
const DRIVER_DIRECTORIES: [&str; 6] = [
    "usr/local/nvidia/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib64",
    "usr/lib",
    "run/opengl-driver/lib",
];
/// In Windows' System32: what NVIDIA's, AMD's and Intel's drivers install.
const WINDOWS_DRIVERS: [&str; 3] = ["nvcuda.dll", "amdhip64", "ze_loader.dll"];
/// How users choose among cards.
const VARIABLES: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    pub devices: Vec<PathBuf>,
    pub libraries: Vec<PathBuf>,
    /// What the libraries open at its own path.
    pub driver_store: Option<PathBuf>,
    pub programs: Vec<PathBuf>,
    pub variables: BTreeMap<String, String>,
}

impl Gpu {
    /// `None` if the machine has no GPU. `root` is where its `/dev`, `/proc` and `/usr` are.
    pub fn find(env: &Environment, root: &Path, reporter: &dyn Reporter) -> Option<Self> {
        make_nvidia_devices(env, root, reporter);
        let system = env.path("SystemRoot").filter(|_| cfg!(windows)).map(|windows| windows.join("System32"));
        let has_windows_driver = system.is_some_and(|system| !starting_with(&system, &WINDOWS_DRIVERS).is_empty());
        (CARDS.iter().any(|card| has_device(root, card)) || has_windows_driver).then(|| Self {
            devices: starting_with(&root.join("dev"), &DEVICES),
            libraries: driver_libraries(env, root),
            driver_store: Some(root.join(WSL_DRIVER_STORE)).filter(|store| store.is_dir()),
            programs: env.which("nvidia-smi").into_iter().collect(),
            variables: VARIABLES
                .iter()
                .filter_map(|name| Some((name.to_string(), env.get(name)?.to_owned())))
                .collect(),
        })
    }
}

fn driver_libraries(env: &Environment, root: &Path) -> Vec<PathBuf> {
    // Every vendor's card needs these on WSL, and a driver that a package has put beside them cannot work.
    let of_wsl = starting_with(&root.join(WSL_LIBRARIES), &["lib"]);
    if !of_wsl.is_empty() {
        return of_wsl;
    }
    let users = env.get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
    let has_driver = |directory: &PathBuf| directory.join("libcuda.so.1").exists() && !directory.ends_with("stubs");
    let driver = users.chain(DRIVER_DIRECTORIES.map(|directory| root.join(directory))).find(has_driver);
    driver.map(|directory| starting_with(&directory, &DRIVER_LIBRARIES)).unwrap_or_default()
}

/// After a boot, the first program to use NVIDIA's driver makes its devices, through a setuid helper.
/// In a sandbox it cannot, so forge is that program.
fn make_nvidia_devices(env: &Environment, root: &Path, reporter: &dyn Reporter) {
    let run = |name: &str, arguments: &[&str]| {
        let command = duct::cmd(env.which(name)?, arguments).full_env(env.iter());
        command.stdin_null().stdout_null().stderr_null().run().ok()
    };
    if !has_device(root, NVIDIA_CARD) && root.join("proc/driver/nvidia/gpus").is_dir() {
        run("nvidia-smi", &["-L"]);
    }
    let lacks_memory_device = || has_device(root, NVIDIA_CARD) && !root.join("dev/nvidia-uvm").exists();
    if lacks_memory_device() {
        run("nvidia-modprobe", &["-u", "-c=0"]);
    }
    if lacks_memory_device() {
        reporter.warn(
            &message!("there is no /dev/nvidia-uvm, which CUDA needs and cannot make in a sandbox")
                .hint("run `sudo nvidia-modprobe -u -c=0` after each boot, or give the container that device"),
        );
    }
}

/// Whether there is a device at `path`, with any number after it.
fn has_device(root: &Path, path: &str) -> bool {
    let (directory, name) = path.rsplit_once('/').unwrap_or_default();
    starting_with(&root.join(directory), &[name]).iter().any(|found| {
        let whole = found.file_name().unwrap_or_default().to_string_lossy();
        whole.trim_end_matches(|c: char| c.is_ascii_digit()) == name && !found.is_dir()
    })
}

fn starting_with(directory: &Path, starts: &[&str]) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let named =
        entries.filter(|entry| starts.iter().any(|start| entry.file_name().to_string_lossy().starts_with(start)));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).filter(|path| path.exists()).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Silent;

    /// The libraries of a machine that has these files, if it has a GPU.
    fn libraries(files: &str) -> Option<Vec<PathBuf>> {
        let root = tempfile::tempdir().unwrap();
        let make = format!(r#"for file in {files}; do mkdir -p "${{file%/*}}"; touch "$file"; done"#);
        crate::support::material::bash(root.path(), &make);
        let env = Environment::from_iter([("LD_LIBRARY_PATH", root.path().join("stubs"))]);
        let found = Gpu::find(&env, root.path(), &Silent)?.libraries;
        Some(found.iter().map(|path| path.strip_prefix(root.path()).unwrap().to_owned()).collect())
    }

    #[test]
    fn only_a_card_that_can_compute_is_a_gpu() {
        for devices in ["null", "dri/card1", "{nvidiactl,nvidia-uvm,nvidia-caps/nvidia-cap1}", "kfd", "accel/"] {
            assert_eq!(libraries(&format!("dev/{devices}")), None, "{devices}");
        }
        for devices in ["nvidia10", "{kfd,dri/renderD128}", "dri/{card0,renderD129}", "accel/accel0", "accel0", "dxg"] {
            assert!(libraries(&format!("dev/{devices}")).is_some(), "{devices}");
        }
    }

    #[test]
    fn a_card_that_nothing_has_used_since_the_boot_is_given_its_device() {
        let root = tempfile::tempdir().unwrap();
        let make = r#"mkdir -p dev proc/driver/nvidia/gpus/0000:01:00.0
            printf '#!/bin/sh\n: >"%s/dev/nvidia0"' "$PWD" >nvidia-smi; chmod +x nvidia-smi"#;
        crate::support::material::bash(root.path(), make);
        let gpu = Gpu::find(&Environment::from_iter([("PATH", root.path())]), root.path(), &Silent);
        assert_eq!(gpu.unwrap().devices, [root.path().join("dev/nvidia0")]);
    }

    #[test]
    fn the_driver_is_taken_without_the_system_s_other_libraries_or_a_stub() {
        let files =
            "dev/nvidia0 stubs/libcuda.so.1 usr/lib64/{libcuda.so.1,libnvidia-ml.so.1,libc.so.6,libcudart.so.12}";
        assert_eq!(libraries(files).unwrap(), ["usr/lib64/libcuda.so.1", "usr/lib64/libnvidia-ml.so.1"].map(Path::new));
    }

    #[test]
    fn on_wsl_its_own_libraries_beat_a_package_s_driver() {
        let found = libraries("dev/dxg usr/lib64/libcuda.so.1 usr/lib/wsl/lib/{libd3d12.so,libdxcore.so,nvidia-smi}");
        assert_eq!(found.unwrap(), ["usr/lib/wsl/lib/libd3d12.so", "usr/lib/wsl/lib/libdxcore.so"].map(Path::new));
    }
}
