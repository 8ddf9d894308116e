"""Time reading a generated dataset with COCO's number of images and boxes, first cold and then from the cache.

    python -m benchmarks.dataset_scan [--images 11800 118000] [--peer CHECKOUT_OF_ULTRALYTICS_YOLOV3]

Each reading is a new process, timed after its imports. Linux only, as memory comes from /proc.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from yolov3.data.files.scan_cache import SETTLING_SECONDS
from yolov3.data.reading.read import read_dataset

BOXES_PER_IMAGE = 860 / 118
CLASSES = 80
WIDTH, HEIGHT = 64, 48
LINKS_PER_FILE = 1000

TIMED = """
import os, re, sys, time
{setup}
wall, cpu = time.perf_counter(), sum(os.times()[:4])
count = len({read})
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print("\\n", count, time.perf_counter() - wall, sum(os.times()[:4]) - cpu, int(peak) / 1024)
"""
OURS = TIMED.format(setup="from yolov3 import read_dataset", read="read_dataset(sys.argv[1])")
PEER = TIMED.format(setup="from utils.dataloaders import LoadImagesAndLabels", read="LoadImagesAndLabels(sys.argv[1])")


def generate(root: Path, count: int) -> None:
    """Write the same boxes as YOLO text and as COCO JSON. The images are hard links to a few tiny JPEGs."""
    rng = np.random.default_rng(0)
    images, labels = root / "images/train", root / "labels/train"
    images.mkdir(parents=True)
    labels.mkdir(parents=True)
    document = {"images": [], "annotations": [], "categories": [{"id": n, "name": f"c{n}"} for n in range(CLASSES)]}
    for index, box_count in enumerate(rng.poisson(BOXES_PER_IMAGE, count)):
        image = images / f"{index:012}.jpg"
        if index % LINKS_PER_FILE == 0:
            original = image
            pixels = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
            Image.fromarray(pixels).save(original)
        else:
            os.link(original, image)
        document["images"].append({"id": index, "file_name": image.name, "width": WIDTH, "height": HEIGHT})
        rows = []
        classes = rng.integers(0, CLASSES, box_count).tolist()
        boxes = rng.uniform(0.05, 0.5, (box_count, 4)).tolist()
        for category, (x, y, w, h) in zip(classes, boxes, strict=True):
            rows.append(f"{category} {x + w / 2:.6f} {y + h / 2:.6f} {w:.6f} {h:.6f}\n")
            box = [round(value, 2) for value in (x * WIDTH, y * HEIGHT, w * WIDTH, h * HEIGHT)]
            label = {"id": len(document["annotations"]), "image_id": index, "category_id": category, "bbox": box}
            document["annotations"].append(label)
        (labels / f"{image.stem}.txt").write_text("".join(rows))
    (root / "instances_train.json").write_text(json.dumps(document))
    (root / "yolo.yaml").write_text(f"train: images/train\nnc: {CLASSES}\n")
    (root / "coco.yaml").write_text("train: instances_train.json\n")
    time.sleep(SETTLING_SECONDS)  # files newer than this are not cached


def time_twice(title: str, code: str, data: Path, folder: Path, count: int) -> None:
    for start in ("first", "second"):
        result = subprocess.run([sys.executable, "-c", code, data], cwd=folder, capture_output=True, text=True)
        if result.returncode:
            raise SystemExit(result.stderr)
        found, wall, cpu, peak = map(float, result.stdout.split()[-4:])
        assert found == count, f"{title} read {found} of {count} images"
        print(f"| {count:,} | {title} | {start} | {wall:.2f} | {cpu:.2f} | {peak:,.0f} |", flush=True)


def private_megabytes() -> float:
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1024


def worker(dataset, epochs, results) -> None:
    """Touch every path and label as a loader's worker does, and report its own memory after each epoch."""
    sizes = []
    for _ in range(epochs):
        for index in range(len(dataset)):
            str(dataset.paths[index])
            dataset.targets(index)
        sizes.append(private_megabytes())
    results.put(sizes)


def worker_memory(data: Path, workers: int, epochs: int = 3) -> str:
    dataset = read_dataset(data)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    processes = [context.Process(target=worker, args=(dataset, epochs, results)) for _ in range(workers)]
    for process in processes:
        process.start()
    sizes = np.max([results.get() for _ in processes], 0)
    for process in processes:
        process.join()
    arrays = [value for value in vars(dataset).values() if isinstance(value, np.ndarray)]
    shared = sum(array.nbytes for array in arrays) / 2**20
    own = ", ".join(f"{size:.1f}" for size in sizes)
    return f"{len(dataset):,} images: {shared:.0f} MB shared; each of {workers} workers adds {own} MB, by epoch"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[11_800, 118_000])
    parser.add_argument("--peer", type=Path, help="a checkout of ultralytics/yolov3 to time on the same files")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    checkout = Path(__file__).resolve().parents[1]
    memory = []
    print("| Images | Reader | Start | Wall, s | CPU, s | Peak MB |\n|---|---|---|---|---|---|")
    for count in options.images:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "generated")
            os.environ.update(YOLOV3_CACHE=str(Path(folder, "cache")), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false")
            generate(root, count)
            time_twice("YOLO text", OURS, root / "yolo.yaml", checkout, count)
            time_twice("COCO JSON", OURS, root / "coco.yaml", checkout, count)
            if options.peer:
                time_twice("ultralytics/yolov3", PEER, root / "images/train", options.peer, count)
            memory.append(worker_memory(root / "yolo.yaml", options.workers))
    print("\n".join(memory))


if __name__ == "__main__":
    main()
