"""Pictures as PNG bytes: an audit's chart, and a throwaway key."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from frontier.auditing import AuditRow
from frontier.verification import KEY_THRESHOLD

_SURVIVED, _LOST, _INCONCLUSIVE = "#2166ac", "#d6604d", "#bbbbbb"


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()


def audit_chart(rows: Sequence[AuditRow]) -> bytes:
    """Accuracy beside evidence, one bar a change."""
    figure = Figure((9, 1.2 + 0.3 * len(rows)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    names = [row.change + " (inconclusive)" * row.inconclusive for row in rows]
    left.bar_label(left.barh(names, [100 * row.accuracy for row in rows], color="#999999"), fmt=" %.1f")
    left.set(xlabel="Accuracy, %", xlim=(0, 110))
    left.invert_yaxis()
    evidence = [-math.log10(row.p_value or 1) for row in rows]
    colours = [_INCONCLUSIVE if row.inconclusive else _SURVIVED if row.verified else _LOST for row in rows]
    bars = right.barh(names, evidence, color=colours)
    right.bar_label(bars, [" no verdict" if row.p_value is None else f" {row.p_value:.0e}" for row in rows])
    right.axvline(-math.log10(KEY_THRESHOLD), color="black", linestyle=":")
    right.set_xscale("symlog", linthresh=6)
    right.set(xlabel="Evidence, −log10 p (verified right of the dotted line)", xlim=(0, 1500))
    return _png(figure)


def adversary_sheet(
    true_advs: Sequence[tuple[np.ndarray, int]], false_advs: Sequence[tuple[np.ndarray, int]]
) -> bytes:
    """The first points of each list with their labels. This gives the key away, so use a throwaway one."""
    figure = Figure((10, 3), layout="constrained")
    titles = ("True adversaries: the unmarked model disagrees with the label", "False adversaries: it agrees")
    for row, title, pairs in zip(
        figure.subfigures(2, squeeze=False).flat, titles, (true_advs, false_advs), strict=True
    ):
        row.suptitle(title, fontsize=10)
        cells = row.subplots(1, 10)
        for cell in cells:
            cell.set_axis_off()
        for cell, (point, label) in zip(cells, pairs, strict=False):
            cell.imshow(np.squeeze((point - point.min()) / np.ptp(point)), cmap="gray")
            cell.set_title(f"class {label}", fontsize=8)
    return _png(figure)
