"""Generated splits of poses are told from generated splits of polygons."""

import numpy as np
import pytest

from yolov3.data.formats.long_rows import LongRows


def are_poses(rows):
    long_rows = LongRows()
    for row in rows:
        long_rows.add(row.tolist(), "")
    return long_rows.are_poses(len(rows))


def pose(rng, count, spread, with_confidences):
    """A large box in the middle, where its size passes for one more point among the keypoints."""
    centre, sides = rng.uniform(0.45, 0.55, 2), rng.uniform(0.4, 0.6, 2)
    points = centre + sides * rng.uniform(-spread, spread, (count, 2))
    if with_confidences:
        points = np.column_stack([points, rng.uniform(0.3, 1, count)])
    return np.concatenate([centre, sides, points.ravel()])


def outline(rng, count, roughness):
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, count, endpoint=False)
    radii = rng.uniform(0.02, 0.2) * (1 - rng.uniform(0, roughness, (count, 1)))
    return (rng.uniform(0.2, 0.8, 2) + radii * np.column_stack([np.cos(angles), np.sin(angles)])).ravel()


@pytest.mark.parametrize("with_confidences", [False, True])
@pytest.mark.parametrize("spread", [0.5, 0.65])
@pytest.mark.parametrize("count", [2, 4, 12, 17])
def test_keypoints_without_visibility_flags(count, spread, with_confidences):
    rng = np.random.default_rng(0)
    assert are_poses([pose(rng, count, spread, with_confidences) for _ in range(30)])


@pytest.mark.parametrize(("count", "roughness"), [(4, 0), (4, 0.3), (5, 0), (8, 0.2), (32, 0), (50, 0.6)])
def test_polygons_of_one_length(count, roughness):
    rng = np.random.default_rng(0)
    assert not are_poses([outline(rng, count, roughness) for _ in range(30)])
