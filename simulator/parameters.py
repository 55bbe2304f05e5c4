"""Typed parameters, declared as annotated class attributes and set by dotted name."""

import ast
import copy
import inspect
import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, Self, dataclass_transform, get_type_hints

import msgspec

from simulator.errors import UsageError, unknown_name

_MAX_COUNT = 10**15  # Sums of counts must fit the tables' 64-bit columns.
Count = Annotated[int, msgspec.Meta(ge=0, le=_MAX_COUNT)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=_MAX_COUNT)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Amount = Annotated[float, msgspec.Meta(ge=0)]

_SIZE = re.compile(r"(-?\d+(?:\.\d+)?)([km])", re.IGNORECASE)
_GROUPED_DIGITS = re.compile(r"\d{1,3}(?:_\d{3})+")


def expand_size(text: str) -> str:
    """Write `120k` or `1M` in full. Other text is returned as it is."""
    if match := _SIZE.fullmatch(text.strip()):
        return f"{(Decimal(match[1]) * (1000 if match[2] in 'kK' else 1_000_000)).normalize():f}"
    return text.replace("_", "") if _GROUPED_DIGITS.fullmatch(text) else text


def convert(value: object, annotation: Any, name: str) -> Any:
    """Check a value against a type. Text is read as the command line writes it."""
    readings = [value]
    if isinstance(value, str):
        readings += [expand_size(value), [item.strip() for item in value.split(",") if item.strip()]]
        if value.lower() in ("none", "null"):
            readings.insert(0, None)
    elif isinstance(value, range | tuple):
        readings.append(list(value))
    elif hasattr(value, "dtype") and hasattr(value, "tolist"):
        readings = [value.tolist()]
    problems = []
    for reading in readings:
        try:
            converted = msgspec.convert(reading, annotation, strict=False)
        except msgspec.ValidationError as error:
            problems.append(str(error))
        except TypeError:  # A type that only Python can supply, such as a callable.
            return value
        else:
            if not isinstance(converted, float) or math.isfinite(converted):
                return converted
            problems.append("Expected a finite number")
    problem = next((text for text in problems if ", got" not in text), problems[0].split(", got")[0])
    raise UsageError(f"'{value}' is not valid for {name}: {problem[0].lower()}{problem[1:].replace('`', '')}.")


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable:
    """Public annotated class attributes are parameters. One that holds a `Configurable` nests its own."""

    def __init__(self, **values: Any) -> None:
        for name in _parameter_names(_class_of(self)):
            if hasattr(type(self), name):
                setattr(self, name, copy.deepcopy(_default(_class_of(self), name)))
            elif name not in values:
                raise UsageError(f"{type(self).__name__}.{name} needs a value or a default.")
        for name, value in values.items():
            self.set(name, value)

    def parameters(self) -> dict[str, Any]:
        """Every parameter's value by dotted name."""
        return {key: getattr(owner, name, None) for key, owner, name in self._leaves("")}

    def parts(self) -> dict[str, "Configurable"]:
        """The parameters that have parameters of their own, in order of declaration."""
        values = ((name, getattr(self, name, None)) for name in _parameter_names(_class_of(self)))
        return {name: value for name, value in values if isinstance(value, Configurable)}

    def set(self, key: str, value: object) -> None:
        """Change one parameter in place."""
        if key in _parameter_names(_class_of(self)) and isinstance(value, Configurable):
            setattr(self, key, value)
            return
        for known, owner, name in self._leaves(""):
            if known == key:
                setattr(owner, name, convert(value, _annotation(_class_of(owner), name), key))
                return
        raise unknown_name("parameter", key, self.parameters())

    def with_parameters(self, values: Mapping[str, object]) -> Self:
        """A copy with some parameters changed."""
        changed = copy.deepcopy(self)
        for key, value in values.items():
            changed.set(key, value)
        return changed

    def descriptions(self) -> dict[str, str]:
        """The docstring under each parameter, by dotted name."""
        return {key: _attribute_docs(_class_of(owner)).get(name, "") for key, owner, name in self._leaves("")}

    def calls_users_code(self) -> bool:
        """True for a built-in that has been given a function or program to call. Its results are never kept."""
        return False

    def _leaves(self, path: str) -> Iterator[tuple[str, "Configurable", str]]:
        for name in _parameter_names(_class_of(self)):
            value = getattr(self, name, None)
            if isinstance(value, Configurable):
                yield from value._leaves(f"{path}{name}.")
            else:
                yield path + name, self, name


def _default(cls: type, name: str) -> Any:
    """As written in the class, so that a function is not bound."""
    return next(vars(base)[name] for base in cls.__mro__ if name in vars(base))


def _class_of(value: object) -> type:
    """mypy takes `type[Configurable]` to be unhashable."""
    return type(value)


@cache
def _parameter_names(cls: type) -> tuple[str, ...]:
    annotations: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        annotations |= inspect.get_annotations(base)
    return tuple(name for name, hint in annotations.items() if name[0] != "_" and "ClassVar" not in str(hint))


@cache
def _annotation(cls: type, name: str) -> Any:
    try:
        return get_type_hints(cls, include_extras=True)[name]
    except NameError:  # Annotations may name imports that exist only for a type checker.
        default = getattr(cls, name, None)
        return Any if default is None else type(default)


@cache
def _attribute_docs(cls: type) -> dict[str, str]:
    docs: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        except (OSError, TypeError):
            continue
        for statement, following in pairwise(getattr(definition, "body", [])):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(doc))):
                    docs[name] = " ".join(doc.split())
    return docs
