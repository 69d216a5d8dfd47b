import pytest

from asched.objects.errors import InvalidError
from asched.objects.quantity import MAX_REQUEST, format_amount, is_extended, parse_milli, to_amount


@pytest.mark.parametrize(
    ("quantity", "milli"),
    [
        *[(f"3{letter}i", 3000 * 1024 ** (index + 1)) for index, letter in enumerate("KMGTPE")],
        *[(f"3{letter}", 3000 * 1000 ** (index + 1)) for index, letter in enumerate("kMGTPE")],
        *[(half, 500) for half in ("500m", "0.5", ".5", 0.5, "+0.5", "5e-1", "500000u", "500000000n", " 0.5 ")],
        *[(two, 2000) for two in (2, 2.0, "2", "2.", "002", "2e0", "2000m")],
        *[(many, 129 * 10**9) for many in ("129e6", "129E6", "129e+6", 129e6, "129M")],
        *[(zero, 0) for zero in (0, "0", "-0", "0Gi", "Gi", ".", "0e999999999")],
        ("0.5Gi", 1000 << 29),
        ("256m", 256),
        ("1.1", 1100),
        (1e21, 10**24),
        (2**70, 1000 * 2**70),
    ],
)
def test_every_spelling_is_read_exactly(quantity, milli):
    assert parse_milli(quantity) == milli


@pytest.mark.parametrize(("quantity", "milli"), [("1n", 1), ("1001u", 2), (1e-07, 1), ("1e-999999999", 1)])
def test_less_than_a_thousandth_rounds_up(quantity, milli):
    assert parse_milli(quantity) == milli


@pytest.mark.parametrize(
    "quantity",
    ["", "1K", "1ki", "1GB", "1 Gi", "1,5", "1e", "1e1.5", "1e3Ki", "0x10", "1_000", "\u0663",
     pytest.param("1" + " " * 1024, id="padded"),
     float("nan"), float("inf"), pytest.param(10**5000, id="5,000 digits")],
)  # fmt: skip
def test_anything_else_is_refused(quantity):
    with pytest.raises(InvalidError, match="is not a quantity such as"):
        parse_milli(quantity)


@pytest.mark.parametrize("quantity", [-1, "-1n", "-0.5Gi"])
def test_a_negative_quantity_is_refused(quantity):
    with pytest.raises(InvalidError, match="must not be negative"):
        parse_milli(quantity)


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [("cpu", "1.5", 1500), ("memory", "256m", 1), ("memory", "50E", MAX_REQUEST), ("cpu", "1e999999999", MAX_REQUEST)],
)
def test_amounts_are_millicores_or_whole_units_and_saturate(resource, quantity, amount):
    assert to_amount(resource, parse_milli(quantity)) == amount


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 2000, "2"),
        ("cpu", 2500, "2500m"),
        ("memory", 3 << 29, "1536Mi"),
        ("memory", 1025, "1025"),
        ("memory", 0, "0"),
        ("hugepages-2Mi", 1 << 30, "1Gi"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_an_amount_is_written_exactly(resource, amount, text):
    assert format_amount(resource, amount) == text


def test_only_a_resource_in_a_foreign_domain_is_extended():
    resources = ["cpu", "hugepages-2Mi", "kubernetes.io/x", "node.kubernetes.io/x", "nvidia.com/gpu"]
    assert list(filter(is_extended, resources)) == ["nvidia.com/gpu"]
