"""Changing an input's values while it stays JSON or TOML, which changing its bytes seldom achieves."""

import json
import re
from random import Random

ODD_VALUES = [None, True, 0, -1, 0.5, 2**63, 10**30, -1e308, 1e308, "", "x", "\ud800", "0001-01-01", "9" * 400, [], {}]
ODD_TOML = [b"0", b"-1", b"0.5", b"1e308", b"nan", b"9223372036854775807", b'""', b"[]", b"{}", b"true"]
TOML_VALUE = re.compile(rb"(?<== )[^\n,}]+")


def mutate(data, seed, mutate_bytes):
    chance = Random(seed)
    if chance.random() < 0.9:
        try:
            for _ in range(chance.choice([1, 2, 4, 8])):
                data = _mutate_json(data, chance)
            return data
        except (ValueError, IndexError, RecursionError):
            if values := list(TOML_VALUE.finditer(data)):
                value = chance.choice(values)
                return data[: value.start()] + chance.choice(ODD_TOML) + data[value.end() :]
    return mutate_bytes(data, len(data) + 64)


def _mutate_json(data, chance):
    try:
        records = [json.loads(data)]
    except ValueError:
        records = [json.loads(line) for line in data.splitlines() if line.strip()]
    places = list(_places(records))
    holder, key = chance.choice(places)
    namesakes = [other[name] for other, name in places if name == key]
    match chance.randrange(6):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, list):
            holder.insert(chance.randrange(len(holder)), holder.pop(key) if chance.random() < 0.5 else holder[key])
        case 2:
            holder[key] = json.loads(json.dumps(chance.choice(namesakes)))
        case 3:
            holder[key] = [holder[key]]
        case _:
            holder[key] = chance.choice(ODD_VALUES)
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
