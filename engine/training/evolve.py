"""`--evolve`: searching hyperparameters with Optuna. Each trial is an ordinary run, scored as best.pt is chosen."""

import csv
import io
import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml

from ...data.hyp import RANGES, read_hyp
from ...utils.console import log, quiet
from ...utils.errors import InputError
from ...utils.files import write_text
from ...utils.metrics.scores import fitness
from ...utils.optional import require
from ..options.base import flag
from ..options.train import DEFAULT_TRIALS, TrainOptions
from ..runs import create_run_folder
from .reporting import Callback, Row
from .trainer import Diverged

# The search is around the run's own recipe: these by a factor of up to 4 either way, and those by an offset.
SCALED = ("lr0", "weight_decay", "box", "cls", "obj")
SHIFTED = {"hsv_h": 0.03, "hsv_s": 0.4, "hsv_v": 0.3, "translate": 0.15, "scale": 0.35, "mosaic": 0.7, "mixup": 0.3}
STUDY = "study.log"
MAY_CHANGE = {"evolve", "resume", "device", "workers", "project", "name", "exist_ok"}


def evolve(options: TrainOptions, train: Callable[[TrainOptions, Callback], object]) -> Path:
    """Run trials until there are `options.evolve`, and return the best one's run folder."""
    optuna = require("optuna", "--evolve")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    folder, typed, wanted = _open_search(options)
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(folder / STUDY))),
        study_name="evolve",
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=typed.get("epochs", options.epochs) // 3),
        load_if_exists=True,
    )
    ended = (optuna.trial.TrialState.COMPLETE, optuna.trial.TrialState.PRUNED)

    def run_trial(trial: Any) -> float:
        changes = {"project": str(folder), "name": "trial", "exist_ok": False, "nosave": True, "noplots": True}
        if (folder / "hyp_evolve.yaml").exists():
            write_text(folder / "hyp_trial.yaml", yaml.safe_dump(_suggest(trial, read_hyp(folder / "hyp_start.yaml"))))
            changes["hyp"] = str(folder / "hyp_trial.yaml")
        shutil.rmtree(folder / "trial", ignore_errors=True)
        scores = [0.0]

        def report(row: Row) -> None:
            if row["metrics/mAP_0.5"] is not None:
                scores.append(fitness(row["metrics/mAP_0.5"], row["metrics/mAP_0.5:0.95"]))
                trial.report(scores[-1], row["epoch"])
                if trial.should_prune():
                    raise optuna.TrialPruned

        try:
            with quiet("hyp" in changes):
                train(TrainOptions.from_keywords(typed | changes), report)
        except Diverged:
            raise optuna.TrialPruned from None
        _keep_if_best(folder, max(scores), [done.value for done in study.get_trials(states=ended[:1])])
        return max(scores)

    while (done := len(study.get_trials(states=ended))) < wanted:
        study.sampler = optuna.samplers.TPESampler(seed=(options.seed + len(study.trials)) % 2**32)
        trial = study.ask()
        try:
            score = run_trial(trial)
            study.tell(trial, score)
            log.info(f"Trial {done + 1}/{wanted}: fitness {score:.4f}, best {study.best_value:.4f}")
        except optuna.TrialPruned:
            study.tell(trial, state=ended[1])
            log.info(f"Trial {done + 1}/{wanted}: pruned")
        except (KeyboardInterrupt, SystemExit):
            log.info(f"To continue the whole search: --evolve {wanted} --resume {folder}")
            raise
        _write_table(folder / "evolve.csv", study.get_trials(states=ended))
    if not (folder / "best").exists():
        raise InputError("every trial diverged. Start from a copy of a run's hyp.yaml with a lower lr0")
    log.info(f"Train with the best values by adding --hyp {folder / 'hyp_evolve.yaml'}")
    return folder / "best"


def _open_search(options: TrainOptions) -> tuple[Path, dict[str, Any], int]:
    """Return the search's folder, the options that every trial gets, and how many trials it is to have."""
    if options.save_period > 0:
        raise InputError("--evolve keeps only the best trial's weights, so --save-period does not apply")
    project = Path(options.project if "project" in options.given else "runs/evolve")
    typed = {name: getattr(options, name) for name in sorted(options.given - {"evolve", "resume"})}
    if not options.resume:
        folder = create_run_folder(project, options.name, options.exist_ok)
        if (folder / STUDY).exists():
            raise InputError(f"{folder} holds a search already. Continue it with --evolve --resume {folder}")
        write_text(folder / "opt.yaml", yaml.safe_dump(typed | {"evolve": options.evolve}, allow_unicode=True))
        return folder, typed, int(options.evolve or 0)
    studies = list(project.glob(f"*/{STUDY}") if options.resume == "newest" else Path(options.resume).glob(STUDY))
    if not studies:
        raise InputError(f"--resume: there is no search in {project if options.resume == 'newest' else options.resume}")
    folder = max(studies, key=lambda path: path.stat().st_mtime_ns).parent
    saved = yaml.safe_load((folder / "opt.yaml").read_text(encoding="utf-8"))
    trials = saved.pop("evolve")
    before = asdict(replace(TrainOptions(), **saved))
    if conflicts := [flag(name) for name in typed.keys() - MAY_CHANGE if typed[name] != before[name]]:
        raise InputError(f"{', '.join(sorted(conflicts))} conflicts with the search in {folder}")
    return folder, saved | typed, trials if options.evolve == DEFAULT_TRIALS else int(options.evolve or 0)


def _suggest(trial: Any, start: dict[str, Any]) -> dict[str, Any]:
    values = dict(start)
    for key in (*SCALED, *SHIFTED):
        scaled = key in SCALED
        low, high = (
            (start[key] / 4, start[key] * 4) if scaled else (start[key] - SHIFTED[key], start[key] + SHIFTED[key])
        )
        if start[key] or not scaled:
            values[key] = trial.suggest_float(key, max(low, RANGES[key][0]), min(high, RANGES[key][1]), log=scaled)
    return values


def _keep_if_best(folder: Path, score: float, earlier: list[Any]) -> None:
    if score > max(earlier, default=-1):
        hyp = (folder / "trial" / "hyp.yaml").read_text(encoding="utf-8")
        if not (folder / "hyp_evolve.yaml").exists():
            write_text(folder / "hyp_start.yaml", hyp)
        write_text(folder / "hyp_evolve.yaml", hyp)
        shutil.rmtree(folder / "best", ignore_errors=True)
        (folder / "trial").rename(folder / "best")


def _write_table(path: Path, trials: list[Any]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, ["trial", "state", "fitness", *SCALED, *SHIFTED], lineterminator="\n")
    writer.writeheader()
    writer.writerows({"trial": t.number, "state": t.state.name.lower(), "fitness": t.value} | t.params for t in trials)
    write_text(path, text.getvalue())
