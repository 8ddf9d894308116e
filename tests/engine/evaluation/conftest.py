import pytest
from colour_finder import save_colour_finder
from scored_scenes import write_cells

from yolov3 import val


@pytest.fixture
def run(tmp_path):
    """Runs val with the colour finder on a new dataset; see `write_cells`. `facts` go into the checkpoint."""

    def run(splits, names=("red", "green", "blue"), facts=None, side=128, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        weights = save_colour_finder(folder / "best.pt", imgsz=side, **facts or {})
        data = write_cells(folder / "data", splits, names, side)
        usual = {"weights": weights, "noplots": True, "amp": "off", "device": "cpu"}
        return val.run(data=data, project=folder, **usual | options)

    return run
