"""Pieces that the benchmark runs in a process of their own: `python -m benchmarks.tasks NAME ARGUMENT...`."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path


def yardstick(folder: str) -> None:
    """Parse every line with orjson, and do nothing else."""
    import orjson

    for path in Path(folder).rglob("*.json*"):
        with path.open("rb") as file:
            for line in file if path.suffix == ".jsonl" else [file.read()]:
                try:  # noqa: SIM105 (`suppress` on each line would slow the yardstick, and flatter us)
                    orjson.loads(line)
                except orjson.JSONDecodeError:
                    pass


def first_run(cache: str, *command: str) -> None:
    """Become the command, with nothing prepared."""
    shutil.rmtree(cache, ignore_errors=True)
    os.execv(command[0], command)


def count_sessions(folder: str) -> None:
    import simulator

    print(simulator.run(folder, "none", jobs=1).sessions.height)


def growth() -> None:
    """Print the typical growth, and the worst."""
    from statistics import median

    from benchmarks.growth import growth_by_strategy

    most = {name: max(ratios) for name, ratios in growth_by_strategy().items()}
    worst = max(most, key=most.__getitem__)
    print(f"median {median(most.values()):.1f}, `{worst}` {most[worst]:.1f}")


def help_imports() -> None:
    """Print the heavy libraries that `simulate --help` loads."""
    from simulator.cli import main

    sys.argv = ["simulate", "--help"]
    with suppress(SystemExit):
        main()
    print(" and ".join(name for name in ("polars", "matplotlib") if name in sys.modules) or "neither")


def dask_rows(folder: str) -> None:
    """Print whether two Dask workers give the local pool's rows, untouched and with one killed midway."""
    import signal
    import threading

    from distributed import Client, LocalCluster

    import simulator

    expected = simulator.run(folder, "default")

    def same_on(client: Client) -> bool:
        results = simulator.run(folder, "default", scheduler=client)
        return all(results.table(name).equals(expected.table(name)) for name in expected.table_names)

    def kill_a_busy_worker(client: Client, process_ids: dict[str, int], killed: list[str]) -> None:
        while not killed:
            killed += [address for address, tasks in client.processing().items() if tasks][:1]
        os.kill(process_ids[killed[0]], signal.SIGKILL)

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        untouched = same_on(client)
        killed: list[str] = []
        threading.Thread(target=kill_a_busy_worker, args=(client, client.run(os.getpid), killed), daemon=True).start()
        survived = same_on(client)
    print("identical" if untouched and survived and killed else "DIFFERENT" if killed else "no worker was killed")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
