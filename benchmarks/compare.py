"""Time this library and its peers in turn, on the same work and threads, and print a Markdown table.

    python -m benchmarks.compare [SUITE ...] [--peer CHECKOUT_OF_ULTRALYTICS_YOLOV3] [--ultralytics]

This process loads no torch, since a child's peak memory starts from its parent's.
Run it on an idle machine. The peers go online and rewrite images, so they get copies, and are best run with no network.
"""

import argparse
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from yolov3.utils.process import usable_cores

from .generated import write_photos
from .sides import ROOT, Run, Side

MODELS = ("yolov3", "yolov3-tiny", "yolov3-slim")
SUITES = ("step", "epoch", "loss", "loader", "val", "detect", "export", "start", "operators", "unusual")


class Bench:
    """Each suite is a method that prints its rows."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.device = "cpu" if options.device == "cpu" else f"cuda:{options.device}"
        self.ours = Side("ours", ROOT, scratch, options.threads)
        self.peer = options.peer and Side("peer", options.peer.resolve(), scratch, options.threads)
        self.ultralytics = options.ultralytics and Side("ultralytics", scratch, scratch, options.threads)

    def row(
        self, title: str, measure: Callable[[Side], Run], ultralytics: bool = False, repeats: int = 1
    ) -> Run | None:
        if not re.search(self.options.only, title):
            return None
        sides = [self.ours, self.peer, ultralytics and self.ultralytics]
        rounds = [[side and measure(side) for side in sides] for _ in range(repeats)]
        ours, *others = (runs[0] and sorted(runs)[len(runs) // 2] for runs in zip(*rounds, strict=True))
        cells = [f"{run.seconds:.3g} s, {run.megabytes:,.0f} MB" if run else "" for run in (ours, *others)]
        ratios = [f"**{run.seconds / ours.seconds:.1f}x**" if run else "" for run in others]
        print(f"| {title} | {cells[0]} | {cells[1]} | {ratios[0]} | {cells[2]} | {ratios[1]} |", flush=True)
        return ours

    def _timed(self, title: str, work: str, ultralytics: bool = False, **keywords: object) -> Run | None:
        return self.row(title, lambda side: side.timed(work, **keywords), ultralytics)

    def _amp(self, side: Side) -> list[str]:
        return ["--amp", self.options.amp] if side is self.ours else []

    def step(self) -> None:
        rate = 2 * 2048**3 / self.ours.timed("matmul", amp=self.options.amp).seconds
        for model in MODELS:
            work = {"model": model, "size": 320, "batch": 16, "classes": 80}
            title = f"Step: {model}, 320, batch {work['batch']}"
            ours = self._timed(title, "step", True, **work, device=self.device, amp=self.options.amp)
            if ours and self.device == "cpu":
                forward = float(self.ours.work("count_flops", model=model, batch=16).output.split()[-1])
                share = 3 * forward / ours.seconds / rate  # of direct convolutions, so Winograd's can pass 100%
                print(f"| ... its share of the matrix-multiply rate, {rate / 1e9:.0f} GFLOP/s | {share:.0%} | | | | |")

    def epoch(self) -> None:
        for model, size, classes in product(MODELS, (320, 640), (3, 80)):
            if self.options.full or (size == 320) == (classes == 3):
                images = (32 if model == "yolov3" else 128) // (2 if size == 640 else 1)
                title = f"Epoch: {model}, {size}, {classes} classes, {images} images"
                data = write_photos(self.scratch, images, images // 4, classes)
                self._epoch(title, model, data=data, imgsz=size, batch=8 if model == "yolov3" else 16, epochs=2)

    def dataset(self) -> None:
        title = f"Epoch: {self.options.model}, 320, {self.options.data.parent.name}, cached"
        self._epoch(title, self.options.model, data=self._real_data(), imgsz=320, batch=16, epochs=2, cache="ram")

    def _epoch(self, title: str, model: str, **options: object) -> Run | None:
        """The time between rows of results.csv: an epoch with its validation and checkpoints, by each side's recipe."""

        def measure(side: Side) -> Run:
            folder, stamps = Path(tempfile.mkdtemp(dir=self.scratch)), []
            results = folder / "run/results.csv"

            def watch() -> None:
                if results.exists() and results.read_text().count("\n") > len(stamps) + 1:
                    stamps.append(time.perf_counter())

            shared = options | {"device": self.options.device, "project": folder, "name": "run"}
            if side.name == "ultralytics":
                run = side.work("train_ultralytics", watch, model=model, plots=False, **shared)
            else:
                flags = [f"--{key}={value}" for key, value in (shared | {"cfg": self._cfg(side, model)}).items()]
                run = side.script("train", *flags, *self._amp(side), "--weights=", "--noplots", watch=watch)
            shutil.rmtree(folder)
            return run._replace(seconds=float(np.median(np.diff(stamps))))

        return self.row(f"{title}, batch {options['batch']}", measure, True)

    def _real_data(self) -> Path:
        """Return the YAML of a copy of --data's folder, with the `path` that the peers need."""
        folder = shutil.copytree(self.options.data.parent, self.scratch / "real", dirs_exist_ok=True)
        (folder / "copy.yaml").write_text(f"{self.options.data.read_text().replace('../', '')}\npath: {folder}\n")
        return folder / "copy.yaml"

    def _cfg(self, side: Side, model: str) -> Path:
        if side is self.ours or "slim" not in model:
            return side.home / f"models/{model}.yaml"
        text = re.sub(r"width_multiple:.*", "width_multiple: 0.25", (side.home / "models/yolov3.yaml").read_text())
        (self.scratch / "slim.yaml").write_text(text)
        return self.scratch / "slim.yaml"

    def loss(self) -> None:
        work = {"size": 640, "batch": 16, "device": self.device}
        self._timed("ComputeLoss on dense logits, 80 classes", "dense_loss", classes=80, **work)
        for classes in (80, 600):
            self._timed(f"Head and loss, {classes} classes", "head_and_loss", classes=classes, **work)

    def loader(self) -> None:
        for title, images, size, cache in (
            ("256 JPEGs", 256, (640, 480), False),
            ("256 images from RAM", 256, (640, 480), True),
            ("16 12-megapixel photos", 16, (4000, 3000), False),
        ):
            work = {"data": write_photos(self.scratch, images, 1, 80, size), "cache": cache}
            self.row(
                f"Loader, one core: {title}", lambda side, work=work: replace(side, threads=1).timed("loader", **work)
            )

    def _untrained(self, model: str, classes: int) -> Path:
        path = self.scratch / f"{model}-{classes}.pt"
        if not path.exists():
            self.peer.work("save_untrained", model=model, classes=classes, path=path)
        return path

    def _process(self, title: str, script: str, *flags: object) -> None:
        flags = (*flags, "--project", self.scratch / script, "--device", self.options.device)
        self.row(title, lambda side: side.script(script, *flags, *self._amp(side)), repeats=self.options.repeats)

    def val(self) -> None:
        if self.options.weights and self.options.data:
            data = self._real_data()
            flags = ["--weights", self.options.weights.resolve(), "--data", data, "--task", "train", "--img", 320]
            self._process(f"val.py: {self.options.weights.name}, 320, train split", "val", *flags)
        for model, images in (("yolov3", 24), ("yolov3-tiny", 128)):
            data = write_photos(self.scratch, 1, images, 3)
            flags = ["--weights", self._untrained(model, 3), "--data", data, "--img", 640]
            self._process(f"val.py: untrained {model}, 640, {images} images", "val", *flags)

    def detect(self) -> None:
        for model, images in (("yolov3", 24), ("yolov3-tiny", 128)):
            weights, folder = self._untrained(model, 80), write_photos(self.scratch, 1, images, 3).parent / "images/val"
            self._process(
                f"detect.py: {model}, 640, {images} images",
                "detect",
                "--weights",
                weights,
                "--source",
                folder,
                "--img",
                640,
            )
            self._timed(f"`load(...)` on one image: {model}, 640", "one_image", weights=weights, image=folder / "0.jpg")
        if self.options.video:
            flags = ["--weights", weights, "--source", self.options.video.resolve(), "--img", 640]
            self._process(f"detect.py: {model}, 640, {self.options.video.name}", "detect", *flags)

    def export(self) -> None:
        """The peer's own OpenVINO export fails with current OpenVINO, which reads its ONNX to the same effect."""

        def measure(side: Side, model: str) -> Run:
            folder = Path(tempfile.mkdtemp(dir=self.scratch))
            flags = ["--weights", shutil.copy(self._untrained(model, 80), folder), "--img", 640, "--include"]
            int8 = ["openvino", "--int8", "--data", write_photos(self.scratch, 4, 4, 80)]
            side.script("export", *flags, *(int8 if side is self.ours else ["onnx"]))
            return self.ours.timed("openvino", path=next(folder.glob("*/*.xml" if side is self.ours else "*.onnx")))

        for model in MODELS[:2]:
            self.row(f"OpenVINO, our INT8 and the peer's default: {model}, 640", partial(measure, model=model))

    def start(self) -> None:
        def import_loss(side: Side) -> Run:
            home = "yolov3" if side is self.ours else "utils.loss"
            code = f"import torch, time; t = time.time(); from {home} import ComputeLoss; print(time.time() - t)"
            run = side.python("-c", code)
            return run._replace(seconds=float(run.output.split()[-1]))

        self.row("Importing ComputeLoss after torch", import_loss, repeats=3)
        self.row("train.py --help", lambda side: side.python("train.py", "--help"), repeats=3)

    def operators(self) -> None:
        for title, work in (
            ("loss", {"of": "dense_loss"}),
            ("yolov3 step", {"of": "step", "model": "yolov3", "amp": "off"}),
        ):
            runs = [
                side and side.work("count_operators", size=64, batch=2, classes=80, **work)
                for side in (self.ours, self.peer)
            ]
            ours, peer = (run.output.splitlines()[-1] if run else "" for run in runs)
            print(f"| The GPU's route, counted on a CPU: {title} | {ours} | {peer} | | | |")

    def unusual(self) -> None:
        for title, work in (
            ("352, batch 1", {"size": 352, "batch": 1}),
            ("416, batch 5, 300 objects an image", {"size": 416, "batch": 5, "objects": 300}),
            ("320, batch 8, 1,200 classes", {"size": 320, "batch": 8, "classes": 1200}),
        ):
            self._timed(
                f"Step: yolov3-slim, {title}",
                "step",
                **{"model": "yolov3-slim", "classes": 80, "device": self.device} | work,
            )

    def gpu(self) -> None:
        self.loss()
        options = {"data": write_photos(self.scratch, 1024, 256, 80), "imgsz": 640, "epochs": 3, "optimizer": "SGD"}
        for batch in (16, 64):
            if ours := self._epoch("Epoch: yolov3, 640, 1,024 images", "yolov3", batch=batch, **options):
                speed, wait = re.findall(r"(\d+) img/s  data wait (\d+%)", ours.output)[-1]
                print(f"| ... images a second, and time spent waiting for data | {speed}, {wait} | | | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}, which is the default; dataset; gpu")
    parser.add_argument("--peer", type=Path, help="a checkout of ultralytics/yolov3; val, detect and export need it")
    parser.add_argument("--ultralytics", action="store_true", help="also time that package's YOLOv3 in step and epoch")
    parser.add_argument("--device", default="cpu", help="cpu or a CUDA index")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--amp", default="auto", help="ours; off stands for a CPU without bf16")
    parser.add_argument("--only", default="", help="a regular expression that a row's title must hold")
    parser.add_argument("--full", action="store_true", help="time epochs at every pairing of size and classes")
    parser.add_argument("--repeats", type=int, default=3, help="runs of val.py and detect.py, for their median")
    parser.add_argument("--weights", type=Path, help="a checkpoint that the peer trained, for val")
    parser.add_argument("--data", type=Path, help="the YAML of those weights' dataset, or of the dataset suite's")
    parser.add_argument("--model", choices=MODELS, default=MODELS[1], help="for the dataset suite")
    parser.add_argument("--video", type=Path, help="a video, for detect")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*SUITES, "dataset", "gpu"}:
        parser.error(f"unknown suite {', '.join(unknown)}")
    needing_peer = {"val", "detect", "export"} if not options.peer else set()
    if needing_peer & set(options.suites):
        parser.error("val, detect and export run a checkpoint that the peer writes; give --peer")
    print("| Work | Ours | ultralytics/yolov3 | Ratio | ultralytics | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for suite in options.suites or [suite for suite in SUITES if suite not in needing_peer]:
            getattr(bench, suite)()


if __name__ == "__main__":
    main()
