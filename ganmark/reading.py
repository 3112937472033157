"""Read the mark from a patch that is already on its grid."""

import copy
from functools import cached_property, partial

import cv2
import numpy as np

from ganmark import backend, binding, lattice, message, substance
from ganmark.backend import Array, Backend
from ganmark.bands import BANDS, CELL, CELLS, LATTICES, SPREAD, Band, Patch, Pyramid
from ganmark.keyed import NONCE_BITS, MarkKey, Tables
from ganmark.significance import combined

NONCES = 2**NONCE_BITS
# What small crops keep of each band, and what thumbnails do. Knowing that is worth about 1 to the score.
WEIGHTINGS = np.array([[3, 1.5, 1.5, 1, 1, 7, 6], [1, 0, 0, 0.5, 0.5, 0.5, 10]], np.float32)
WEIGHTINGS /= np.linalg.norm(WEIGHTINGS, axis=1, keepdims=True)
# Every nonce is scored with each of those, and with the weighting that suits it best, on all cells that
# count and on the bold ones alone.
TRIES = NONCES * (len(WEIGHTINGS) + 2)
# An eraser's noise gives flat cells a contrast of up to about this, and shapes that are not the picture's.
_NOISY, _BOLD = 2.5, 5.0
# Only between these scores can leaving those cells out change the verdict.
_IN_DOUBT = 4.2, 20.0
# A copy's mark is nearly all in phase with it. Of a moved mark, chance and likeness put a small share there.
LEAST_FIT = 0.4
# In standard deviations, when the mark's energy can be measured. A fainter mark scores only where it fits.
_MEASURABLE = 6.5
# An eraser can put the spread bands out of phase on the very picture that was marked.
_OWN_LATTICE_Z = 9.0
# Where the sync waves score this much, a mark that belongs to the picture scores well above chance.
_UNDAMAGED_SYNC, _CHANCE, _ENOUGH_CELLS = 17.0, 4.7, 400
# Edits move a cell off the lattice in proportion to its contrast. At this one it counts half.
_UNSTEADY = {4: 10.0, 8: 14.0}
# Flat cells carry the message too, but compression erases them first.
_FLAT_WEIGHT = 0.35
_SPREAD = np.s_[: len(SPREAD)]

# The residuals' filters. They are no part of the format, so a later release may read old marks better.
_NOISE_FLOOR, _DAMPING, _SHARPENING = 0.3, 0.65, 0.7
_CURVATURE_FLOOR = 9.0


def residual(plane: Array, valid: Array | None = None, xp: Backend = backend) -> Array:
    """Fine detail, turned down wherever the picture's own detail is strong. It knows no secret."""
    detail = plane - xp.blur(plane, 1.0)
    if valid is not None:
        detail *= valid
    weighted = detail * xp.exp(-_DAMPING * xp.log(xp.blur(detail * detail, 1.5) + _NOISE_FLOOR))
    return weighted - _SHARPENING * xp.blur(weighted, 1.0)


def band_residual(plane: Array, valid: Array, xp: Backend = backend) -> Array:
    """As `residual`, but along each axis apart, so that a line drowns the mark only across itself."""
    total = 0.0
    for axis in (0, 1):
        detail = xp.curvature(plane, axis) * valid
        total += xp.curvature(detail / (xp.box(detail * detail, 3) + _CURVATURE_FLOOR), axis)
    return 3 * xp.blur(total, 0.6)


