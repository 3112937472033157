"""Where a picture may lie in a larger image: rectangles on a page, and quadrilaterals in a photo.

These come from edges alone, and know nothing of the secret.
"""

import cv2
import numpy as np

from ganmark import grid
from ganmark.bands import TO_YCC
from ganmark.sync.view import Box, between, mapped

_LEAST_SIDE, _MOST_ASPECT = 64, 5
_MOST_LINES, _MOST_RECTANGLES = 64, 60
# Shares of a side that lie on an edge: at least, on average, and for a line that divides a rectangle in two.
_SIDE, _SIDES, _DIVIDER = 0.4, 0.7, 0.85
# A page has this share of its pixels in one shade.
_BACKGROUND = 0.15
_SLANTED_LINES = 12
_LEAST_SHARE = 0.06
# Texture is mostly in brightness, so an edge in colour counts for more.
_CHANNEL_WEIGHTS = np.array([1, 3, 3], np.float32)


def rectangles(grey: np.ndarray) -> list[Box]:
    """The upright rectangles in a uint8 image that may be pictures, clearest first."""
    counts = np.bincount(grey[::4, ::4].ravel())
    boxes = _enclosed(grey)
    if counts.max() > _BACKGROUND * counts.sum():
        ink = (cv2.absdiff(grey, np.full_like(grey, counts.argmax())) > 10).view(np.uint8)
        boxes = _islands(ink) + [box for box in boxes if ink[box.slices].mean() > 0.7]
    boxes = [box for box in boxes if box != Box.of(grey) and max(box[2:]) < _MOST_ASPECT * min(box[2:])]
    distinct = cv2.dnn.NMSBoxes(boxes, list(range(len(boxes), 0, -1)), 0, 0.85)
    return [boxes[index] for index in distinct if np.ptp(grey[boxes[index].slices]) > 8][:_MOST_RECTANGLES]


def _islands(ink: np.ndarray) -> list[Box]:
    """What stands alone on a page's background. Text and JPEG's ringing are too thin to count."""
    contours, _ = cv2.findContours(
        cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)),
        cv2.RETR_EXTERNAL,
        cv2.CHAIN_APPROX_SIMPLE,
    )
    boxes = (Box(*cv2.boundingRect(contour)) for contour in contours)
    return [_trimmed(box, ink) for box in boxes if min(box[2:]) >= _LEAST_SIDE]


def _trimmed(box: Box, ink: np.ndarray) -> Box:
    """A solid island, without any letters that touch it."""
    if ink[box.slices].mean() < 0.75:
        return box
    columns, rows = (np.flatnonzero(ink[box.slices].mean(axis) > 0.6) for axis in (0, 1))
    return Box.around(np.array([columns[[0, -1]] + box.left, rows[[0, -1]] + box.top]).T)


def _enclosed(grey: np.ndarray) -> list[Box]:
    """Rectangles with an edge along every side, which no other line divides."""
    (rows, along_rows), (columns, along_columns) = _lines(grey), _lines(cv2.transpose(grey))
    across, down = _shares(along_rows, columns), _shares(along_columns, rows)
    spans_across, spans_down = (
        (shares > _SIDE) & (ends - ends[:, None] >= _LEAST_SIDE)
        for shares, ends in [(across, columns), (down, rows)]
    )
    closed = spans_across[:, None] & spans_across & spans_down.transpose(1, 2, 0)[..., None]
    top, bottom, left, right = np.nonzero(closed & spans_down.transpose(1, 2, 0)[:, :, None])
    clarity = np.mean(
        [
            across[top, left, right],
            across[bottom, left, right],
            down[left, top, bottom],
            down[right, top, bottom],
        ],
        axis=0,
    )
    dividers_across, dividers_down = (np.cumsum(shares > _DIVIDER, axis=0) for shares in (across, down))
    whole = (dividers_across[bottom - 1, left, right] == dividers_across[top, left, right]) & (
        dividers_down[right - 1, top, bottom] == dividers_down[left, top, bottom]
    )
    boxes = np.column_stack(
        [columns[left], rows[top], columns[right] - columns[left], rows[bottom] - rows[top]]
    )
    chosen = np.flatnonzero(whole & (clarity > _SIDES))
    return [
        Box(*box) for box in boxes[chosen[np.argsort(-clarity[chosen])][: 10 * _MOST_RECTANGLES]].tolist()
    ]


