"""Intervals that hold the results of integer operations."""

from typing import Protocol


class Range(Protocol):
    low: int
    high: int


def holding(*exacts: Range) -> tuple[int, bool]:
    """The narrowest width that holds them all, and whether it must be read as signed."""
    low, high = min(each.low for each in exacts), max(each.high for each in exacts)
    if low >= 0:
        return max(high.bit_length(), 1), False
    return max((~low).bit_length(), max(high, 0).bit_length()) + 1, True


def product_range(x: Range, y: Range) -> tuple[int, int]:
    corners = [left * right for left in (x.low, x.high) for right in (y.low, y.high)]
    return min(corners), max(corners)


def quotient_range(x: Range, y: Range) -> tuple[int, int]:
    """It includes 0, which is the quotient by 0."""
    largest = max(-x.low, x.high) // max(y.low, -y.high, 1)
    return 0 if x.low >= 0 and y.low >= 0 else -largest, largest


def remainder_range(x: Range, y: Range) -> tuple[int, int]:
    largest = max(-y.low, y.high, 1) - 1
    return max(min(x.low, 0), -largest), min(max(x.high, 0), largest)


def count_range(count: Range, most: int) -> tuple[int, int]:
    return min(max(count.low, 0), most), min(max(count.high, 0), most)
