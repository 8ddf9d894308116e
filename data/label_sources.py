"""Turn a split's folders, lists and JSON files into images with their labels as written."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..utils.console import log
from .description import Description
from .discovery import coco_candidates
from .errors import InputError
from .formats.annotations import Annotations, Format, shown
from .formats.coco import read_coco
from .formats.voc import read_voc
from .formats.yolo import read_yolo
from .images import HEIC_SUFFIXES, IMAGE_SUFFIXES
from .limits import MAX_LIST_BYTES
from .pairing import IMAGE_FOLDERS, LABEL_FOLDERS, pair_labels
from .paths import Finder, split_named, suffix
from .scan_cache import cached
from .text_files import read_text


@dataclass
class Part:
    """Images whose labels are in one format."""

    key: str  # names this part in the cache
    format: Format
    images: list[str]  # "" where a JSON's image is missing
    files: list[str]  # each image's label file, or ""
    annotations: Annotations


@dataclass
class Findings:
    """What was wrong with a split, and what was put right."""

    problems: list[str] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    orphans: list[str] = field(default_factory=list)


class SplitReader:
    """Reads one split into `parts`. A fault that skipping images cannot mend raises InputError."""

    def __init__(self, description: Description, split: str, finder: Finder) -> None:
        self.description, self.split, self.finder = description, split, finder
        self.parts: list[Part] = []
        self.findings = Findings()
        self._seen: set[str] = set()
        entries = [self._located(typed) for typed in description.splits[split]]
        for entry in dict.fromkeys(entries):
            self._read_entry(entry)
        places = f"{description.source}: {split} ({', '.join(entries)})"
        if not any(part.images for part in self.parts):
            kinds = " ".join(sorted(IMAGE_SUFFIXES))
            raise InputError("\n".join([f"{places} has no images ({kinds})", *self.findings.problems[:1]]))
        if not any(any(part.files) for part in self.parts):
            raise InputError(
                f"{places} has images but no labels. An image a.jpg needs a.txt (YOLO) or a.xml (VOC), beside it "
                "or in a `labels` folder that mirrors `images`; or else a COCO JSON"
            )

    def _located(self, typed: str) -> str:
        if found := self.description.locate(typed):
            return found
        script = "; the script under `download` is never run" if self.description.has_download_script else ""
        raise InputError(
            f"{self.description.source}: {self.split} is {typed!r}, not found from {self.description.root}{script}"
        )

    def _read_entry(self, entry: str) -> None:
        if os.path.isdir(entry):
            folders = {os.path.join(folder, ""): self.finder.listing(folder) for folder in self.finder.walk(entry)}
            files = (name for listing in folders.values() for name in listing.files)
            self.findings.repairs["HEIC photos passed over"] += sum(suffix(name) in HEIC_SUFFIXES for name in files)
            self._read_images(entry, [prefix + name for prefix, listing in folders.items() for name in listing.images])
        elif suffix(entry) == ".json":
            self._read_json(entry, [])
        elif suffix(entry) in IMAGE_SUFFIXES:
            self._read_images(entry, [entry])
        else:
            self._read_images(entry, self._listed_images(entry))

    def _listed_images(self, file: str) -> list[str]:
        lines = enumerate(map(str.strip, read_text(file, MAX_LIST_BYTES).splitlines()), 1)
        typed = {number: line for number, line in lines if line and line[0] != "#"}
        folder = Path(file).parent
        bases = [str(folder), self.description.root, str(folder.parent), os.getcwd()]
        voc_roots = [str(above.parent) for above in (folder, folder.parent) if above.name.lower() == "imagesets"]
        image_folders = [
            path for base in voc_roots or bases[:3] for path in self.finder.subfolders(base, IMAGE_FOLDERS)
        ]
        bases = image_folders + voc_roots + bases if voc_roots else bases + image_folders
        images = self.finder.locate_images(list(typed.values()), list(dict.fromkeys(bases)))
        for (number, line), image in zip(typed.items(), images, strict=True):
            if not image:
                self.findings.problems.append(f"{file}:{number}: the image {shown(line)} is not found")
        return [image for image in images if image]

    def _read_images(self, entry: str, listed: list[str]) -> None:
        images = [image for image in dict.fromkeys(listed) if image not in self._seen]
        self._seen.update(images)
        names, keypoints = self.description.names or [], self.description.keypoints
        # Where both exist, the text was converted from the XML, and only the XML carries the names.
        pairs = pair_labels(images, (".txt", ".xml") if names else (".xml", ".txt"), self.finder)
        if not any(pairs.files) and os.path.isdir(entry) and (json_file := self._json_for(entry)):
            return self._read_json(json_file, [entry])
        unlabelled = {image.rpartition(os.sep)[0] for image, file in zip(images, pairs.files, strict=True) if not file}
        for file in (file for folder in sorted(unlabelled) for file in coco_candidates(folder, self.finder)):
            log.warning(f"{file}: is not read, and images beside it have no labels. To use it, name it in a YAML")
        self.findings.orphans += pairs.orphans
        self.findings.repairs.update(
            {
                "images listed again": len(listed) - len(images),
                "images with no label file taken as background": pairs.files.count(""),
                "label files with no image": len(pairs.orphans),
                "second label files passed over": len(pairs.passed_over),
            }
        )
        readers: dict[Format, Callable[[list[str]], Annotations]] = {
            "yolo": lambda files: read_yolo(files, names, keypoints),
            "voc": read_voc,
        }
        formats = ["voc" if file[-4:].lower() == ".xml" else "yolo" for file in pairs.files]
        for form, read in readers.items():
            if chosen := [index for index, own in enumerate(formats) if own == form]:
                files, key = [pairs.files[index] for index in chosen], f"{form} {entry}"
                annotations = _annotations(key, files, read, [names, keypoints])
                position = {index: place for place, index in enumerate(chosen)} if pairs.problems else {}
                annotations.problems += [(position[i], text) for i, text in pairs.problems if i in position]
                self.parts.append(Part(key, form, [images[index] for index in chosen], files, annotations))

    def _json_for(self, folder: str) -> str | None:
        """Return the COCO JSON in an image folder, or the one near it that carries its name."""
        found = coco_candidates(folder, self.finder)
        for below in (Path(folder), Path(folder).parent):
            if not found and (split := split_named(Path(folder).name)):
                found = [
                    f for f in coco_candidates(str(below.parent), self.finder) if split_named(Path(f).name) == split
                ]
        if not found and Path(folder).name.lower() in IMAGE_FOLDERS:
            found = coco_candidates(os.path.dirname(folder), self.finder)
        if len(found) > 1:
            raise InputError(f"{folder}: its labels could be in {found[0]} or {found[1]}; name one COCO JSON in a YAML")
        return found[0] if found else None

    def _read_json(self, file: str, folders: Sequence[str]) -> None:
        annotations = _annotations(f"coco {file}", [file], lambda files: read_coco(files[0]), None)
        bases = list(dict.fromkeys([*folders, *self._image_folders_for(Path(file))]))
        images = self.finder.locate_images(annotations.file_names, bases)
        uses = Counter(images)
        for index, image in enumerate(images):
            if not image or uses[image] > 1:
                fault = f"is listed under {uses[image]} ids" if image else "is not found"
                annotations.problems.append(
                    (index, f"{file}: the image {shown(annotations.file_names[index])} {fault}")
                )
        self.parts.append(Part(f"coco {file}", "coco", images, [file] * len(images), annotations))

    def _image_folders_for(self, file: Path) -> list[str]:
        """Return where a JSON's images may be: first the folders that carry its name or its split's, then any near."""
        near = [str(file.parent), self.description.root]
        if file.parent.name.lower() in LABEL_FOLDERS:
            near.insert(1, str(file.parent.parent))
        general = [path for base in near for path in (base, *self.finder.subfolders(base, (*IMAGE_FOLDERS, "data")))]
        children = [Path(base, name) for base in general for name in self.finder.listing(base).folders]
        split = split_named(file.name) or split_named(file.parent.name) or self.split
        named = [str(path) for path in children if f"_{file.stem}".endswith(f"_{path.name}")]
        named += [str(path) for path in children if split_named(path.name) == split]
        own = [path for base in named for path in (base, *self.finder.subfolders(base, IMAGE_FOLDERS))]
        return general[:1] + own + general if split_named(file.parent.name) else own + general


def _annotations(key: str, files: list[str], read: Callable[[list[str]], Annotations], settings: object) -> Annotations:
    return Annotations(**cached(f"labels {key}", files, lambda: vars(read(files)), settings))
