"""Writes counts, costs, durations and scores as text, for the pages and the commands alike."""

import math
from datetime import datetime


def mark_lower_bound(total: str, unknown_parts: int) -> str:
    """A total of which some parts are unknown is "at least" so much."""
    return f"at least {total}" if unknown_parts else total


def format_count(number: float) -> str:
    return f"{number:,.0f}"


def format_quantity(number: int, noun: str) -> str:
    """As in "1 trace" or "2,500 traces"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_compact(number: float) -> str:
    """Three digits and a suffix, as in "12.5k"."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def format_bytes(count: int) -> str:
    for size, unit in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")):
        if count >= size * 0.9995:
            return f"{count / size:.3g} {unit}"
    return f"{count / 1e3:.0f} kB"


def describe_storage(
    used: int, free: int | None, days_left: float | None, retention: str | None
) -> str:
    kept = f"for {retention}" if retention else "until you set storage.retention"
    room = "" if free is None else f", {format_bytes(free)} free"
    if days_left:
        days = "over a year" if days_left > 365 else format_quantity(math.ceil(days_left), "day")
        room += f", enough for {days} at the present rate"
    return f"{format_bytes(used)} used{room}; traces are kept {kept}"


def format_dollars(cost: float, *, fixed_point: bool = False) -> str:
    """Cents, or two digits of a smaller cost. `fixed_point` lines up a terminal's column."""
    if fixed_point:
        decimals = 2 if abs(cost) >= 1 else 6
    else:
        decimals = min(1 - math.floor(math.log10(abs(cost))), 8) if 0 < abs(cost) < 0.1 else 2
    return f"{'-' * (cost < 0)}${abs(cost):,.{decimals}f}"


def format_compact_dollars(cost: float) -> str:
    if cost >= 1 or not cost:
        return f"${format_compact(cost)}"
    return format_dollars(cost).rstrip("0").ljust(len("$0.10"), "0")


def format_duration(milliseconds: float, *, fixed_point: bool = False) -> str:
    """Three digits in the unit that suits. `fixed_point` lines up a terminal's column."""
    if fixed_point:
        return f"{milliseconds:.0f} ms" if milliseconds < 1_000 else f"{milliseconds / 1e3:,.1f} s"
    for size, unit in ((3_600_000, "h"), (60_000, "min"), (1_000, "s")):
        if milliseconds >= size * 0.9995:
            return f"{float(f'{milliseconds / size:.3g}'):,g} {unit}"
    return f"{milliseconds:.0f} ms" if milliseconds >= 10 else f"{round(milliseconds, 1):g} ms"


def format_percent(share: float) -> str:
    # A rate near 0% or 100% gets more digits, so that rounding does not hide a failure.
    digits = 1 if share in (0, 1) or 0.0005 <= abs(share) < 0.9995 else 3
    return f"{share:.{digits}%}"


def format_number(value: float) -> str:
    return f"{value:,.10g}" if value % 1 == 0 else f"{value:,.4g}"


def format_estimate(value: float, is_rate: bool) -> str:
    """A rate in percent, or a mean with two decimals."""
    if is_rate:
        return format_percent(value)
    return f"{value:,.2f}" if abs(value) >= 0.1 or value == 0 else f"{value:.2g}"


def name_estimate(is_rate: bool, source: str) -> str:
    """A rule's or judge's rate says "pass", or a failure mode's would read as its prevalence."""
    if not is_rate:
        return "mean"
    return "pass" if source in ("rule", "judge") else "rate"


def format_score(value: float, is_rate: bool, source: str) -> str:
    return format_estimate(value, is_rate) + " pass" * (name_estimate(is_rate, source) == "pass")


def format_period(start: str, period: str) -> str:
    """Write an hour, a day or a week by its start, which is given as ISO 8601."""
    form = "%Y-%m-%d %H:%M UTC" if period == "hour" else "%Y-%m-%d"
    return datetime.fromisoformat(start).strftime(form)


def format_signed(value: float) -> str:
    return ("−" if value < 0 else "+") + format_estimate(abs(value), is_rate=False)


def describe_unpriced(model: str) -> str:
    return (
        f"{model} has no known price, so a budget in dollars counts it as one of the dearest "
        "models, and may let the judge score far fewer traces than its share. Give it a price "
        "under `prices` in spanjury.yaml; for a local model, that is {input: 0, output: 0}."
    )


def describe_undecided(traces: int) -> str:
    counted = format_quantity(traces, "older trace")
    return f"The filters leave out {counted} whose environment and tools are unknown."
