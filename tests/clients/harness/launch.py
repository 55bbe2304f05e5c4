"""Install the pinned clients, then run their tests with no network but loopback. `make test-clients` runs this."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
FOLDER = Path(os.environ.get("CLIENTS_FOLDER") or Path(sys.prefix, "clients")).resolve()
HAS_ALL = bool(os.environ.get("ALL_CLIENTS"))
"""Also install the `devDependencies`: clients that take minutes to install."""
NODE_MAJOR = 24 if HAS_ALL else 22
INSTALL_TIMEOUT_S = 600
ISOLATE = ["unshare", "--map-root-user", "--net"]
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


class Unavailable(Exception):
    """This machine cannot run the clients."""


def is_recent(node):
    if not node or not Path(node).exists():
        return False
    version = subprocess.run([node, "--version"], capture_output=True, text=True, check=False).stdout
    return version.startswith("v") and int(version[1:].partition(".")[0]) >= NODE_MAJOR


def fetch(what, command, **options):
    try:
        subprocess.run(command, check=True, timeout=INSTALL_TIMEOUT_S, stdin=subprocess.DEVNULL, **options)
    except (OSError, subprocess.SubprocessError) as error:
        raise Unavailable(f"{what} could not be installed ({error})") from None


def node_folder():
    fetched = FOLDER / "node" / "bin" / "node"
    for node in (shutil.which("node"), fetched):
        if is_recent(node):
            return Path(node).parent
    if not shutil.which("micromamba"):
        raise Unavailable(f"they need Node {NODE_MAJOR}, or micromamba to fetch it")
    options = ["--yes", "--quiet", "--prefix", FOLDER / "node", "--override-channels", "--channel", "conda-forge"]
    fetch(f"Node {NODE_MAJOR}", ["micromamba", "create", *options, f"nodejs={NODE_MAJOR}"])
    return fetched.parent


def install_clients(node):
    """No install script runs: the tests call the programs in the makers' packages directly."""
    pins, installed = (TESTS / "package.json").read_text(), FOLDER / "installed.json"
    if installed.exists() and installed.read_text() == f"{pins}{HAS_ALL}":
        return
    (FOLDER / "package.json").write_text(pins)
    environment = os.environ | {"PATH": os.pathsep.join([str(node), os.environ["PATH"]])}
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--no-update-notifier"]
    options.append("--include=dev" if HAS_ALL else "--omit=dev")
    fetch("the clients", ["npm", "install", *options], cwd=FOLDER, env=environment)
    installed.write_text(f"{pins}{HAS_ALL}")


def raise_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def can_isolate():
    probe = [*ISOLATE, sys.executable, __file__, "--probe"]
    return shutil.which("unshare") and subprocess.run(probe, capture_output=True, check=False).returncode == 0


def main(arguments):
    pytest = [sys.executable, "-m", "pytest", str(TESTS), "-m", "clients"]
    if arguments[:1] in (["--probe"], ["--isolated"]):
        raise_loopback()
        return 0 if arguments[0] == "--probe" else subprocess.call([*pytest, *arguments[1:]])
    try:
        FOLDER.mkdir(parents=True, exist_ok=True)
        node = node_folder()
        install_clients(node)
    except Unavailable as error:
        print(f"Skipped the tests against real clients: {error}.")
        return 0
    os.environ |= {"CLIENTS_FOLDER": str(FOLDER), "CLIENTS_NODE_FOLDER": str(node)}
    if can_isolate():
        return subprocess.call([*ISOLATE, sys.executable, __file__, "--isolated", *arguments])
    print("No network namespace can be made here, so only a proxy that refuses everything holds the clients in.")
    return subprocess.call([*pytest, *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
