"""A record's fields as a function's keywords, for editors, type checkers and `help`."""

import ast
import dataclasses
import functools
import inspect
import itertools
import sys
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from trialfuse.options import AnyOptions, gather_options

Keywords = ParamSpec("Keywords")
Returned = TypeVar("Returned")


@functools.cache
def _docstrings_in(module: str) -> dict[tuple[str, str], str]:
    """By class and field. Python does not keep a field's docstring, so it is read from source."""
    return {
        (record.name, ast.unparse(field.target)): " ".join(str(after.value.value).split())
        for record in ast.parse(inspect.getsource(sys.modules[module])).body
        if isinstance(record, ast.ClassDef)
        for field, after in itertools.pairwise(record.body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(after, ast.Expr)
        and isinstance(after.value, ast.Constant)
    }


def declaring(record: type, name: str) -> type:
    """The record, among those that `record` is made of, that declares a field."""
    return next(base for base in record.__mro__ if name in inspect.get_annotations(base))


def described(record: type, name: str) -> str:
    owner = declaring(record, name)
    return _docstrings_in(owner.__module__).get((owner.__name__, name), "")


def _signature(record: Any, returned: Any) -> inspect.Signature:
    parameters = dict(inspect.signature(record).parameters)
    for field in dataclasses.fields(record):
        if field.default_factory is not dataclasses.MISSING:
            parameters[field.name] = parameters[field.name].replace(default=field.default_factory())
    return inspect.Signature(list(parameters.values()), return_annotation=returned)


def _with_parameters(docstring: str, record: type) -> str:
    summary, heading, examples = docstring.partition("Examples\n")
    lines = [
        f"{name}\n{textwrap.indent(textwrap.fill(described(record, name), 84), '    ')}\n"
        for name in inspect.signature(record).parameters
    ]
    return f"{summary}Parameters\n----------\n{''.join(lines)}\n{heading}{examples}"


def takes(
    arguments: Callable[Keywords, AnyOptions],
) -> Callable[[Callable[[AnyOptions], Returned]], Callable[Keywords, Returned]]:
    """Give a function of one record the signature of that record's constructor."""
    record = cast(type[AnyOptions], arguments)

    def decorate(function: Callable[[AnyOptions], Returned]) -> Callable[Keywords, Returned]:
        @functools.wraps(function)
        def verb(*tables: Keywords.args, **given: Keywords.kwargs) -> Returned:
            return function(gather_options(record, *tables, **given))

        signature = _signature(record, function.__annotations__["return"])
        hints = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        vars(verb)["__signature__"] = signature
        verb.__annotations__ = hints | {"return": signature.return_annotation}
        verb.__doc__ = _with_parameters(inspect.getdoc(function) or "", record)
        return verb

    return decorate
