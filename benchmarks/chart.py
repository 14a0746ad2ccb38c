"""A bar chart of seconds, as SVG."""

from __future__ import annotations

from pathlib import Path

_COLOURS = {"Tallyflow": "#1f6feb", "Polars": "#8b949e", "DuckDB": "#d0d7de"}
_LEFT, _WIDTH, _BAR = 130, 440, 15


def write(results: dict[str, dict[str, float]], path: Path) -> None:
    """Each piece of work has its own scale, on which the slowest engine fills the width."""
    shapes, y = ['<text x="10" y="20" font-weight="bold">Seconds, warm (shorter is better)</text>'], 34
    for work, seconds in results.items():
        shapes.append(f'<text x="{_LEFT - 8}" y="{y + 27}" text-anchor="end">{work}</text>')
        for engine, colour in _COLOURS.items():
            width = _WIDTH * seconds[engine] / max(seconds[name] for name in _COLOURS)
            shapes.append(f'<rect x="{_LEFT}" y="{y}" width="{width:.0f}" height="{_BAR - 2}" fill="{colour}"/>')
            shapes.append(f'<text x="{_LEFT + width + 6:.0f}" y="{y + 11}">{engine} {seconds[engine]:.2f}</text>')
            y += _BAR
        y += 10
    size = f'width="{_LEFT + _WIDTH + 110}" height="{y}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    path.write_text("\n".join([start, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]))
