"""`python -m pip download`, answering for the target and running no package's code.

The arguments are MARKERS FACTS ARCHIVES, then pip's. pip has no option for any of these:

- Its --platform and --python-version choose among wheels, but it evaluates markers such as
  `sys_platform == "win32"` for the interpreter that runs it. MARKERS has the target's, as JSON.
- It runs a source archive to learn what that requires. Here the answer comes from
  FACTS/examined/FILE/; with none, the archive is copied to ARCHIVES and pip stops.
- The packages whose metadata is in FACTS/installed/ count as installed.
"""
import sys

# `python -c` searches the working directory first, where a project may have a json.py.
sys.path[:] = [entry for entry in sys.path if entry]

import importlib.util
import json
import runpy
import shutil
from pathlib import Path
from typing import Any

if importlib.util.find_spec("pip") is None:
    sys.exit(77)

from pip._internal.cli import cmdoptions
from pip._internal.distributions.sdist import SourceDistribution
from pip._vendor.packaging.markers import Marker

target, facts, archives = json.loads(sys.argv.pop(1)), Path(sys.argv.pop(1)), sys.argv.pop(1)
evaluate = Marker.evaluate


def evaluate_for_target(marker: Marker, environment: Any = None, *args: Any, **kwargs: Any) -> Any:
    return evaluate(marker, {**(environment or {}), **target}, *args, **kwargs)


def recall_metadata(source: SourceDistribution, *_args: Any, **_kwargs: Any) -> None:
    from pip._internal.exceptions import InstallationError

    request = source.req
    if not request.local_file_path:
        raise InstallationError(f"{request.name} is required from a repository or a directory, which cannot be pinned")
    known = next((facts / "examined" / request.link.filename).glob("*.dist-info"), None)
    if known is None:
        shutil.copyfile(request.local_file_path, Path(archives, request.link.filename))
        raise InstallationError(f"{request.link.filename} has not been examined")
    request.metadata_directory = str(known)


def count_as_installed(directory: Path) -> None:
    from pip._internal.metadata import get_environment
    from pip._internal.resolution.resolvelib.factory import Factory

    construct = Factory.__init__

    def construct_for_target(factory: Factory, *args: Any, **kwargs: Any) -> None:
        construct(factory, *args, **kwargs)
        packages = get_environment([str(directory)]).iter_installed_distributions(local_only=False)
        factory._installed_dists = {package.canonical_name: package for package in packages}

    Factory.__init__ = construct_for_target


Marker.evaluate = evaluate_for_target
SourceDistribution.prepare_distribution_metadata = recall_metadata
# It refuses source archives for another platform only because it would run them.
cmdoptions.check_dist_restriction = lambda *_args, **_kwargs: None
if (facts / "installed").exists():
    count_as_installed(facts / "installed")
runpy.run_module("pip", run_name="__main__", alter_sys=True)
