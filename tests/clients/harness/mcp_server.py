"""An MCP server on standard input and output, with instructions and one tool that returns 24,000 characters."""

import json
import sys

ANSWERS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "stock", "version": "1"},
        "instructions": "Ask this server about the stock in the warehouse. " * 30,
    },
    "tools/list": {"tools": [{"name": "count", "description": "Count the stock.", "inputSchema": {"type": "object"}}]},
    "tools/call": {
        "content": [{"type": "text", "text": "".join(f"shelf {n:>5} holds {'nails ' * 10}.\n" for n in range(300))}]
    },
}

if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            result = ANSWERS.get(message["method"], {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
