"""Turn a split's folders, lists and JSON files into images with their labels as written."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ...utils.errors import InputError, NoLabelsError
from ..files.paths import Finder, folded, folders_above, split_named, suffix, tidy
from ..files.scan_cache import cached
from ..files.text import read_text
from ..formats.annotations import IMAGE, Annotations, Format, shown
from ..formats.coco import read_coco
from ..formats.voc import read_voc
from ..formats.yolo import read_yolo
from ..images import HEIC_SUFFIXES, IMAGE_SUFFIXES
from ..limits import MAX_LIST_BYTES
from .description import Description
from .discovery import coco_candidates, starts_like_coco
from .pairing import IMAGE_FOLDERS, LABEL_FOLDERS, Pairs, is_empty, pair_labels
from .stray_labels import pair_strays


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
        self._jsons_in = cache(lambda folder: coco_candidates(folder, finder))
        entries = [self._located(typed) for typed in description.splits[split]]
        for entry in dict.fromkeys(entries):
            self._read_entry(entry)
        places = f"{description.source}: {split} ({', '.join(entries)})"
        if not any(part.images for part in self.parts):
            kinds = " ".join(sorted(IMAGE_SUFFIXES))
            raise InputError("\n".join([f"{places} has no images ({kinds})", *self.findings.problems[:1]]))
        if not any(any(part.files) for part in self.parts):
            raise NoLabelsError(
                f"{places} has images but no labels. An image a.jpg needs a.txt (YOLO) or a.xml (VOC), beside it "
                "or in a `labels` folder that mirrors `images`; or else a COCO JSON",
                [image for part in self.parts for image in part.images],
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
            self.parts.append(self._json_part(entry, []))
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
        # Where both exist, the text was converted from the XML, and only the XML carries the names.
        pairs = pair_labels(images, (".txt", ".xml") if self.description.names else (".xml", ".txt"), self.finder)
        has_files = any(pairs.files)
        in_json = self._read_jsons(entry, images, pairs.files)
        rest = {image: index for index, image in enumerate(images) if not pairs.files[index] and image not in in_json}
        strays = pair_strays(rest, pairs, entry, self.description.root, self.finder) if rest else 0
        unlabelled = {image for image, index in rest.items() if not pairs.files[index]}
        _refuse_cvat_xml(unlabelled, images)
        # A JSON lists its own background images, so in a folder that has nothing else, others are not of the dataset.
        unlisted = unlabelled if in_json and not has_files and os.path.isdir(entry) else set()
        taken = set(pairs.files) if strays else ()
        orphans = [file for file in pairs.orphans if file not in taken]
        self.findings.orphans += orphans
        self.findings.repairs.update(
            {
                "images listed again": len(listed) - len(images),
                "images with no label file taken as background": len(unlabelled) - len(unlisted),
                "images that no JSON lists passed over": len(unlisted),
                "label files found by name in another folder": strays,
                "label files with no image": len(orphans),
                "second label files passed over": len(pairs.passed_over),
            }
        )
        self._read_files(entry, images, pairs, in_json | unlisted)

    def _read_files(self, entry: str, images: list[str], pairs: Pairs, left_out: set[str]) -> None:
        names, keypoints = self.description.names or [], self.description.keypoints
        readers: dict[Format, Callable[[list[str]], Annotations]] = {
            "yolo": lambda files: read_yolo(files, names, keypoints),
            "voc": read_voc,
        }
        formats = ["voc" if file[-4:].lower() == ".xml" else "yolo" for file in pairs.files]
        for form, read in readers.items():
            if chosen := [index for index, own in enumerate(formats) if own == form and images[index] not in left_out]:
                files, key = [pairs.files[index] for index in chosen], f"{form} {entry}"
                annotations = _annotations(key, files, read, [names, keypoints])
                position = {index: place for place, index in enumerate(chosen)} if pairs.problems else {}
                annotations.problems += [(position[i], text) for i, text in pairs.problems if i in position]
                self.parts.append(Part(key, form, [images[index] for index in chosen], files, annotations))

    def _read_jsons(self, entry: str, images: list[str], files: list[str]) -> set[str]:
        """Read the COCO JSONs around these images for those with no labels in `files`. Return the images read."""
        is_folder = os.path.isdir(entry)
        whole = is_folder and not any(files)
        homes: dict[str, str] = {}
        for folder in self.finder.walk(entry) if is_folder else sorted({i.rpartition(os.sep)[0] for i in images}):
            found = [f for f in self._jsons_for(folder) if (whole and folder == entry) or starts_like_coco(f)]
            if whole and len(found) > 1:
                raise InputError(
                    f"{folder}: its labels could be in {found[0]} or {found[1]}; name one COCO JSON in a YAML"
                )
            for file in found:
                homes.setdefault(file, folder)
        if not homes:
            return set()
        wanted = {image for image, file in zip(images, files, strict=True) if not file or is_empty(file)}
        read_from: dict[str, str] = {}
        for file, folder in homes.items() if whole or wanted else ():
            part = self._json_part(file, [folder])
            if not whole:
                # Where label files were made from it, or a list chooses among its images, it need not have them all.
                is_alone = is_folder and wanted.issuperset(filter(None, part.images))
                part = _labelled_among(part, wanted, keep_missing=is_alone)
            for image in filter(None, part.images):
                if (other := read_from.setdefault(image, file)) != file:
                    raise InputError(f"{image}: its labels could be in {other} or {file}; name one COCO JSON in a YAML")
            if part.images:
                self.parts.append(part)
        return set(read_from)

    def _jsons_for(self, folder: str) -> list[str]:
        """Return the COCO JSONs in an image folder, or those near it that carry its name."""
        found, parent = self._jsons_in(folder), os.path.dirname(folder)
        for above in (parent, os.path.dirname(parent)):
            if not found and (split := split_named(os.path.basename(folder))):
                found = [file for file in self._jsons_in(above) if split_named(os.path.basename(file)) == split]
        return self._jsons_in(parent) if not found and os.path.basename(folder).lower() in IMAGE_FOLDERS else found

    def _json_part(self, file: str, folders: Sequence[str]) -> Part:
        annotations = _annotations(f"coco {file}", [file], lambda files: read_coco(files[0]), None)
        bases = list(dict.fromkeys([*folders, *self._image_folders_for(Path(file))]))
        images = self.finder.locate_images(annotations.file_names, bases)
        namesakes: list[list[str]] = [[]] * len(images)
        if not any(images):
            namesakes = self._images_named(annotations.file_names, folders[0] if folders else os.path.dirname(file))
            images = [paths[0] if len(paths) == 1 else "" for paths in namesakes]
        uses = Counter(images)
        for index, image in enumerate(images):
            if not image or uses[image] > 1:
                fault = f"is listed under {uses[image]} ids" if image else "is not found"
                if len(namesakes[index]) > 1:
                    fault = f"could be {namesakes[index][0]} or {namesakes[index][1]}"
                annotations.problems.append(
                    (index, f"{file}: the image {shown(annotations.file_names[index])} {fault}")
                )
        return Part(f"coco {file}", "coco", images, [file] * len(images), annotations)

    def _images_named(self, typed: Sequence[str], top: str) -> list[list[str]]:
        """Return the images of each name anywhere under a folder, but not another split's. makesense gives no paths."""
        by_name: dict[str, list[str]] = {}
        for folder in self.finder.walk(top, readable_only=True):
            if split_named(folder[len(top) :]) in (None, self.split):
                for name in self.finder.listing(folder).images:
                    by_name.setdefault(folded(name), []).append(os.path.join(folder, name))
        return [by_name.get(folded(tidy(path).rpartition("/")[2]), []) for path in typed]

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


