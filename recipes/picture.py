"""The README's picture: the latency of dense and grouped ImageNet models, with their accuracy beside it."""

from collections.abc import Sequence

_LEFT, _LONGEST, _ROW = 190, 330, 30


def bars(rows: Sequence[tuple[str, float, float]]) -> str:
    """An SVG file with a bar for each (name, milliseconds, top-1)."""
    slowest, height = max(milliseconds for _, milliseconds, _ in rows), _ROW * len(rows) + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {height}" font-family="sans-serif" font-size="14">',
        f'<rect width="700" height="{height}" fill="white"/>',
        f'<text x="{_LEFT}" y="20" fill="#566170">LiteRT, one Zen 4 thread</text>',
        '<text x="690" y="20" fill="#566170" text-anchor="end">top-1 on an ImageNet sample</text>',
    ]
    for index, (name, milliseconds, accuracy) in enumerate(rows):
        y, length = 52 + _ROW * index, round(_LONGEST * milliseconds / slowest)
        colour = "#1f66c1" if "flgc" in name else "#9aa5b4"
        parts += [
            f'<text x="{_LEFT - 10}" y="{y}" text-anchor="end">{name}</text>',
            f'<rect x="{_LEFT}" y="{y - 15}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{_LEFT + length + 8}" y="{y}">{milliseconds:.1f} ms</text>',
            f'<text x="690" y="{y}" text-anchor="end">{accuracy:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
