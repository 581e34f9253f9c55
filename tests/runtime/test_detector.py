from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from faceyolo import FaceDetector, Faces, InputError, create_model
from faceyolo.images import write_image
from faceyolo.inference import device
from faceyolo.inference.device import core_count, device_name, select_device
from faceyolo.inference.torch_backend import TorchBackend, describe


def test_a_portrait_has_one_face_with_its_features_in_place(detector, photo):
    faces = detector(photo)
    assert (detector.backend.name, detector.conf, detector.names) == ("onnx", 0.6, ("face",))
    assert faces.boxes == pytest.approx(np.array([[170, 113, 360, 337]]), abs=15)
    left_eye, right_eye, nose, left_corner, right_corner = faces.landmarks[0]
    assert left_eye[0] < nose[0] < right_eye[0] and left_corner[0] < right_corner[0]
    assert left_eye[1] < nose[1] < left_corner[1]
    assert (faces.boxes.dtype, faces.landmarks.dtype, faces.labels.dtype) == (np.float32, np.float32, np.int64)


@pytest.mark.parametrize("name", ["yolov5n-0.5", "yolov5-blazeface", "yolov5n-coco"])
def test_runtimes_agree_on_real_photos(shared, wider_sample, name, assert_same):
    weights = shared / "data" / "weights" / f"{name}.pt"
    paths = sorted(wider_sample.glob("*val/images/*/*.jpg"))[:3]
    fast, plain = (FaceDetector(weights, 320, 0.2, device="cpu", backend=kind)(paths) for kind in ("onnx", "torch"))
    assert sum(map(len, plain)) > 0
    for found, expected in zip(fast, plain, strict=True):
        assert_same(found, expected)


def test_the_network_sees_rgb_from_0_to_1_and_keeps_its_mode(untrained):
    network, seen = untrained(largest_face=None).train(), []
    network.register_forward_pre_hook(lambda module, inputs: seen.append((module.training, inputs[0])))
    FaceDetector(network, img_size=128)(np.full((50, 100, 3), (255, 51, 0), np.uint8))
    ((was_training, images),) = seen
    assert images.shape == (1, 3, 64, 128)
    assert images[0, :, 30, 30].tolist() == pytest.approx([0, 0.2, 1])
    assert not was_training and all(module.training for module in network.modules())


def test_lists_batches_and_kinds_of_picture_equal_single_calls(detector, photo, tmp_path, assert_same):
    write_image(tmp_path / "a.png", photo[:400])
    pictures = [photo, tmp_path / "a.png", Image.fromarray(photo[:, 100:400, ::-1]), photo[::2, ::2]]
    for found, array in zip(detector(pictures), [photo, photo[:400], photo[:, 100:400], photo[::2, ::2]], strict=True):
        assert len(found) == 1
        assert_same(found, detector(array))
    assert [len(faces) for faces in detector(np.stack([photo, 0 * photo]))] == [1, 0]
    assert detector([]) == []
    with pytest.raises(InputError, match=r"missing\.jpg"):
        detector([photo, tmp_path / "missing.jpg"])


@pytest.mark.parametrize("options", [{}, {"img_size": 0}, {"tile": 640}, {"img_size": 0, "augment": True}])
def test_extreme_shapes_have_no_faces(released, options):
    shapes = [(1, 1, 3), (4000, 20, 3), (1, 4000, 3)]
    for faces in FaceDetector(released, **options)([np.zeros(shape, np.uint8) for shape in shapes]):
        assert (faces.boxes.shape, faces.landmarks.shape) == ((0, 4), (0, 5, 2))


def test_a_huge_noisy_picture_keeps_its_face(detector, photo):
    large = cv2.resize(photo, None, fx=5, fy=5) // 2 + 64
    large[::2] += 60
    large[1::2] -= 60
    assert detector(large).boxes / 5 == pytest.approx(detector(photo).boxes, abs=15)


def test_augmenting_unflips_landmarks(released, detector, photo, monkeypatch):
    expected = detector(photo[:, 100:])
    for views in [((1.0, False), (0.83, True), (0.67, False)), ((1.0, True),)]:
        monkeypatch.setattr("faceyolo.inference.detector.AUGMENT_VIEWS", views)
        faces = FaceDetector(released, img_size=320, augment=True)(photo[:, 100:])
        assert faces.boxes == pytest.approx(expected.boxes, abs=15)
        assert faces.landmarks == pytest.approx(expected.landmarks, abs=10)


def test_the_model_decides_on_nms_unless_told(untrained, photo):
    def count(model_nms, **options):
        return len(
            FaceDetector(untrained(nms=model_nms, conf=0, iou=0.1, largest_face=None), img_size=64, **options)(photo)
        )

    assert count(True) == count(False, nms=True) < count(False) == count(True, nms=False)


@pytest.mark.parametrize(
    ("name", "conf", "expected"), [("faceyolo-n", 0.5, 0.2), ("yolov5n-0.5", 0.6, 0.1), ("yolov5n-0.5", 0.05, 0.05)]
)
def test_the_blur_threshold_suits_the_models_scores(name, conf, expected):
    assert describe(create_model(name, conf=conf)).blur_conf == expected


