import os
import signal
import threading
import weakref
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import cv2
import numpy as np
import pytest

from faceyolo import FaceDetector, detect_sources
from faceyolo.errors import InputError
from faceyolo.inference.outputs import HELD_FRAMES, Outputs
from faceyolo.inference.sources import find_sources
from faceyolo.inference.video import VideoReader, VideoWriter

RUN = Path("runs/detect/exp")


def played(path):
    reader = VideoReader(path, str(path))
    return list(reader), reader.fps


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8))


@pytest.mark.parametrize(("name", "output"), [("v.mp4", "v.mp4"), ("影片 a:b.mkv", "影片 a:b.mp4"), ("v.avi", "v.mp4")])
def test_ten_frames_in_ten_frames_out(detect, clip, name, output):
    status, records = detect("--source", clip(name), "--crops")
    frames, fps = played(RUN / output)
    assert (status, len(frames), frames[0].shape, fps) == (0, 10, (96, 128, 3), 12.5)
    assert [(record["frame"], record["output"]) for record in records] == [(number, output) for number in range(10)]
    assert [record["faces"][0]["box"][0] for record in records] == pytest.approx(range(8, 48, 4), abs=2)
    assert [np.argmax(frame[45, :, 2] > 160) for frame in frames] == pytest.approx(range(8, 48, 4), abs=4)
    assert len(list((RUN / "crops" / output).iterdir())) == 10


def test_a_transport_stream_is_a_video(detect, clip):
    status, records = detect("--source", clip("v.ts", fps=25))
    assert (status, len(records), played(RUN / "v.mp4")[1]) == (0, 10, 25)


@pytest.mark.parametrize("size", [(64, 48), (65, 49)])
@pytest.mark.parametrize("fps", [30000 / 1001, 200 / 3, 0.5])
def test_any_rate_and_size_is_kept(tmp_path, size, fps):
    writer = VideoWriter(tmp_path / f"v{VideoWriter.suffix_for(size)}", fps, size)
    for frame in noise(3):
        writer.write(frame)
    writer.close()
    frames, rate = played(writer.path)
    assert [frame.shape[1::-1] for frame in frames] == [size] * 3 and rate == pytest.approx(fps, rel=1e-4)


def test_a_phone_video_is_turned_upright(tmp_path, clip):
    data = bytearray(clip(tmp_path / "v.mp4").read_bytes())
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (tmp_path / "v.mp4").write_bytes(data + b"a phone's own trailer")
    assert played(tmp_path / "v.mp4")[0][0].shape == (128, 96, 3)


@pytest.mark.parametrize("name", ["cut.avi", "cut.mkv", "cut.mp4"])
def test_a_truncated_video_is_named_and_what_it_has_is_saved(detect, clip, name):
    data = clip(name, frames=noise(40)).read_bytes()
    Path(name).write_bytes(data[: len(data) * 3 // 4])
    status, records = detect("--source", name)
    assert status == 1 and name in records[-1]["error"]
    if name != "cut.mp4":  # whose index was at the end
        assert 20 < len(records) - 1 == len(played(RUN / "cut.mp4")[0]) < 40


def test_frames_after_a_damaged_one_are_read(tmp_path, clip):
    data = bytearray(clip(tmp_path / "v.avi", frames=noise(10), codec="MJPG").read_bytes())
    start = data.index(b"\xff\xd8\xff", len(data) // 2)
    end = data.index(b"\xff\xd9", start)
    data[start:end] = bytes(end - start)
    (tmp_path / "v.avi").write_bytes(data)
    with pytest.raises(InputError, match="damaged or cut short; 9 frames"):
        played(tmp_path / "v.avi")


def test_blur_holds_over_frames_that_miss_the_face(detect, clip, scene):
    clip("v.mp4", frames=[scene()] + [scene(channel=0)] * (HELD_FRAMES + 1))
    detect("--source", "v.mp4", "--blur")
    stripes = [np.abs(np.diff(frame[30:58, 26:46].sum(2, int))).mean() for frame in played(RUN / "v.mp4")[0]]
    assert max(stripes[:-1]) < 15 < stripes[-1]


def test_a_stream(detect, clip, tmp_path, monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    clip("v.mkv")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            status, records = detect("--source", f"http://me:secret@127.0.0.1:{server.server_port}/v.mkv")
        finally:
            server.shutdown()
    assert (status, len(records), len(played(RUN / "stream.mp4")[0])) == (0, 10, 10)
    assert "secret" not in str(records)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_camera_leaves_a_playable_video_and_valid_json(detect, clip, monkeypatch, stop):
    path, open_capture = clip("camera.mp4"), cv2.VideoCapture

    class Camera:
        def __init__(self):
            self.capture = open_capture(str(path))

        def __getattr__(self, name):
            return getattr(self.capture, name)

        def read(self):
            if self.capture.get(cv2.CAP_PROP_POS_FRAMES) == 4:
                os.kill(os.getpid(), stop)
            return self.capture.read()

    monkeypatch.setattr(
        cv2, "VideoCapture", lambda where, *rest: Camera() if where == 0 else open_capture(where, *rest)
    )
    status, records = detect("--source", "0")
    assert (status, len(records), len(played(RUN / "camera0.mp4")[0])) == (130, 4, 4)


def test_frames_are_let_go(backend, clip, scene, tmp_path, monkeypatch):
    for module in ("detector", "outputs"):
        monkeypatch.setattr(f"faceyolo.inference.{module}.core_count", lambda: 2)
    sources = find_sources(clip(tmp_path / "v.mp4", frames=[scene()] * 100))
    frames, held = [], []
    with Outputs(tmp_path / "run", sources, pytest.fail) as outputs:
        for result in detect_sources(FaceDetector(img_size=0), sources):
            outputs.add(result)
            frames.append(weakref.ref(result.image))
            held.append(sum(frame() is not None for frame in frames))
    assert len(held) == 100 and max(held) < 15
