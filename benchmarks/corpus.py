"""The real packages that are measured on, fetched by their registries' own clients and kept."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import Shell

# HIP, its LLVM and Boost's headers from Debian 12: 1 GB in 19,000 files once unpacked.
DEBS = """
    clang-15 clang-tools-15 hipcc libamd-comgr-dev libamd-comgr2 libamdhip64-5 libamdhip64-dev libboost1.81-dev
    libclang-common-15-dev libclang-cpp15 libclang1-15 libhiprtc-builtins5 libhsa-runtime-dev libhsa-runtime64-1
    libhsakmt1 libicu72 libllvm15 libstdc++-12-dev libz3-4 lld-15 llvm-15 llvm-15-dev llvm-15-linker-tools
    llvm-15-runtime rocm-device-libs rocminfo
"""

CONDA_CHANNEL = Path(__file__).resolve().parents[1] / "tests/support/conda-channel"
ORT_SOURCE = CONDA_CHANNEL.with_name("ort-source")
COMPILERS = ["gxx_linux-64=13", "sysroot_linux-64=2.17", "cuda-nvcc=12.9"]

STAND_INS = Path(__file__).resolve().parents[1] / "tests/stand-ins/images"

PARTS = {
    "debs": f"mkdir debs; cd debs; apt-get download -qq {' '.join(DEBS.split())}; for d in *%3a*; do mv $d ${{d/\\%3a/_}}; done",
    "sdk": 'for deb in debs/*.deb; do dpkg-deb -x "$deb" sdk; done',
    "image": "umoci init --layout image; umoci new --image image:v; umoci insert --rootless --image image:v sdk /",
    "wheel": "python3 -m pip download -q --no-deps --only-binary :all: --python-version 3.11 -d wheel openvino==2025.4.1",
    "uv": "python3 -m venv uv; uv/bin/pip install -q uv",
    "conan": "python3 -m venv conan; conan/bin/pip install -q conan",
    "conda": f"""
        export FORGE_TEST_MATERIAL=$PWD/conda
        '{CONDA_CHANNEL}' conda/channel '{" ".join(COMPILERS)}'; '{CONDA_CHANNEL}' conda/index --index
        micromamba create -q -y -p "$PWD/conda/pixi" --override-channels -c conda-forge pixi
    """,
    # The tests' stand-in for NVIDIA's image, with nearly all of cuDNN, and with the debs as more bulk.
    "ngc": f"""
        mkdir -p ngc/debian ngc/small; cd ngc; top=$PWD
        python3 -m pip download -q --no-deps --only-binary :all: nvidia-cudnn-cu13==9.12.0.46
        (cd debian; DISTRIBUTION=http://distribution.example/ bash '{STAND_INS}/debian.sh')
        (cd small; BELOW=$top/debian/layout bash '{STAND_INS}/ngc.sh')
        export PARTS='adv cnn engines_precompiled engines_runtime_compiled heuristic ops'
        BELOW=small/layout CUDNN=$(echo *.whl) DEBS=../debs bash '{STAND_INS}/ngc-layers.sh'
        rm -r debian small *.whl
    """,
    # Upstream's trees, from Debian 13's source packages.
    "sources": r"""
        mkdir -p sources/apt/lists/partial; cd sources/apt
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >list
        apt=(apt-get -qq -o Dir::Etc::sourcelist="$PWD/list" -o Dir::Etc::sourceparts=-
            -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD")
        "${apt[@]}" update
        for name in fmtlib spdlog; do
          "${apt[@]}" source --download-only $name
          mkdir ../$name; tar -xf ${name}_*.orig.tar.?z --strip-components=1 -C ../$name
        done
        cd ..; rm -r apt
    """,
    "ort": f"mkdir ort; cd ort; '{ORT_SOURCE}' .; tar -xf *.xz --strip-components=1; rm *.xz",
    # Debian 13's index, as a signed repository on the disk, and an apt that has read it.
    "index": r"""
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | sed -n 1p)
        suite=index/dists/trixie
        for file in InRelease main/binary-amd64/Packages.xz; do
          mkdir -p "$(dirname $suite/$file)"
          /usr/lib/apt/apt-helper -qq download-file "${mirror}dists/trixie/$file" "$PWD/$suite/$file"
        done
        mkdir -p index/apt/{none,lists/partial,archives/partial}; cd index/apt; touch status
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] copy:${PWD%/apt} trixie main" >sources.list
        cat >apt.conf <<END
            Dir::Etc::sourcelist "$PWD/sources.list"; Dir::Etc::sourceparts "$PWD/none"; Dir::Etc::parts "$PWD/none";
            Dir::State "$PWD"; Dir::State::status "$PWD/status"; Dir::Cache "$PWD";
            Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; APT::Install-Recommends "false";
            Acquire::Languages "none"; Acquire::By-Hash "no"; APT::Sandbox::User "$(id -un)";
            Acquire::IndexTargets::deb::Packages::Optional "true";
END
        APT_CONFIG=apt.conf apt-get -qq update
    """,
}


def stage(shell: Shell) -> None:
    for name, script in PARTS.items():
        if not (shell.directory / f"{name}.done").exists():
            print(f"staging {name}", flush=True)
            shell.run(f"rm -rf {name}\n({script}\n)\ntouch {name}.done")


@contextmanager
def registry(shell: Shell) -> Iterator[str]:
    """A real registry on loopback that holds the two images, and logs to `registry.log`. Gives its host and port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    host = f"127.0.0.1:{port}"
    storage = {"filesystem": {"rootdirectory": str(shell.directory / "registry")}}
    config = shell.directory / "registry.yml"
    config.write_text(json.dumps({"version": 0.1, "storage": storage, "http": {"addr": host}}))
    with (
        (shell.directory / "registry.log").open("a") as log,
        subprocess.Popen(["docker-registry", "serve", config], stdout=log, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            for _ in range(100):
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            copy = "skopeo --insecure-policy copy -q --dest-tls-verify=false"
            for layout, name in [("image:v", "sdk:v"), ("ngc/layout:ngc", "nvidia/tensorrt:25.03-py3")]:
                shell.run(f"{copy} oci:{layout} docker://{host}/{name}")
            yield host
        finally:
            server.terminate()
