"""Log a training run to MLflow: its options, every epoch's losses and scores, and its best weights and plots.

pip install . mlflow
python examples/log_to_mlflow.py data.yaml
mlflow ui --backend-store-uri sqlite:///mlflow.db

Everything stays in mlflow.db and mlruns/ in the current folder, unless MLFLOW_TRACKING_URI names a server.
"""

import os
import sys
from typing import Any

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")

import mlflow

from yolov3 import Callback, TrainingRun, train


class LogToMlflow(Callback):
    """Logs to the active MLflow run."""

    def on_start(self, run: TrainingRun) -> None:
        mlflow.set_tag("folder", str(run.folder))
        mlflow.log_params(run.options)
        mlflow.log_params({f"hyp.{key}": value for key, value in run.hyp.items()})

    def on_epoch(self, run: TrainingRun, row: dict[str, Any]) -> None:
        epoch = row.pop("epoch")
        # Some of MLflow's stores refuse the colon in "mAP_0.5:0.95".
        metrics = {column.replace(":", "-"): value for column, value in row.items() if value is not None}
        mlflow.log_metrics(metrics, step=epoch)

    def on_end(self, run: TrainingRun) -> None:
        mlflow.log_metrics({"best/ap": run.metrics["ap"], "best/ap50": run.metrics["ap50"]})
        for path in [run.best, run.folder / "metrics.json", *run.folder.glob("*.png")]:
            mlflow.log_artifact(str(path))


def train_with_mlflow(**options: Any) -> None:
    """Train with the options of `train.run`. If that fails, MLflow marks its run as failed."""
    mlflow.set_experiment("yolov3")
    with mlflow.start_run():
        train.run(callback=LogToMlflow(), **options)


if __name__ == "__main__":
    train_with_mlflow(data=sys.argv[1] if len(sys.argv) > 1 else None)  # without a dataset, the demo
