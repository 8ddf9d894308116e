"""One side's part of a comparison, in a process of its own: `workloads.py SIDE WORK KEYWORDS_AS_JSON`.

Each work returns a call; the median of its seconds is printed. SIDE is ours, peer (run in its checkout) or ultralytics.
"""

import json
import os
import runpy
import statistics
import sys
import time
from itertools import count
from pathlib import Path

import torch

MODELS = Path(__file__).parents[1] / "models"
HYP = "data/hyps/hyp.scratch-low.yaml"


def random_targets(batch, classes, objects, device):
    generator = torch.Generator().manual_seed(0)
    targets = torch.rand(batch * objects, 6, generator=generator)
    targets[:, 0] = torch.arange(len(targets)) // objects
    targets[:, 1] = (targets[:, 1] * classes).floor()
    targets[:, 4:] = 0.03 * 20 ** targets[:, 4:]
    return targets.to(device)


def peer_model(model, classes):
    import yaml

    from models.yolo import Model

    spec = yaml.safe_load(Path(f"models/{model.replace('-slim', '')}.yaml").read_text())
    network = Model(spec | {"width_multiple": 0.25 if "slim" in model else 1.0}, nc=classes)
    network.hyp = yaml.safe_load(Path(HYP).read_text())
    return network


def ultralytics_spec(model):
    from ultralytics.nn.tasks import yaml_model_load

    return yaml_model_load(f"{model.replace('-slim', '')}.yaml") | {"width_multiple": 0.25 if "slim" in model else 1.0}


def our_dtype(device, amp):
    from yolov3.engine.devices import select_dtype
    from yolov3.utils.process import reuse_freed_memory

    reuse_freed_memory()  # as train.py does
    return select_dtype(amp, torch.device(device))


def model_and_loss(side, model, classes, device):
    if side == "ours":
        from yolov3 import ComputeLoss, Model

        network = Model(f"{model}.yaml", nc=classes).to(device)
    else:
        from utils.loss import ComputeLoss

        network = peer_model(model, classes).to(device)
    return network, ComputeLoss(network)


def step(side, model, size, batch, classes, objects=7, device="cpu", amp="auto"):
    """Forward, loss, backward, clipping, SGD and the average, from uint8 images."""
    images = torch.randint(256, (batch, size, size, 3), dtype=torch.uint8, device=device)
    targets = random_targets(batch, classes, objects, device)
    if side == "ours":
        from yolov3.data.hyp import Hyp
        from yolov3.data.loading.loader import Batch
        from yolov3.engine.training.distributed import World
        from yolov3.engine.training.optim.optimizers import Schedule
        from yolov3.engine.training.step import Step

        schedule, world = Schedule(Hyp(), 100, 100, batch), World(torch.device(device))
        ours = Step(*model_and_loss(side, model, classes, device), schedule, world, our_dtype(device, amp))
        return lambda: ours(Batch(images, targets), 10)

    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils.torch_utils import ModelEMA

    images = images.permute(0, 3, 1, 2).contiguous()
    if side == "peer":
        network, loss = model_and_loss(side, model, classes, device)
    else:
        network = DetectionModel(ultralytics_spec(model), nc=classes, verbose=False).to(device)
        network.args = get_cfg()
        labels = {"batch_idx": targets[:, 0], "cls": targets[:, 1:2], "bboxes": targets[:, 2:]}
    optimizer, average = torch.optim.SGD(network.parameters(), 1e-4, 0.937, nesterov=True), ModelEMA(network)

    def call():
        with torch.autocast("cuda", enabled=device != "cpu"):
            x = images.float() / 255
            total = loss(network(x), targets)[0] if side == "peer" else network(labels | {"img": x})[0].sum()
        total.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()
        average.update(network)

    return call


