"""Find the COCO JSON that goes with some images, and the images that go with a COCO JSON."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ...utils.errors import InputError
from ..files.finder import Finder
from ..files.paths import decoded_url, folded, folders_of, split_named, stem, suffix, tidy
from ..files.scan_cache import names_where
from ..formats.annotations import Column
from ..formats.base import ReadSettings
from ..formats.coco import COCO, starts_like_coco
from ..formats.labelme import starts_like_labelme
from ..formats.registry import is_empty
from ..formats.values import shown
from .folder_names import IMAGE_FOLDERS, LABEL_FOLDERS, is_image_folder, is_label_folder
from .parts import Part, read_annotations

_OTHER_TASKS = ("captions", "image_info", "stuff", "panoptic")
_KEYPOINTS = "person_keypoints"
_LIKELY_WORDS = ("instances", "coco", "annotation")


def coco_candidates(folder: str, finder: Finder) -> list[str]:
    """Return the JSON files in a folder and its annotations folder that could hold the boxes of many images."""
    image_stems = set(map(stem, finder.listing(folder).images))
    names_by_place = defaultdict(list)
    for place in (folder, *finder.subfolders(folder, LABEL_FOLDERS)):
        for name in finder.listing(place).files:
            if suffix(name) == COCO.suffix and stem(name) not in image_stems and not name.startswith(_OTHER_TASKS):
                names_by_place[place].append(name)

    def files_where(name_fits: Callable[[str], bool], contents_fit: Callable[[str], bool]) -> list[str]:
        files = []
        for place, names in names_by_place.items():
            found = names_where(contents_fit, place, list(filter(name_fits, names)))
            files += [os.path.join(place, name) for name in found]
        return files

    # A keypoints file has boxes too, but only for one class. It serves where there is no other.
    return (
        files_where(_has_likely_name, _is_not_labelme)
        or files_where(lambda name: not name.startswith(_KEYPOINTS), starts_like_coco)
        or files_where(lambda name: name.startswith(_KEYPOINTS), starts_like_coco)
    )


def _has_likely_name(name: str) -> bool:
    return not name.startswith(_KEYPOINTS) and any(word in name.lower() for word in _LIKELY_WORDS)


def _is_not_labelme(file: str) -> bool:
    return starts_like_coco(file) or not starts_like_labelme(file)


class CocoFiles:
    """Reads the COCO JSON files of one split."""

    def __init__(self, root: str, split: str, finder: Finder) -> None:
        self.root = root
        self.split = split
        self.finder = finder
        self._candidates: dict[str, list[str]] = {}

    def read(self, file: str, image_folder: str | None = None) -> Part:
        """Read a JSON and find its images, in `image_folder` first."""
        key = f"{COCO.name} {file}"
        annotations = read_annotations(key, COCO, [file], ReadSettings())
        typed = annotations.file_names
        bases = self._image_folders_for(Path(file))
        if image_folder:
            bases.insert(0, image_folder)
        images = self.finder.locate_images(typed, list(dict.fromkeys(bases)))
        same_name: list[list[str]] = [[]] * len(images)
        if not any(images):
            same_name = self._images_named(typed, image_folder or os.path.dirname(file))
            images = [paths[0] if len(paths) == 1 else "" for paths in same_name]

        uses = Counter(images)
        for index, image in enumerate(images):
            if image and uses[image] == 1:
                continue
            if image:
                fault = f"is listed under {uses[image]} ids"
            elif same_name[index]:
                first, second, *_ = same_name[index]
                fault = f"could be {first} or {second}"
            else:
                fault = "is not found"
            annotations.problems.append((index, f"{file}: the image {shown(typed[index])} {fault}"))
        return Part(key, COCO, images, [file] * len(images), annotations)

    def read_near(self, entry: str, images: Sequence[str], label_files: Sequence[str]) -> list[Part]:
        """Read the JSONs around a folder's or a list's images, for those that have no labels in `label_files`."""
        is_folder = os.path.isdir(entry)
        has_only_json = is_folder and not any(label_files)
        image_folders = self._jsons_near(entry, images, has_only_json)
        if not image_folders:
            return []
        wanted = {image for image, file in zip(images, label_files, strict=True) if not file or is_empty(file)}
        if not wanted and not has_only_json:
            return []

        parts = []
        read_from: dict[str, str] = {}
        for file, folder in image_folders.items():
            part = self.read(file, folder)
            if not has_only_json:
                # Where label files were made from it, or a list chooses among its images, it need not have them all.
                is_alone = is_folder and wanted.issuperset(filter(None, part.images))
                part = _labelled_among(part, wanted, keep_missing=is_alone)
            for image in filter(None, part.images):
                other = read_from.setdefault(image, file)
                if other != file:
                    raise InputError(f"{image}: its labels could be in {other} or {file}; name one COCO JSON in a YAML")
            if part.images:
                parts.append(part)
        return parts

    def _jsons_near(self, entry: str, images: Sequence[str], has_only_json: bool) -> dict[str, str]:
        """Map each JSON around these images to the first folder of images that it may serve."""
        folders = self.finder.walk(entry) if os.path.isdir(entry) else folders_of(images)
        image_folders: dict[str, str] = {}
        for folder in folders:
            files = self._jsons_for(folder)
            if not has_only_json or folder != entry:  # otherwise a damaged JSON is worth its reader's message
                files = list(filter(starts_like_coco, files))
            if has_only_json and len(files) > 1:
                raise InputError(
                    f"{folder}: its labels could be in {files[0]} or {files[1]}; name one COCO JSON in a YAML"
                )
            for file in files:
                image_folders.setdefault(file, folder)
        return image_folders

    def _jsons_for(self, folder: str) -> list[str]:
        """Return the COCO JSONs in an image folder, or those near it that carry its name."""
        if files := self._jsons_in(folder):
            return files
        parent = os.path.dirname(folder)
        if is_image_folder(folder):
            return self._jsons_in(parent)
        split = split_named(os.path.basename(folder))
        if not split:
            return []
        for above in (parent, os.path.dirname(parent)):
            if files := [file for file in self._jsons_in(above) if split_named(os.path.basename(file)) == split]:
                return files
        return []

    def _jsons_in(self, folder: str) -> list[str]:
        if folder not in self._candidates:
            self._candidates[folder] = coco_candidates(folder, self.finder)
        return self._candidates[folder]

    def _images_named(self, typed: Sequence[str], top: str) -> list[list[str]]:
        """Return the images of each name anywhere under a folder, but not another split's. makesense gives no paths."""
        by_name = defaultdict(list)
        for folder in self.finder.walk(top, readable_only=True):
            if split_named(folder.removeprefix(top)) in (None, self.split):
                for name in self.finder.listing(folder).images:
                    by_name[folded(name)].append(os.path.join(folder, name))
        found = []
        for path in map(tidy, typed):
            name = path.rpartition("/")[2]
            decoded_name = decoded_url(path).rpartition("/")[2]
            found.append(by_name[folded(name)] or by_name[folded(decoded_name)])
        return found

    def _image_folders_for(self, file: Path) -> list[str]:
        """Return where a JSON's images may be: first the folders that carry its name or its split's, then any near."""
        folder = file.parent
        roots = [str(folder), self.root]
        if is_label_folder(str(folder)):
            roots.insert(1, str(folder.parent))
        nearby = self._with_subfolders(roots, (*IMAGE_FOLDERS, "data"))
        children = [Path(child) for base in nearby for child in self.finder.children(base)]
        split = split_named(file.name) or split_named(folder.name) or self.split
        named = [str(child) for child in children if f"_{file.stem}".endswith(f"_{child.name}")]
        named += [str(child) for child in children if split_named(child.name) == split]
        bases = self._with_subfolders(named, IMAGE_FOLDERS) + nearby
        if split_named(folder.name):
            bases.insert(0, str(folder))
        return bases

    def _with_subfolders(self, folders: Sequence[str], names: Sequence[str]) -> list[str]:
        return [path for folder in folders for path in (folder, *self.finder.subfolders(folder, names))]


def _labelled_among(part: Part, wanted: set[str], keep_missing: bool) -> Part:
    """Return a JSON's part for the wanted images that it has labels for, sound or not."""
    labelled = set(part.annotations.table[:, Column.IMAGE].tolist())
    labelled.update(index for index, _ in part.annotations.problems)
    kept = []
    for index, image in enumerate(part.images):
        if index in labelled and (image in wanted or (keep_missing and not image)):
            kept.append(index)
    return replace(
        part,
        images=[part.images[index] for index in kept],
        files=part.files[: len(kept)],
        annotations=part.annotations.take(kept),
    )
