import re

import pytest

from tolerate.kube.base import QUANTITY
from tolerate.scheduler.resources import spell_amount, thousandths


@pytest.mark.parametrize(
    "text",
    ["1e100", "100e198", "1e200", "1e999", "1e2000000000", "7" * 5000, "7" * 5000 + "n"],
    ids=lambda text: text[-12:],
)
def test_a_vast_amount_is_more_than_any_node_has(text):
    assert thousandths(text) > 2**63 * 1000
    assert spell_amount("memory", thousandths(text)).endswith("Gi")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0", 0), ("00.5", 500), ("+007m", 7), ("0" * 5000 + "1", 1000), ("1e+003", 10**6), ("1e-2000000000", 1)],
)
def test_odd_spellings_keep_their_value(text, expected):
    assert thousandths(text) == expected


@pytest.mark.parametrize(
    "text", ["", "m", "1Gi5", "1m5", "1e", "1.2.3", "0-1", "0" * 100_000 + "x"], ids=lambda text: text[-12:]
)
def test_what_is_no_quantity(text):
    assert not re.match(QUANTITY, text)
