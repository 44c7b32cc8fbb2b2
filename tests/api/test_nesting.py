"""Cutting out what is nested too deeply to decode."""

import json
from typing import Any

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kueue_gc.api.wire import cut_deep_values, decode_json, was_cut

TEXT = st.text('[]{}"\\a', max_size=6)
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3))


@given(VALUES)
def test_only_the_deep_value_is_lost_whatever_is_beside_it(value):
    text = json.dumps(value).encode()
    assert cut_deep_values(text) == text
    before, deep, after = decode_json(b"[%s,%s,%s]" % (text, b"[" * 300 + text + b"]" * 300, text), list[Any])
    assert before == after == value
    cut = json.loads(cut_deep_values(json.dumps([before, deep, after]).encode()))
    assert (cut[0], cut[2]) == (value, value)
    assert [was_cut(msgspec.Raw(json.dumps(each).encode())) for each in cut] == [False, True, False]


def test_a_document_that_ends_inside_a_deep_value_is_refused():
    with pytest.raises(msgspec.DecodeError):
        decode_json(b'{"items":' + b"[" * 100_000, msgspec.Raw)
