"""Draws a comparison as an SVG bar chart."""

from collections.abc import Iterator
from html import escape

from benchmarks.comparison import Row

WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT, LONGEST_BAR = 920, 72, 36, 13, 270
LEFT_PANEL, RIGHT_PANEL = 130, 540
COLOURS = {"asched": "#0969da", "kube-scheduler": "#8c959f"}

Bars = tuple[float | None, float | None, float | None]  # asched's value, kube-scheduler's, and their ratio.


def chart(rows: list[Row], caption: str) -> str:
    rates = [(r.services and r.services.pods_per_s, r.peer and r.peer.pods_per_s, r.services_ratio) for r in rows]
    times = [(r.engine and r.engine.us_per_pod, r.peer and r.peer.algorithm_us_per_pod, r.engine_ratio) for r in rows]
    height = TOP + ROW_HEIGHT * len(rows) + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">',
        "<title>asched and kube-scheduler, workload by workload</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
    ]
    for number, (name, colour) in enumerate(COLOURS.items()):
        x = LEFT_PANEL + 90 * number
        parts += [_bar(x, 14, BAR_HEIGHT, colour), _text(x + 18, 25, name)]
    for number, row in enumerate(rows):
        parts.append(_text(LEFT_PANEL - 10, TOP + ROW_HEIGHT * number + 18, row.workload, 'text-anchor="end"'))
    parts += _panel(LEFT_PANEL, "Pods a second, end to end (more is better)", rates)
    parts += _panel(RIGHT_PANEL, "Microseconds a decision (less is better)", times)
    parts += [_text(LEFT_PANEL, height - 12, caption, 'fill="#59636e"'), "</svg>"]
    return "\n".join(parts) + "\n"


def _panel(x: int, title: str, rows: list[Bars]) -> Iterator[str]:
    yield _text(x, TOP - 14, title, 'font-weight="600" font-size="14"')
    largest = max((value for bars in rows for value in bars[:2] if value), default=1)
    for number, (ours, theirs, ratio) in enumerate(rows):
        y = TOP + ROW_HEIGHT * number
        notes = f" ({ratio:,.0f}\N{MULTIPLICATION SIGN})" if ratio else "", ""
        for value, colour, note in zip((ours, theirs), COLOURS.values(), notes, strict=True):
            if value:
                length = max(1, LONGEST_BAR * value / largest)
                yield _bar(x, y, length, colour)
                yield _text(x + length + 5, y + 11, f"{value:,.0f}{note}")
            y += BAR_HEIGHT + 1


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'
