"""`--tokenizer`. tiktoken's own download is always cut off here, so nothing reaches its host."""

import hashlib
import json
import shutil

import pytest
import requests
import tiktoken.load
import tiktoken.registry
from support.claude_files import Transcript

from simulator.transcript import tokens

GPT2_FOLDER = "https://openaipublic.blob.core.windows.net/gpt-2/encodings/main"


@pytest.fixture(autouse=True)
def vocabularies(tmp_path, monkeypatch):
    def offline(address):
        raise requests.ConnectionError(address)

    monkeypatch.setattr(tiktoken.load, "read_file", offline)
    monkeypatch.setattr(tiktoken.registry, "ENCODINGS", {})
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(folder := tmp_path / "vocabularies"))
    yield folder
    tokens.estimator.cache_clear()
    tokens._tiktoken_counter.cache_clear()


def prompt_tokens(cli, path, *options):
    done = cli(path, "--json", "--jobs", 1, *options)
    assert done.status == 0, done.err
    return json.loads(done.out)[0]["prompt_tokens"]


def unmeasured(path, text, model):
    return Transcript().user(text).assistant("m1", usage=(), model=model).write(path / "s.jsonl")


@pytest.mark.parametrize(("model", "expected"), [("claude-opus-4-6", 220), ("claude-opus-4-7", 300)])
@pytest.mark.parametrize("text", ["x" * 660, "汉" * 220])
def test_the_estimate_is_linear_in_bytes(cli, tmp_path, model, expected, text):
    assert prompt_tokens(cli, unmeasured(tmp_path, text, model)) == expected + 4


@pytest.mark.parametrize(
    ("name", "message"),
    [("tiktoken:o200k_base", "TIKTOKEN_CACHE_DIR"), ("tiktoken:o200k", "o200k_base"), ("tiktoken", "tiktoken:o200k")],
)
def test_a_tokenizer_that_cannot_be_had_never_falls_back(cli, tmp_path, name, message):
    done = cli(unmeasured(tmp_path, "Hello", "gpt-4o"), "--tokenizer", name)
    assert (done.status, done.out, message in done.err) == (2, "", True)
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_tiktoken_with_the_real_gpt2_vocabulary(cli, tmp_path, vocabularies):
    from huggingface_hub import hf_hub_download

    vocabularies.mkdir()
    for on_hub, in_tiktoken in (("merges.txt", "vocab.bpe"), ("vocab.json", "encoder.json")):
        name = hashlib.sha1(f"{GPT2_FOLDER}/{in_tiktoken}".encode()).hexdigest()
        shutil.copy(hf_hub_download("openai-community/gpt2", on_hub), vocabularies / name)
    option = ("--tokenizer", "tiktoken:gpt2")

    # " hello" and " world" are one token each. Claude 4.6 takes 1.2 times as many.
    assert prompt_tokens(cli, unmeasured(tmp_path, " hello world" * 50, "gpt-4o"), *option) == 100 + 4
    assert prompt_tokens(cli, unmeasured(tmp_path, " hello world" * 50, "claude-opus-4-6"), *option) == 120 + 4
    # A special token in a transcript is text: < | end of text | >
    assert prompt_tokens(cli, unmeasured(tmp_path, "<|endoftext|>", "gpt-4o"), *option) == 7 + 4
    # Recorded usage still rules.
    assert prompt_tokens(cli, Transcript().loop(3).write(tmp_path / "s.jsonl"), *option) == 5000 + 5500 + 6000
