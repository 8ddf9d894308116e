"""train.py's options."""

from dataclasses import dataclass

from ...utils.errors import InputError
from .base import DEVICE_TYPES, MAX_IMAGE_SIZE, STRETCH_HELP, WEIGHTS_TYPES, RunOptions, option
from .hyp_arguments import HypArguments, dicts_as_assignments

DEMO_DEFAULTS = {"cfg": "yolov3-slim.yaml", "imgsz": 128, "epochs": 10, "cache": "ram"}


@dataclass
class TrainOptions(RunOptions):
    """Train a detector. Without --data, a small model is trained on generated shapes."""

    data: list[str] | str | None = option(
        None, "a dataset YAML, Darknet .data file, COCO JSON, folder or bundled name; several are merged by class name"
    )
    unlabelled: list[str] | None = option(None, "folders of further images to train on, which need no labels")
    teacher: list[str] | None = option(
        None, "weights or exports that label what the images do not; the model gains their classes"
    )
    weights: str = option("", "weights to fine-tune; without them, training starts from scratch", accepts=WEIGHTS_TYPES)
    cfg: str = option("", "a model YAML or Darknet .cfg; without it, that of --weights, or else yolov3.yaml")
    backbone: str = option(
        "", "start from ImageNet weights: darknet53, or another timm model such as resnet18; needs the package timm"
    )
    hyp: list[str] | None = option(
        None,
        "a hyperparameter file, values such as lr0=0.002, or both; without a file, the recipe adapts to the job",
        accepts="str | Path | Mapping[str, Any]",
    )
    epochs: int = option(100, "the number of passes over the training images", low=1)
    batch_size: int = option(16, "images per batch, over all devices; -1 fits it to the GPU", low=-1)
    imgsz: int = option(
        640, "the longest side of a training image; a Darknet model has its own default", low=32, high=MAX_IMAGE_SIZE
    )
    project: str = option("runs/train", "the folder that holds the runs")
    device: str = option(
        "",
        "cpu, mps, 0, or several such as 0,1,2,3; without it, CUDA is used when present",
        accepts=f"{DEVICE_TYPES} | Sequence[int]",
    )
    resume: str | None = option(
        None, "continue a last.pt or its run folder; without a value, the newest run", bare="newest"
    )

    optimizer: str | None = option(
        None, "the optimizer, in place of the recipe's", choices=("SGD", "Adam", "AdamW", "Muon")
    )
    cos_lr: bool = option(False, "lower the learning rate along a cosine, not a line")
    patience: int = option(100, "stop after this many epochs without a better score; 0 never stops", low=0)
    freeze: list[int] | None = option(None, "layers whose weights are not trained; N alone means the first N", low=0)
    seed: int = option(0, "decides the initial weights, the order of images and their augmentation", low=0, high=2**32)

    classes: list[str] | None = option(None, "train on these classes only, by name or index", accepts="str | int")
    keep_classes: bool = option(False, "add the dataset's classes to those of --weights, which the model still detects")
    single_cls: bool = option(False, "treat every object as one class")
    class_weights: str = option("off", "auto gives rare classes more weight in the class loss", choices=("auto", "off"))
    image_weights: bool = option(False, "sample images with rare classes more often")
    label_smoothing: float | None = option(None, "label smoothing, in place of the hyp file's value", low=0, high=1)

    cache: str | None = option(
        None, "keep decoded images; without a value, in RAM", choices=("ram", "disk"), bare="ram"
    )
    tile: bool | None = option(
        None, "train on full-resolution tiles of --imgsz, for large images with small objects; it implies --cache"
    )
    rect: bool = option(False, "batch images of similar shape with little padding; turns mosaic off")
    stretch: bool | None = option(None, STRETCH_HELP)
    multi_scale: bool = option(False, "vary each batch's size between 0.5 and 1.5 times --imgsz")
    noautoanchor: bool = option(False, "never refit the anchors to the data")
    skip_bad: bool = option(False, "leave out images whose files or labels are broken")
    workers: int | None = option(
        None, "data-loading processes per device; without it, as many as the cores allow", low=0, high=256
    )

    compile: bool = option(False, "run the network and the loss through torch.compile")
    sync_bn: bool = option(False, "share BatchNorm statistics between several CUDA devices")
    noval: bool = option(False, "validate after the last epoch only")
    nosave: bool = option(False, "write last.pt only at the end, or when told to stop")
    noplots: bool = option(False, "draw no plots")
    save_period: int = option(-1, "also keep epochN.pt every this many epochs", low=-1)
    evolve: int | str | None = option(
        None,
        "search hyperparameters with this many trials; without a value, 300, or as many as a resumed search had",
        choices=("auto",),
        low=1,
        bare="auto",
    )

    @property
    def hyp_arguments(self) -> HypArguments:
        """`hyp`, divided into its file and its values."""
        return HypArguments.parse(self.hyp or [])

    def __post_init__(self) -> None:
        if self.hyp is not None:
            self.hyp = dicts_as_assignments(self.hyp)  # type: ignore[assignment]  # it is text after the next line
        super().__post_init__()
        if isinstance(self.data, list) and len(self.data) == 1:  # opt.yaml and checkpoints hold one dataset as text
            (self.data,) = self.data
        self.hyp = self.hyp_arguments.as_arguments() or None
        if (self.teacher or self.unlabelled) and not (self.data or self.resume):
            raise InputError(
                "--teacher and --unlabelled need --data, whose val split chooses best.pt. If you have no labels, "
                "let the teachers make a dataset: `detect.py --weights a.pt b.pt --source images --save-dataset yolo`"
            )
        if self.batch_size == 0:
            raise InputError("--batch-size must be 1 or more, or -1 to fit it to the GPU")
        if self.keep_classes and not (self.weights or self.resume):
            raise InputError("--keep-classes keeps the classes of --weights. Give those too")
        if self.keep_classes and self.single_cls:
            raise InputError("--keep-classes and --single-cls contradict each other. Join classes with `rename:`")
        if self.backbone and self.weights:
            raise InputError("--backbone and --weights are two ways to start. Weights keep their backbone: give one")
        if self.nosave and self.save_period > 0:
            raise InputError("--nosave and --save-period contradict each other")
