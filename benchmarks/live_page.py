"""The live page, with `ground` as a process and Chromium looking on.

delay  from a frame's arrival to the page, with 1,000 emitters: 0.5 s
hours  four hours of a full link, sent in four minutes: flat memory at both ends, and a log with every frame
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from harness import SEED, main, show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from browser_support import open_browser, visit
from link_support import Payload, edw
from noctule_ground.receiver import Receiver
from support import NOCTULE, free_port, wait_for

# Notes when each name first stands in the table, in the frame that paints it.
WATCH = """
window.seen = {};
new MutationObserver(() => {
  const shown = [...document.querySelectorAll("#table bdi")].map((name) => name.textContent);
  requestAnimationFrame(() => shown.forEach((name) => (seen[name] ??= Date.now() / 1000)));
}).observe($("table"), { childList: true, subtree: true });
"""


@contextmanager
def watched() -> Iterator[tuple]:
    """The browser, a function that sends frames, `ground`'s process, and its log."""
    port, address = free_port(), f"127.0.0.1:{free_port(socket.SOCK_STREAM)}"
    with tempfile.TemporaryDirectory() as folder, socket.socket(type=socket.SOCK_DGRAM) as link:
        log = Path(folder, "log")
        command = [*NOCTULE, "ground", "--listen", f"udp://127.0.0.1:{port}", "--web", address, "--log", log]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as ground:
            try:
                ground.stderr.readline(), ground.stderr.readline()
                with open_browser() as browser:
                    visit(browser, f"http://{address}/")
                    yield (
                        browser,
                        lambda frame: link.sendto(frame, ("127.0.0.1", port)),
                        psutil.Process(ground.pid),
                        log,
                    )
            finally:
                ground.terminate()


def wandering(numbers, t, rng):
    return [edw(n, t, known=False, doa_deg=(37 * n + t) % 360, amp_db=rng.normal(-60, 8)) for n in numbers]


def delay(emitters: int = 1000, seconds: int = 30, history_s: int = 90) -> None:
    """Every emitter is reported each second, and a new one appears. The history is full before the first is timed."""
    rng, payload, sent_at = np.random.default_rng(SEED), Payload(None, budget=300 * emitters), {}
    payload.fly(lambda t: wandering(range(1, emitters + max(t - history_s, 0) + 1), t, rng), history_s + seconds + 1)
    receiver = Receiver()
    timed = [(t, frame, [getattr(item, "name", "") for item in receiver.feed(frame)]) for t, frame in payload.packets]
    with watched() as (browser, send, _, _):
        browser.execute_script(WATCH)
        start = time.time()
        for t, frame, named in timed:
            due = start + min(t, history_s) / 8 + max(t - history_s, 0) * 1.013  # so as not to keep step with the polls
            time.sleep(max(due - time.time(), 0))
            for name in named:
                sent_at.setdefault(name, time.time())
            send(frame)
        time.sleep(2)
        seen = browser.execute_script("return seen")
    names = [f"unknown-{emitters + n}" for n in range(3, seconds)]
    delays = np.array([seen.get(name, np.inf) - sent_at[name] for name in names])
    row = [emitters, len(delays), float(np.median(delays)), float(delays.max())]
    show("A frame's arrival to the page (target: 0.5 s)", ["Emitters", "Timed", "Median s", "Worst s"], [row])


def hours(count: int = 4, hour_s: float = 60) -> None:
    """50 emitters are on air, and one is replaced every 10 s."""
    rng, payload, rows, sent = np.random.default_rng(SEED), Payload(None), [], 0

    def scene(t):
        oldest, *others = wandering(range(1 + (t - 1) // 10, 51 + (t - 1) // 10), t, rng)
        return [oldest._replace(silent=t % 10 == 0), *others]

    packets = payload.fly(scene, count * 3600).packets
    with watched() as (browser, send, ground, log):
        for half in range(1, 2 * count + 1):
            start = time.time() - (half - 1) * hour_s / 2
            while sent < len(packets) and packets[sent][0] <= half * 1800:
                time.sleep(max(start + packets[sent][0] * hour_s / 3600 - time.time(), 0))
                send(packets[sent][1])
                sent += 1
            browser.execute_cdp_cmd("HeapProfiler.collectGarbage", {})
            heap = browser.execute_cdp_cmd("Runtime.getHeapUsage", {})
            page_mb = (heap["usedSize"] + heap.get("backingStorageSize", 0) + heap.get("embedderHeapUsedSize", 0)) / 1e6
            dots = browser.execute_script("return view.points.length")
            rows.append([half / 2, ground.memory_info().rss / 1e6, page_mb, f"{dots:,}"])
        browser.refresh()
        first_t = wait_for(lambda: browser.execute_script("return view.points.columns.t[0]"))
        logged = Receiver()
        logged.feed(log.read_bytes())
    show("Hours live (target: flat memory)", ["Hours", "ground MB", "Page MB", "Dots"], rows)
    print(
        f"After a reload the history starts at {first_t:g} s. The log has {logged.counts.frames:,} of {sent:,} frames."
    )


if __name__ == "__main__":
    main(__doc__, delay, hours, default=1)
