"""Runs forge on more and more cores, on archives made from a directory, and prints a Markdown table."""

import argparse
import json
import os
import shlex
from pathlib import Path

from measure import Row, Shell, Side

FRESH = "rm -rf store .forge lockfile.toml"

# One archive of each kind, and the same files as a tar.xz for each of the directory's 24 parts.
STAGE = """
tar -C "$SDK" -cf sdk.tar .
xz -k -T0 -3 --block-size=24MiB sdk.tar
gzip -k -1 sdk.tar &
(cd "$SDK"; find . -type f | zip -q@ "$OLDPWD/sdk.zip") &
(cd "$SDK"; find . -type f) | split -n r/24 - part-
ls part-* | xargs -P"$(nproc)" -I{} sh -c 'tar -C "$SDK" -cf - -T {} | xz -T1 -3 >{}.tar.xz'
wait
"""


def rows(directory: Path, counts: list[int]) -> list[Row]:
    def row(name: str, setup: str, command: str, reset: str, files: dict[str, str]) -> Row:
        sides = [Side(str(count), f"taskset -c 0-{count - 1} {command}", reset) for count in counts]
        return Row(name, f"{FRESH} cache; {setup or ':'}", sides, files=files)

    def recipe(pattern: str, rest: str = "") -> dict[str, str]:
        sources = (f"[[source]]\nurl = '{path.as_uri()}'\n{rest}" for path in sorted(directory.glob(pattern)))
        return {"recipes/sdk.toml": "".join(sources)}

    archives = {
        "24 tar.xz": "part-*.tar.xz",
        "one tar.xz": "sdk.tar.xz",
        "one tar.gz": "sdk.tar.gz",
        "one zip": "*.zip",
    }
    result = [row(f"Import {name}", "", "forge lock", FRESH, recipe(pattern)) for name, pattern in archives.items()]
    push, restore = "env FORGE_CACHE=cache forge push sdk", "env FORGE_CACHE=cache forge build sdk"
    for name, files in (("the files", recipe("sdk.tar")), ("one file", recipe("sdk.tar", "unpack = false\n"))):
        result.append(row(f"Push {name}", "forge build sdk", push, "rm -rf cache", files))
        result.append(row(f"Restore {name}", f"forge build sdk; {push}", restore, "rm -rf store .forge", files))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forge", type=Path, required=True, help="the program to measure")
    parser.add_argument("--sdk", type=Path, required=True, help="a directory of a gigabyte or so")
    parser.add_argument("--directory", type=Path, default=Path("/var/tmp/forge-scaling"), help="for archives and work")
    parser.add_argument("--runs", type=int, default=2, help="how often each is run")
    arguments = parser.parse_args()

    work = arguments.directory.resolve()
    work.mkdir(parents=True, exist_ok=True)
    env = dict(os.environ, PATH=f"{arguments.forge.resolve().parent}:{os.environ['PATH']}")
    shell = Shell(work, env | {"SDK": str(arguments.sdk.resolve()), "FORGE_STORE": str(work / "store")})
    shell.env["FORGE_SIGNING_KEY"] = json.loads(shell.run("forge key new --json"))["secret"]
    shell.run(f"test -e staged || {{ {STAGE} touch staged; }}")
    print(shell.run(f"du -sb {shlex.quote(shell.env['SDK'])} sdk.*"))

    counts = [count for count in (1, 2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))]
    print("| Work |", " | ".join(map(str, counts)), "| Gain | Memory MB |\n|---|" + "--:|" * (len(counts) + 2))
    for row in rows(work, counts):
        runs = shell.best_of(row, arguments.runs)
        times = " | ".join(f"{run.wall:.2f}" for run in runs)
        gain, memory = runs[0].wall / runs[-1].wall, runs[-1].peak_megabytes
        print(f"| {row.name} | {times} | {gain:.1f}x | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
