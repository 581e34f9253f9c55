"""yolov5-face's samples: whole pictures, alone or as a mosaic of four, under one affine warp."""

import math

import cv2
import numpy as np

from faceyolo.data import augment
from faceyolo.data.augment import shift, stretch, turn
from faceyolo.data.records import Annotations
from faceyolo.data.sampler import Sampler, Source
from faceyolo.geometry import GREY

MIN_SIDE, MIN_AREA_SHARE, MAX_ASPECT = 2, 0.1, 20
_QUADRANTS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])


class MosaicSampler(Sampler):
    """Each image leads one sample an epoch. A mosaic's other three come from its batch, which saves decoding them."""

    kept_detail = 2.0  # reducing a picture by less takes longer than it saves

    def prepare(self) -> None:
        self.steps_per_epoch = math.ceil(len(self.images) / self.recipe.batch_size)
        self.aspects = np.array([image.height / image.width for image in self.images])
        self._order = (-1, np.empty(0))

    def compose(self, step: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Annotations]]:
        leads = self._leads(step)
        mixes = not self.recipe.rect and self.recipe.mosaic > 0
        extras = rng.integers(len(self.images), size=max(4 - len(leads), 0) if mixes else 0)
        pool = [self.source(index) for index in (*leads, *extras)]
        side = self._side(step)
        canvases = np.empty((len(leads), *self._shape(leads, side), 3), np.uint8)
        labels = []
        for canvas, lead in zip(canvases, pool, strict=False):
            if mixes and rng.random() < self.recipe.mosaic:
                faces = self._mosaic(canvas, lead, pool, side, rng)
                if rng.random() < self.recipe.mixup:
                    other, share = np.empty_like(canvas), rng.beta(8, 8)
                    more = self._mosaic(other, pool[rng.integers(len(pool))], pool, side, rng)
                    cv2.addWeighted(canvas, share, other, 1 - share, 0, canvas)
                    faces = Annotations.join([faces, more])
            else:
                faces = self._single(canvas, lead, side, rng)
            augment.recolour_to_rgb(canvas, self.recipe, rng)
            labels.append(faces)
        return canvases, labels

    def _leads(self, step: int) -> np.ndarray:
        epoch, position = divmod(step, self.steps_per_epoch)
        if self._order[0] != epoch:
            rng = np.random.default_rng([self.seed, 1, epoch])
            order = self.aspects.argsort(kind="stable") if self.recipe.rect else rng.permutation(len(self.images))
            # The last batch is filled up with images that have already had their turn.
            order = np.pad(order, (0, -len(order) % self.recipe.batch_size), mode="symmetric")
            self._order = epoch, rng.permutation(order.reshape(-1, self.world_size, self.batch_size))
        return self._order[1][position, self.rank]

    def _side(self, step: int) -> int:
        if self.recipe.multi_scale is None:
            return self.whole_strides(self.recipe.img_size)
        low, high = (max(round(f * self.recipe.img_size / self.stride), 1) for f in sorted(self.recipe.multi_scale))
        rng = np.random.default_rng([self.seed, 2, step // self.recipe.multi_scale_every])
        return int(rng.integers(low, high + 1)) * self.stride

    def _shape(self, leads: np.ndarray, side: int) -> tuple[int, int]:
        if not self.recipe.rect:
            return side, side
        aspects = self.aspects[leads]
        return self.whole_strides(side * min(aspects.max(), 1)), self.whole_strides(side / max(aspects.min(), 1))

    def _pose(self, canvas: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float, np.ndarray]:
        """A random warp about the origin, the zoom within it, and where on the canvas the scene's centre goes."""
        recipe, perspective, shear = self.recipe, np.eye(3), np.eye(3)
        perspective[2, :2] = rng.uniform(-recipe.perspective, recipe.perspective, 2)
        shear[0, 1], shear[1, 0] = np.tan(np.radians(rng.uniform(-recipe.shear, recipe.shear, 2)))
        zoom, degrees = rng.uniform(1 - recipe.scale, 1 + recipe.scale), rng.uniform(-recipe.degrees, recipe.degrees)
        center = canvas.shape[1::-1] * (0.5 + rng.uniform(-recipe.translate, recipe.translate, 2))
        return (
            augment.random_flips(recipe, rng) @ shear @ turn(degrees) @ stretch(zoom, zoom) @ perspective,
            zoom,
            center,
        )

    def _single(self, canvas: np.ndarray, source: Source, side: int, rng: np.random.Generator) -> Annotations:
        pose, _, center = self._pose(canvas, rng)
        canvas.fill(GREY)
        return self._place(canvas, (0, 0, canvas.shape[1], canvas.shape[0]), source, shift(*center) @ pose, side)

    def _mosaic(
        self, canvas: np.ndarray, lead: Source, pool: list[Source], side: int, rng: np.random.Generator
    ) -> Annotations:
        """Four pictures meet at one point. Each is warped within its own quadrant, so no pixel is painted twice."""
        others = [source for source in pool if source is not lead]
        four = [others[index] for index in rng.choice(len(others), 3, replace=False)]
        four.insert(rng.integers(4), lead)
        pose, zoom, center = self._pose(canvas, rng)
        meeting, canvas_size = (center + zoom * rng.uniform(-side / 2, side / 2, 2)).round(), canvas.shape[1::-1]
        cut = meeting.clip(0, canvas_size).astype(int)
        canvas.fill(GREY)
        parts = []
        for source, direction in zip(four, _QUADRANTS, strict=True):
            size = np.array([source.width, source.height])
            middle = meeting + direction * size * (zoom * side / size.max() / 2)
            (left, top), (right, bottom) = np.where(direction < 0, 0, cut), np.where(direction < 0, cut, canvas_size)
            parts.append(self._place(canvas, (left, top, right, bottom), source, shift(*middle) @ pose, side))
        return Annotations.join(parts)

    def _place(
        self, canvas: np.ndarray, region: tuple[int, int, int, int], source: Source, warp: np.ndarray, side: int
    ) -> Annotations:
        """Paint straight from the file's pixels: resizing, placing and warping are one resampling."""
        size = np.array([source.width, source.height])
        scale = side / size.max()
        matrix = warp @ stretch(scale, scale) @ shift(*-size / 2)
        outline = augment.project(size * (_QUADRANTS > 0), matrix)
        covered = np.clip([outline.min(0), outline.max(0) + 1], region[:2], region[2:])
        (left, top), (right, bottom) = covered.astype(int)
        if left == right or top == bottom:
            return source.faces[:0]
        augment.paint(canvas[top:bottom, left:right], source.pixels, shift(-left, -top) @ matrix @ source.from_pixels)

        faces, remaining = augment.clip_faces(augment.move_faces(source.faces, matrix, self.flip_order), region)
        sides = np.sort(faces.boxes[:, 2:] - faces.boxes[:, :2], 1)
        return faces[(sides[:, 0] > MIN_SIDE) & (remaining > MIN_AREA_SHARE) & (sides[:, 1] < MAX_ASPECT * sides[:, 0])]
