"""Values as YAML, TypeScript and HCL, so that a string is read back as that very string."""

import json
import re
from typing import Any

import yaml

# Readers differ on what else is a boolean, a number or a date, so only plain words go unquoted.
_WORD = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null|nan|inf|infinity)$)[A-Za-z][A-Za-z0-9./_-]*")


class Block(str):
    """Text of several lines that YAML should show as they are."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if isinstance(data, Block) else None if _WORD.fullmatch(data) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), style)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(Block, _Dumper.represent_str)


def as_yaml(*documents: Any) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=1_000_000)


def as_typescript(value: Any) -> str:
    """JSON is TypeScript. Only the quotes around plain keys are dropped."""
    return re.sub(r'^( *)"([A-Za-z]+)":', r"\1\2:", json.dumps(value, indent=2), flags=re.MULTILINE)


def as_hcl(value: Any) -> str:
    """JSON is HCL, but for escapes that HCL lacks, control characters and the two openings of a template."""
    text = json.dumps(value, indent=2, separators=(",", " : "), ensure_ascii=False)
    return re.sub(r"\\.|[$%]+\{|[\x7f-\x9f\u2028\u2029]", _for_hcl, text)


def _for_hcl(found: re.Match[str]) -> str:
    text = found[0]
    if text.startswith("\\"):
        return {"\\b": "\\u0008", "\\f": "\\u000c"}.get(text, text)
    if not text.endswith("{"):
        return _escaped(text)
    # Doubling the sign is the escape, so any signs before it are spelt as numbers.
    return _escaped(text[:-2]) + text[-2] + text[-2:]


def _escaped(text: str) -> str:
    return "".join(f"\\u{ord(each):04x}" for each in text)
