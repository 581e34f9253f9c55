import math

import pytest
import torch

from faceyolo.models.heads.face import BASE_SIZE_IN_STRIDES
from faceyolo.models.network import create_model

SIGMOID_OF_THREE_QUARTERS = math.log(3)


@torch.no_grad()
def one_cell(head, codes, first_channel, row, column):
    """The head's predictions on 32 × 48 pixels, where one cell of the first level gives `codes` and all else zeros."""
    for parameter in head.parameters():
        parameter.zero_()
    head.m[0].weight[first_channel : first_channel + len(codes), 0, 0, 0] = torch.tensor(codes)
    features = [torch.zeros(1, 24, 4, 6), torch.zeros(1, 24, 2, 3)]
    features[0][0, 0, row, column] = 1
    return head(features)


def test_detect_decodes_as_yolov5_face(tiny):
    logit = SIGMOID_OF_THREE_QUARTERS
    codes = [logit, -logit, logit, 0, logit, 0.5, -0.25, 0, logit]  # box, objectness, one landmark, two classes
    found = one_cell(create_model(tiny["scratch"], nc=2, landmarks=1).head, codes, 9, row=1, column=2)
    prior = 24 + 1 * 6 + 2  # the second anchor, 16 × 20
    # Centre (1.5 − 0.5 + 2) × 8, (0.5 − 0.5 + 1) × 8; size 1.5² × 16, 20.
    assert found.boxes[0, prior].tolist() == pytest.approx([6, -2, 42, 18], abs=1e-5)
    assert found.landmarks[0, prior].tolist() == [[0.5 * 16 + 16, -0.25 * 20 + 8]]
    assert found.scores[0, prior].tolist() == pytest.approx([0.75 * 0.5, 0.75 * 0.75])
    assert found.boxes[0, 48].tolist() == [8 - 16, 8 - 20, 8 + 16, 8 + 20]
    assert found.image_size == (32, 48)


def test_one_class_scores_by_objectness_alone(tiny):
    found = one_cell(create_model(tiny["scratch"], landmarks=0).head, [SIGMOID_OF_THREE_QUARTERS, -9], 4, 0, 0)
    assert found.scores[0, 0].tolist() == pytest.approx([0.75])


def test_face_head_decodes_each_quarter_of_a_cell(tiny):
    codes = [0.5, -0.25, math.log(2), 0, 1, -2, SIGMOID_OF_THREE_QUARTERS]
    found = one_cell(create_model(tiny["fast"], landmarks=1).head, codes, 2 * 7, row=1, column=2)
    prior, base = 3 * 12 + 4, 4 * BASE_SIZE_IN_STRIDES  # the lower left quarter, centred on (18, 14)
    assert found.boxes[0, prior].tolist() == pytest.approx([20 - base, 13 - base / 2, 20 + base, 13 + base / 2])
    assert found.landmarks[0, prior].tolist() == [[22, 6]]
    assert (found.scores[0, :, 0] != 0.5).nonzero().tolist() == [[prior]]
    assert found.image_size == (32, 48)


@pytest.mark.parametrize("classes", [1, 2])
def test_the_class_prior_stays_out_of_the_landmark_biases(tiny, kind, classes):
    head = create_model(tiny[kind], nc=classes).head
    found = head([torch.zeros(1, 24, 4, 4), torch.zeros(1, 24, 2, 2)])
    assert found.landmark_codes.abs().max() < 0.25
    assert found.scores.max() < 0.02
