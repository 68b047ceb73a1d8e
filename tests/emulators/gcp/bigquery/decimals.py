"""Exact decimals.

DuckDB has no type as wide as BIGNUMERIC, so it holds one as text of fixed width that sorts
as the numbers do: P and the 77 digits of value * 10^38, or N and their nines' complement.
"""

from decimal import ROUND_HALF_UP, Context, Decimal, Inexact

EXACT = Context(prec=200, traps=[Inexact])
ROUNDING = Context(prec=200, rounding=ROUND_HALF_UP)
SCALES = {"NUMERIC": 9, "BIGNUMERIC": 38}
SCALED_RANGES = {"NUMERIC": (1 - 10**38, 10**38 - 1), "BIGNUMERIC": (-(2**255), 2**255 - 1)}
NINES = 10**77 - 1

MACROS = """
CREATE MACRO complement(digits) AS translate(digits, '0123456789', '9876543210');
CREATE MACRO trim_fraction(text) AS rtrim(rtrim(text, '0'), '.');
CREATE MACRO bignumeric_digits(text) AS
    lpad(split_part(text, '.', 1), 39, '0') || rpad(split_part(text, '.', 2), 38, '0');
CREATE MACRO bignumeric_of(text) AS CASE WHEN text[1] = '-'
    THEN 'N' || complement(bignumeric_digits(text[2:])) ELSE 'P' || bignumeric_digits(text) END;
CREATE MACRO digits_text(digits) AS
    trim_fraction(ltrim(digits[1:38], '0') || digits[39] || '.' || digits[40:]);
CREATE MACRO bignumeric_text(x) AS CASE WHEN x[1] = 'N'
    THEN '-' || digits_text(complement(x[2:])) ELSE digits_text(x[2:]) END;
"""


def scale_decimal(value: Decimal, kind: str) -> int:
    """Return value * 10^scale; raise ArithmeticError if the type cannot hold it."""
    if value.adjusted() > 40 and value:
        raise OverflowError(f"{kind} overflow")
    return check_range(int(EXACT.to_integral_exact(value.scaleb(SCALES[kind], EXACT))), kind)


def check_range(number: int, kind: str) -> int:
    low, high = SCALED_RANGES[kind]
    if not low <= number <= high:
        raise OverflowError(f"{kind} overflow")
    return number


def unscale_decimal(number: int, kind: str) -> Decimal:
    return Decimal(number).scaleb(-SCALES[kind], EXACT)


def pack(number: int) -> str:
    return f"P{number:077}" if number >= 0 else f"N{NINES + number:077}"


def unpack(text: str) -> int:
    return int(text[1:]) - (NINES if text[0] == "N" else 0)


def round_decimal(value: Decimal, precision: int, scale: int) -> Decimal:
    """Round as a column of NUMERIC(P, S) does."""
    if value.adjusted() < 100:
        value = ROUNDING.quantize(value, Decimal(1).scaleb(-scale))
    if value.copy_abs() >= 10 ** (precision - scale):
        raise OverflowError(f"value {value} is out of range for precision {precision}")
    return value


def format_decimal(value: Decimal) -> str:
    return f"{value.normalize(EXACT):f}"
