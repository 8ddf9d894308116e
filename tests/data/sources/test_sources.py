import os
from pathlib import Path

import pytest
from PIL import Image

from yolov3 import InputError
from yolov3.data.files.http_client import public_address
from yolov3.data.sources.find import find_sources


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for (
        name
    ) in "in/f10.jpg in/f2.JPG in/clip.mp4 in/notes.txt in/._f2.jpg in/deep/x.png screen/a.jpg 0/[1].jpg".split():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


def found(*typed):
    return [(source.kind, Path(source.location).as_posix()) for source in find_sources(typed)]


def test_a_folder_gives_its_own_media_in_natural_order():
    assert found("in") == [("video", "in/clip.mp4"), ("image", "in/f2.JPG"), ("image", "in/f10.jpg")]


def test_a_heic_photo_is_kept_for_the_decoder_to_report():
    Path("screen/b.HEIC").touch()
    assert found("screen") == [("image", "screen/a.jpg"), ("image", "screen/b.HEIC")]


def test_globs_and_repeats():
    assert found("in/**/*.png", "./in/deep/x.png", "in/deep") == [("image", "in/deep/x.png")]


def test_an_existing_path_wins_over_other_meanings():
    assert found("screen", "0", "0/[1].jpg") == [("image", "screen/a.jpg"), ("image", "0/[1].jpg")]
    assert found("screen 1", "1", "/dev/video917") == [("screen", "screen 1"), ("camera", "1"), ("camera", "917")]


def test_only_a_gif_that_moves_is_a_video():
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    red.save("still.gif")
    red.save("moving.gif", save_all=True, append_images=[blue])
    assert found("*.gif") == [("video", "moving.gif"), ("image", "still.gif")]


def test_a_list_as_windows_writes_it():
    lines = ["\ufeff# mine", "", ' "deep\\x.png" ', "f1*.jpg", "screen/a.jpg", "absent.jpg", "12"]
    Path("in/list.txt").write_bytes("\r\n".join(lines).encode())
    assert found("in/list.txt")[:3] == [("image", "in/deep/x.png"), ("image", "in/f10.jpg"), ("image", "screen/a.jpg")]
    problems = [source.problem for source in find_sources(["in/list.txt"])[3:]]
    assert problems == [
        "in/list.txt:6: absent.jpg: no such file or folder",
        "in/list.txt:7: 12: no such file or folder",
    ]


def test_a_streams_file_names_cameras_and_urls():
    Path("all.streams").write_text("1\nRTSP://u:secret@127.0.0.1:8554/a\nrtsp://u:secret@127.0.0.1:8554/b")
    sources = find_sources(["all.streams"])
    assert [source.label for source in sources] == ["camera 1", "rtsp://127.0.0.1:8554", "rtsp://127.0.0.1:8554 (2)"]
    assert all(source.live for source in sources) and "secret" not in repr(sources)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_in_a_folder_is_reported_and_never_opened():
    os.mkfifo("screen/pipe.jpg")
    assert found("screen")[1] == ("broken", "screen/pipe.jpg")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("screenshots", "no such file or folder"),
        ("", "no such file"),
        (".", "For its subfolders"),
        ("in/*.bmp", "matches no image"),
        ("in/notes.txt", "lists no sources"),
        ("screen 1 2", "LEFT TOP WIDTH HEIGHT"),
        ("file://in/f10.jpg", "starts with one of"),
    ],
)
def test_mistakes(typed, message):
    with pytest.raises(InputError, match=message):
        find_sources([typed])


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:secret@cam:554/live", "rtsp://cam:554"),
        ("rtsp://admin:sec@ret@cam/live", "rtsp://cam"),
        ("rtsp://cam/user=admin&password=secret", "rtsp://cam"),
        ("rtmp://cam/app/secret", "rtmp://cam"),
        ("http://[::1]:80?password=secret", "http://[::1]:80"),
        ("http://admin:sec/ret@cam/a.jpg", "http://hidden"),
        ("http://admin:12#34@cam", "http://hidden"),
    ],
)
def test_what_is_shown_of_a_url(url, shown):
    assert public_address(url) == shown
