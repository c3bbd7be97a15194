"""Label and node selectors, and kubectl's spelling of them."""

import re

from tolerate.kube.base import Labels, Struct
from tolerate.kube.errors import InputError
from tolerate.kube.taints import LABEL_KEY, LABEL_VALUE


class Requirement(Struct, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        match self.operator, self.values:
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case operator, (value,) if operator in _SIGNS:
                return f"{self.key}{_SIGNS[operator]}{value}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


Selector = tuple[Requirement, ...]
_SIGNS = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}


def selector_of(labels: Labels) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def spell(selector: Selector) -> str:
    return ",".join(map(str, selector))


class LabelSelector(Struct, frozen=True):
    match_labels: Labels = {}
    match_expressions: Selector = ()

    @property
    def requirements(self) -> Selector:
        return selector_of(self.match_labels) + self.match_expressions


class NodeSelectorTerm(Struct, frozen=True):
    match_expressions: Selector = ()
    match_fields: Selector = ()

    def __str__(self) -> str:
        return spell(self.match_expressions + self.match_fields)


class NodeSelector(Struct, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def __str__(self) -> str:
        return " or ".join(map(str, self.node_selector_terms))


_CLAUSE = re.compile(
    r"!\s*(?P<absent>\S+)"
    r"|(?P<key>[^\s!=<>(]+)"
    r"(?:\s*(?P<sign>==?|!=|<|>)\s*(?P<value>\S*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?"
)
_OPERATORS = {sign: name for name, sign in _SIGNS.items()} | {"==": "In", "in": "In", "notin": "NotIn"}


def parse_selector(text: str) -> Selector:
    """Read a selector as `kubectl -l` does."""
    return tuple(_parse_clause(clause.strip(), text) for clause in re.split(r",(?![^(]*\))", text))


def _parse_clause(clause: str, text: str) -> Requirement:
    if found := _CLAUSE.fullmatch(clause):
        if found["absent"]:
            read = Requirement(found["absent"], "DoesNotExist")
        elif spelling := found["sign"] or found["word"]:
            values = [found["value"]] if found["sign"] else found["values"].split(",")
            read = Requirement(found["key"], _OPERATORS[spelling], tuple(value.strip() for value in values))
        else:
            read = Requirement(found["key"], "Exists")
        value_form = re.compile("[0-9]+") if read.operator in ("Gt", "Lt") else LABEL_VALUE
        if LABEL_KEY.fullmatch(read.key) and all(value_form.fullmatch(value) for value in read.values):
            return read
    raise InputError(
        f"{text!r} is not a label selector: cannot read {clause!r}. "
        "Write key=value, key!=value, key, !key or 'key in (a,b)'."
    )
