import numpy as np
import pytest
from patch_dataset import patches_fixture  # noqa: F401

from yolov3.data.loading.image_cache import Images
from yolov3.data.loading.scoring_loader import ScoringLoader
from yolov3.utils.boxes import xywh_to_xyxy


def test_scoring_batches_hold_each_image_once_with_its_labels_in_place(patches):
    shares = [ScoringLoader(Images(patches, 96), 3, 32, 1, indices=range(rank, 12, 5)) for rank in range(5)]
    batches = [batch for loader in shares for batch in loader]
    assert sorted(index for batch in batches for index in batch.indices) == list(range(12))
    for batch in batches:
        for image, _, *box in batch.labelled.targets[batch.labelled.targets[:, 4] > 0].tolist():
            rows, columns = np.nonzero(batch.images[int(image), ..., 0].numpy() > 127)
            box = xywh_to_xyxy(np.array(box)) * np.tile(batch.images.shape[2:0:-1], 2)
            assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1)
