"""`python -m pip download`, answering for the target and running no package's code.

The arguments are MARKERS FACTS ARCHIVES, then pip's. pip has no option for any of these:

- Its --platform and --python-version choose among wheels, but it evaluates markers such as
  `sys_platform == "win32"` for the interpreter that runs it. MARKERS has the target's, as JSON.
- It runs a source archive to learn what that requires. Here the answer comes from
  FACTS/examined/FILE/; with none, the archive is copied to ARCHIVES and pip stops.
- The packages whose metadata is in FACTS/installed/ count as installed.
- If FACTS/names-only exists, each chosen file is saved empty. Where the index serves metadata
  apart, the file is then never downloaded.

So parts of pip are replaced. If one is not where it is expected, pip is not started.
ARCHIVES is made only if it is, which tells a Python that cannot run pip from a pip that fails.
"""
import sys

# `python -c` searches the working directory first, where a project may have a json.py.
sys.path[:] = [entry for entry in sys.path if entry]

import importlib
import importlib.util
import json
import re
import runpy
import shutil
from pathlib import Path
from typing import Any, NoReturn

NO_PIP, UNFIT_PIP = 77, 78
OLDEST = (21, 2)

if importlib.util.find_spec("pip") is None:
    sys.exit(NO_PIP)

import pip

target, facts, archives = json.loads(sys.argv.pop(1)), Path(sys.argv.pop(1)), sys.argv.pop(1)


def refuse(why: str) -> NoReturn:
    print(f"pip {pip.__version__} {why}")
    sys.exit(UNFIT_PIP)


def part(module: str, *names: str) -> Any:
    try:
        found = importlib.import_module(f"pip.{module}")
        for name in names:
            found = getattr(found, name)
    except (ImportError, AttributeError):
        refuse(f"has no {'.'.join([module, *names])}")
    return found


def replace(module: str, *names: str, by: Any) -> Any:
    """Gives what was there."""
    original = part(module, *names)
    setattr(part(module, *names[:-1]), names[-1], by)
    return original


def evaluate_for_target(marker: Any, environment: Any = None, *args: Any, **kwargs: Any) -> Any:
    return evaluate(marker, {**(environment or {}), **target}, *args, **kwargs)


def recall_metadata(source: Any, *_args: Any, **_kwargs: Any) -> None:
    failure, request = part("_internal.exceptions", "InstallationError"), source.req
    if not request.local_file_path:
        raise failure(f"{request.name} is required from a repository or a directory, which cannot be pinned")
    known = next((facts / "examined" / request.link.filename).glob("*.dist-info"), None)
    if known is None:
        shutil.copyfile(request.local_file_path, Path(archives, request.link.filename))
        raise failure(f"{request.link.filename} has not been examined")
    request.metadata_directory = str(known)


def construct_with_installed(factory: Any, *args: Any, **kwargs: Any) -> None:
    construct(factory, *args, **kwargs)
    if not hasattr(factory, "_installed_dists"):
        refuse("keeps the installed packages elsewhere")
    environment = part("_internal.metadata", "get_environment")([str(facts / "installed")])
    packages = environment.iter_installed_distributions(local_only=False)
    factory._installed_dists = {package.canonical_name: package for package in packages}


def save_name(preparer: Any, request: Any) -> None:
    Path(preparer.download_dir, request.link.filename).touch()


if tuple(int(number) for number in re.findall(r"\d+", pip.__version__)[:2]) < OLDEST:
    refuse(f"is older than {OLDEST[0]}.{OLDEST[1]}")
evaluate = replace("_vendor.packaging.markers", "Marker", "evaluate", by=evaluate_for_target)
# It refuses source archives for another platform only because it would run them.
replace("_internal.cli.cmdoptions", "check_dist_restriction", by=lambda *_args, **_kwargs: None)
replace("_internal.distributions.sdist", "SourceDistribution", "prepare_distribution_metadata", by=recall_metadata)
if (facts / "installed").exists():
    construct = replace("_internal.resolution.resolvelib.factory", "Factory", "__init__", by=construct_with_installed)
if (facts / "names-only").exists():
    preparing = ("_internal.operations.prepare", "RequirementPreparer")
    replace(*preparing, "prepare_linked_requirements_more", by=lambda *_args, **_kwargs: None)
    replace(*preparing, "save_linked_requirement", by=save_name)
Path(archives).mkdir()
runpy.run_module("pip", run_name="__main__", alter_sys=True)
