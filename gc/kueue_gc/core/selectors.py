"""This matches Kubernetes label selectors, and patterns of names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_EXISTS = re.compile(rf"(!?)\s*({_KEY})")
_EQUALS = re.compile(rf"({_KEY})\s*(==|=|!=)\s*({_NAME})?")
_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([^()]*)\)")
_COMPARES = re.compile(rf"({_KEY})\s*([<>])\s*([0-9]{{1,18}})")
_COMMA_BETWEEN_TERMS = re.compile(r",(?![^()]*\))")


@dataclass(frozen=True, slots=True)
class Term:
    key: str
    operator: str  # This is exists, absent, in, notin, < or >.
    values: frozenset[str] = frozenset()

    def __str__(self) -> str:
        """Writes the term as `parse_selector` reads it."""
        values = ",".join(sorted(self.values))
        if self.operator in ("in", "notin") and len(self.values) == 1:
            return f"{self.key}{'=' if self.positive else '!='}{values}"
        if self.operator in ("in", "notin"):
            return f"{self.key} {self.operator} ({values})"
        return {"exists": self.key, "absent": f"!{self.key}"}.get(self.operator, f"{self.key}{self.operator}{values}")

    @property
    def positive(self) -> bool:
        """Says whether it needs its label to be there."""
        return self.operator not in ("absent", "notin")

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if value is None:
            return not self.positive
        if self.operator in ("<", ">"):
            if not re.fullmatch("[0-9]{1,18}", value):
                return False
            bound = int(min(self.values))
            return int(value) < bound if self.operator == "<" else int(value) > bound
        if self.operator in ("in", "notin"):
            return (value in self.values) == self.positive
        return self.positive


@dataclass(frozen=True, slots=True)
class Selector:
    terms: tuple[Term, ...] = ()

    def __str__(self) -> str:
        return ",".join(map(str, self.terms))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(term.matches(labels) for term in self.terms)

    def could_match(self, known: Mapping[str, str]) -> bool:
        """Says whether it could match an object that has these labels, and perhaps more."""
        return all(term.matches(known) for term in self.terms if term.key in known)


def parse_selector(text: str) -> Selector:
    if not text:
        return Selector()
    return Selector(tuple(_parse_term(part.strip()) for part in _COMMA_BETWEEN_TERMS.split(text)))


def _parse_term(text: str) -> Term:
    if match := _EXISTS.fullmatch(text):
        return Term(match[2], "absent" if match[1] else "exists")
    if match := _EQUALS.fullmatch(text):
        return Term(match[1], "notin" if match[2] == "!=" else "in", frozenset([match[3] or ""]))
    if match := _COMPARES.fullmatch(text):
        return Term(match[1], match[2], frozenset([match[3]]))
    if match := _SET.fullmatch(text):
        values = frozenset(value.strip() for value in match[3].split(","))
        if any(values) and all(is_label_value(value) for value in values):
            return Term(match[1], match[2], values)
    raise ValueError(
        f"{text!r} is not a selector term; write key=value, key!=value, key, !key, "
        "key in (a,b) or key notin (a,b), joined by commas"
    )


def is_label_key(text: str) -> bool:
    return re.fullmatch(_KEY, text) is not None


def is_label_value(text: str) -> bool:
    return not text or re.fullmatch(_NAME, text) is not None


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def matches_any(name: str, patterns: Sequence[str]) -> bool:
    return any(_matcher(pattern)(name) for pattern in patterns)


@lru_cache(maxsize=2048)
def _matcher(pattern: str) -> Callable[[str], object]:
    """Tenants choose the globs that the history API is asked for, and fnmatch's own cache would keep 32,768 of them."""
    return re.compile(translate(pattern)).match if is_glob(pattern) else lambda name: name == pattern


def admits(patterns: Sequence[str], name: str | None) -> bool:
    """Matches a name as a filter in the config does, where an empty list of patterns lets everything through."""
    return not patterns or (name is not None and matches_any(name, patterns))
