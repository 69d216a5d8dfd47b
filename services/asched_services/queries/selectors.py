"""Label selectors as kubectl spells them: `app=web,tier notin (a, b),!canary`."""

import re

from asched.objects import limits
from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_key, check_value
from asched.objects.selectors import Requirement, Selector, as_integer

_FIELD = "labels"
_LONGEST = 16 << 10
_WORD = r"[^\s,()=!<>]"
_REQUIREMENT = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_WORD}++)
      | (?P<key>{_WORD}++)(?:
            \s*+(?P<sign>==|!=|=|<|>)\s*+(?P<value>{_WORD}*+)
          | \s++(?P<word>in|notin)\s*+\((?P<values>[^()]*+)\)
        )?
    )\s*+(?:,(?=\s*+\S)|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", ">": "Gt", "<": "Lt", "in": "In", "notin": "NotIn"}


def parse_selector(text: str) -> Selector:
    if len(text) > _LONGEST:
        raise InvalidError(_FIELD, f"has {len(text)} characters; the limit is {_LONGEST}")
    text = text.strip()
    at = 0
    requirements = []
    while at < len(text):
        if not (match := _REQUIREMENT.match(text, at)):
            raise InvalidError(_FIELD, f"{quote(text[at:])} is not a selector such as 'app=web,tier in (a,b),!canary'")
        requirements.append(_requirement(match))
        at = match.end()
    limits.check_count(requirements, limits.TERMS, _FIELD)
    return tuple(requirements)


def _requirement(match: re.Match[str]) -> Requirement:
    key = check_key(match["absent"] or match["key"], _FIELD)
    if not (operator := _OPERATORS.get(match["sign"] or match["word"])):
        return Requirement(key, "DoesNotExist" if match["absent"] else "Exists")
    values = [match["value"]] if match["sign"] else match["values"].split(",")
    if operator in ("Gt", "Lt") and as_integer(values[0]) is None:
        raise InvalidError(_FIELD, f"{quote(values[0])} after {match['sign']} must be an integer")
    return Requirement(key, operator, tuple(check_value(value.strip(), _FIELD) for value in values))
