"""The fast recipe's samples: crops just large enough for the face that they are cut around, tiled onto sheets.

Most of a photo is easy background, so crops show the network many more faces for the same arithmetic. Tiling keeps the
batch one shape while a crop's size follows its face, and spares deep layers a diet of padding.
"""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from faceyolo.data import augment
from faceyolo.data.augment import shift, stretch, turn
from faceyolo.data.records import Annotations, all_faces
from faceyolo.data.sampler import Sampler
from faceyolo.data.spots import Spots
from faceyolo.geometry import GREY

CLOSEUP_FACE_RANGE = (0.4, 1.0)  # in sheet sides
CLOSEUP_MAX_ZOOM = 6.0
CLOSEUP_COMPANION_GRID = 4  # beside a close-up, so that BatchNorm sees ordinary crops too
FRAMED_FACE_RANGE = (0.6, 1.05)  # in sides of the frame
SMALLEST_FRAMED_FACE = 24
IGNORED_REMAINDER = (0.1, 0.45)  # a cut face with less of its area is background, with more a face
MISTAKE_ZOOM = (0.75, 1.5)  # a false face is one only near the scale at which it was found
EDGE_SHARE = 0.1  # of crops that may run off their picture, as the letterbox does at test time


class CropSampler(Sampler):
    def prepare(self) -> None:
        recipe = self.recipe
        crops_per_step = recipe.batch_size * np.square(recipe.sheet_grids).mean()
        self.steps_per_epoch = math.ceil(len(self.images) * recipe.crops_per_image / crops_per_step)
        self.test_scales = np.array([recipe.img_size / max(image.width, image.height) for image in self.images])
        faces, owners = all_faces(self.images)
        self.faces = Spots(faces.boxes, owners, self.test_scales, recipe.crowd_power)
        self.dwell_on(np.zeros((0, 5)))

    def dwell_on(self, mistakes: np.ndarray) -> None:
        """Cut `mined_share` of the crops around these rows of image index and xyxy box, from now on."""
        self.mistakes = Spots(mistakes[:, 1:], mistakes[:, 0].astype(int), self.test_scales, self.recipe.crowd_power)

    def compose(self, step: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Annotations]]:
        recipe = self.recipe
        closeups = recipe.closeup_every > 0 and (step + 1) % recipe.closeup_every == 0
        side = self.whole_strides(recipe.img_size if closeups else min(recipe.sheet_size, recipe.img_size))
        if closeups:
            grids = [1, CLOSEUP_COMPANION_GRID] * max(round(self.batch_size * (recipe.sheet_size / side) ** 2 / 2), 1)
            grids = grids[: max(self.batch_size, 2)]
        else:
            first = (step * self.world_size + self.rank) * self.batch_size
            grids = [recipe.sheet_grids[(first + n) % len(recipe.sheet_grids)] for n in range(self.batch_size)]

        sheets, labels = np.empty((len(grids), side, side, 3), np.uint8), []
        for sheet, grid in zip(sheets, grids, strict=True):
            spans = list(pairwise(side * n // grid for n in range(grid + 1)))
            regions = [(left, top, right, bottom) for (top, bottom), (left, right) in product(spans, spans)]
            labels.append(Annotations.join([self._crop(sheet, at, closeups and grid == 1, rng) for at in regions]))
        return sheets, labels

    def _crop(
        self, sheet: np.ndarray, region: tuple[int, int, int, int], closeup: bool, rng: np.random.Generator
    ) -> Annotations:
        recipe, (left, top, right, bottom) = self.recipe, region
        side = room = right - left
        around_face = closeup or rng.random() >= recipe.background_share
        face_range = CLOSEUP_FACE_RANGE if closeup else recipe.crop_face_range
        face_size = side * _log_uniform(*face_range, rng) if around_face else 0
        if recipe.framed_share and face_size >= SMALLEST_FRAMED_FACE and rng.random() < recipe.framed_share:
            room = min(round(face_size / rng.uniform(*FRAMED_FACE_RANGE)), side)
        most_zoom = CLOSEUP_MAX_ZOOM if closeup else recipe.crop_zoom[1]
        index, zoom, center = self._view_of_face(face_size, room, most_zoom, rng) if face_size else self._any_view(rng)
        source = self.source(index)
        if rng.random() >= EDGE_SHARE:
            size = np.array([source.width, source.height])
            margin = np.minimum(room / zoom, size) / 2
            center = np.minimum(np.maximum(center, margin), size - margin)
        if room < side:
            sheet[top:bottom, left:right] = GREY
            inset = (side - room) // 2
            region = left, top, right, bottom = left + inset, top + inset, right - inset, bottom - inset

        tilted = rng.random() < recipe.tilt_share and face_size >= recipe.tilt_from
        degrees = recipe.tilt_degrees if tilted else recipe.degrees
        aspect = math.exp(rng.uniform(-0.06, 0.06))
        pose = turn(rng.uniform(-degrees, degrees)) @ stretch(zoom * aspect, zoom / aspect)
        matrix = shift((right - left) / 2, (bottom - top) / 2) @ augment.random_flips(recipe, rng) @ pose
        matrix = matrix @ shift(*-center)
        tile = sheet[top:bottom, left:right]
        augment.paint(tile, source.pixels, matrix @ source.from_pixels)
        augment.recolour_to_rgb(tile, recipe, rng)

        moved = augment.move_faces(source.faces, shift(left, top) @ matrix, self.flip_order)
        faces, remaining = augment.clip_faces(moved, region)
        tiny = (faces.boxes[:, 2:] - faces.boxes[:, :2]).max(1) < recipe.smallest_face
        faces = replace(faces, ignored=faces.ignored | tiny | (remaining < IGNORED_REMAINDER[1]))
        return faces[remaining > IGNORED_REMAINDER[0]]

    def _view_of_face(
        self, wanted: float, room: int, most: float, rng: np.random.Generator
    ) -> tuple[int, float, np.ndarray]:
        """Draw a mistake, or a face that a zoom of up to `most` brings to the wanted size.

        Returns the image, the zoom and the centre of a crop of `room` pixels that holds it.
        """
        spots, spot, least = self.mistakes, None, self.recipe.crop_zoom[0]
        if len(spots.boxes) and rng.random() < self.recipe.mined_share:
            spot = spots.draw(wanted / min(MISTAKE_ZOOM[1], most), wanted / max(MISTAKE_ZOOM[0], least), rng)
        if spot is None:
            spots, spot = self.faces, self.faces.draw(wanted / most, wanted / least, rng)
        if spot is None:  # the data set has no such face, so take any at a natural zoom
            spot = spots.draw(0, math.inf, rng)
        index, box = int(spots.owners[spot]), spots.boxes[spot]
        zoom = min(max(wanted / spots.sizes[spot], least), most) * self.test_scales[index]
        slack = np.maximum(room / zoom - 0.8 * (box[2:] - box[:2]), 0) / 2
        return index, zoom, (box[:2] + box[2:]) / 2 + slack * rng.uniform(-1, 1, 2)

    def _any_view(self, rng: np.random.Generator) -> tuple[int, float, np.ndarray]:
        index = int(rng.integers(len(self.images)))
        zoom = _log_uniform(*self.recipe.crop_zoom, rng) * self.test_scales[index]
        return index, zoom, rng.random(2) * (self.images[index].width, self.images[index].height)


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return low * (high / low) ** rng.random()
