"""Reads a chart as a visitor would."""

import re
from itertools import groupby


def readings(page, chart):
    """What hovering over a chart says from left to right, without the time and without repeats."""
    texts = page.locator(f"#{chart} .plot").evaluate("""(plot) => {
        const { left, width } = plot.getBoundingClientRect();
        return Array.from({ length: width }, (_, x) => {
            plot.querySelector("svg").dispatchEvent(new PointerEvent("pointermove", { clientX: left + x }));
            return plot.querySelector(".tip").textContent;
        });
    }""")
    return [text for text, _ in groupby(re.sub(r"^\d\d:\d\d:\d\d ", "", text) for text in texts)]
