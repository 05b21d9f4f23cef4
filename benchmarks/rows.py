"""What is measured. Each row runs in an empty directory, with the corpus at `$C`."""

from pathlib import Path

from measure import Row, Side

FRESH = "rm -rf store .forge"
# Nix makes its directories read-only.
NO_NIX = "chmod -R u+w nix 2>/dev/null || true; rm -rf nix"
NIX = '--store "$PWD/nix"'
UNPACKED = "echo $(du -s -BMB o | cut -f1) unpacked"
HAS_SDK = "test -f {}/usr/include/boost/version.hpp"

BUSYBOX = "mkdir bin; cp /bin/busybox bin"
GRAPH = """{ n }: let
  busybox = "${./bin}/busybox";
  node = i: derivation {
    name = "r${toString i}"; system = builtins.currentSystem; builder = busybox;
    args = [ "sh" "-c" "echo $name >$out" ];
    needs = map (builtins.elemAt nodes) (builtins.filter (j: j < n) [ (2 * i + 1) (2 * i + 2) ]);
  };
  nodes = builtins.genList node n;
in builtins.head nodes
"""
CONANFILE = """import os, shutil
from conan import ConanFile
class Sdk(ConanFile):
    name, version = "sdk", "1.0"
    def package(self):
        shutil.copytree(os.environ["C"] + "/sdk", self.package_folder, symlinks=True, dirs_exist_ok=True)
"""


def small_recipes(count: int) -> dict[str, str]:
    """A binary tree of recipes that each write one file, and the same for Nix."""

    def recipe(i: int) -> str:
        needs = [f"r{j}" for j in (2 * i + 1, 2 * i + 2) if j < count]
        return f"needs = {needs}\nbuild.script = 'echo r{i} >$PREFIX/r{i}'\n"

    return {f"recipes/r{i}.toml": recipe(i) for i in range(count)} | {"graph.nix": GRAPH}


def nix_build(count: int) -> str:
    return f"nix-build {NIX} --no-out-link -Q -j$(nproc) graph.nix --arg n {count}"


def imports(corpus: Path, registry: str) -> list[Row]:
    unpack = 'ls -S "$C"/debs/*.deb | xargs -P$(nproc) -I{} dpkg-deb -x {} o'
    wheel = next(corpus.glob("wheel/*.whl"))
    # Pinning a URL downloads it, checks it and stores its files, and does nothing else.
    pin = Side("forge", "forge lock", f"{FRESH} lockfile.toml", "forge -q build sdk --offline")
    whole = Side("forge, on to a prefix", "forge build sdk", f"{FRESH} lockfile.toml")
    by_nix = Side("dpkg-deb, nix-store --add", f"{unpack}; nix-store {NIX} --add o", f"rm -rf o; {NO_NIX}", target=2)
    return [
        Row(
            "Import xz debs",
            "",
            [
                pin,
                by_nix,
                Side("dpkg-deb", unpack, "rm -rf o", HAS_SDK.format("o"), target=1.2),
            ],
            files=sdk_recipe(corpus),
            remark=UNPACKED,
        ),
        Row("xz debs to a prefix", "", [whole, by_nix], files=sdk_recipe(corpus)),
        Row(
            "Import an image",
            "",
            [
                Side("forge", "forge build image >root", FRESH, HAS_SDK.format("$(cat root)")),
                Side(
                    "skopeo, umoci",
                    f"skopeo --insecure-policy copy --src-tls-verify=false docker://{registry}/sdk:v oci:layout:v\n"
                    "umoci unpack --rootless --image layout:v o",
                    "rm -rf layout o",
                    HAS_SDK.format("o/rootfs"),
                    target=4,
                ),
            ],
            files={"recipes/image.toml": f"base.image = '{registry}/sdk:v'"},
        ),
        Row(
            "Import a wheel",
            "",
            [
                pin,
                Side(
                    "uv",
                    f'"$C/uv/bin/uv" pip install -p "$C/uv/bin/python" --cache-dir uv --no-deps --offline --target o {wheel}',
                    "rm -rf uv o",
                    "test -d o/openvino",
                    target=1,
                ),
                whole,
            ],
            repeats=3,
            remark=UNPACKED,
            files={"recipes/sdk.toml": f"source.url = '{wheel.as_uri()}'"},
        ),
    ]


def sdk_recipe(corpus: Path) -> dict[str, str]:
    debs = sorted(corpus.glob("debs/*.deb"), key=lambda deb: -deb.stat().st_size)
    return {"recipes/sdk.toml": "".join(f"[[source]]\nurl = '{deb.as_uri()}'\n" for deb in debs)}


