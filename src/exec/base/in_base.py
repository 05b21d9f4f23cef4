"""What a base's own Python does for `pip = [...]`, in the sandbox.

It reads /tmp/facts/task.json, which names one of STEPS and the files in /tmp/files, and
leaves /tmp/facts/answer.json. Every path is fixed, because compilers write paths into their output.
"""

import sys

if sys.version_info < (3, 8):  # noqa: UP036
    sys.exit("`pip` needs Python 3.8 or later in the base, and this is " + sys.version.split()[0])

import json
import os
import platform
import re
import shutil
import subprocess
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

FACTS, FILES, PIP, WHEELS = (Path("/tmp", name) for name in ("facts", "files", "pip", "wheels"))
TASK = json.loads((FACTS / "task.json").read_text())
LEGACY: "dict[str, Any]" = {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__"}

# Calls one hook of PEP 517, with the build's tools and none of the base's packages.
HOOK = """
import functools, importlib, json, site, sys
tools, paths, backend, hook, arguments, answer = json.loads(sys.argv[1])
sys.path[:1] = paths
site.addsitedir(tools)
module, _, inside = backend.partition(":")
backend = functools.reduce(getattr, filter(None, inside.split(".")), importlib.import_module(module))
result = getattr(backend, hook)(*arguments) if hasattr(backend, hook) else None
with open(answer, "w") as file:
    json.dump(result, file)
"""


# Annotations that Python 3.8 cannot evaluate are in quotes.
def run(*arguments: object, **options: Any) -> None:
    sys.stdout.flush()
    if subprocess.run([sys.executable, *map(str, arguments)], check=False, **options).returncode:
        sys.exit(1)


def tools_for(name: "str | None") -> "list[dict[str, str]]":
    return [tool for tool in TASK.get("tools", []) if tool.get("builds") == name]


def pinned_pip() -> Path:
    """The directory to import it from. The base need have no pip of its own."""
    if not PIP.exists():
        for tool in tools_for(None):
            shutil.unpack_archive(FILES / tool["file"], PIP, "zip")
    return PIP


def pip(*arguments: object) -> None:
    run(pinned_pip() / "pip", "--no-cache-dir", "--disable-pip-version-check", "--quiet", *arguments)


def install_wheels(paths: "list[Path]", *options: object) -> None:
    # By name, since pip would record a path, and with it the hash of a wheel that was built here.
    names = ["==".join(path.name.split("-")[:2]) for path in paths]
    links = Path("/tmp/links")
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir()
    for path in paths:
        (links / path.name).symlink_to(path)
    pip("install", "--no-index", "--no-deps", "--ignore-installed", "--find-links", links, *options, *names)


def canonical(name: "str | None") -> str:
    return re.sub(r"[-_.]+", "-", name or "").lower()


class Archive:
    """A source archive, unpacked."""

    def __init__(self, package: "dict[str, str]") -> None:
        self.package, self.home = package, Path("/tmp/build", package["name"])
        shutil.unpack_archive(FILES / package["file"], self.home / "source")
        entries = list((self.home / "source").iterdir())
        self.source = entries[0] if len(entries) == 1 and entries[0].is_dir() else self.home / "source"
        self.system = dict(LEGACY)
        if (self.source / "pyproject.toml").exists():
            sys.path.insert(0, str(pinned_pip()))
            try:
                import tomllib
            except ImportError:
                from pip._vendor import tomli as tomllib  # type: ignore[no-redef]
            self.system.update(tomllib.loads((self.source / "pyproject.toml").read_text()).get("build-system", {}))

    def call(self, hook: str, *arguments: object) -> Any:
        """What the hook returns, or None if the archive's backend has no such hook."""
        tools, answer = self.home / "tools", self.home / "answer.json"
        wheels = [FILES / tool["file"] for tool in tools_for(self.package["name"])]
        if wheels and not tools.exists():
            install_wheels(wheels, "--no-compile", "--target", tools)
        paths = [str(self.source / path) for path in self.system.get("backend-path", [])]
        request = [str(tools), paths, self.system["build-backend"], hook, list(map(str, arguments)), str(answer)]
        env = dict(os.environ, PYTHONPATH=str(tools), PATH=os.pathsep.join([str(tools / "bin"), os.environ["PATH"]]))
        run("-S", "-c", HOOK, json.dumps(request), cwd=self.source, env=env)
        return json.loads(answer.read_text())

    def build(self) -> Path:
        print("Building", self.package["file"])
        WHEELS.mkdir(exist_ok=True)
        return WHEELS / str(self.call("build_wheel", WHEELS))


def installed() -> object:
    """Describes this Python, and copies its packages' metadata to where the user's pip finds it."""
    (FACTS / "installed").mkdir()
    for package in metadata.distributions():
        name = canonical(package.metadata["Name"])
        directory = FACTS / "installed" / (name.replace("-", "_") + ".dist-info")
        # The first on the path is the one that is imported.
        if name and not directory.exists():
            lines = ["Metadata-Version: 2.1", "Name: " + name, "Version: " + package.version]
            lines += ["Provides-Extra: " + extra for extra in package.metadata.get_all("Provides-Extra", [])]
            lines += ["Requires-Dist: " + requirement for requirement in package.requires or []]
            directory.mkdir()
            (directory / "METADATA").write_text("\n".join(lines) + "\n")
    library, version = platform.libc_ver()
    glibc = int(version.split(".")[1]) if library == "glibc" else None
    return {"python": ".".join(map(str, sys.version_info[:3])), "glibc": glibc}


def declared() -> object:
    return Archive(TASK["packages"][0]).system["requires"]


def requested() -> object:
    return Archive(TASK["packages"][0]).call("get_requires_for_build_wheel") or []


def describe() -> object:
    archive = Archive(TASK["packages"][0])
    directory = FACTS / "examined" / archive.package["file"]
    directory.mkdir(parents=True, exist_ok=True)
    if archive.call("prepare_metadata_for_build_wheel", directory) is None:
        with zipfile.ZipFile(archive.build()) as wheel:
            wheel.extractall(directory, [name for name in wheel.namelist() if ".dist-info/" in name])
    return []


def install() -> None:
    packages = TASK["packages"]
    wheels = [FILES / it["file"] if it["file"].endswith(".whl") else Archive(it).build() for it in packages]
    # An older version in the same place is removed. One of the distribution's, elsewhere, is only hidden.
    places = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    removable = {canonical(it.metadata["Name"]) for it in metadata.distributions(path=places) if it.read_text("RECORD")}
    replaced = sorted(removable & {it["name"] for it in packages})
    if replaced:
        pip("uninstall", "--yes", *replaced)
    install_wheels(wheels, "--no-warn-script-location")


STEPS = {step.__name__: step for step in (installed, declared, requested, describe, install)}
(FACTS / "answer.json").write_text(json.dumps(STEPS[TASK["step"]]()))