def dense_loss(side, size, batch, classes, objects=7, device="cpu"):
    _, loss = model_and_loss(side, "yolov3-slim", classes, device)
    shapes = [(batch, 3, size // stride, size // stride, classes + 5) for stride in (8, 16, 32)]
    preds = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    targets = random_targets(batch, classes, objects, device)
    return lambda: torch.autograd.grad(loss(preds, targets)[0], preds)


def head_and_loss(side, size, batch, classes, objects=7, device="cpu"):
    network, loss = model_and_loss(side, "yolov3", classes, device)
    head, targets = network.model[-1], random_targets(batch, classes, objects, device)
    maps = [torch.randn(batch, 32 * stride, size // stride, size // stride, device=device) for stride in (8, 16, 32)]
    if side == "ours":
        maps = [x.to(our_dtype(device, "auto"), memory_format=torch.channels_last) for x in maps]
    elif device != "cpu":
        maps = [x.half() for x in maps]
    inputs = [*(x.requires_grad_() for x in maps), *head.parameters()]

    def call():
        if side == "ours":
            matches = loss.match([x.shape[2:] for x in maps], batch, targets, targets.device)
            return torch.autograd.grad(loss.score(*head.at_cells(maps, matches.cells), matches)[0], inputs)
        with torch.autocast("cuda", enabled=device != "cpu"):
            total = loss(head(list(maps)), targets)[0]
        return torch.autograd.grad(total, inputs)

    return call


def loader(side, data, cache):
    """One epoch of mosaic batches of 16 at 640, on one core."""
    import cv2

    cv2.setNumThreads(0)
    if side == "ours":
        from yolov3 import read_dataset
        from yolov3.data.hyp import Hyp
        from yolov3.data.loading.image_cache import Images
        from yolov3.data.loading.loader import BatchMaker, load_batches
        from yolov3.data.loading.sampling import Sampler
        from yolov3.engine.training.distributed import World
        from yolov3.engine.training.memory import cache_images

        images, epochs = Images(read_dataset(data), 640), count()
        if cache:
            cache_images(images, "ram", World(torch.device("cpu")))
        sampler = Sampler(images.dataset, 16, 640, 32, mosaic_epochs=10**6)
        return lambda: sum(1 for _ in load_batches(BatchMaker(images, Hyp()), sampler.pools(next(epochs)), 0))

    import yaml
    from utils.dataloaders import LoadImagesAndLabels

    folder, hyp = str(Path(data).parent / "images/train"), yaml.safe_load(Path(HYP).read_text())
    dataset = LoadImagesAndLabels(folder, 640, 16, augment=True, hyp=hyp, cache_images="ram" if cache else False)
    return lambda: sum(1 for _ in torch.utils.data.DataLoader(dataset, 16, True, collate_fn=dataset.collate_fn))


def one_image(side, weights, image):
    if side == "ours":
        from yolov3 import load

        model = load(weights, device="cpu")
    else:
        model = torch.hub.load(".", "custom", weights, source="local", device="cpu")
    return lambda: model(image, size=640)


def openvino(side, path):
    """The exported network alone, on a 640x640 input, in OpenVINO's default precision."""
    from yolov3.utils.optional import require

    openvino = require("openvino", "This benchmark")
    request = openvino.Core().compile_model(path, "CPU").create_infer_request()
    image = torch.rand(1, 3, 640, 640).numpy()
    return lambda: request.infer(image)


def matmul(side, amp):
    """2 x 2048 ** 3 operations."""
    matrix = torch.randn(2048, 2048).to(our_dtype("cpu", amp))
    return lambda: matrix @ matrix


def count_flops(model, batch):
    """Print the operations of a forward pass at 320."""
    from torch.utils.flop_counter import FlopCounterMode

    from yolov3 import Model

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        Model(f"{model}.yaml").features(torch.zeros(batch, 3, 320, 320))
    print(counter.get_total_flops())


def save_untrained(model, classes, path):
    """Write the peer's kind of checkpoint, which both sides read."""
    network = peer_model(model, classes)
    network.nc = classes
    network.names = {index: f"thing{index}" for index in range(classes)}
    torch.save({"model": network.half(), "ema": None}, path)


def train_ultralytics(model, **options):
    import yaml
    from ultralytics import YOLO

    Path("network.yaml").write_text(yaml.safe_dump(ultralytics_spec(model)))
    YOLO("network.yaml").train(pretrained=False, **options)


def count_operators(side, **work):
    """Print a step's operators, and how many of them would make a GPU's host wait."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Counter(TorchDispatchMode):
        operators = waits = 0

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            name = operator.overloadpacket.__name__
            masked = name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])
            self.operators += not operator.is_view
            self.waits += masked or name in ("nonzero", "_local_scalar_dense", "masked_select")
            return operator(*args, **(kwargs or {}))

    if side == "ours":  # take the GPU's fixed-shape route
        from yolov3.engine.training import step
        from yolov3.utils import loss, loss_inputs

        step.use_cpu_layers = lambda *_: None
        loss.is_eager_cpu = loss_inputs.is_eager_cpu = lambda _: False
    else:  # and its multi-tensor optimizer
        sys.modules["torch.optim.optimizer"]._get_foreach_kernels_supported_devices = lambda: ["cpu"]
    call = globals()[work.pop("of")](side, **work)
    call()
    with Counter() as counter:
        call()
    print(f"\n{counter.operators} operators, {counter.waits} waits")


def median_seconds(call, at_least=2.0):
    times = []
    while len(times) < 4 or sum(times[1:]) < at_least:
        started = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


if __name__ == "__main__":
    # Both peers drop to fewer threads unless stopped.
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    set_threads, torch.set_num_threads = torch.set_num_threads, lambda _: None
    os.register_at_fork(after_in_child=lambda: set_threads(1))  # as a loader worker must, or OpenMP hangs
    side, work, keywords = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    if work == "script":
        sys.argv = keywords["argv"]
        runpy.run_path(sys.argv[0], run_name="__main__")
    elif work == "count_operators":
        count_operators(side, **keywords)
    elif work in ("count_flops", "save_untrained", "train_ultralytics"):
        globals()[work](**keywords)
    else:
        print(f"\n{median_seconds(globals()[work](side, **keywords))}")
