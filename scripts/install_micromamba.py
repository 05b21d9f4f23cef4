"""Installs conda-forge's micromamba in the directory that is named. It takes the package py-rattler."""

import asyncio
import sys

import rattler  # type: ignore[import-not-found]


async def install(prefix: str) -> None:
    packages = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, prefix, show_progress=False)


asyncio.run(install(sys.argv[1]))
