"""Terms that put another term's values in any new order."""

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.ops import Concat, Shape, Unfold, Window
from sqnet.importer.limits import MAX_VALUES, within
from sqnet.importer.refusals import LayoutError
from sqnet.importer.resampling import Sampling, resampled
from sqnet.importer.terms import Affine, Both, Pick, Softmax, Term, dense


def places(shape: Shape) -> np.ndarray:
    """Each value's number, as (height, width, channels)."""
    within(shape.size, MAX_VALUES, "values in one tensor")
    return np.arange(shape.size, dtype=np.int32).reshape(shape)


def rearranged(term: Term, wanted: np.ndarray, origin: str) -> Term:
    """The image whose values are those of ``term`` at the places ``wanted``."""
    if np.array_equal(wanted, places(term.shape)):
        return term
    rows, columns, channels = np.unravel_index(wanted, term.shape)
    lines = rows[:, 0, 0], columns[0, :, 0], channels[0, 0]
    if np.array_equal(wanted, places(term.shape)[np.ix_(*lines)]):
        down, across = Sampling.nearest(lines[0]), Sampling.nearest(lines[1])
        try:
            return resampled(picked(term, lines[2], origin), down, across, origin)
        except LayoutError:
            pass  # As for a mirror image. A window over the whole axis can do it.
    return _by_blocks(term, wanted, origin)


def picked(term: Term, channels: np.ndarray, origin: str) -> Term:
    """These channels of ``term``, taken from where they were made."""
    if np.array_equal(channels, np.arange(term.shape.channels)):
        return term
    match term.op, channels.tolist():
        case Pick(taps=taps, window=window), _:
            return term.inputs[0].then(Pick(taps[channels], window), origin)
        case Concat(), _:
            first = 0
            for part in term.inputs:
                if first <= channels.min() and channels.max() < first + part.shape.channels:
                    return picked(part, channels - first, origin)
                first += part.shape.channels
        case Both(), [1]:
            return term.inputs[0]
        case Both(total=total), [0]:
            return term.inputs[0].then(Affine(-1.0, total), origin)
        case Softmax(), [chosen] if term.shape.channels == 2:
            lead = np.where(np.arange(2) == chosen, 1.0, -1.0)
            return term.inputs[0].then(dense(lead[:, None]), origin).then(Activation("sigmoid"))
    return term.then(Pick(channels), origin)


def _by_blocks(term: Term, wanted: np.ndarray, origin: str) -> Term:
    """A sliding window picks the values of each block of the result, and `Unfold` lays them out.

    Any order can be made so: at worst, one block is the whole result.
    """
    (height, down), (width, across) = (_period(term.shape, wanted, axis) for axis in (0, 1))
    rows, columns, channels = np.unravel_index(wanted[:height, :width].ravel(), term.shape)
    top, left = int(rows.min()), int(columns.min())
    kernel = int(rows.max()) - top + 1, int(columns.max()) - left + 1
    last_row, last_column, _ = np.unravel_index(wanted.ravel(), term.shape)
    bottom = int(last_row.max()) + 1 - term.shape.height
    right = int(last_column.max()) + 1 - term.shape.width
    window = Window(kernel, (down, across), (-top, -left, bottom, right))
    taps = np.ravel_multi_index((rows - top, columns - left, channels), (*kernel, term.shape[2]))
    if window == Window():
        term = picked(term, taps, origin)
    else:
        term = term.then(Pick(taps, window), origin)
    return term if height == width == 1 else term.then(Unfold((height, width)), origin)


def _period(source: Shape, wanted: np.ndarray, axis: int) -> tuple[int, int]:
    """The shortest run along ``axis`` that repeats, and how far its sources move each time."""
    lines = np.moveaxis(wanted, axis, 0)
    along = np.unravel_index(lines, source)[axis]
    unit = source.channels if axis else source.width * source.channels
    for period in range(1, len(lines) // 2 + 1):
        stride = int(along[period, 0, 0] - along[0, 0, 0])
        if len(lines) % period or stride < 1:
            continue
        slides = (along[period:] - along[:-period] == stride).all()
        if slides and (lines[period:] - lines[:-period] == stride * unit).all():
            return period, stride
    return len(lines), 1
