"""What people call their folders of images and of labels."""

import os

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
LABEL_FOLDERS = ("labels", "annotations", "label", "annotation", "annots", "xmls", "xml", "jsons", "json", "labelme")


def is_image_folder(folder: str) -> bool:
    return os.path.basename(folder).lower() in IMAGE_FOLDERS


def is_label_folder(folder: str) -> bool:
    return os.path.basename(folder).lower() in LABEL_FOLDERS
