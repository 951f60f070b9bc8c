"""Command-line options made from the library's option records, so that the two cannot differ."""

import dataclasses
import functools
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, get_args, get_origin

from cyclopts import Group, Parameter

from trialfuse.cli.flags import with_flags
from trialfuse.errors import InputError
from trialfuse.files import read_toml
from trialfuse.keywords import declaring, described
from trialfuse.options import ModelOptions, Options, PlanOptions, SearchOptions
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.reading.options import FILE_OPTIONS, OTHER_TABLES
from trialfuse.tables.roles import Roles

_SOURCES = "sources"  # the table of a configuration that names them
Observational = Annotated[
    Path,
    Parameter(help="The observational table, both tables stacked (see --source), or a lone table."),
]
Trial = Annotated[Path | None, Parameter(help="The randomized trial.")]
More = Annotated[
    Path, Parameter(help="For several sources, write NAME=FILE for each, and the trial last.")
]
Json = Annotated[bool, Parameter(negative=(), help="Print one JSON object instead of text.")]


def split_items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _split(text: str, mark: str, option: str) -> tuple[str, str]:
    key, found, value = text.partition(mark)
    if not found:
        raise InputError(f"Cannot read --{option} {text!r}. {_FORMS[option.replace('-', '_')][1]}")
    return key.strip(), value.strip()


def read_number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--{option} needs a number, not {text!r}.") from None


def read_numbers(texts: list[str], option: str) -> list[float]:
    numbers = (read_number(item, option) for item in _list(texts))
    return [int(number) if number.is_integer() else number for number in numbers]


def _covariates(texts: list[str]) -> list[str] | str:
    names = _list(texts)
    return "all" if names == ["all"] else names


def _list(texts: list[str]) -> list[str]:
    return split_items(",".join(texts))


def _rename(texts: list[str]) -> dict[str, str]:
    return dict(_split(pair, "=", "rename") for pair in _list(texts))


def _recode(texts: list[str]) -> dict[str, dict[str, str]]:
    recodes: dict[str, dict[str, str]] = {}
    for column, pairs in (_split(text, ":", "recode") for text in texts):
        recodes.setdefault(column, {}).update(_split(p, "=", "recode") for p in split_items(pairs))
    return recodes


def _labels(texts: list[str]) -> dict[str, dict[str, str]]:
    """Among a column's levels, its own name stands for the column."""
    labels: dict[str, dict[str, str]] = {}
    for text in texts:
        has_levels = ":" in text.partition("=")[0]
        column, rest = _split(text, ":", "labels") if has_levels else ("", text)
        for key, words in _worded_pairs(rest, "labels"):
            labels.setdefault(column or key, {})[key] = words
    return labels


def _worded_pairs(text: str, option: str) -> list[tuple[str, str]]:
    """A comma that no further `=` follows is part of the words."""
    return [_split(pair, "=", option) for pair in re.split(r",(?=[^,]*=)", text)]


def _units(texts: list[str]) -> dict[str, str] | str:
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    return dict(pair for text in texts for pair in _worded_pairs(text, "units"))


def _missing(texts: list[str]) -> dict[str, list[str]]:
    codes: dict[str, list[str]] = {}
    for column, values in (_split(text, "=", "missing") for text in texts):
        codes.setdefault(column, []).extend(split_items(values))
    return codes


def _weights(texts: list[str]) -> dict[str, float]:
    pairs = (_split(pair, "=", "hypothesis-weights") for pair in _list(texts))
    return {name: read_number(value, "hypothesis-weights") for name, value in pairs}


def _by_table(texts: list[str]) -> str | dict[str, str]:
    named = [(re.fullmatch(r"(\w[\w -]*)=(.+)", text, re.DOTALL), text) for text in texts]
    values = dict((found[1], found[2]) if found else (OTHER_TABLES, text) for found, text in named)
    return values[OTHER_TABLES] if set(values) == {OTHER_TABLES} else values


def read_prior(texts: list[str]) -> AdaptivePrior | NormalPrior:
    kind, _, scale = texts[-1].partition(":")
    if kind not in ("adaptive", "normal"):
        raise InputError(f"Cannot read --prior {texts[-1]!r}. {_FORMS['prior'][1]}")
    return (NormalPrior if kind == "normal" else AdaptivePrior)(read_number(scale or "1", "prior"))


def _is_list(hint: Any) -> bool:
    return any(get_origin(part) is Sequence for part in (hint, *get_args(hint)))


# The options that are more than one word: how to read each, and how it is written.
_FORMS: dict[str, tuple[Callable[[list[str]], Any], str]] = {
    **{f.name: (_list, "Write a,b,c.") for f in dataclasses.fields(Options) if _is_list(f.type)},
    **dict.fromkeys(FILE_OPTIONS, (_by_table, "For one table, write trial=VALUE.")),
    "covariates": (_covariates, "Write a,b,c."),
    "sizes": (functools.partial(read_numbers, option="sizes"), "Write 100,200,400."),
    "biases": (functools.partial(read_numbers, option="biases"), "Write 0.02,0.05."),
    "rename": (_rename, "Write old=new,old=new."),
    "recode": (_recode, "Write column:old=new,old=new, once per column."),
    "missing": (_missing, "Write column=code,code, once per column."),
    "labels": (_labels, "Write column=words, or column:level=words,level=words."),
    "units": (_units, "Write column=unit,column=unit."),
    "hypothesis_weights": (_weights, "Write name=probability,name=probability."),
    "prior": (read_prior, "Write adaptive, adaptive:SCALE or normal:SCALE."),
}


