import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.estimators.encoding.spelling import decimal_mark, is_number, parse_numbers

GAP, WORD = np.nan, np.inf


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("$32,000", None, 32000),
        ("-$1,250.50", ",", -1250.5),
        ("$-4", None, -4),
        ("12%", None, 0.12),
        ("7,5 %", None, 0.075),
        ("€ 1.250,50", None, 1250.5),
        ("1.250 €", ",", 1250),
        ("1 234,5", None, 1234.5),
        ("\u22123e2", None, -300),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1,234", None, WORD),
        ("1.234", None, 1.234),
        (" TRUE ", None, 1),
        ("#DIV/0!", None, GAP),
        ("N/A", ",", GAP),
        ("Infinity", None, WORD),
        ("1e999", None, WORD),
        ("$5%", None, WORD),
        ("<5", None, WORD),
    ],
)
@pytest.mark.parametrize("beside", [[], ["word", "1.5", "2,5"]])
def test_a_cell_has_one_value_whatever_stands_beside_it(cell, decimal, value, beside):
    np.testing.assert_equal(parse_numbers(pa.array([cell, *beside]), decimal)[0], value)


@pytest.mark.parametrize(
    "cells", [["-999", "3", "Infinity", "N.D."], ["-999.0", "3", "inf", None], [-999, 3, WORD, GAP]]
)
def test_na_matches_a_word_in_any_case_and_a_number_in_any_type(cells):
    values = parse_numbers(pa.array(cells), na=["-999", "Infinity", "n.d."])
    np.testing.assert_equal(values, [GAP, 3, GAP, GAP])


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (["1,234", "0,5"], ","),
        (["1.5"], "."),
        (["1,234"], None),
        (["0,5", "0.5"], None),
        ([], None),
    ],
)
def test_decimal_mark_needs_proof(cells, mark):
    assert decimal_mark(cells) == mark


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text("0123456789.,-+e%$€ '", max_size=9), st.sampled_from([".", ","]))
def test_the_header_and_the_columns_agree_on_what_is_a_number(cell, decimal):
    value = parse_numbers(pa.array([cell]), decimal)[0]
    assert np.isfinite(value) == is_number(cell) or "e" in cell  # an exponent may overflow
