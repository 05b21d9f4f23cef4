//! A real Slurm cluster of one node, from Debian's packages. It has namespaces of its own, so its
//! jobs have no network, and nothing of it outlives the test.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::material::bash;

/// With only 127.0.0.1, Slurm resolves no name. The daemons end when the shell's input does.
const START: &str = r#"
hostname localhost
ip link set lo up
ip addr add 127.0.0.2/8 dev lo
mkdir state spool bin
(umask 077; head -c 128 /dev/urandom >key)
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=cpu Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
END
export SLURM_CONF=$PWD/slurm.conf
munged --foreground --force --key-file key --socket "$PWD/munge.socket" --pid-file munge.pid --seed-file seed &
until [[ -S munge.socket ]]; do sleep 0.05; done
slurmctld -D &
slurmd -D -N localhost &
until [[ $(sinfo -h -p cpu -o %T) == idle ]]; do sleep 0.2; done
touch ready
cat
"#;

pub struct Slurm {
    process: duct::Handle,
    directory: tempfile::TempDir,
    _lifeline: std::io::PipeWriter,
}

impl Slurm {
    pub fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().to_owned();
        assert_eq!(fs_err::metadata(&root).unwrap().uid(), 0, "CANNOT RUN: Slurm's daemons need root");
        let (input, _lifeline) = std::io::pipe().unwrap();
        let flags = ["--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"];
        let command =
            duct::cmd("unshare", [&flags[..], &["bash", "-euc", START]].concat()).dir(&root).stdin_file(input);
        let command = command.full_env([("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")]).stderr_to_stdout();
        let process = command.stdout_path(root.join("log")).unchecked().start().unwrap();
        let (slurm, started) = (Self { process, directory, _lifeline }, Instant::now());
        while !root.join("ready").exists() {
            let is_starting = slurm.process.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 180;
            assert!(is_starting, "Slurm did not start:\n{}", fs_err::read_to_string(root.join("log")).unwrap());
            std::thread::sleep(Duration::from_millis(100));
        }
        let enter = format!("nsenter --target {} --net --uts", slurm.process.pids()[0]);
        for name in ["srun", "squeue", "scancel"] {
            let script =
                format!("#!/bin/sh\nSLURM_CONF={}/slurm.conf exec {enter} /usr/bin/{name} \"$@\"", root.display());
            // Written by another process: a thread's child could hold it open, and make it "busy".
            bash(&slurm.programs(), &format!("cat >{name} <<'END'\n{script}\nEND"));
            fs_err::set_permissions(slurm.programs().join(name), PermissionsExt::from_mode(0o755)).unwrap();
        }
        slurm
    }

    /// A directory with Slurm's commands as its login node has them.
    pub fn programs(&self) -> PathBuf {
        self.directory.path().join("bin")
    }

    /// Runs one of those commands, and gives what it printed.
    pub fn run(&self, command: &str) -> String {
        bash(&self.programs(), &format!("./{command}"))
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
