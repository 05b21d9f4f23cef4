"""Timing shell commands side by side."""

import os
import subprocess
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class Figures:
    wall: float
    cpu: float
    peak_megabytes: float
    # The most that the file system held at any moment, beyond what it held before.
    disk_megabytes: float


@dataclass(frozen=True)
class Side:
    """One way of doing a row's work. `reset` and `check` run around each measurement, untimed."""

    name: str
    command: str
    reset: str = ""
    check: str = ""
    target: float = 0.0


@dataclass(frozen=True)
class Row:
    """Some work, done by forge (the first side) and by its peers."""

    name: str
    setup: str
    sides: list[Side]
    # Work that writes is timed until its data is on the disk.
    writes: bool = True
    # Quick work is run this many times as often, to see through the noise.
    repeats: int = 1
    # Otherwise the sides are different work, and each is run once.
    compares: bool = True
    files: dict[str, str] = field(default_factory=dict)
    # A script whose output is printed with the figures.
    remark: str = ""


class DiskGauge(threading.Thread):
    """Watches how full a file system gets, until it is read."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory, self.done = directory, threading.Event()
        self.free_before = self.least_free = self.free()
        self.start()

    def free(self) -> int:
        disk = os.statvfs(self.directory)
        return disk.f_bfree * disk.f_frsize

    def run(self) -> None:
        while not self.done.wait(0.02):
            self.least_free = min(self.least_free, self.free())

    def megabytes(self) -> float:
        self.done.set()
        self.join()
        return (self.free_before - min(self.least_free, self.free())) / 1e6


@dataclass(frozen=True)
class Shell:
    directory: Path
    env: dict[str, str]

    def run(self, script: str) -> str:
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=self.directory, env=self.env, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"in {self.directory}, this failed:\n{script}\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def measure(self, side: Side, writes: bool) -> Figures:
        self.run(f"{side.reset}\nsync -f .")
        script = f"{side.command}\nsync -f ." if writes else side.command
        log, peak = self.directory / "log", self.directory / "peak"
        # A child starts with its parent's peak, so GNU time, which is small, is the one to report it.
        command = ["/usr/bin/time", "-f", "%M", "-o", str(peak), "/bin/sh", "-ec", script]
        gauge = DiskGauge(self.directory)
        with log.open("wb") as output:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.directory, env=self.env, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - started
        disk = gauge.megabytes()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise SystemExit(f"in {self.directory}, this failed:\n{script}\n{log.read_text()}")
        self.run(side.check)
        return Figures(wall, usage.ru_utime + usage.ru_stime, int(peak.read_text()) / 1000, disk)

    def best_of(self, row: Row, runs: int) -> list[Figures]:
        """Each side's quickest run, with its highest peaks. They take turns, so a slow minute costs all alike."""
        for name, text in row.files.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(text)
        self.run(row.setup)
        count = runs * row.repeats if row.compares else 1
        rounds = [[self.measure(side, row.writes) for side in row.sides] for _ in range(count)]
        return [
            replace(
                min(figures, key=lambda run: run.wall),
                peak_megabytes=max(run.peak_megabytes for run in figures),
                disk_megabytes=max(run.disk_megabytes for run in figures),
            )
            for figures in zip(*rounds)
        ]
