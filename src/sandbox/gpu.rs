//! This machine's GPUs, as a sandbox needs them: the device files, and the half of the driver that
//! is libraries, which must match the kernel's half and so cannot come from a base.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::environment::Environment;

/// Under `/dev`: NVIDIA's, AMD's, any with a render node, Intel's NPU, and WSL's.
const DEVICES: [&str; 5] = ["nvidia", "kfd", "dri", "accel", "dxg"];
const DRIVER_LIBRARIES: [&str; 6] =
    ["libcuda.so", "libcudadebugger.so", "libnvidia-", "libnvcuvid.so", "libnvoptix.so", "libdxcore.so"];
const DRIVER_DIRECTORIES: [&str; 7] = [
    "usr/local/nvidia/lib64",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib64",
    "usr/lib",
    "usr/lib/wsl/lib",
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

#[derive(Debug, PartialEq, Eq)]
pub struct Gpu {
    pub devices: Vec<PathBuf>,
    pub libraries: Vec<PathBuf>,
    pub programs: Vec<PathBuf>,
    pub variables: BTreeMap<String, String>,
}

impl Gpu {
    /// `None` if the machine has no GPU. `root` is where its `/dev` and `/usr` are.
    pub fn find(env: &Environment, root: &Path) -> Option<Self> {
        let devices = starting_with(&root.join("dev"), &DEVICES);
        let users = env.get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
        let has_driver = |directory: &PathBuf| directory.join("libcuda.so.1").exists() && !directory.ends_with("stubs");
        let driver = users.chain(DRIVER_DIRECTORIES.map(|directory| root.join(directory))).find(has_driver);
        let system = env.path("SystemRoot").filter(|_| cfg!(windows)).map(|windows| windows.join("System32"));
        let has_windows_driver = system.is_some_and(|system| !starting_with(&system, &WINDOWS_DRIVERS).is_empty());
        (!devices.is_empty() || has_windows_driver).then(|| Self {
            devices,
            libraries: driver.map(|directory| starting_with(&directory, &DRIVER_LIBRARIES)).unwrap_or_default(),
            programs: env.which("nvidia-smi").into_iter().collect(),
            variables: VARIABLES
                .iter()
                .filter_map(|name| Some((name.to_string(), env.get(name)?.to_owned())))
                .collect(),
        })
    }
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

    #[test]
    fn the_driver_is_taken_without_the_system_s_other_libraries_or_a_stub() {
        let root = tempfile::tempdir().unwrap();
        let env = Environment::from_iter([("LD_LIBRARY_PATH", root.path().join("stubs"))]);
        let script = "mkdir -p dev stubs usr/lib64; touch dev/null stubs/libcuda.so.1 usr/lib64/{libcuda.so.1,libnvidia-ml.so.1,libc.so.6,libcudart.so.12}";
        crate::support::material::bash(root.path(), script);
        assert_eq!(Gpu::find(&env, root.path()), None);

        fs_err::write(root.path().join("dev/nvidiactl"), "").unwrap();
        let gpu = Gpu::find(&env, root.path()).unwrap();
        assert_eq!(gpu.devices, [root.path().join("dev/nvidiactl")]);
        assert_eq!(
            gpu.libraries,
            ["usr/lib64/libcuda.so.1", "usr/lib64/libnvidia-ml.so.1"].map(|path| root.path().join(path))
        );
    }
}
