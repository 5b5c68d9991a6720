"""The rules of the language reference, taken from its page so that an installed package can quote them."""

import json
import re

_RULE = re.compile(r"^- \*\*`([a-z.-]+)`\*\* (.*(?:\n  .*)*)", re.MULTILINE)


def rules_in(page: str) -> list[tuple[str, str]]:
    return [(identifier, " ".join(text.split())) for identifier, text in _RULE.findall(page)]


def rules_json(page: str) -> str:
    return json.dumps(dict(rules_in(page)), indent=2, ensure_ascii=False) + "\n"
