import numpy as np
import pytest
from flat_folders import save_copy, save_scenes

from yolov3.data.files import scan_cache
from yolov3.data.reading.read import read_training_splits
from yolov3.data.splitting import shared, signatures, similarity


@pytest.fixture
def decoded(monkeypatch):
    """The paths of the images that are decoded."""
    paths = []
    decode = signatures.decode_image

    def spy(data, path, longest_side):
        paths.append(path)
        return decode(data, path, longest_side)

    monkeypatch.setattr(signatures, "decode_image", spy)
    monkeypatch.setattr(scan_cache, "SETTLING_SECONDS", 0)
    return paths


@pytest.mark.parametrize(("limit", "decoded_count"), [(5000, 27), (10, 4)])
def test_copies_in_val_are_reported_and_decoded_once(tmp_path, caplog, monkeypatch, decoded, limit, decoded_count):
    monkeypatch.setattr(shared, "MAX_IMAGES_ALL_COMPARED", limit)
    save_scenes(tmp_path / "train", range(20))
    save_scenes(tmp_path / "val", [3, *range(20, 25)])
    save_copy(tmp_path / "train" / "7.png", tmp_path / "val" / "small.jpg", side=32)
    for _ in range(2):
        caplog.clear()
        read_training_splits(tmp_path)
        assert "2 of 7 val images are also in train" in caplog.text
        assert len(decoded) == decoded_count


@pytest.mark.parametrize("limit", [5000, 10])
def test_distinct_splits_draw_no_warning(tmp_path, caplog, monkeypatch, limit):
    monkeypatch.setattr(shared, "MAX_IMAGES_ALL_COMPARED", limit)
    save_scenes(tmp_path / "train", range(20))
    save_scenes(tmp_path / "val", range(20, 25))
    read_training_splits(tmp_path)
    assert "also in train" not in caplog.text


def test_the_search_in_blocks_finds_what_comparing_all_pairs_finds(monkeypatch):
    monkeypatch.setattr(similarity, "BLOCK_SIZE", 64)
    rng = np.random.default_rng(0)
    originals = rng.integers(20, 236, (1000, 16, 16))
    copies = originals[:200] + rng.integers(-8, 9, (200, 16, 16))
    thumbnails = np.concatenate([originals, copies])
    correlations = np.corrcoef(thumbnails.reshape(-1, 256))
    expected = {tuple(pair) for pair in np.argwhere(np.triu(correlations, 1) >= 0.97).tolist()}
    pairs = similarity.similar_pairs(similarity.unit_vectors(thumbnails), 0.97)
    assert len(expected) == 200 and {(pair.first, pair.second) for pair in pairs} == expected
