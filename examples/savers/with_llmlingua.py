"""Microsoft's LLMLingua-2, with the settings of its README. It needs `pip install llmlingua`, and its model:

hf download microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank
simulate corpus/ --filter examples/savers/with_llmlingua.py:compress --set filter.timeout_s=600 --sample 3

Its first use also downloads a vocabulary through tiktoken, unless TIKTOKEN_CACHE_DIR holds that.
It was made for prose, so it is spared file reads, which edits must quote.
"""

import os

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

from functools import cache

from llmlingua import PromptCompressor

MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"
SHORTEST_CHARS = 500


@cache
def compressor():
    return PromptCompressor(model_name=MODEL, use_llmlingua2=True, device_map="cpu")


def compress(text, call):
    if call.role == "read" or len(text) < SHORTEST_CHARS:
        return text
    return compressor().compress_prompt(text, rate=0.33, force_tokens=["\n", "?"])["compressed_prompt"]
