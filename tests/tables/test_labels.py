import pyarrow as pa
import pytest

from nearkin.estimators.encoding.raw_table import RawTable
from nearkin.tables.labels import guess_task, read_classes


def table(cells):
    return RawTable({"y": pa.array(cells)})


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        ([row / 7 for row in range(600)], "regress"),
        ([f"{row},5 €" for row in range(50)], "regress"),
        ([*(f"{row}.25" for row in range(50)), "n.d."], "regress"),
        ([1.5, 2.25, 3.75], "regress"),
        ([0.5, 1.0, 1.5] * 9, "classify"),
        (list(range(3, 10)) * 9, "classify"),
        (list(range(150)) * 4, "classify"),
        ([f"kind {row}" for row in range(600)], "classify"),
    ],
)
def test_the_labels_suggest_the_task(cells, task):
    assert guess_task(table(cells), "y") == task


@pytest.mark.parametrize("cells", [range(1000, 9000, 50), [*range(30), *range(5)] * 2 + [2] * 99])
def test_many_whole_numbers_need_the_task_named(cells):
    with pytest.raises(ValueError, match="--task classify or --task regress"):
        guess_task(table(list(cells)), "y")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("0 1 0 1 0.0 1.0", "0 1 0 1 0 1"),
        ("Polar polar polar oily", "polar polar polar oily"),
        ("YES yes yes No no no", "yes yes yes no no no"),
        ("AA Aa aa A a", "AA Aa aa A a"),
        ("AABB AaBb aabb", "AABB AaBb aabb"),
        ("1 01 1.1 1.10 1.000", "1 01 1.1 1.10 1.000"),
    ],
)
def test_two_spellings_of_a_word_or_whole_number_are_one_class(cells, labels):
    assert read_classes(table(cells.split()), "y")[0].tolist() == labels.split()
    assert read_classes(table(cells.split()), "y", as_typed=True)[0].tolist() == cells.split()
