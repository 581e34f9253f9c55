"""Pictures in, faces out."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import cv2
import numpy as np

from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.geometry import Letterbox, halve_towards
from faceyolo.images import ImageLike, read_image
from faceyolo.inference import postprocess, voting
from faceyolo.inference.device import core_count
from faceyolo.inference.loading import open_backend
from faceyolo.inference.postprocess import REDUCTION, SCALE_OVERLAP
from faceyolo.inference.refining import refined
from faceyolo.inference.tiling import search_tiles, tiled_sides

if TYPE_CHECKING:
    from faceyolo.models.network import Network

DEFAULT_IMG_SIZE = 640
MAX_IMG_SIZE = 16_384
MIN_TILE = 128
MAX_TILE = 2048  # also the longest side that a network is ever given, which bounds its memory
MAX_TILES_AT_ONCE = 8  # one a core is quicker than sharing each, but each holds its own memory
LAST_COPY = 0.7  # of `largest_face`: a close-up is reduced no further, since it would lose detail for nothing
NO_ROOM_FOR_LARGER = (1.5, 1.1)  # a picture's width and height in `largest_face`; faces are taller than wide
AUGMENT_VIEWS = ((1.0, False), (0.83, True), (0.67, False))  # scale, mirrored


class Detection(NamedTuple):
    """One result of `FaceDetector.map`: an image and its faces, or the reason why the item could not be loaded."""

    item: Any
    image: np.ndarray | None
    faces: Faces | None
    error: InputError | None


class FaceDetector:
    """Finds faces and their landmarks: `FaceDetector()("photo.jpg")`.

    Args:
        weights: A checkpoint, an ONNX file from faceyolo, or a Network, which runs on PyTorch where it lies.
            None is the shipped model.
        img_size: The long side that pictures are scaled to; 0 keeps their own size. For a model of fixed
            size, the default stands for that size.
        conf: The score that a face must exceed. None, here and for `iou` and `nms`, is the model's own default.
        iou: The overlap above which NMS drops the weaker of two boxes.
        device: 'cpu', '0' or 'cuda:0'. None is the first CUDA GPU if there is one.
        backend: 'onnx', 'torch', or 'auto' for ONNX Runtime on a CPU and PyTorch on a GPU.
        augment: Also search a mirrored and a smaller copy, and pool the results.
        tile: Also search the picture at its own size, in overlapping tiles of this many pixels.
        nms: Whether to suppress overlapping boxes.
    """

    def __init__(
        self,
        weights: "str | Path | Network | None" = None,
        img_size: int = DEFAULT_IMG_SIZE,
        conf: float | None = None,
        iou: float | None = None,
        device: str | None = None,
        backend: str = "auto",
        augment: bool = False,
        tile: int | None = None,
        nms: bool | None = None,
    ) -> None:
        _check_range("img_size", img_size, 0, MAX_IMG_SIZE, whole=True)
        _check_range("tile", tile or MIN_TILE, MIN_TILE, MAX_TILE, whole=True)
        _check_range("conf", conf or 0, 0, 1)
        _check_range("iou", iou or 0, 0, 1)
        self.backend = open_backend(weights, device, backend)
        info = self.backend.info
        self.names = tuple(info.names)
        self.conf = info.conf if conf is None else float(conf)
        self.iou = info.iou if iou is None else float(iou)
        self.nms = info.nms if nms is None else nms
        if info.input_size and img_size == DEFAULT_IMG_SIZE:
            img_size = max(info.input_size)
        self.img_size, self.augment, self.tile = int(img_size), augment, int(tile or 0)

    @overload
    def __call__(self, images: ImageLike) -> Faces: ...
    @overload
    def __call__(self, images: list[Any] | tuple[Any, ...]) -> list[Faces]: ...
    def __call__(self, images: Any) -> Faces | list[Faces]:
        """The faces, best first, of a path, BGR array or PIL image, or of each one in a list or batch."""
        if not (isinstance(images, list | tuple) or (isinstance(images, np.ndarray) and images.ndim == 4)):
            return self._detect(read_image(images), one_core=False)
        results = []
        for detection in self.map(images):
            if detection.faces is None:
                raise detection.error or AssertionError
            results.append(detection.faces)
        return results

    def map(self, items: Iterable[Any], load: Callable[[Any], ImageLike] | None = None) -> Iterator[Detection]:
        """Load and search pictures on every core. Results come in order, and only a few pictures are held at once.

        `load`, if given, turns an item into a path, a BGR array or a PIL image.
        """
        if isinstance(items, str):
            raise InputError(f"map takes many pictures; for one, call the detector or give [{items!r}]")
        alone = isinstance(items, Sized) and len(items) == 1

        def work(item: Any) -> Detection:
            try:
                image = read_image(load(item) if load else item)
            except InputError as error:
                return Detection(item, None, None, error)
            return Detection(item, image, self._detect(image, one_core=not alone), None)

        workers = core_count()
        pool = ThreadPoolExecutor(workers)
        pending: deque[Future[Detection]] = deque()
        try:
            for future in _submitted(pool, work, items):
                pending.append(future)
                while pending and (len(pending) > 2 * workers or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _detect(self, image: np.ndarray, one_core: bool) -> Faces:
        parts = self._search_views(image, one_core) if self.augment else self._search(image, 1, one_core)
        # Several looks at one face must be merged even if the model needs no NMS.
        faces = parts[0] if len(parts) == 1 else postprocess.suppress(postprocess.join(parts), self.iou)
        return refined(postprocess.finish(faces, image.shape[1], image.shape[0]), image, self.backend, one_core)

    def _search_views(self, image: np.ndarray, one_core: bool) -> list[Faces]:
        source = image.shape[1], image.shape[0]
        if self.img_size and not self.tile:  # once for all views
            image = halve_towards(image, Letterbox.fit(source, self.img_size).resized)
        size, parts = (image.shape[1], image.shape[0]), []
        for scale, mirrored in AUGMENT_VIEWS:
            # Without a flip order, a mirror image's landmarks could not be told apart.
            if mirrored and (order := self.backend.info.flip_order) is not None:
                found = self._search(cv2.flip(image, 1), scale, one_core)
                parts += [postprocess.mirror(faces, size[0], order) for faces in found]
            else:
                parts += self._search(image, scale, one_core)
        return [postprocess.to_source(faces, Letterbox(source, size, size)) for faces in parts]

    def _search(self, image: np.ndarray, scale: float, one_core: bool) -> list[Faces]:
        """One pass over the whole picture and, if that is not at the wanted size, passes over its tiles."""
        fixed, own_side = self.backend.info.input_size, max(image.shape[:2])
        wanted = max(1, round((self.img_size or own_side) * scale))
        if not self.tile and wanted <= max(fixed or [MAX_TILE]):
            return [self._find(image, wanted, one_core=one_core)]
        tile = min([self.tile or MAX_TILE // 2, *(fixed or [])])
        finest = max(wanted, round(own_side * scale)) if self.tile else wanted
        whole = min(wanted, tile, round(DEFAULT_IMG_SIZE * scale))
        parts, largest = [self._find(image, whole, one_core=one_core)], self.backend.info.largest_face or math.inf
        for side in tiled_sides(finest, whole):
            # The coarser passes so far stand in for each tile's own reduced copies.
            limit = largest * own_side / side
            large = postprocess.between(postprocess.join(parts), SCALE_OVERLAP * limit, math.inf)
            workers = 1 if one_core or side <= tile else min(core_count(), MAX_TILES_AT_ONCE)
            find = partial(self._find, reduce=False, one_core=one_core or workers > 1)
            tiles = search_tiles(image, side, tile, largest, find, workers)
            parts += [postprocess.without_parts(postprocess.between(faces, 0, limit), large) for faces in tiles]
        return parts

    def _find(self, image: np.ndarray, long_side: int = 0, reduce: bool = True, *, one_core: bool) -> Faces:
        """Search the picture scaled to `long_side`, if that is given, and smaller copies if the model needs them."""
        info, votes = self.backend.info, self.nms and self.backend.info.vote
        lowest = voting.lowest_candidate(self.conf) if votes else self.conf
        faces, letterbox = self._candidates(image, long_side or max(image.shape[:2]), lowest, reduce, one_core)
        if self.nms:
            faces = voting.vote(faces, self.conf, self.iou) if votes else postprocess.suppress(faces, self.iou)
        if reduce and info.largest_face:
            large = postprocess.between(faces, SCALE_OVERLAP * info.largest_face, math.inf)
            faces = postprocess.without_parts(faces, large)
        return postprocess.to_source(faces, letterbox)

    def _candidates(
        self, image: np.ndarray, long_side: int, conf: float, reduce: bool, one_core: bool
    ) -> tuple[Faces, Letterbox]:
        """The boxes of the picture and of its smaller copies, before NMS, on the canvas of the letterbox."""
        info, source = self.backend.info, (image.shape[1], image.shape[0])
        if info.input_size:
            letterbox = Letterbox.into(source, (info.input_size[0], info.input_size[1]), long_side)
        else:
            letterbox = Letterbox.fit(source, long_side, info.stride)
        canvas = letterbox.apply(image)
        faces = self.backend.candidates(canvas, conf, one_core)
        limit = info.largest_face if reduce and not info.reduces_itself else None
        if not limit or all(
            side <= room * limit for side, room in zip(letterbox.resized, NO_ROOM_FOR_LARGER, strict=True)
        ):
            return faces, letterbox
        left, top, right, bottom = letterbox.window(REDUCTION)  # even sides are quicker to halve
        side = max(right - left, bottom - top)
        reduced_side = max(side // REDUCTION, round(LAST_COPY * limit))
        large, reduction = self._candidates(canvas[top:bottom, left:right], reduced_side, conf, reduce, one_core)
        large = postprocess.between(large, SCALE_OVERLAP * limit * reduced_side / side, math.inf)
        faces = postprocess.between(faces, 0, limit)
        if len(large):
            faces = postprocess.join([faces, postprocess.shift(postprocess.to_source(large, reduction), left, top)])
        return faces, letterbox


def _submitted(pool: ThreadPoolExecutor, work: Callable[[Any], Detection], items: Iterable[Any]) -> Iterator[Future]:
    """A job for each item. If `items` breaks off, as a stream can, its error waits its turn behind earlier results."""
    try:
        for item in items:
            yield pool.submit(work, item)
    except Exception as error:
        failed: Future = Future()
        failed.set_exception(error)
        yield failed


def _check_range(name: str, value: Any, low: int, high: int, whole: bool = False) -> None:
    if not (isinstance(value, Integral if whole else Real) and low <= float(value) <= high):
        raise InputError(f"{name} must be a {'whole ' * whole}number from {low} to {high}, not {value!r}")