def _plain_type(hint: Any) -> Any:
    for option in (hint, *get_args(hint)):
        if option in (bool, int, float) or get_origin(option) is Literal:
            return option
    return str


def _arguments(record: type) -> Any:
    groups: dict[type, Group] = {}
    fields: list[tuple[str, Any, Any]] = []
    for field in dataclasses.fields(record):
        if field.metadata.get("python_only"):
            continue
        text, kind = described(record, field.name), _plain_type(field.type)
        if field.name in _FORMS:
            text, kind = f"{text} {_FORMS[field.name][1]}", list[str]
        owner = declaring(record, field.name)
        parameter = Parameter(
            help=text,
            group=groups.setdefault(owner, Group(owner.__doc__ or "", sort_key=len(groups))),
            negative_iterable=(),
            allow_leading_hyphen=kind is not bool,
            json_list=False,
        )
        fields.append((field.name, Annotated[kind | None, parameter], None))
    config = Parameter(help="A TOML file of the options below. The command line wins.")
    fields.append(("config", Annotated[Path | None, config], None))
    holder = dataclasses.make_dataclass(
        f"{record.__name__}Arguments", fields, frozen=True, eq=False
    )
    holder.__doc__, holder.__module__ = " ", __name__
    return Annotated[holder | None, Parameter(name="*")]


if TYPE_CHECKING:
    RolesArguments: TypeAlias = Any
    ModelArguments: TypeAlias = Any
    SearchArguments: TypeAlias = Any
    FitArguments: TypeAlias = Any
    PlanArguments: TypeAlias = Any
else:
    _RECORDS = {
        "RolesArguments": Roles,
        "ModelArguments": ModelOptions,
        "SearchArguments": SearchOptions,
        "FitArguments": Options,
        "PlanArguments": PlanOptions,
    }

    def __getattr__(name: str) -> Any:
        if name not in _RECORDS:
            raise AttributeError(name)
        return _arguments(_RECORDS[name])


@functools.cache
def _settings(arguments: Any) -> dict[str, Any]:
    """Read once for each command, as it may be a pipe."""
    return read_toml(arguments.config)


def keywords(arguments: Any) -> dict[str, Any]:
    """The library's keyword arguments, from the configuration file and the command line.

    One file can serve every command: each takes the options that it has.
    """
    given = {} if arguments is None else dict(vars(arguments))
    path = given.pop("config", None)
    chosen: dict[str, Any] = {"outcome": None}
    for key, value in (_settings(arguments) if path else {}).items():
        name = key.replace("-", "_")
        if name not in (*PlanOptions.__dataclass_fields__, _SOURCES):
            raise InputError(f"{path} sets {key!r}, which is not an option. See --help.")
        if name in given:
            textual = name in _FORMS and isinstance(value, str)
            chosen[name] = _FORMS[name][0]([value]) if textual else value
    for name, value in given.items():
        if value is not None:
            chosen[name] = _FORMS[name][0](value) if name in _FORMS else value
    if chosen["outcome"] is None:
        raise InputError("Name the outcome column with --outcome.")
    return chosen


def named_file(given: Path) -> tuple[str, Path]:
    """NAME=FILE, unless a file is called just that. The name is empty where none is given."""
    name, mark, path = str(given).partition("=")
    return (name.strip(), Path(path)) if mark and not os.path.exists(given) else ("", given)


def configured_sources(arguments: Any) -> dict[str, Path]:
    found = _settings(arguments).get(_SOURCES, {}) if arguments and arguments.config else {}
    if not (isinstance(found, dict) and all(isinstance(path, str) for path in found.values())):
        raise InputError(f'In {arguments.config}, list [{_SOURCES}] as name = "file".')
    return {name: Path(path) for name, path in found.items()}


def tables_of(given: Sequence[Path | None], arguments: Any) -> tuple[Any, Path | None]:
    """The library's first two arguments. The trial is trial=FILE, or else the last file. Sources
    on the command line replace those of the configuration."""
    files = [named_file(each) for each in given if each is not None]
    files.sort(key=lambda pair: pair[0] == "trial")
    *sources, (last, trial) = files
    if last not in ("", "trial"):
        raise InputError(f"{last!r} names a source, so give the trial too: last, or as trial=FILE.")
    if not sources:
        configured = configured_sources(arguments)
        return (configured, trial) if configured else (trial, None)
    if len(sources) == 1 and not sources[0][0]:
        return sources[0][1], trial
    for name, path in files[2:]:
        if not (name or os.path.exists(path.expanduser())):
            raise InputError(
                f"There is no file {path}. If it belongs to an option, join a list with commas and"
                " no spaces, and quote a name that has spaces."
            )
    named = {name or path.name.partition(".")[0]: path for name, path in sources}
    if len(named) < len(sources):
        raise InputError("Two sources have one name. Give each its own, as NAME=FILE.")
    return named, trial


def fit_of(given: Sequence[Path | None], arguments: Any) -> Any:
    """One file that is not stacked is a trial alone."""
    from trialfuse.api.fit import fit

    chosen, (first, trial) = keywords(arguments), tables_of(given, arguments)
    alone = trial is None and chosen.get("source") is None
    return fit(None, first, **chosen) if alone else fit(first, trial, **chosen)


def discard_output() -> None:
    """What is still buffered would fail again when Python exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def emit(text: str) -> None:
    """Print at once. If the reader, such as `head`, has seen enough, files are still written."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        discard_output()


def show(result: Any, json: bool) -> None:
    emit(result.to_json() if json else with_flags(str(result)))
