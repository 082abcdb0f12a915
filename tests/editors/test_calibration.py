import pytest
import torch

from editors.calibration import calibration_error, platt


@pytest.mark.parametrize("seed", range(3))
def test_platt_recovers_the_curve_that_made_the_labels(seed):
    torch.manual_seed(seed)
    scores = 40 * torch.randn(20_000) + 100
    false = torch.bernoulli(torch.sigmoid(0.05 * scores - 4))
    slope, intercept = platt(scores, false)
    assert (slope, intercept) == pytest.approx((0.05, -4), rel=0.06)
    assert calibration_error(torch.sigmoid(slope * scores + intercept), false) < 0.015


def test_few_labels_give_no_certainty_and_never_reverse_the_order():
    scores = torch.tensor([-2.0, -1, 1, 2])
    slope, intercept = platt(scores, scores > 0)
    assert 0.5 < torch.sigmoid(slope * 2 + intercept) < 0.8
    assert platt(scores, scores < 0)[0] > 0
    assert platt(torch.zeros(4), scores > 0).isfinite().all()


def test_calibration_error_weighs_each_bins_gap_by_its_size():
    assert calibration_error([0.25] * 4 + [1.0], [1, 0, 0, 0, 1]) == 0
    assert calibration_error([0.1, 0.1, 0.1, 0.9], [0, 0, 0, 0]) == pytest.approx(0.3)
