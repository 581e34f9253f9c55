import cv2
import numpy as np
import onnx
import pytest
import torch

from faceyolo.config.recipe import load_recipe
from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.inference import refining
from faceyolo.inference.conversion import convert, portrait
from faceyolo.inference.onnx_backend import REFINER_KEY, OnnxBackend
from faceyolo.inference.torch_backend import TorchBackend
from faceyolo.losses import refinement
from faceyolo.models.checkpoint import load_checkpoint, save_checkpoint, transfer_weights
from faceyolo.models.network import create_model, rgb_input
from faceyolo.structures import Targets
from faceyolo.training.learner import Learner

BOXES = torch.tensor([[20.0, 24, 68, 72], [70, 30, 110, 70]])
POINTS = torch.tensor([[[34.5, 56.5]], [[98.5, 42.5]]])


def small_network(**changes):
    torch.manual_seed(0)
    return create_model("faceyolo-n", width_multiple=0.2, **{"refiner": [8, 16, 16]} | changes)


def dotted_batch(visible=(True, True)):
    """Two wide pictures, each black but for a white dot on its face's one landmark."""
    pictures = np.zeros((2, 96, 128, 3), np.uint8)
    for picture, point in zip(pictures, POINTS[:, 0].int().tolist(), strict=True):
        cv2.circle(picture, point, 3, (255, 255, 255), -1)
    none = torch.zeros(0, dtype=torch.long), torch.zeros(0, 4)
    targets = Targets(torch.arange(2), BOXES, torch.zeros(2).long(), POINTS, torch.tensor(visible)[:, None], *none)
    return torch.from_numpy(pictures), targets


def dot_positions(patches):
    """From -1 to 1, for [N, side, side] brightness."""
    steps = (2 * np.arange(patches.shape[1]) + 1) / patches.shape[1] - 1
    return np.stack([patches.sum(1) @ steps, patches.sum(2) @ steps], 1) / patches.sum((1, 2))[:, None]


@pytest.mark.parametrize("seed", range(4))
def test_training_points_lie_on_their_features(seed):
    torch.manual_seed(seed)
    pictures, targets = dotted_batch()
    patches = refinement.cut_patches(rgb_input(pictures), targets, 48)
    assert patches.pixels.shape == (8, 3, 48, 48)
    np.testing.assert_allclose(dot_positions(patches.pixels[:, 0].numpy()), patches.points[:, 0], atol=0.003)


def test_faces_without_landmarks_are_not_drawn_and_teach_nothing():
    pictures, targets = dotted_batch(visible=(False, True))
    assert refinement.cut_patches(rgb_input(pictures), targets, 24).visible.all()
    patches = refinement.cut_patches(rgb_input(pictures), dotted_batch(visible=(False, False))[1], 24)
    assert patches.loss(torch.ones(8, 1, 2)) == 0


def test_the_loss_is_a_distance_in_face_sizes():
    patches = refinement.Patches(torch.zeros(1, 3, 6, 6), torch.zeros(1, 2, 2), torch.tensor([[True, False]]))
    assert patches.loss(torch.tensor([[[0.3, 0.4], [9, 9]]])).item() == pytest.approx(0.5 * 0.75)


def test_detection_maps_points_back_and_skips_small_or_weak_faces():
    class DotFinder:
        info = TorchBackend(small_network()).info

        def refine(self, patches, one_core):
            return dot_positions(patches[..., 0].astype(float))[:, None]

    boxes = np.array([[20, 24, 68, 72], [-10, 30, 60, 100], [28, 50, 40, 62], [20, 24, 68, 72]], np.float32)
    faces = Faces(boxes, np.float32([0.9, 0.9, 0.9, 0.1]), np.zeros((4, 1, 2), np.float32), np.zeros(4, int))
    found = refining.refined(faces, dotted_batch()[0][0].numpy(), DotFinder(), one_core=True)
    np.testing.assert_allclose(found.landmarks[:, 0], [[34.5, 56.5], [34.5, 56.5], [0, 0], [0, 0]], atol=0.15)


def test_the_refiner_learns_beside_the_detector():
    learner = Learner(small_network(landmarks=1), load_recipe("hyp.fast"), torch.device("cpu"))
    errors = []
    for step in range(60):
        errors.append(learner.learn_from(*dotted_batch()).terms["refiner"].item())
        learner.update(step / 60, 1)
    assert np.mean(errors[-5:]) < 0.4 * errors[0]


def test_a_batch_without_faces_gives_every_weight_a_gradient():
    pictures, targets = dotted_batch()
    learner = Learner(small_network(landmarks=1), load_recipe("hyp.fast"), torch.device("cpu"))
    learner.learn_from(pictures, Targets(*(column[:0] for column in vars(targets).values())))
    assert all(weight.grad.isfinite().all() for weight in learner.network.parameters())


def test_it_is_saved_transferred_and_left_out_without_landmarks(tmp_path):
    network = small_network()
    network.refiner.points.bias.data.fill_(0.25)
    save_checkpoint(tmp_path / "a.pt", network)
    target = small_network(nc=2)
    transfer_weights(load_checkpoint(tmp_path / "a.pt").network, target)
    assert (target.refiner.points.bias == 0.25).all()
    assert small_network(landmarks=0).refiner is None


@pytest.mark.parametrize("fast", [True, False])
def test_an_onnx_file_carries_its_refiner(fast):
    network = small_network().eval()
    network.refiner.points.weight.data *= 1000
    model = convert(network, fast)
    patches = np.stack([cv2.resize(portrait()[:, start:], (24, 24)) for start in (0, 200)])
    wanted = TorchBackend(network).refine(patches, one_core=True)
    assert np.abs(wanted[0] - wanted[1]).max() > 1e-3
    np.testing.assert_allclose(OnnxBackend(model.SerializeToString(), "x").refine(patches, True), wanted, atol=1e-4)

    onnx.helper.set_model_props(model, {p.key: p.value for p in model.metadata_props if p.key != REFINER_KEY})
    with pytest.raises(InputError, match="lost the landmark refiner"):
        OnnxBackend(model.SerializeToString(), "x")
