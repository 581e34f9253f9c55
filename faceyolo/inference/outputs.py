"""Saving results into a run's folder while detection goes on."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import numpy as np

from faceyolo.blurring import blur_boxes
from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.files import replacing
from faceyolo.images import WRITABLE_SUFFIXES, write_image
from faceyolo.inference.device import core_count
from faceyolo.inference.records import RECORDS_NAME, Record, RecordWriter
from faceyolo.inference.run_folder import CROPS_FOLDER, RunFolder
from faceyolo.inference.sources import Source
from faceyolo.inference.streaming import Result
from faceyolo.inference.video import VideoWriter

HELD_FRAMES = 5
_MAX_WAITING_BYTES = 100_000_000


class Painter:
    """Says how each result is to look: drawn on, or blurred. Give it results in order; paint on any thread."""

    def __init__(self, blur: bool) -> None:
        self.blur = blur
        self._recent_boxes: deque[np.ndarray] = deque(maxlen=1 + HELD_FRAMES)

    def __call__(self, image: np.ndarray, faces: Faces, frame: int | None) -> Callable[[], np.ndarray]:
        if not self.blur:
            return lambda: faces.draw(image)
        # A face that is missed for a moment stays hidden where it last was.
        if not frame:
            self._recent_boxes.clear()
        self._recent_boxes.append(faces.boxes)
        boxes = np.vstack(self._recent_boxes)
        return lambda: blur_boxes(image, boxes)


class Outputs:
    """A context in which `add` saves each result's picture or frame, its crops and its record.

    Every failure to read or write is passed to `report`.
    """

    def __init__(
        self,
        folder: Path,
        sources: Sequence[Source],
        report: Callable[[str], None],
        pictures: bool = True,
        crops: bool = False,
        blur: bool = False,
    ) -> None:
        self._folder, self._report = RunFolder(folder, sources, crops), report
        self._pictures, self._crops, self._painter = pictures, crops, Painter(blur)
        self._waiting: deque[tuple[Record, int, Future[None]]] = deque()
        self._video: VideoWriter | None = None
        self._output = ""  # the name claimed for the current source

    def __enter__(self) -> "Outputs":
        if self._painter.blur:
            self._folder.require_only_blurred()
        else:
            self._folder.require_none_blurred()
        with ExitStack() as stack:
            temporary = stack.enter_context(replacing(self._folder.path / RECORDS_NAME))
            self._records = RecordWriter(stack.enter_context(temporary.open("w", encoding="utf-8")))
            for record in self._folder.kept_records():
                self._records.write(record)
            self._folder.remove_outdated()
            self._picture_pool = stack.enter_context(ThreadPoolExecutor(core_count()))
            self._frame_pool = stack.enter_context(ThreadPoolExecutor(1))  # one thread keeps frames in order
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """Leaves a playable video and valid JSON after Ctrl-C too, which is how a camera's run ends."""
        with self._stack:
            self._finish_video()
            self._collect(keep=0)
            self._records.finish()

    def add(self, result: Result) -> None:
        source, image, faces, error, frame, fps = result
        if not frame:
            self._finish_video()
        record: Record = {"source": source.name}
        if image is None or faces is None:
            self._collect(keep=0)
            self._write_record(record, error)
            return

        size = image.shape[1], image.shape[0]
        if not frame:
            self._begin_source(source, size, fps)
        record |= {} if frame is None else {"frame": frame}
        record |= {"width": size[0], "height": size[1], "output": None, "blurred": self._painter.blur}
        pool = self._picture_pool if frame is None else self._frame_pool
        paint = self._painter(image, faces, frame)
        task = pool.submit(self._save, record, image, faces, paint, self._output, self._video)
        self._waiting.append((record, image.nbytes, task))
        self._collect(keep=2 * core_count())

    def _begin_source(self, source: Source, size: tuple[int, int], fps: float | None) -> None:
        wanted = PurePosixPath(source.output_name)
        if fps:
            wanted = wanted.with_suffix(VideoWriter.suffix_for(size))
        elif wanted.suffix.lower() not in WRITABLE_SUFFIXES:
            wanted = wanted.with_name(f"{wanted.name}.png")
        self._output = self._folder.claim(wanted)
        if fps and self._pictures:
            try:
                self._video = VideoWriter(self._folder.path / self._output, fps, size)
            except (InputError, OSError) as error:
                self._report(str(error))

    def _save(
        self,
        record: Record,
        image: np.ndarray,
        faces: Faces,
        paint: Callable[[], np.ndarray],
        output: str,
        video: VideoWriter | None,
    ) -> None:
        """Runs on a writer thread, and notes in `record` what it has written."""
        record["faces"] = faces.to_list()
        if video:
            video.write(paint())
            record["output"] = output
        elif self._pictures and "frame" not in record:
            write_image(self._folder.path / output, paint())
            record["output"] = output
        if self._crops:
            prefix = f"{record['frame']:06}-" if "frame" in record else ""
            for index, crop in enumerate(faces.crops(image)):
                name = f"{CROPS_FOLDER}/{output}/{prefix}{index}.png"
                write_image(self._folder.path / name, crop)
                record["faces"][index]["crop"] = name

    def _collect(self, keep: int) -> None:
        """Write the records of finished saves in order, waiting until at most `keep` pictures are held."""
        waiting = self._waiting
        while waiting and (
            len(waiting) > keep
            or waiting[0][2].done()
            or sum(size for _, size, _ in waiting) - waiting[-1][1] > _MAX_WAITING_BYTES
        ):
            record, _, task = waiting[0]
            error = task.exception()
            waiting.popleft()
            if error and not isinstance(error, InputError):
                raise error
            self._write_record(record, error)

    def _write_record(self, record: Record, error: BaseException | None) -> None:
        if error:
            record["error"] = str(error)
            self._report(str(error))
        self._records.write(record)

    def _finish_video(self) -> None:
        if video := self._video:
            self._collect(keep=0)
            self._video = None
            try:
                self._frame_pool.submit(video.close).result()
            except InputError as error:
                self._report(str(error))
