"""Serve simulated participants on loopback: at full speed beside oTree, then at the real pace.

The study has the paper's size, and each of its 4,305 pairs has a distinct image.
Set WHICHREAL_TEST_DATABASE_URL to an empty database to run on PostgreSQL.
"""

import argparse
import gc
import json
import secrets
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import otree_peer
from benchmarks.common import (
    get_peak_web_memory_mb,
    make_study_with_distinct_images,
    print_rows,
    set_up_temporary_database,
)
from tests.installation import Installation, wait_until

CONCURRENCY = 50
FULL_SPEED_PARTICIPANT_COUNT = 100
PACED_PARTICIPANT_COUNT = 1000
PERIOD_SECONDS = 30
JOINING_ENDPOINTS = ("page", "enter", "join", "resume")
SLOW_FSYNC_SOURCE = """
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int file) { usleep(DELAY); return syscall(SYS_fsync, file); }
int fdatasync(int file) { usleep(DELAY); return syscall(SYS_fdatasync, file); }
"""


def read_cpu_ticks() -> NDArray[np.int64]:
    """Return the ticks spent in each CPU state. The last is steal time, which spoils a run."""
    return np.array(Path("/proc/stat").read_text().split()[1:9], np.int64)


def compute_p99_ms(latencies: Iterable[float]) -> int:
    return round(1000 * float(np.percentile(list(latencies), 99)))


def delay_fsync(installation: Installation, delay_ms: float) -> None:
    """Simulate a slow disk: preload a library that adds `delay_ms` to each of SQLite's fsyncs."""
    library_path = installation.directory / "slow_fsync.so"
    options = ["-shared", "-fPIC", f"-DDELAY={round(1000 * delay_ms)}", "-o", str(library_path)]
    subprocess.run(["cc", *options, "-xc", "-"], input=SLOW_FSYNC_SOURCE.encode(), check=True)
    installation.env["LD_PRELOAD"] = str(library_path)


def measure_throughput(
    installation: Installation, study: Any, otree_path: Path | None
) -> Iterator[dict[str, Any]]:
    server = installation.start_server("--no-worker")
    if otree_path:
        metrics = otree_peer.measure_throughput(otree_path, CONCURRENCY, round_count=25)
        yield {"server": "oTree", **metrics, "MB": ""}
    trial_count = study.test_drives + study.pairs_per_participant
    options = ["--participants", FULL_SPEED_PARTICIPANT_COUNT, "--at-once", CONCURRENCY, "--json"]
    for design in study.Design.values:
        type(study).objects.update(design=design)
        process = installation.run_command("rehearse", study.slug, *options, "--url", server.url)
        result = json.loads(process.stdout)
        assert result["stored"] == result["acknowledged"]
        assert result["stored"] == FULL_SPEED_PARTICIPANT_COUNT * trial_count
        metrics = {key: result[key] for key in ("acknowledged", "trials_per_second", "p99_ms")}
        yield {"server": f"whichreal, {design}", **metrics, "MB": get_peak_web_memory_mb(server)}
    server.terminate()
    server.wait()


def measure_real_pace(installation: Installation, study: Any) -> dict[str, Any]:
    from benchmarks.paced_client import ARRIVAL_SECONDS, PacedClient
    from study.generation.pairs import queue_missing_pairs
    from study.models import Job, Pair, Trial
    from study.simulation.http_client import run_clients
    from tests.factories import make_study

    def build_request() -> dict[str, Any]:
        keys = {name: secrets.token_hex(16) for name in ("key", "withdrawal_secret")}
        return {**keys, "query": {"PROLIFIC_PID": secrets.token_hex(12)}, "consent": True}

    generating_study = make_study(100, 5, slug="generating", opened=False, with_pairs=False)
    server = installation.start_server()
    queue_missing_pairs(generating_study)
    wait_until(Job.objects.filter(stage="Attacking").exists)
    clients = [PacedClient(server.url, study.slug) for _ in range(PACED_PARTICIPANT_COUNT)]
    # A full garbage collection in this process would be measured as the server's latency.
    gc.freeze()
    start_time = time.monotonic()
    ticks = [read_cpu_ticks()]
    timer = threading.Timer(ARRIVAL_SECONDS, lambda: ticks.append(read_cpu_ticks()))
    timer.start()
    metrics = run_clients(clients, build_request, len(clients))
    timer.join()

    by_endpoint = defaultdict(list)
    by_period = defaultdict(list)
    for sample in sorted(sample for client in clients for sample in client.samples):
        by_endpoint[sample.endpoint].append(sample.latency)
        by_period[(sample.end_time - start_time) // PERIOD_SECONDS].append(sample.latency)
    arrival_ticks = ticks[1] - ticks[0]
    answered_trials = Trial.objects.filter(participant__kind="real").exclude(chosen_side="")
    return metrics | {
        "p99 of joining": compute_p99_ms(
            latency for endpoint in JOINING_ENDPOINTS for latency in by_endpoint[endpoint]
        ),
        "p99 of `join` alone": compute_p99_ms(by_endpoint["join"]),
        f"p99 of each {PERIOD_SECONDS} s": " ".join(
            str(compute_p99_ms(latencies)) for latencies in by_period.values()
        ),
        "steal time during arrival": f"{arrival_ticks[-1] / arrival_ticks.sum():.0%}",
        "stored": answered_trials.count(),
        "pairs generated": Pair.objects.filter(setting__study=generating_study).count(),
        "MB": get_peak_web_memory_mb(server),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otree", type=Path, help="The otree program, in a separate environment.")
    parser.add_argument("--pairs", type=int, default=50, help="Per participant at the real pace.")
    parser.add_argument("--only", choices=["full-speed", "real-pace"])
    parser.add_argument("--fsync-delay-ms", type=float, help="Simulate a slow disk under SQLite.")
    arguments = parser.parse_args()
    set_up_temporary_database()
    from django.conf import settings

    study = make_study_with_distinct_images(105, 41, test_drives=5, ratings_per_pair=1000)
    with Installation.from_settings(settings) as installation:
        if arguments.fsync_delay_ms:
            delay_fsync(installation, arguments.fsync_delay_ms)
        if arguments.only != "real-pace":
            print_rows(measure_throughput(installation, study, arguments.otree))
        if arguments.only != "full-speed":
            type(study).objects.update(design="one-setting", pairs_per_participant=arguments.pairs)
            print_rows([measure_real_pace(installation, study)])


if __name__ == "__main__":
    main()