def test_a_graph_that_reduces_itself_loses_the_parts_found_in_each_copy(untrained):
    boxes = np.float32([[20, 20, 620, 620], [100, 100, 300, 300], [400, 400, 450, 450], [0, 0, 19, 19]])
    found = Faces(boxes, np.float32([0.9, 0.8, 0.8, 0.7]), np.zeros((4, 5, 2), np.float32), np.zeros(4, int))
    detector = FaceDetector(untrained(largest_face=112, vote=False))
    info = replace(detector.backend.info, reduces_itself=True, patch_side=None)
    detector.backend = Mock(info=info, candidates=lambda *_: found)
    assert detector(np.zeros((640, 640, 3), np.uint8)).boxes.tolist() == boxes[[0, 3]].tolist()


@pytest.mark.parametrize(
    ("size", "img_size", "canvases"),
    [
        ((480, 640), 640, [(480, 640), (128, 160)]),
        ((640, 480), 640, [(640, 480), (160, 128), (96, 64)]),
        ((64, 1280), 0, [(64, 1280), (32, 320), (32, 96)]),
        ((96, 128), 0, [(96, 128)]),
    ],
)
def test_copies_are_searched_while_a_larger_face_would_fit(untrained, size, img_size, canvases):
    network, seen = untrained(largest_face=112), []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(tuple(inputs[0].shape[2:])))
    FaceDetector(network, img_size)(np.zeros((*size, 3), np.uint8))
    assert seen == canvases


def test_a_fixed_input_size_is_kept(untrained, photo):
    network, shapes = untrained(input_size=128, largest_face=None), []
    network.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    FaceDetector(network)(photo[:100])
    assert shapes == [(1, 3, 128, 128)]


def test_map_keeps_order_reports_bad_items_and_reads_little_ahead(detector, photo):
    taken = []

    def items():
        for number in range(1000):
            taken.append(number)
            yield "missing.jpg" if number == 1 else photo

    results = detector.map(items())
    first, second, third = next(results), next(results), next(results)
    results.close()
    assert first.image is photo and len(first.faces) == len(third.faces) == 1
    assert (second.item, second.faces) == ("missing.jpg", None) and "missing.jpg" in str(second.error)
    assert len(taken) <= 3 + 2 * core_count()


def test_map_checks_what_it_is_given(detector, photo):
    nothing, pillow = detector.map([None, Image.fromarray(photo[..., ::-1])], load=lambda item: item)
    assert "not NoneType" in str(nothing.error) and np.array_equal(pillow.image, photo)
    with pytest.raises(InputError, match="many pictures"):
        list(detector.map("photo.jpg"))


def test_a_lone_picture_gets_every_core(detector, photo, monkeypatch):
    monkeypatch.setattr(detector.backend, "candidates", spy := Mock(wraps=detector.backend.candidates))
    detector([photo])
    detector([photo, photo])
    assert [call.args[2] for call in spy.call_args_list] == [False, True, True]


def test_cuda_graphs_are_recorded_once_a_size_on_one_stream_and_pool(untrained, monkeypatch):
    """With stand-ins for torch.cuda: graphs share memory only if they share both."""
    for name in ("device", "stream"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    for name in ("Stream", "CUDAGraph", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: Mock())
    monkeypatch.setattr(torch.cuda, "graph", record := Mock(return_value=nullcontext()))
    backend = TorchBackend(untrained(), cuda_graphs=True)
    for height in (64, 128, 64):
        backend.candidates(np.zeros((height, 64, 3), np.uint8), 0.5, one_core=False)
    first, second = record.call_args_list
    assert second.kwargs["stream"] is first.kwargs["stream"] and second.kwargs["pool"] is first.args[0].pool()
    assert first.args[0].replay.call_count == 2


def test_map_delivers_what_came_before_a_source_broke(detector, photo):
    def items():
        yield from [photo] * 3
        raise InputError("cut short")

    results = []
    with pytest.raises(InputError, match="cut short"):
        for detection in detector.map(items()):
            results.append(detection)
    assert len(results) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conf": 50}, "conf must be a number from 0 to 1"),
        ({"iou": float("nan")}, "iou must be"),
        ({"img_size": (640, 480)}, "img_size must be a whole number"),
        ({"img_size": -1}, "img_size must be"),
        ({"tile": 8}, "tile must be"),
        ({"backend": "onx"}, "did you mean 'onnx'"),
        ({"device": "0,1"}, "one GPU"),
        ({"device": "99"}, "is not there"),
        ({"weights": "nowhere/a.pt"}, "does not exist"),
        ({"weights": "a.onnx", "backend": "torch"}, "cannot run"),
        ({"weights": 3}, "a path or a Network"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        FaceDetector(**options)


def test_devices(monkeypatch):
    assert select_device(" CPU") == torch.device("cpu")
    monkeypatch.setattr(device, "gpu_count", lambda: 2)
    monkeypatch.setattr(device, "_has_cuda_driver", lambda: True)
    assert [device_name(spec) for spec in (None, "", "cuda", 0, "cuda:0", "1")] == ["cuda:0"] * 5 + ["cuda:1"]
    monkeypatch.setattr(device, "_has_cuda_driver", lambda: False)
    assert device_name(None) == "cpu"