def stored(corpus: Path) -> list[Row]:
    files = sdk_recipe(corpus)
    in_nix = f'nix-store {NIX} --add "$C/sdk" >path'
    save = 'tar -C "$C/sdk" -cf - . | zstd -q -T0 --long=30 -o sdk.tar.zst'
    copy = f'nix copy {NIX} --to "file://$PWD/nix-cache?compression=zstd" "$(cat path)"'
    threaded = copy.replace("nix-cache?", "nix-threaded?parallel-compression=true&")
    push = "FORGE_CACHE=cache forge push sdk"
    conan = 'CONAN_HOME="$PWD/conan" "$C/conan/bin/conan"'
    in_conan = f"{conan} profile detect; {conan} export-pkg . --no-remote; {conan} cache save '*:*' --file conan.tgz"
    return [
        Row(
            "Compose a prefix",
            "forge build sdk",
            [
                Side("forge", "forge build sdk", "rm -rf .forge", HAS_SDK.format(".forge/sdk")),
                Side("cp -al", 'cp -al "$C/sdk" o', "rm -rf o", target=1.5),
            ],
            repeats=3,
            files=files,
        ),
        Row(
            "Cold runner to prefix",
            f"forge build sdk; {push}; {save}; {in_nix}; {copy}; {in_conan}",
            [
                Side("forge", "FORGE_CACHE=cache forge build sdk", FRESH, "grep -q '1 from a cache' log"),
                Side("zstd, tar", "zstd -dc --long=30 sdk.tar.zst | tar -xC o", "rm -rf o; mkdir o", target=1.5),
                Side(
                    "nix copy",
                    'nix copy --no-check-sigs --from "file://$PWD/nix-cache" --to "$PWD/nix" "$(cat path)"',
                    NO_NIX,
                    target=2.5,
                ),
                Side(
                    "conan cache restore",
                    f"{conan} cache restore conan.tgz",
                    "rm -rf conan/p",
                    HAS_SDK.format("conan/p/*/p"),
                    target=3,
                ),
                Side(
                    "floor: as many zeros, to one file",
                    "dd if=/dev/zero of=zeros bs=8M count=119 oflag=direct",
                    "rm -f zeros",
                ),
            ],
            files=files | {"conanfile.py": CONANFILE},
        ),
        Row(
            "Push",
            f"forge build sdk; {in_nix}",
            [
                Side("forge", push, "rm -rf cache", "ls cache/record-*"),
                Side("tar, zstd", save, "rm -f sdk.tar.zst", target=1.3),
                Side("nix copy", copy, "rm -rf nix-cache home/.cache/nix", target=2),
                Side("nix copy, parallel-compression", threaded, "rm -rf nix-threaded home/.cache/nix"),
            ],
            files=files,
            remark="du -s --apparent-size -BMB cache sdk.tar.zst nix-cache | awk '{ printf \"%s %s; \", $2, $1 }'",
        ),
        Row(
            "Verify",
            f"forge build sdk; {in_nix}",
            [
                Side("forge", "forge verify"),
                Side("nix-store --verify", f"nix-store {NIX} --verify --check-contents", target=3),
                Side(
                    "floor: b3sum",
                    "find store/files -type f | xargs -P$(nproc) -n1000 b3sum --num-threads 1 >/dev/null",
                ),
            ],
            writes=False,
            repeats=3,
            files=files,
        ),
    ]


def graphs() -> list[Row]:
    def nothing_to_do(count: int) -> Row:
        sides = [
            Side("forge", "forge build r0", check=f"grep -q 'Finished {count} up to date' log"),
            Side("nix-build", nix_build(count), target=3 if count == 1 else 1),
        ]
        if count > 1:
            # A result has two records, and forge reads one.
            read = "cat recipes/* store/trees/* store/records/[0-7]* >/dev/null"
            sides.append(Side("floor: cat, find", f"{read} & find store/files .forge -size 0; wait"))
        setup = f"{BUSYBOX}; forge build r0; {nix_build(count)}"
        return Row(f"Nothing to do, {count}", setup, sides, writes=False, repeats=5, files=small_recipes(count))

    builds = [
        Side("forge", "forge build r0", FRESH, "grep -q 'Finished 100 built' log; ! grep -q 'without a sandbox' log"),
        Side("nix-build", nix_build(100), NO_NIX, target=1.5),
        Side(
            "floor: unshare, bash",
            "seq 100 | xargs -P$(nproc) -I{} unshare -Urmnpiuf --mount-proc bash -c 'echo {} >o/{}'",
            "rm -rf o; mkdir o",
        ),
    ]
    trivial = Row("100 trivial builds", BUSYBOX, builds, repeats=3, files=small_recipes(100))
    return [nothing_to_do(1), nothing_to_do(1000), trivial]


