"""`--action`, `--reason` and `--rule` choose what a report shows, and never change a decision."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from kueue_gc.core.decision import Action, Reason, Verdict
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.policy import Policy

NO_RULE = "none"


@dataclass(frozen=True)
class Filter:
    """Any of a field's values will do. An empty field admits all."""

    actions: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.actions or self.reasons or self.rules)

    def __str__(self) -> str:
        return " and ".join(f"{name} is {' or '.join(values)}" for name, values in self.as_json().items() if values)

    def as_json(self) -> dict[str, tuple[str, ...]]:
        return {"action": self.actions, "reason": self.reasons, "rule": self.rules}

    def admits(self, action: Action, *verdicts: Verdict | None) -> bool:
        """In a comparison, the reason and the rule may be those of either verdict."""
        return (
            (not self.actions or action in self.actions)
            and (not self.reasons or any(each and each.reason in self.reasons for each in verdicts))
            and (not self.rules or any(each and (each.rule or NO_RULE) in self.rules for each in verdicts))
        )


def parse_filter(
    actions: Sequence[str], reasons: Sequence[str], rules: Sequence[str], policies: Iterable[Policy]
) -> Filter:
    """A misspelt value is refused: it would match nothing, and read as "nothing would go"."""
    names = dict.fromkeys([*(name for policy in policies for name in policy.rule_matches), NO_RULE])
    return Filter(
        _chosen("action", actions, [each.value for each in Action]),
        _chosen("reason", reasons, sorted(each.value for each in Reason)),
        _chosen("rule", rules, names),
    )


def _chosen(flag: str, given: Sequence[str], choices: Collection[str]) -> tuple[str, ...]:
    words = [word.strip() for text in given for word in ([text] if text in choices else text.split(","))]
    words = [word if word in choices or word.lower() not in choices else word.lower() for word in words]
    for word in words:
        if word not in choices:
            guess = "".join(f" Did you mean {each}?" for each in get_close_matches(word, list(choices), n=1))
            raise ConfigError(f"--{flag}: there is no {flag} {word!r}.{guess}\nThe choices are: {', '.join(choices)}")
    return tuple(dict.fromkeys(words))
