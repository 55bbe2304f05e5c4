"""A `Compactor` on a real model and a real prefix cache: `make real-model`, with llama.cpp's `llama-server` installed.

It records a few conversations in a window of 4,096 tokens, and checks that the log reads as those conversations,
that a blind replay predicts the server's hit rate, and that a real refusal for length is recovered from.
"""

import argparse
import random
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openai

import simulator
from benchmarks.gguf_conversion import convert

REPOSITORY, MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2-135m"
WINDOW_TOKENS = 4096
MOST_ERROR_POINTS = 1.0
_END_TOKEN = "2"
_START_S = 120
_WORDS = "parser token config module handler request cache build index value router schema worker queue retry"


def model_file(folder: Path) -> Path:
    if not (path := folder / f"{MODEL}.gguf").exists():
        from huggingface_hub import snapshot_download

        folder.mkdir(parents=True, exist_ok=True)
        convert(Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"])), folder / "partial")
        (folder / "partial").rename(path)
    return path


@contextmanager
def served(program: str, model: Path) -> Iterator[str]:
    """The address of a server on loopback, with one thread and one slot."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --ctx-size {WINDOW_TOKENS} --threads 1 --parallel 1".split()
    with subprocess.Popen([program, "--model", model, *options], stderr=subprocess.DEVNULL) as server:
        try:
            _wait_for(url := f"http://127.0.0.1:{port}/v1", server)
            yield url
        finally:
            server.terminate()


def _wait_for(url: str, server: subprocess.Popen[bytes]) -> None:
    client, deadline_s = openai.OpenAI(base_url=url, api_key="none", max_retries=0), time.monotonic() + _START_S
    while server.poll() is None and time.monotonic() < deadline_s:
        try:
            client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": "Hi"}], max_tokens=1)
        except openai.APIError:
            time.sleep(0.3)
        else:
            return
    raise SystemExit("The server did not start.")


def _question(chance: random.Random, lines: int) -> dict[str, str]:
    log = "\n".join(" ".join(chance.choices(_WORDS.split(), k=9)) + " failed" for _ in range(lines))
    return {"role": "user", "content": f"Here is a build log:\n{log}\nIn one sentence, what failed?"}


def talk(client: Any, strategy: str, turns: int, seed: int) -> tuple[list[str], int]:
    """Returns the notices, and how many requests the server refused."""
    create, chance, refusals = client.chat.completions.create, random.Random(seed), 0
    # This tiny model ignores a word limit, so the token that ends its answer is made more likely.
    summarise = simulator.summarise_with(create, seed=seed, logit_bias={_END_TOKEN: 6})
    compactor = simulator.Compactor(strategy, model=MODEL, window_tokens=WINDOW_TOKENS, summarise=summarise)
    history: list[Any] = [{"role": "system", "content": f"You read the logs of build {seed}. Be brief."}]
    for turn in range(turns):
        history.append(_question(chance, 450 if strategy == "none" and turn == 1 else chance.randrange(12, 30)))
        try:
            response = create(model=MODEL, messages=compactor.compact(history), max_tokens=25, seed=seed)
        except openai.BadRequestError as error:
            if not compactor.overflowed(error):
                raise
            refusals += 1
            response = create(model=MODEL, messages=compactor.compact(history), max_tokens=25, seed=seed)
        compactor.observe(response.usage)
        history.append({"role": "assistant", "content": response.choices[0].message.content})
    return compactor.notices, refusals


def hit_rate(log: Path, cache: str, *, blind: bool) -> tuple[float, dict[str, Any]]:
    run = simulator.run(log, "recorded", cache=cache, window=WINDOW_TOKENS, blind=blind, jobs=1).runs.row(0, named=True)
    return 100 * run["cache_hit_rate"], run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="llama-server", help="the server's program")
    parser.add_argument("--models", type=Path, default=Path(".venv/models"), help="where the converted model is kept")
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--logs", type=Path, help="keep the logs in this folder")
    given, is_right = parser.parse_args(), True
    print("| Strategy | Sessions | Compactions | The server's hit rate | Blind, `self-hosted` | Blind, `ideal` |")
    print("|---|---|---|---|---|---|")
    with served(given.server, model_file(given.models)) as url, TemporaryDirectory() as scratch:
        for seed, strategy in enumerate(("default", "adaptive"), given.seed):
            log = (given.logs or Path(scratch)) / f"{strategy}-{seed}.jsonl"
            with simulator.record(openai.OpenAI(base_url=url, api_key="none"), log) as client:
                notices, refusals = talk(client, strategy, given.turns, seed)
            real, run = hit_rate(log, "self-hosted", blind=False)
            blind, ideal = (hit_rate(log, cache, blind=True)[0] for cache in ("self-hosted", "ideal"))
            cells = [strategy, run["sessions"], run["compactions"], *[f"{rate:.1f}%" for rate in (real, blind, ideal)]]
            print("|", " | ".join(map(str, cells)), "|", *notices, flush=True)
            is_right &= run["sessions"] == 1 and not refusals and abs(blind - real) <= MOST_ERROR_POINTS
        with openai.OpenAI(base_url=url, api_key="none") as client:
            _, refusals = talk(client, "none", 2, given.seed)
        print(f"\nA prompt over the window was refused {refusals} time(s), and then taken.")
    return int(not (is_right and refusals))


if __name__ == "__main__":
    raise SystemExit(main())