def resolving(corpus: Path) -> Row:
    key = "/usr/share/keyrings/debian-archive-keyring.gpg"
    repository = f"{{ url = '{(corpus / 'index').as_uri()}', suite = 'trixie', key = '{key}' }}"
    return Row(
        "Resolve hipcc",
        "forge lock",
        [
            Side("forge", "forge lock", "rm lockfile.toml", "grep -q libamdhip64-dev lockfile.toml"),
            Side("apt-get -s", 'APT_CONFIG="$C/index/apt/apt.conf" apt-get -s install hipcc', target=1),
            Side("forge, index not yet parsed", "forge lock", "rm -r lockfile.toml store/memos/*"),
        ],
        writes=False,
        files={"recipes/hipcc.toml": f"source = {{ apt = 'hipcc', repository = {repository} }}"},
    )


def growth() -> list[Row]:
    """forge against itself, with ten times the work. The larger may take twelve times as long."""

    def pair(name: str, setup: str, command: str, files: dict[str, str]) -> Row:
        def side(size: str, target: float) -> Side:
            return Side(f"forge, {size}", f"cd {size}; {command}", f"{FRESH} {size}/.forge", target=target)

        return Row(name, setup, [side("large", 0), side("small", 1 / 12)], files=files)

    source = {f"{size}/recipes/sdk.toml": "source.path = '../sdk.tar'" for size in ("small", "large")}
    many = "mkdir f; for d in $(seq $n); do mkdir f/$d; seq ${d}000 ${d}999 | split -l1 -a3 - f/$d/; done"
    big = "mkdir f; head -c ${n}00M /dev/urandom >f/big"
    both = "for size in small:{} large:{}; do n=${{size#*:}}; {}; tar -cf ${{size%:*}}/sdk.tar f; rm -r f; done"
    recipes = {
        f"{size}/{name}": text
        for size, count in (("small", 100), ("large", 1000))
        for name, text in small_recipes(count).items()
    }
    return [
        pair("Growth: 100,000 and 10,000 files", both.format(10, 100, many), "forge build sdk", source),
        pair("Growth: one file of 5 GB and of 0.5 GB", both.format(5, 50, big), "forge build sdk", source),
        pair("Growth: 1,000 and 100 builds", "", "forge build r0", recipes),
    ]


def large_file() -> Row:
    """One file of 5 GB, mostly zeros, for the memory that the other commands take."""
    setup = "head -c 100M /dev/urandom >big; truncate -s 5000M big; forge lock"
    cached = "FORGE_CACHE=cache forge"
    sides = [
        Side("forge verify", "forge verify", "forge build sdk"),
        Side("forge push", f"{cached} push sdk", "rm -rf cache"),
        Side("forge build, from a cache", f"{cached} build sdk", FRESH, "grep -q 'from a cache' log"),
    ]
    recipe = "echo \"source = { url = 'file://$PWD/big', unpack = false }\" >recipes/sdk.toml"
    return Row("One file of 5 GB", f"mkdir recipes; {recipe}; {setup}", sides, compares=False)


def beside_gc() -> Row:
    """Twenty builds with nothing to do, while `gc` removes 200,000 files and while it does not."""
    setup = """
        mkdir -p litter/recipes litter/files; cd litter
        (cd files; seq 200000 | split -l1 -a4); tar -cf files.tar files; rm -r files
        echo "source.url = 'file://$PWD/files.tar'" >recipes/litter.toml
        cd ..; forge build r0"""
    # gc is stopped at its first file, and goes on when the clock starts.
    begin = """
        rm -f litter/lockfile.toml ended; forge -C litter lock; sync -f .; touch begun
        (forge gc --json >freed & echo $! >pid; wait; touch ended) >/dev/null 2>&1 &
        until [ -e ended ] || [ -n "$(find store/files -maxdepth 1 -newer begun)" ]; do sleep 0.01; done
        kill -STOP $(cat pid)"""
    end = """
        test ! -e ended; until [ -e ended ]; do sleep 0.1; done
        grep -q '"files": 2000[0-9][0-9]' freed"""
    builds = "for i in $(seq 20); do forge build r0; done"
    sides = [
        Side("forge, beside gc", f"kill -CONT $(cat pid); {builds}", begin, end),
        Side("forge, alone", builds, target=1 / 1.5),
    ]
    return Row("Nothing to do, beside gc", setup, sides, writes=False, files=small_recipes(1))
