"""Live input: real `replay` and `run` processes on loopback. The full targets need --soak 600 --surge 30."""

import argparse
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

import worst_scene
from harness import SEED, show
from noctule import Pdws, write_pdws
from noctule.live import LiveSource
from noctule.transport.url import parse_url
from noctule_export.training import train
from noctule_sim.synthesis import blocks, simulate

RATE = 1_000_000
HARD_SECONDS = 60  # of a hard scene, which is sent over and over
RSS_POINTS = 6
SUSTAINED = ["M PDW/s", "Seconds", "Options", "Missing", "Lost", "Dropped", "Socket drops", "CPU %", "MB over time"]
FAULTS = (
    "--loss 0.01 --truncate 0.01 --duplicate 0.01 --reorder 0.01 --bit-errors 1e-5 --disconnect 0.4 0.1 --toa-wrap 0.1"
)


def address(scheme, folder):
    if scheme == "serial":
        return f"serial://{folder}/analyzer?baud=4000000"
    with socket.socket(type=socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"{scheme}://127.0.0.1:{probe.getsockname()[1]}"


def noctule(line, folder, **options):
    return subprocess.Popen([sys.executable, "-m", "noctule", *line.split()], cwd=folder, text=True, **options)


def replay(folder, url, options):
    return noctule(f"replay scene.pdw --to {url} {options}", folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def tally_of(sender):
    return json.loads(sender.communicate()[0])


@contextmanager
def running(folder, url, options=""):
    """Gives the process, and a dict that holds its final stats afterwards."""
    line = f"run scene.bundle --source {url} --downlink edws.bin --stats stats.json {options}"
    stats = {}
    with noctule(line, folder, stderr=subprocess.PIPE) as run:
        try:
            if not any("listening" in message for message in run.stderr):
                sys.exit("run did not start")
            yield run, stats
        finally:
            has_died = run.poll() is not None
            run.send_signal(signal.SIGINT)
            messages = run.communicate()[1]
    if has_died:
        sys.exit(f"run ended by itself, with status {run.returncode}:\n{messages}")
    stats.update(json.loads((folder / "stats.json").read_text()))


def usage(process):
    """CPU seconds so far, and resident MB."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return cpu, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def sustain(folder, speed, seconds, options=""):
    url, rss = address("udp", folder), []
    with running(folder, url, options) as (run, stats):
        before = usage(run)[0]
        sender = replay(folder, url, f"--loop --speed {speed} --pulses {round(RATE * speed * seconds)}")
        while sender.poll() is None and run.poll() is None:
            rss.append(usage(run)[1])
            time.sleep(0.25)
        if run.poll() is not None:
            sender.terminate()
        tally, cpu = tally_of(sender), usage(run)[0] - before if run.poll() is None else 0
    peaks = " ".join(f"{part.max():.0f}" for part in np.array_split(rss, min(RSS_POINTS, len(rss))))
    missing = tally["pulses"] - stats["classified"]
    sent = (tally["pulses"] / tally["seconds"] / 1e6, tally["seconds"], options)
    return *sent, missing, stats["lost"], stats["dropped"], stats["socket_drops"], 100 * cpu / tally["seconds"], peaks


def hard_soak(folder, scene, seconds):
    flight = blocks(worst_scene.scenario_of(scene, SEED), seed=SEED + 1, seconds=min(seconds, HARD_SECONDS))
    write_pdws(folder / "scene.pdw", (replace(block, label=None, names=()) for block in flight))
    worst_scene.model_of(scene, SEED).bundle.write(folder / "scene.bundle")
    row = sustain(folder, 1, seconds, f"--record flight --window {scene.window}")
    show("UDP into `run` with a bundle, on a hard scene (target: none missing)", SUSTAINED, [row])


def sending_rate(folder):
    url = address("udp", folder)
    with LiveSource(parse_url(url)):
        tally = tally_of(replay(folder, url, f"--loop --speed 0 --pulses {20 * RATE}"))
    return tally["pulses"] / tally["seconds"] / 1e6


def agreement(folder, scheme):
    url, speed = address(scheme, folder), 0.01 if scheme == "serial" else 1
    with running(folder, url) as (_, stats):
        tally = tally_of(replay(folder, url, f"{FAULTS} --speed {speed} --pulses {round(RATE * speed)}"))
    gone = sum(tally[key] for key in ("lost", "truncated", "corrupted", "disconnected"))
    injected = (tally["pulses"] - gone, gone, tally["duplicated"], tally["reordered"])
    counted = [stats[key] for key in ("classified", "lost", "duplicates", "reordered")]
    return scheme, *(f"{found} / {true}" for found, true in zip(counted, injected, strict=True))


def listen(folder, scheme, options):
    """What a LiveSource hears of a replay: the pulses, the longest silence between them, its counts, and the tally."""
    url, blocks, times = address(scheme, folder), [], []
    with LiveSource(parse_url(url)) as source:
        sender = replay(folder, url, options)
        while len(block := source.read(0.1)) or sender.poll() is None:
            if len(block):
                blocks.append(block)
                times.append(time.monotonic())
    return Pdws.concatenate(blocks), np.diff(times).max(), source.counts, tally_of(sender)


def serial_bit_errors(folder, scene):
    def rows(pdws):
        return {*zip(pdws.toa.tolist(), pdws.rf.tolist(), pdws.pd.tolist(), pdws.amp.tolist(), strict=True)}

    heard, _, counts, tally = listen(folder, "serial", "--speed 0 --pulses 50000 --bit-errors 1e-4")
    corrupt = len(rows(heard) - rows(scene[:50_000]))
    return tally["pulses"], tally["bits_flipped"], tally["corrupted"], counts.lost, corrupt


def replug(folder, scheme):
    away_s = 1.0
    _, silence, _, _ = listen(folder, scheme, f"--speed 0.002 --pulses 4800 --disconnect 1.2 {away_s}")
    return scheme, float(silence - away_s)


def stage(folder, scenario, bundle):
    """Write what `replay` and `run` are given: one second's worth of pulses, and the bundle."""
    scene = simulate(scenario, RATE, seed=2)
    scene = replace(scene, toa=(scene.toa - scene.toa[0]) * 10**9 // np.ptp(scene.toa))
    write_pdws(folder / "scene.pdw", scene)
    bundle.write(folder / "scene.bundle")
    return scene


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=float, default=15, help="seconds at 1 M PDW/s; records 24 MB for each")
    parser.add_argument("--surge", type=float, default=10, help="seconds at 5 M PDW/s")
    parser.add_argument("--scene", default="low-overlap", help="a scenario, sped up to 1 M PDW/s")
    parser.add_argument(
        "--hard", type=worst_scene.parsed, help="soak only, on this scene of worst_scene.py: TRAIT=VALUE,..."
    )
    options = parser.parse_args()
    logging.disable()  # the unplugging is on purpose
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.hard:
            hard_soak(folder, options.hard, options.soak)
            return
        scene = stage(folder, options.scene, train(simulate(options.scene, 100_000, seed=1)))
        show(
            "UDP into `run` (targets: none missing; at 1 M PDW/s, 25% of a core and a flat 150 MB)",
            SUSTAINED,
            [sustain(folder, 1, options.soak, "--record flight"), sustain(folder, 5, options.surge)],
        )
        show("`replay` to UDP, unpaced (target: 5)", ["M PDW/s"], [[sending_rate(folder)]])
        show(
            "Every fault at once: counted by `run` / injected by `replay`",
            ["Link", "Classified", "Lost", "Duplicates", "Reordered"],
            [agreement(folder, scheme) for scheme in ("udp", "tcp", "serial")],
        )
        show(
            "Serial with a bit error in 1 of 10,000 bits",
            ["Pulses", "Bits flipped", "Pulses in frames hit", "Lost", "Corrupt pulses accepted"],
            [serial_bit_errors(folder, scene)],
        )
        replugs = [replug(folder, scheme) for scheme in ("tcp", "serial")]
        show("From replug to pulses (target: 2 s)", ["Link", "Seconds"], replugs)


if __name__ == "__main__":
    main()
