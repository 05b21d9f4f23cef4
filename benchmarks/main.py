"""Runs forge and its peers on the same work, and prints a Markdown table."""

import argparse
import json
import os
from pathlib import Path

import checkouts
import conda
import corpus
import cuts
import rows
from measure import Figures, Row, Shell

NIX_CONFIG = """
experimental-features = nix-command
substituters =
build-users-group =
sandbox = true
sandbox-fallback = false
"""


def lines(row: Row, figures: list[Figures]) -> list[str]:
    result = []
    for side, run in zip(row.sides, figures):
        ratio = run.wall / figures[0].wall
        verdict = ["", ""]
        if side.target >= 1:
            verdict = [f"{ratio:.2f}x", f"{side.target:g}x, {'met' if ratio >= side.target else '**missed**'}"]
        elif side.target > 0:
            limit = f"{1 / side.target:g}x at most"
            verdict = [f"{1 / ratio:.1f}x", f"{limit}, {'met' if ratio >= side.target else '**missed**'}"]
        elif row.compares and side is not row.sides[0]:
            verdict = [f"{ratio:.2f}x", ""]
        cells = [row.name if side is row.sides[0] else "", side.name, f"{run.wall:.3f}", f"{run.cpu:.3f}"]
        cells += [f"{run.peak_megabytes:.0f}", f"{run.disk_megabytes:.0f}" if row.writes else ""]
        result.append("| " + " | ".join([*cells, *verdict]) + " |")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forge", type=Path, required=True, help="the program to measure")
    parser.add_argument("--directory", type=Path, default=Path("/var/tmp/forge-benchmark"), help="for corpus and work")
    parser.add_argument("--runs", type=int, default=3, help="how often each side runs")
    parser.add_argument("--keep", action="store_true", help="leave each row's directory, to profile in")
    parser.add_argument("only", nargs="*", help="run the rows whose names contain one of these")
    arguments = parser.parse_args()

    top = arguments.directory.resolve()
    (top / "corpus").mkdir(parents=True, exist_ok=True)
    env = dict(os.environ, PATH=f"{arguments.forge.resolve().parent}:{os.environ['PATH']}")
    staged = Shell(top / "corpus", env)
    corpus.stage(staged)
    env |= {"C": str(staged.directory), "NIX_CONFIG": NIX_CONFIG}
    env["FORGE_SIGNING_KEY"] = json.loads(staged.run("forge key new --json"))["secret"]

    print("| Work | Tool | Wall s | CPU s | Memory MB | Disk MB | Ratio | Target |\n|---|---|--:|--:|--:|--:|--:|---|")
    remarks = []
    with corpus.registry(staged) as registry:
        everything = [*rows.imports(staged.directory, registry), cuts.row(registry), *rows.stored(staged.directory)]
        everything += [*rows.graphs(), rows.resolving(staged.directory), *rows.growth(), rows.large_file()]
        everything += [rows.beside_gc(), conda.installing(staged.directory), conda.locking()]
        everything += checkouts.editing()
        for number, row in enumerate(everything):
            if arguments.only and not any(word.lower() in row.name.lower() for word in arguments.only):
                continue
            work = top / f"row-{number}"
            remove = f"chmod -R u+w '{work}' 2>/dev/null || true; rm -rf '{work}'"
            staged.run(f"{remove}; mkdir -p '{work}/home'")
            shell = Shell(work, env | {"FORGE_STORE": str(work / "store"), "HOME": str(work / "home")})
            print("\n".join(lines(row, shell.best_of(row, arguments.runs))), flush=True)
            if row.remark:
                remarks.append(f"{row.name}: {shell.run(row.remark)}")
            if not arguments.keep:
                staged.run(remove)
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    main()