def _labelled_among(part: Part, wanted: set[str], keep_missing: bool) -> Part:
    """Return a JSON's part for the wanted images that it has labels for, sound or not."""
    labelled = {*part.annotations.table[:, IMAGE].tolist(), *(index for index, _ in part.annotations.problems)}
    kept = [i for i, image in enumerate(part.images) if i in labelled and (image in wanted if image else keep_missing)]
    images = [part.images[index] for index in kept]
    return replace(part, images=images, files=part.files[: len(kept)], annotations=part.annotations.take(kept))


def _refuse_cvat_xml(unlabelled: set[str], images: Sequence[str]) -> None:
    """CVAT's own format is one annotations.xml above the images. It is harmless once they have other labels."""
    if not unlabelled:
        return
    for folder in sorted(folders_above(unlabelled) - folders_above(i for i in images if i not in unlabelled)):
        if os.path.isfile(file := os.path.join(folder, "annotations.xml")):
            raise NoLabelsError(
                f"{file}: CVAT's own XML (CVAT for images or video) is not read. Export the task as COCO 1.0, "
                "YOLO 1.1 or PASCAL VOC 1.1 instead",
                images,
            )


def _annotations(key: str, files: list[str], read: Callable[[list[str]], Annotations], settings: object) -> Annotations:
    return Annotations(**cached(f"labels {key}", files, lambda: vars(read(files)), settings))
