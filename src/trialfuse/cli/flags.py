"""The library's messages name options as Python writes them. Here they become flags."""

import ast
import re
import shlex
from collections.abc import Collection
from contextvars import ContextVar
from typing import Any

from trialfuse.options import PlanOptions

# The running command's own parameters. A fit's options are flags in whatever a command says.
own_flags: ContextVar[Collection[str]] = ContextVar("own_flags", default=())

_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"""{_TEXT}|[^][{{}}'"]"""
_NESTED = rf"[\[{{](?:{_ITEM}|[\[{{](?:{_ITEM})*[]}}])*[]}}]"
# Quoted text is matched first, and so passed over: it is the user's.
_MENTION = rf"(?<!\w)(?:{_TEXT}|`(\w+)`|(\w+)=({_TEXT}|{_NESTED}|False|True))"


def with_flags(message: str) -> str:
    """`trusted=['age']` becomes `--trusted age`. What no flag can say stays as it is."""
    return re.sub(_MENTION, _respelled, message)


def _respelled(mention: re.Match[str]) -> str:
    name, written = mention[1] or mention[2], mention[3]
    if name not in PlanOptions.__dataclass_fields__ and name not in own_flags.get():
        return mention[0]
    flag = name.replace("_", "-")
    if written in (None, "False", "True"):
        return f"--no-{flag}" if written == "False" else f"--{flag}"
    try:
        value = ast.literal_eval(re.sub(r"\n *", " ", written))  # a paragraph may be wrapped
        text = value if isinstance(value, str) else _argument(value)
    except (SyntaxError, TypeError, ValueError):
        return mention[0]
    return f"--{flag} {shlex.quote(text)}" if text.isprintable() else mention[0]


def _argument(value: Any) -> str:
    """The forms that `common` reads."""
    if isinstance(value, dict):
        return ",".join(
            f"{_argument(key)}{':' if isinstance(inner, dict) else '='}{_argument(inner)}"
            for key, inner in value.items()
        )
    if isinstance(value, list):
        return ",".join(map(_argument, value))
    if "," in str(value):
        raise ValueError("The command line would split this name.")
    return "NEW" if value is ... else str(value)
