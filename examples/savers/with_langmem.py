"""langmem's running summary, at 120,000 tokens by its own count. It needs `pip install langmem orjson`.

simulate corpus/ --strategy examples/savers/with_langmem.py:node

The replay answers for the model, so nothing is sent.
"""

import os

os.environ["LANGSMITH_TRACING"] = "false"

from langchain_anthropic import ChatAnthropic
from langchain_core.prompts import ChatPromptTemplate
from langmem.short_term import SummarizationNode

node = SummarizationNode(
    model=ChatAnthropic(model="claude-sonnet-4-6", api_key="unused"),
    max_tokens=120_000,
    max_summary_tokens=4000,
    # Its own prompt makes the summary a system message, which can leave a request without any other.
    final_prompt=ChatPromptTemplate.from_messages(
        [("placeholder", "{system_message}"), ("user", "Summary so far: {summary}"), ("placeholder", "{messages}")]
    ),
)
