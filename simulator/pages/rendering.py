"""Filling a template to make one self-contained page."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from simulator.wording import units
from simulator.wording.advice import Code
from simulator.wording.glossary import Glossary, Term

_CODE = re.compile(r"`([\w ./:=-]+)`|(?<![\w-])(--[a-z][a-z-]*)")
_LINES_TO_COPY = re.compile(r"<(pre|code)\b.*?</\1>", re.DOTALL)
_TAG = re.compile(r'<(?:img [^>]*?alt="([^"]*)")?[^>]*>')


def render(package: str, template: str, *, scripts: Sequence[str] = (), data: Any = None, **values: Any) -> str:
    """A page from the templates of a package, or from the shared ones.

    The `scripts` run as one, and find `data` in the element of that id. The page's policy lets nothing else run.
    """
    environment, glossary = _environment(package), Glossary()
    assert environment.loader is not None
    script = "\n".join(environment.loader.get_source(environment, name)[0] for name in scripts)

    def new_terms(html: str) -> list[Term]:
        return glossary.new_in(Markup(_TAG.sub(r" \1 ", _LINES_TO_COPY.sub("", html))).unescape())

    return environment.get_template(template).render(
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no text can end the element that holds it.
        data=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
        new_terms=new_terms,
        **values,
    )


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("simulator.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["code"] = lambda line: isinstance(line, Code)
    environment.filters.update(sentence=_sentence, counted=units.counted, dollars=units.dollars, percent=units.percent)
    return environment


def _sentence(text: str) -> Markup:
    """One of our sentences, with its options and whatever stands in backticks set as code."""
    pieces = enumerate(_CODE.split(text))
    return Markup().join(Markup("<code>%s</code>") % piece if n % 3 else piece for n, piece in pieces if piece)


def encodable(text: str) -> str:
    """A transcript can hold half of a surrogate pair, which no encoding takes."""
    return text.encode(errors="replace").decode()
