"""Each parser reads back what is spelt rightly, and answers anything else with a value or one clear error."""

import math
import string
from decimal import Decimal, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.kinds import BUILT_IN_KINDS
from tolerate.kube.references import parse_ref, resolve
from tolerate.kube.selectors import Requirement, parse_selector, spell
from tolerate.kube.taints import EFFECTS, Taint
from tolerate.platforms.locks import argument, parse_taint
from tolerate.scheduler.resources import thousandths

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

EDGES = st.sampled_from(string.ascii_letters + string.digits)
names = EDGES | st.tuples(EDGES, st.text("abZ09-_.", max_size=61), EDGES).map("".join)
domains = st.lists(st.text("abc012", min_size=1, max_size=9), min_size=1, max_size=4).map(".".join)
keys = names | st.tuples(domains, names).map("/".join)
values = st.just("") | names
taints = st.builds(Taint, keys, values, st.sampled_from(EFFECTS))
requirements = st.one_of(
    st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(())),
    st.builds(Requirement, keys, st.sampled_from(["In", "NotIn"]), st.lists(values, min_size=1, max_size=4).map(tuple)),
    st.builds(Requirement, keys, st.sampled_from(["Gt", "Lt"]), st.tuples(st.integers(0, 10**9).map(str))),
)
selectors = st.lists(requirements, min_size=1, max_size=4).map(tuple)
strangers = st.sampled_from("@#$%^&*;'\"\\\0é٣")
SCRAPS = ["a", "1", ".", "/", "=", ":", "!", ",", "(", ")", " ", "\n", "-", "in", "e", "Ki", "NoExecute", "pod", "٣"]
noise = st.text(max_size=20) | st.lists(st.sampled_from(SCRAPS), max_size=8).map("".join)


@seeded
@given(taints)
def test_a_taint_reads_back(taint):
    assert parse_taint(str(taint)) == parse_taint(argument(taint)) == taint


@seeded
@given(selectors, st.sampled_from(["", " ", "\t "]))
def test_a_selector_reads_back_with_any_spacing(selector, space):
    text = spell(selector)
    for mark in ",()<>":
        text = text.replace(mark, f"{space}{mark}{space}")
    assert parse_selector(f"{space}{text}{space}") == selector


@seeded
@given(taints, selectors, strangers, st.integers(0, 500))
def test_a_strange_character_is_refused_anywhere(taint, selector, stranger, at):
    for parse, text in ((parse_taint, str(taint)), (parse_selector, spell(selector))):
        cut = at % (len(text) + 1)
        with pytest.raises(InputError):
            parse(text[:cut] + stranger + text[cut:])


@pytest.mark.parametrize("form", ["{}=a:NoExecute", "a={}:NoExecute", "a/{}:NoExecute"])
def test_a_name_has_at_most_63_characters(form):
    assert str(parse_taint(form.format("x" * 63))) == form.format("x" * 63)
    with pytest.raises(InputError):
        parse_taint(form.format("x" * 64))


FACTORS = {"n": "1e-9", "u": "1e-6", "m": "1e-3", "": 1, "k": "1e3", "M": "1e6", "G": "1e9", "T": "1e12", "P": "1e15"}
FACTORS |= {"E": "1e18", "e3": 1000, "E-2": "0.01", "e+06": "1e6", "e0": 1}
FACTORS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}


@seeded
@given(st.decimals(0, 10**6, places=6), st.sampled_from(["", "+"]), st.sampled_from([*FACTORS]))
def test_a_quantity_is_its_value_rounded_up(number, sign, suffix):
    with localcontext(prec=60):
        assert thousandths(f"{sign}{number:f}{suffix}") == math.ceil(number * Decimal(FACTORS[suffix]) * 1000)


@seeded
@given(st.integers(0, 10**8))
def test_a_bare_number_is_the_same_quantity(milli):
    assert thousandths(milli / 1000) == thousandths(f"{milli}m") == milli
    assert thousandths(milli) == milli * 1000


@seeded
@given(st.sampled_from(BUILT_IN_KINDS), domains, domains)
def test_a_reference_reads_back_in_each_spelling(kind, namespace, name):
    ref = Ref(kind.__name__, namespace if kind.NAMESPACED else "", name)
    assert resolve(parse_ref(str(ref)), [ref._replace(name=f"{name}x"), ref]) == ref
    for word in (kind.__name__.lower(), kind.PLURAL, f"{kind.PLURAL}.{kind.group()}"):
        assert parse_ref(f"{word}/{name}") == ref._replace(namespace="")


@pytest.mark.parametrize(
    ("parse", "write"),
    [(parse_taint, str), (parse_selector, spell), (parse_ref, str), (thousandths, "{}m".format)],
)
@seeded
@given(noise)
def test_any_text_is_understood_or_refused_in_one_line(parse, write, text):
    try:
        value = parse(text)
    except InputError as error:
        assert repr(text) in str(error) and "\n" not in str(error)
    else:
        assert parse(write(value)) == value