class Carriers:
    """The part of one key's tables that lies under a picture. Arrays by cell are bands × rows × columns."""

    def __init__(self, pyramid: Pyramid, tables: Tables) -> None:
        xp = self.xp = pyramid.xp
        self.pyramid, self.tables = pyramid, tables
        self.places = pyramid.places(CELL, 0)[:, None] * CELLS + pyramid.places(CELL, 1)
        self._directions = xp.take(tables.directions, self.places)
        # The mark hardly changes the tones, so their share of the lattices' phases is settled once.
        tones = binding.tones_of([pyramid.luma[4], *pyramid.planes[3:]], xp)
        turns = xp.total(xp.take(tables.tone_directions, self.places) * tones[:, :, None], 3)
        self.dither = [
            pyramid.cut(table, band.scale) + xp.repeat(turns[..., index], CELL // band.scale)
            for index, (band, table) in enumerate(zip(LATTICES, tables.dither, strict=True))
        ]
        self.signs = [
            [xp.floats(pyramid.cut(signs, band.scale)) for signs in pair]
            for band, pair in zip(SPREAD, tables.signs, strict=True)
        ]

    def phases(self, shapes: Array) -> Array:
        phases = (self._directions @ shapes[..., None])[..., 0]
        return self.xp.stack([phases[..., index] for index in range(len(BANDS))])

    def flips(self, nonce: Array) -> Array:
        """By cell, the sign that a nonce gives it."""
        return self.xp.take(message.PARITY, self.xp.take(self.tables.nonce_masks, self.places, 1) & nonce)

    def chips(self, cos: Array, sin: Array) -> list[Array]:
        """By spread band, the carrier that has these two components in each cell."""
        repeat = self.xp.repeat
        return [
            first * repeat(cos[index], CELL // band.scale) + second * repeat(sin[index], CELL // band.scale)
            for index, (band, (first, second)) in enumerate(zip(SPREAD, self.signs, strict=True))
        ]

    @cached_property
    def slots(self) -> list[Array]:
        """By band, the slot of the message's codeword that each sample carries."""
        return [
            self.pyramid.cut(slots, band.scale) for band, slots in zip(BANDS, self.tables.slots, strict=True)
        ]


class Correlation:
    """A picture against one key's carriers.

    Attributes:
        in_phase: By band and cell, the match with the carrier at the phase that the picture gives.
        quadrature: The same for the spread bands, a quarter turn from that phase.
        visible: By cell, from 0 to 1, how much it counts towards the verdict.
        contrast: By cell, in grey levels.
    """

    def __init__(self, pyramid: Pyramid, carriers: Carriers) -> None:
        xp = self.xp = pyramid.xp
        self.pyramid, self.carriers = pyramid, carriers
        shapes, contrast = binding.shapes_of(pyramid.luma[4], xp)
        # Beside the edge of a cut-out, the shapes are partly another picture's.
        inside = xp.pool(xp.box(pyramid.valid[4], 3), 2) ** 2
        self.contrast, self.visible = contrast, binding.visibility_of(contrast, xp) * inside
        phases = carriers.phases(shapes)
        self._cos, self._sin = cos, sin = xp.cos(phases[_SPREAD]), xp.sin(phases[_SPREAD])
        self.residuals = [
            band_residual(plane, pyramid.valid[band.scale], xp)
            for band, plane in zip(SPREAD, pyramid.planes, strict=True)
        ]
        first, second = (
            self.by_cell(
                [plane * pair[which] for plane, pair in zip(self.residuals, carriers.signs, strict=True)]
            )
            for which in (0, 1)
        )
        self._along, self._across = [], []
        for index, (_, scale) in enumerate(LATTICES):
            phase, weight = phases[len(SPREAD) + index], inside / (1 + (contrast / _UNSTEADY[scale]) ** 2)
            phase, weight = xp.repeat(phase, CELL // scale), xp.repeat(weight, CELL // scale)
            angles = lattice.angles(pyramid.luma[scale // 2], scale, xp) + carriers.dither[index] - phase
            self._along.append(weight * xp.cos(angles))
            self._across.append(weight * xp.sin(angles))
        self.in_phase = xp.concatenate([first * cos + second * sin, self.by_cell(self._along, LATTICES)], 0)
        self.quadrature = second * cos - first * sin

    @classmethod
    def of(cls, patch: Patch, tables: Tables, xp: Backend = backend) -> Correlation:
        pyramid = Pyramid(patch, xp)
        return cls(pyramid, Carriers(pyramid, tables))

    def by_cell(self, planes: list[Array], bands: tuple[Band, ...] = SPREAD) -> Array:
        """Each band's sum over each cell."""
        sides = [CELL // band.scale for band in bands]
        return self.xp.stack([self.xp.pool(plane, n) * n**2 for plane, n in zip(planes, sides, strict=True)])

    def scores(self, weights: Array) -> Array:
        """Bands × nonces. Each is a sum with a secret fair sign for each cell, over its own length."""
        xp, bands = self.xp, np.arange(len(BANDS), dtype=np.int32)
        # Cells that share their signs, a period apart, are one term.
        places = self.carriers.places + CELLS**2 * bands[:, None, None]
        terms = xp.reshape(
            xp.sum_by(places, self.in_phase * weights, len(BANDS) * CELLS**2), (len(BANDS), -1)
        )
        terms /= xp.sqrt(xp.total(terms * terms, 1) + 1e-4)[:, None]
        groups = self.carriers.tables.nonce_masks + NONCES * bands[:, None]
        return message.walsh_hadamard(xp.sum_by(groups, terms, len(BANDS) * NONCES), NONCE_BITS, xp)

    def message_evidence(self, nonce: Array, weights: Array, region: Array = 1.0) -> list[Array]:
        """By band, each sample's evidence for the sign of its slot, at a length of that band's weight."""
        xp, weight = self.xp, region * (_FLAT_WEIGHT + (1 - _FLAT_WEIGHT) * self.visible)
        flips = self.carriers.flips(nonce) * weight
        carriers = self.carriers.chips(-flips[_SPREAD] * self._sin, flips[_SPREAD] * self._cos)
        planes = [plane * carrier for plane, carrier in zip(self.residuals, carriers, strict=True)]
        for index, (band, plane) in enumerate(zip(LATTICES, self._across, strict=True), len(SPREAD)):
            planes.append(plane * xp.repeat(flips[index], CELL // band.scale))
        return [
            plane * (weights[i] / xp.sqrt(xp.total(plane * plane) + 1e-4)) for i, plane in enumerate(planes)
        ]

    def slots(self, nonce: Array, weights: Array, region: Array = 1.0) -> Array:
        """The evidence for each sign of the message's codeword."""
        pairs = zip(self.carriers.slots, self.message_evidence(nonce, weights, region), strict=True)
        return sum(self.xp.sum_by(*pair, message.SLOTS) for pair in pairs)


def _longest(scores: np.ndarray) -> tuple[float, int]:
    """Of bands × nonces, the best score under any weighting of the bands, and its nonce."""
    lengths = np.linalg.norm(scores, axis=0)
    # A grey image has only three bands.
    return combined(float(lengths.max()), max(1, int(scores.any(1).sum()))), int(lengths.argmax())


class Reading:
    """What one key finds in one alignment of an image.

    Attributes:
        z: The score, in standard deviations. `log_tail(z, TRIES)` bounds its chance without the mark.
        nonce: The best of the nonces.
        bands: That nonce's score in each band. An eraser that overshot makes one negative.
        visible: By cell, from 0 to 1, how much it counts towards the score.
    """

    version = 2

    def __init__(self, key: MarkKey, correlation: Correlation) -> None:
        self.key, self.correlation = key, correlation
        self._score(np.ones_like(correlation.visible))

    @classmethod
    def of(cls, key: MarkKey, patch: Patch) -> Reading:
        return cls(key, Correlation.of(patch, key.tables))

    def within(self, cells: np.ndarray) -> Reading:
        """The reading of the region where `cells`, which is shaped like `self.cells`, is true."""
        part = copy.copy(self)
        part._score(self._region * cells.astype(np.float32))
        return part

    def _score(self, region: np.ndarray) -> None:
        self._region, self.visible = region, region * self.correlation.visible
        scores, self._counted = self.correlation.scores(self.visible), self.visible
        weighted = (WEIGHTINGS @ scores).max(0)
        self.z, self.nonce = max(_longest(scores), (float(weighted.max()), int(weighted.argmax())))
        if _IN_DOUBT[0] < self.z < _IN_DOUBT[1]:
            bold = self.visible * np.clip((self.correlation.contrast - _NOISY) / (_BOLD - _NOISY), 0, 1)
            if (best := _longest(others := self.correlation.scores(bold)))[0] > self.z:
                (self.z, self.nonce), scores, self._counted = best, others, bold
        self.bands = scores[:, self.nonce]

    @property
    def corner(self) -> tuple[int, int]:
        """The row and column of the patch at which the first cell starts: 0, or up to 7 before."""
        top, left = self.correlation.pyramid.margin
        return -top, -left

    @cached_property
    def _noise(self) -> np.ndarray:
        """By band and cell, the standard deviation of `in_phase` without the mark."""
        spread = self.correlation.by_cell([plane * plane for plane in self.correlation.residuals])
        return np.sqrt(
            np.concatenate(
                [
                    spread + 1e-6,
                    *(np.full_like(spread[:1], (CELL // band.scale) ** 2 / 2) for band in LATTICES),
                ]
            )
        )

    def _matches(self, weights: np.ndarray) -> np.ndarray:
        return self.correlation.in_phase * self.correlation.carriers.flips(self.nonce) / self._noise * weights

    @property
    def cells(self) -> np.ndarray:
        """Each cell's evidence: of mean 0 and variance up to 1 without the mark, and positive with it."""
        return np.tensordot(self.bands / (np.linalg.norm(self.bands) + 1e-9), self._matches(self.visible), 1)

    def _energy(self) -> tuple[np.ndarray, np.ndarray]:
        """By spread band, the carriers' energy beyond chance at any phase, and its variance without them."""
        noise = self._noise[_SPREAD]
        both = (self.correlation.in_phase[_SPREAD] ** 2 + self.correlation.quadrature**2) / noise**2
        weights = self._counted**2 * (noise > 0.01)
        chips = np.array([(CELL // band.scale) ** 2 for band in SPREAD])
        return ((both - 2) * weights).sum((1, 2)), 4 * (1 - 1 / chips) * (weights**2).sum((1, 2))

    @property
    def presence(self) -> float:
        """In standard deviations, how clearly this key's carriers are there, whatever picture they fit."""
        energy, variance = self._energy()
        # The finest band alone is what a lifted residual brings.
        return float(max(energy[:n].sum() / np.sqrt(variance[:n].sum() + 25) for n in (1, len(SPREAD))))

    @property
    def fit(self) -> float:
        """The share of the mark's amplitude that is in phase with this picture.

        It is 1 if the mark is too faint to tell, or if the lattices, which cannot be moved, settle it alone.
        """
        if self._lattice_score() >= _OWN_LATTICE_Z or self.presence < _MEASURABLE:
            return 1.0
        matches = self._matches(self._counted)[_SPREAD]
        agreement = sum(substance.agreement(band, self._counted) for band in matches)
        return float(np.sqrt(np.clip(agreement / max(self._energy()[0].sum(), 1), 0, 1)))

    def _lattice_score(self) -> float:
        return float(np.linalg.norm(self.bands[len(SPREAD) :]))

    @property
    def is_graft(self) -> bool:
        """The score comes from so little of the image that a forger could have blended it in."""
        pyramid = self.correlation.pyramid
        alone = pyramid.seam is None and bool(self._region.all())
        return self.z >= _CHANCE and not substance.is_substantial(
            pyramid, self._matches(self.visible), self.bands, self.visible, alone
        )

    @property
    def fits(self) -> bool:
        """False rules out "found", whatever the score."""
        return self.fit >= LEAST_FIT and not self.is_graft

    @property
    def transplanted(self) -> bool:
        """The mark is there, but it was made for another picture. Rule out a mark of version 1 first."""
        return self.fit < LEAST_FIT or (
            self.z < _CHANCE and self.visible.sum() > _ENOUGH_CELLS and self._sync_score() > _UNDAMAGED_SYNC
        )

    def _sync_score(self) -> float:
        detail = self.correlation.residuals[0] * backend.repeat(self.visible, CELL)
        waves = self.correlation.pyramid.cut(self.key.sync_plane, 1)
        return abs(float(np.vdot(detail, waves))) / (cv2.norm(detail) + 1e-3)

    def messages(self) -> list[int]:
        """Every message that is certain, the strongest first. A splice of two copies has two."""
        # Each band counts for as much as the proof shows that the copy has kept of it.
        return message.decode(
            self.key.tables.code, self.correlation.slots(self.nonce, self.bands, self._region)
        )

    def message(self) -> int | None:
        """The strongest message, if one is certain."""
        return next(iter(self.messages()), None)

    def message_cells(self, number: int) -> np.ndarray:
        """As `cells`, for this message. Flat cells carry it too."""
        signs = message.codeword(self.key.tables.code, message.quarters_of(number))
        evidence = self.correlation.message_evidence(self.nonce, self.bands, self._region)
        by_cell = partial(self.correlation.by_cell, bands=BANDS)
        matches = [
            plane * signs[slots]
            for plane, slots in zip(evidence, self.correlation.carriers.slots, strict=True)
        ]
        return by_cell(matches).sum(0) / np.sqrt(
            by_cell([plane * plane for plane in evidence]).sum(0) + 1e-12
        )
