"""Pieces that the benchmark runs in a process of their own: `python -m benchmarks.tasks NAME ARGUMENT...`."""

import os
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


def count_sessions(folder: str) -> None:
    import simulator

    print(simulator.run(folder, "none", jobs=1).sessions.height)


def growth() -> None:
    import json

    from benchmarks.growth import COMMANDS, growth_by_name, strategies

    measured = {"strategy": growth_by_name(strategies()), "command": growth_by_name(COMMANDS)}
    print(json.dumps({what: {name: max(ratios) for name, ratios in own.items()} for what, own in measured.items()}))


def notebook(path: str) -> None:
    """Run its cells in this process, so that their time is counted."""
    import json

    os.chdir(Path(path).parent)
    os.environ["MPLBACKEND"], names = "agg", {"display": print}
    for cell in json.loads(Path(path).read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(line for line in cell["source"] if not line.startswith("%")), names)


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

    expected = simulator.run(folder, "default", prepared="off")

    def same_on(client: Client) -> bool:
        results = simulator.run(folder, "default", scheduler=client, prepared="off")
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
