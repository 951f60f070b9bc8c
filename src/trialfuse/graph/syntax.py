"""Graphs as text: the short form and dagitty's format, which extends it, and DOT."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from trialfuse.errors import InputError
from trialfuse.graph.structure import Edge, MixedGraph

MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 50  # of braces within braces

_BARE = r"[\w.]+"
_TOKEN = re.compile(
    rf"""(?P<space>[^\S\n]+|\#[^\n]*)
    |(?P<arrow><->|->|<-|↔|→|←)
    |(?P<undirected>@-[>@-]?|<-@|--@?)
    |(?P<bare>{_BARE})
    |"(?P<quoted>(?:[^"\\]|\\.)*)"
    |(?P<mark>.)""",
    re.VERBOSE | re.DOTALL,
)
_ARROWS = {"↔": "<->", "→": "->", "←": "<-"}
_HEADERS = ("dag", "digraph", "graph", "mag", "pag", "pdag")
_ROLES = {
    **dict.fromkeys(("latent", "unobserved", "l", "u"), "latent"),
    **dict.fromkeys(("exposure", "source", "e"), "exposure"),
    **dict.fromkeys(("outcome", "target", "o"), "outcome"),
    **dict.fromkeys(("adjusted", "a"), "adjusted"),
    **dict.fromkeys(("selected", "s"), "selected"),
}


@dataclass(frozen=True)
class Source:
    """What a text declares: the graph with its latent nodes still in, and the nodes by role."""

    nodes: list[str] = field(default_factory=list)
    directed: list[Edge] = field(default_factory=list)
    bidirected: list[Edge] = field(default_factory=list)
    roles: dict[str, list[str]] = field(default_factory=lambda: {r: [] for r in _ROLES.values()})


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    start: int


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        word = match[kind]
        if kind == "quoted":
            yield _Token(kind, re.sub(r'\\(["\\])', r"\1", word), match.start())
        elif kind != "space":
            yield _Token(word if kind == "mark" else kind, _ARROWS.get(word, word), match.start())
    yield _Token("end", "", len(text))


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_tokens(text))[::-1]  # the next one is last
        self.source = Source()
        self.in_dagitty = False

    def take(self, *kinds: str) -> _Token | None:
        return self.tokens.pop() if self.tokens[-1].kind in kinds else None

    def skip(self, *kinds: str) -> None:
        while self.take(*kinds):
            pass

    def need(self, wanted: str, *kinds: str) -> str:
        return (self.take(*kinds) or self.fail(wanted)).text

    def fail(self, wanted: str) -> NoReturn:
        token = self.tokens[-1]
        line = self.text.count("\n", 0, token.start) + 1
        rest = self.text[token.start :].partition("\n")[0][:40]
        found = repr(rest) if rest else "nothing"
        if token.kind == "undirected":
            wanted = "->, <- or <-> (every edge needs a direction)"
        raise InputError(
            f"Cannot read the graph at line {line}: expected {wanted}, but found {found}. Write "
            "edges as in 'Z -> X; X <-> Y', and put names with spaces or signs in double quotes."
        )

    def document(self) -> Source:
        self.skip("\n")
        ahead = [token for token in reversed(self.tokens) if token.kind != "\n"][:3]
        kinds, header = [token.kind for token in ahead], ahead[0].text.lower()
        self.in_dagitty = kinds[0] == "bare" and header in _HEADERS and "{" in kinds
        self.in_dagitty = self.in_dagitty and kinds[1] in ("{", "bare", "quoted")
        if self.in_dagitty:
            if header != "dag":
                raise InputError(f"Only dagitty's 'dag' graphs can be read, not {header!r}.")
            while not self.take("{"):
                self.tokens.pop()
            self.statements("}", 0)
            self.skip("\n", ";")
            self.need("nothing after the closing brace", "end")
        else:
            self.statements("end", 0)
        return self.source

    def statements(self, closer: str, depth: int) -> list[str]:
        """Read up to `closer`, and return the nodes named on the way."""
        first = len(self.source.nodes)
        while True:
            self.skip("\n", ";", ",")
            if self.take(closer):
                return list(dict.fromkeys(self.source.nodes[first:]))
            if self.tokens[-1].kind == "end":
                self.fail("a closing brace")
            if len(self.tokens) > 1 and self.tokens[-2].kind == "=" and self.in_dagitty:
                self.attribute(None)  # of the drawing, such as its bounding box
                continue
            first_two = [(token.kind, token.text) for token in self.tokens[:-3:-1]]
            if self.in_dagitty and first_two == [("bare", "graph"), ("[", "[")]:
                self.take("bare")
                self.attributes(None)  # the same, in DOT's spelling
                continue
            self.chain(depth)
            # Else 'blood pressure -> Y' would be read as two nodes, as dagitty reads it.
            if closer == "end" and self.tokens[-1].kind not in ("\n", ";", "end"):
                self.fail("an arrow, a semicolon or a new line")

    def chain(self, depth: int) -> None:
        left = self.term(depth)
        while arrow := self.arrow():
            right = self.term(depth, after_arrow=True)
            pairs = [(b, a) if arrow == "<-" else (a, b) for a in left for b in right]
            (self.source.bidirected if arrow == "<->" else self.source.directed).extend(pairs)
            left = right

    def arrow(self) -> str | None:
        if self.in_dagitty:
            self.skip("\n")
        token = self.take("arrow")
        if token:
            self.skip("\n")
        return token.text if token else None

    def term(self, depth: int, after_arrow: bool = False) -> list[str]:
        if self.take("{"):
            if depth == MAX_DEPTH:
                self.fail(f"at most {MAX_DEPTH} levels of braces")
            nodes = self.statements("}", depth + 1)
        else:
            nodes = [self.need("a name", "bare", "quoted")]
            self.source.nodes.extend(nodes)
        self.attributes(None if after_arrow else nodes)
        return nodes

    def attributes(self, nodes: list[str] | None) -> None:
        if self.take("["):
            self.skip("\n")
            while not self.take("]"):
                self.attribute(nodes)
                self.skip("\n", ",", ";")

    def attribute(self, nodes: list[str] | None) -> None:
        """Record a mark of `nodes`, or pass over a setting such as a position.

        A misspelt or misplaced mark is refused: to ignore it would make a latent node measured.
        """
        name = self.tokens[-1].text
        has_value = len(self.tokens) > 1 and self.tokens[-2].kind == "="
        if has_value == (name in _ROLES):
            self.fail('latent, exposure, outcome, adjusted or a setting such as pos="0,1"')
        if not has_value and nodes is None:
            self.fail("the mark in a statement of its own, such as 'U [latent]', not on an edge")
        self.need("an attribute", "bare", "quoted")
        if self.take("="):
            self.take("-")
            self.need("a value", "bare", "quoted")
        elif nodes:
            self.source.roles[_ROLES[name]].extend(nodes)


def read(text: str) -> Source:
    if not isinstance(text, str):
        raise InputError(f"A graph is read from text such as 'X -> Y', not from {text!r}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A graph's text may have at most {MAX_CHARACTERS:,} characters.")
    source = _Parser(text).document()
    if selected := source.roles["selected"]:
        raise InputError(
            f"{selected[0]!r} is marked as selected, but selection bias is not modelled. "
            "Remove the mark, and condition on the node in each question."
        )
    return source


def _quoted(name: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'


def word(name: str) -> str:
    plain = re.fullmatch(_BARE, name, re.ASCII) and name.lower() not in _HEADERS
    return name if plain else _quoted(name)


def _edge_lines(graph: MixedGraph) -> list[str]:
    kinds = (("->", graph.directed), ("<->", graph.bidirected))
    return [f"{word(a)} {arrow} {word(b)}" for arrow, edges in kinds for a, b in edges]


def short_form(graph: MixedGraph) -> str:
    joined = {node for edge in graph.directed + graph.bidirected for node in edge}
    return "; ".join(_edge_lines(graph) + [word(n) for n in graph.nodes if n not in joined])


def dagitty(graph: MixedGraph) -> str:
    return "\n".join(["dag {", *map(word, graph.nodes), *_edge_lines(graph), "}\n"])


def dot(graph: MixedGraph) -> str:
    lines = [_quoted(node) for node in graph.nodes]
    lines += [f"{_quoted(a)} -> {_quoted(b)}" for a, b in graph.directed]
    style = "[dir=both, style=dashed, constraint=false]"
    lines += [f"{_quoted(a)} -> {_quoted(b)} {style}" for a, b in graph.bidirected]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"
