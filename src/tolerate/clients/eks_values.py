"""An add-on's configuration values as text, JSON or YAML. No message from here quotes a value."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml
from jsonschema import Draft7Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from tolerate.kube.errors import NoAnswerError
from tolerate.platforms.eks import Path
from tolerate.results.addons import Values

_JSON_STYLES: tuple[dict[str, Any], ...] = ({"separators": (",", ":")}, {}, {"indent": 2}, {"indent": 4})
# Shorter values would blank out ordinary words.
_SHORTEST_SECRET = 4


class _Loader(yaml.SafeLoader):
    """Kubernetes' YAML has no dates and no base-60 numbers: `2026-01-01` and `12:30` are text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        is_text = tag.endswith(":timestamp") or (kind is yaml.ScalarNode and ":" in value)
        return self.DEFAULT_SCALAR_TAG if is_text else tag


def parse(text: str, addon: str) -> Values:
    values: object = False
    try:
        values = json.loads(text)
    except ValueError:
        with suppress(yaml.YAMLError, ValueError):
            values = yaml.load(text, _Loader)
    if not isinstance(values, dict | None):
        raise NoAnswerError(f"The configuration values of the add-on {addon} are not a JSON or YAML object.")
    return values or {}


def rewrite(text: str, old: Values, new: Values) -> str:
    """`new`, in the format of `text`, which holds `old`."""
    if old and new and not _is_json(text):
        return str(yaml.serialize(_grafted(yaml.compose(text, yaml.SafeLoader), old, new), allow_unicode=True))
    for style in _JSON_STYLES:
        if json.dumps(old, ensure_ascii=False, **style) == text.rstrip():
            return json.dumps(new, ensure_ascii=False, **style) + text[len(text.rstrip()) :]
    return json.dumps(new, ensure_ascii=False)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _grafted(node: yaml.Node | None, old: object, new: object) -> yaml.Node:
    """What did not change keeps its own nodes, since YAML readers disagree about the types of bare scalars."""
    if node and old == new:
        return node
    if not (isinstance(node, yaml.MappingNode) and isinstance(old, dict) and isinstance(new, dict)):
        fresh = yaml.compose(json.dumps(new), yaml.SafeLoader)
        assert fresh
        return fresh
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    pairs = {key.value: (key, value) for key, value in node.value}
    for name in changed:
        key, value = pairs.get(name, (yaml.ScalarNode("tag:yaml.org,2002:str", name), None))
        pairs[name] = key, _grafted(value, old.get(name), new.get(name))
        if name not in new:
            del pairs[name]
    return yaml.MappingNode(node.tag, list(pairs.values()), flow_style=node.flow_style)


def scrubbed(message: str, values: Values) -> str:
    """EKS may quote the values in its messages."""
    for secret in sorted(set(_strings(values)), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            for form in (secret, json.dumps(secret)[1:-1]):
                message = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", "[value]", message)
    return message


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield str(value)


class Schema:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema

    def declares(self, path: Path) -> bool:
        """A setting that is merely allowed would be accepted, and do nothing."""
        level = [self._schema]
        for key in path:
            sections = [each.get("properties", {}) for schema in level for each in self._alternatives(schema, ())]
            level = [section[key] for section in sections if key in section]
        return bool(level)

    def _alternatives(self, schema: Any, followed: tuple[str, ...]) -> Iterator[dict[str, Any]]:
        if not isinstance(schema, dict):
            return
        yield schema
        if (ref := schema.get("$ref", "")).startswith("#") and ref not in followed:
            target = self._schema
            for key in ref.split("/")[1:]:
                target = target.get(key, {})
            yield from self._alternatives(target, (*followed, ref))
        for each in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from self._alternatives(each, followed)

    def violations(self, values: Values) -> list[str]:
        """Each names a place and a rule."""
        # An empty registry, so that no reference is fetched from the network.
        validator = validator_for(self._schema, Draft7Validator)(self._schema, registry=Registry())
        try:
            return sorted({f"{error.json_path} breaks `{error.validator}`" for error in validator.iter_errors(values)})
        except (Unresolvable, re.error):
            # The schema is beyond this validator. EKS checks the values as well, before it changes anything.
            return []
