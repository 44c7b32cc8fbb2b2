"""Decodes the API server's JSON, even where it is nested too deeply for Python.

The API server accepts 10,000 levels, and Python's decoders far fewer. Anyone who may create an object can nest it so,
and that must not cost the rest of its page. So what lies too deep is cut out, and a mark is left in its place.
"""

import re
import secrets
from datetime import datetime
from typing import Annotated, TypeVar

import msgspec

T = TypeVar("T")
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Required = Annotated[str, msgspec.Meta(min_length=1)]

TOO_DEEP = "it is nested too deeply to be read"
_DEEPEST = 200
CUT_OUT = secrets.token_hex(16)  # The mark is random, so that no object can imitate it.
_MARK = f'"{CUT_OUT}"'.encode()
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]')


class Wire(msgspec.Struct, rename="camel", gc=False):
    """The base of every decoded object. The decoder skips fields that a subclass lacks, so they cost no memory."""


def decode_json(text: bytes | bytearray, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except RecursionError:
        return msgspec.json.decode(cut_deep_values(text), type=shape)


def cut_deep_values(text: bytes | bytearray) -> bytes:
    kept, start, depth = bytearray(), 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST + 1:
                kept += text[start : token.start()] + _MARK
                start = len(text)  # If the bracket never closes, the result is invalid JSON, as the input was.
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST + 1:
                start = token.end()
            depth -= 1
    return bytes(kept + text[start:])


def was_cut(raw: msgspec.Raw) -> bool:
    return _MARK in bytes(raw)
