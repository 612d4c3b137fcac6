"""Numbers as people read them."""

import math

NO_VALUE = "–"
MOST_EXTRA_DECIMALS = 4


def with_minus(text: str) -> str:
    return text.replace("-", "−")


def number(value: float | None, signed: bool = False, digits: int | None = None) -> str:
    if value is None:
        return NO_VALUE
    digits = decimals(value) if digits is None else digits
    # Adding zero turns -0 into 0.
    rounded = round(value, digits) + 0.0
    return with_minus(f"{rounded:{'+' if signed else ''},.{digits}f}")


def decimals(*values: float | None) -> int:
    """For figures that stand together. There are fewer in the data's own units, such as pay, and more for clicks."""
    largest = max((abs(value) for value in values if value is not None), default=0)
    if largest >= 1000:
        return 0
    return 2 if largest >= 10 else for_two_digits(largest, 3)


def for_two_digits(value: float, least: int) -> int:
    """The decimals at which two significant digits show. What is too small even for the most is rounding's dust."""
    needed = 1 - math.floor(math.log10(abs(value))) if value else least
    return max(needed, least) if needed <= least + MOST_EXTRA_DECIMALS else least
