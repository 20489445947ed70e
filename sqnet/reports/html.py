"""Self-contained HTML pages: one frame, and charts embedded as data."""

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from sqnet.reports.metrics import percent
from sqnet.support import cache

with cache.redirected():  # matplotlib chooses the folder of its font cache as it is imported
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

#: Okabe and Ito's colours, which colour-blind readers can tell apart, then three darker ones.
COLOURS: tuple[str, ...] = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
)
COLOURS += ("#882255", "#999933", "#332288")
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "legend.frameon": False,
    # A $ in a user's label is text.
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
    # The browser draws the text, so any script shows. Fixed ids give the same bytes each time.
    "svg.fonttype": "none",
    "svg.hashsalt": "sqnet",
}


def chart(draw: Callable[[Figure], Any], alt: str, size: tuple[float, float] = (5, 3.8)) -> Markup:
    """An image element of what ``draw`` puts on a figure of ``size`` inches.

    Mathtext is off, so give a logarithmic axis a plain formatter such as ``"{x:g}"``.
    """
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=size, layout="constrained")
        draw(figure)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return embed(svg.getvalue(), "svg+xml", alt)


def palette(colours: str) -> bytes:
    """The 256 RGB entries of one of matplotlib's colour maps."""
    return matplotlib.colormaps[colours](range(256), bytes=True)[:, :3].tobytes()


def embed(image: bytes, kind: str, alt: str) -> Markup:
    data = base64.b64encode(image).decode()
    return Markup('<img alt="{}" src="data:image/{};base64,{}">').format(alt, kind, data)


def render(template: Path, title: str, **context: Any) -> bytes:
    """Fill a template that extends ``page.html.j2`` with a ``body`` block. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment.get_template(template.name).render(title=title, **context).encode()