def _lines(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows above which a long, straight edge runs, and where along each. The image's own edges count."""
    step = cv2.copyMakeBorder(cv2.absdiff(grey[1:], grey[:-1]), 3, 3, 0, 0, cv2.BORDER_CONSTANT)
    edge = (step[2:-2] > cv2.addWeighted(step[:-4], 0.75, step[4:], 0.75, 1)).view(np.uint8)
    edge[[0, -1]] = 1
    runs = cv2.blur(255 * edge[:, ::2], (_LEAST_SIDE // 2, 1)) > 255 * _DIVIDER
    lengths = np.count_nonzero(runs, axis=1)
    lengths[[0, -1]] = grey.shape[1]
    rows = np.sort(np.argsort(-lengths, kind="stable")[:_MOST_LINES])
    rows = rows[lengths[rows] > 4]
    return rows, edge[rows]


def _shares(edges: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each line and two ends, the share of the stretch between them that lies on an edge."""
    totals = np.pad(np.cumsum(edges, axis=1), ((0, 0), (1, 0)))[:, ends]
    return (totals[:, None] - totals[..., None]) / np.maximum(ends - ends[:, None], 1)


def quadrilaterals(pixels: np.ndarray, count: int) -> list[np.ndarray]:
    """The corners of the large four-sided shapes with the most edge around them, in grey or RGB pixels."""
    small = grid.colours(pixels, grid.scaled_shape(pixels.shape[:2]))
    dx, dy = _gradients(small)
    edges = cv2.Canny(dx.astype(np.int16), dy.astype(np.int16), 32, 80, L2gradient=True) > 0
    level = np.abs(dy) > np.abs(dx)
    (slopes, offsets, along_level), (leans, starts, along_steep) = (
        _slanted_lines(edges & level, dx, dy),
        _slanted_lines((edges & ~level).T, dy.T, dx.T),
    )
    # Level lines are y = slope·x + offset, and steep ones x = lean·y + start.
    x = (leans * offsets[:, None] + starts) / (1 - leans * slopes[:, None])
    y = slopes[:, None] * x + offsets[:, None]
    at_x = np.take_along_axis(along_level, np.clip(x, 0, edges.shape[1] - 1).astype(int), axis=1)
    at_y = np.take_along_axis(along_steep.T, np.clip(y, 0, edges.shape[0] - 1).astype(int), axis=0)
    top, bottom, left, right = np.indices((len(slopes),) * 2 + (len(leans),) * 2).reshape(4, -1)
    at = np.array([top, top, bottom, bottom]), np.array([left, right, right, left])
    corners = np.stack([x[at].T, y[at].T], axis=-1)
    on_edge, lengths = _along_sides(at_x[at], at_y[at]), _along_sides(x[at], y[at])
    area = lengths[:2].mean(axis=0) * lengths[2:].mean(axis=0)
    plausible = (lengths.min(axis=0) > 0.15 * min(edges.shape)) & (area > _LEAST_SHARE * edges.size)
    evidence = (on_edge - 0.5 * lengths).sum(axis=0)
    chosen = np.flatnonzero(plausible & (on_edge > 0.3 * lengths).all(axis=0) & (evidence > 0))
    best = _distinct(corners, chosen[np.argsort(-evidence[chosen])], 0.04 * max(edges.shape), count)
    to_image = between(Box.of(small).corners, Box.of(pixels).corners)
    return [mapped(to_image, shape) for shape in corners[best]]


def _gradients(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Across and down, in the channel that changes most. The root lifts dark edges in a dim room."""
    smooth = cv2.GaussianBlur(64 * np.sqrt(np.maximum(colours, 0)), (0, 0), 1)
    if smooth.ndim == 3:
        smooth = cv2.transform(smooth, TO_YCC * _CHANNEL_WEIGHTS[:, None])
    dx, dy = (np.atleast_3d(cv2.Sobel(smooth, cv2.CV_32F, *order)) for order in [(1, 0), (0, 1)])
    strongest = (dx * dx + dy * dy).argmax(axis=2, keepdims=True)
    return np.take_along_axis(dx, strongest, 2)[..., 0], np.take_along_axis(dy, strongest, 2)[..., 0]


def _along_sides(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Given values at the four corners, their growth along the top, bottom, left and right."""
    return np.array([across[1] - across[0], across[2] - across[3], down[3] - down[0], down[2] - down[1]])


def _slanted_lines(
    edges: np.ndarray, dx: np.ndarray, dy: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slope and offset of lines within 30° of level, and the running count of edge pixels along each."""
    found = cv2.HoughLines(
        np.ascontiguousarray(edges).view(np.uint8),
        1.5,
        np.pi / 360,
        24,
        min_theta=np.pi / 3,
        max_theta=2 * np.pi / 3,
    )
    distances, angles = (np.zeros((0, 2)) if found is None else found.reshape(-1, 2)[:150]).T
    slopes, offsets = -1 / np.tan(angles), distances / np.sin(angles)
    x = np.arange(edges.shape[1])
    y = np.rint(np.outer(slopes, x) + offsets[:, None]).astype(int)
    on_edge = np.zeros(y.shape, bool)
    for near in (np.clip(y + shift, 0, len(edges) - 1) for shift in (-1, 0, 1)):
        # Texture has edges everywhere, but few of them run along the line.
        along = np.abs(dx[near, x] + slopes[:, None] * dy[near, x]) < 0.25 * np.abs(dy[near, x])
        on_edge |= edges[near, x] & along & (abs(near - y) < 2)
    kept = _distinct(y[:, [0, -1]], np.argsort(-on_edge.sum(axis=1)), 8, _SLANTED_LINES)
    return slopes[kept], offsets[kept], np.cumsum(on_edge[kept], axis=1)


def _distinct(items: np.ndarray, ranking: np.ndarray, apart: float, count: int) -> list[int]:
    """The first `count` indices of the ranking whose items are not within `apart` of an earlier one."""
    kept: list[int] = []
    while len(ranking) and len(kept) < count:
        kept.append(ranking[0])
        ranking = ranking[
            np.abs(items[ranking] - items[kept[-1]]).reshape(len(ranking), -1).max(axis=1) > apart
        ]
    return kept
