"""A guard is the text that makes it, what is left without it, and the tests that should notice."""

from typing import NamedTuple


class Guard(NamedTuple):
    name: str
    file: str
    text: str
    without: str
    tests: str
    keywords: str  # for pytest's -k

    def remove_from(self, source):
        if (count := source.count(self.text)) != 1:
            raise LookupError(f"{self.file} has the text of the guard {self.name} {count} times; update its entry")
        return source.replace(self.text, self.without)
