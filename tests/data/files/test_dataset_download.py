"""Downloads, against a server on the loopback interface only."""

import io
import json
import os
import re
import shutil
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from dataset_builders import OBJECTS, ROWS, YAML, coco_document, contents, labelled, picture, refusal, voc_xml, write

from yolov3 import InputError, read_dataset
from yolov3.data.files import download as downloading
from yolov3.data.files.archives import unpack
from yolov3.data.files.download import download
from yolov3.data.reading import fetching
from yolov3.data.reading import read as reading
from yolov3.data.reading.read import read_training_splits

PAYLOAD = bytes(range(256)) * 40


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files` by their last name, and hangs up after the next of `server.cuts` bytes."""

    def do_HEAD(self):
        server, name = self.server, self.path.rpartition("/")[2]
        if name not in server.files:
            return self.send_error(404)
        body = server.files[name]
        start = int(self.headers["Range"][6:-1]) if server.ranges and self.headers["Range"] else 0
        if start >= len(body):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body) - start)
        self.send_header("Content-Type", "text/html" if body.startswith(b"<html") else "application/octet-stream")
        self.send_header("ETag", f'"{hash(body)}"')
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        if self.command == "GET":
            server.requests.append((name, start))
            self.wfile.write(body[start:][: server.cuts.pop(0) if server.cuts else None])

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A local server, which the bundled datasets' addresses are rewritten to. The current folder is a new one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.cuts, server.requests, server.ranges = {"w.pt": PAYLOAD}, [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        for file in reading.BUNDLED_FOLDER.glob("*.yaml"):
            write(tmp_path / "bundled" / "data" / file.name, re.sub(r"https?://[^/]+", server.url, file.read_text()))
        monkeypatch.setattr(reading, "BUNDLED_FOLDER", tmp_path / "bundled" / "data")
        monkeypatch.setattr("yolov3.models.bundled.PACKAGE", tmp_path / "bundled")
        monkeypatch.setattr(downloading, "RETRY_SECONDS", (0, 0))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("YOLOV3_DATASETS", raising=False)
        (tmp_path / "checkout").mkdir()
        monkeypatch.chdir(tmp_path / "checkout")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def go_offline(server):
    """Refuse connections, while keeping the port so that nothing else can be listening on it."""
    server.verify_request = lambda *_: False


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content or b"")
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, "elsewhere"
            archive.addfile(member, io.BytesIO(content or b""))
    return buffer.getvalue()


@pytest.fixture
def jpeg(tmp_path):
    return picture(tmp_path / "sample.jpg").read_bytes()


def coco_json(file_name):
    document = coco_document(file_name)
    document["categories"] = [{"id": 1, "name": "person"}, {"id": 5, "name": "airplane"}]
    return json.dumps(document)


@pytest.fixture
def coco_server(server, jpeg):
    splits = ("train", "val")
    server.files |= {f"{split}2017.zip": zipped({f"{split}2017/{split}.jpg": jpeg}) for split in splits}
    documents = {f"annotations/instances_{split}2017.json": coco_json(f"{split}.jpg") for split in splits}
    server.files["annotations_trainval2017.zip"] = zipped(documents)
    return server


def test_a_dropped_connection_is_resumed(server, tmp_path):
    server.cuts = [1000, 2000, 0, 3000]
    assert download(f"{server.url}/w.pt", tmp_path / "new/w.pt").read_bytes() == PAYLOAD
    assert [start for _, start in server.requests] == [0, 1000, 3000, 3000, 6000]
    assert os.listdir(tmp_path / "new") == ["w.pt"]


@pytest.mark.parametrize("later", ["resumes", "no ranges", "changed", "shorter"])
def test_a_failed_download_leaves_no_file_and_a_later_one_is_whole(server, tmp_path, later):
    server.cuts = [1000, 0, 0]
    with pytest.raises(InputError, match="save it as"):
        download(f"{server.url}/w.pt", tmp_path / "w.pt")
    assert not (tmp_path / "w.pt").exists()
    server.ranges = later != "no ranges"
    server.files["w.pt"] = {"changed": PAYLOAD[::-1], "shorter": b"new"}.get(later, PAYLOAD)
    assert download(f"{server.url}/w.pt", tmp_path / "w.pt").read_bytes() == server.files["w.pt"]
    assert server.requests[-1][1] == (1000 if later == "resumes" else 0)


def test_callers_at_once_share_one_download(server, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: download(f"{server.url}/w.pt", tmp_path / "w.pt").read_bytes(), range(4))
    assert list(results) == [PAYLOAD] * 4
    assert len(server.requests) == 1


def test_error_pages_and_other_schemes_are_not_saved(server, tmp_path):
    server.files["page"] = b"<html>sign in</html>"
    local = write(tmp_path / "local", PAYLOAD).as_uri()
    for url, mention in {f"{server.url}/none": "404", f"{server.url}/page": "web page", local: "only http"}.items():
        with pytest.raises(InputError, match=mention):
            download(url, tmp_path / "w.pt")
    assert not (tmp_path / "w.pt").exists()


def test_coco_is_fetched_a_split_at_a_time(coco_server, tmp_path, capsys):
    val = read_dataset("coco.yaml", "val")
    assert [name for name, _ in coco_server.requests] == ["annotations_trainval2017.zip", "val2017.zip"]
    assert re.search(r"checkout/datasets/coco.*val2017.zip \([\d.]+kB\)", capsys.readouterr().out, re.DOTALL)
    assert (val[0].classes, val.image_ids.tolist(), val.category_ids[11]) == ([[0], [4]], [42], 13)
    for _ in range(2):
        train, _ = read_training_splits("coco.yaml")
        assert [name for name, _ in coco_server.requests[2:]] == ["train2017.zip"]
    assert train[0].path == tmp_path / "checkout/datasets/coco/train2017/train.jpg"
    assert not list(tmp_path.glob("checkout/**/*.zip"))


@pytest.mark.parametrize("place", ["datasets", "checkout/datasets", "chosen"])
def test_a_copy_in_the_peers_layout_is_used(server, tmp_path, monkeypatch, place):
    if place == "chosen":
        monkeypatch.setenv("YOLOV3_DATASETS", str(tmp_path / place))
    root = tmp_path / place / "coco"
    for split in ("train2017", "val2017"):
        labelled(root, "000000000009.jpg", split=split)
        write(root / f"{split}.txt", f"./images/{split}/000000000009.jpg\n")
    write(root / "annotations/instances_val2017.json", coco_json("000000000009.jpg"))
    train, val = read_training_splits("data/coco.yaml")
    assert (train[0].classes, val[0].classes) == ([[0], [1]], [[0], [4]])
    assert train.category_ids == val.category_ids and train.category_ids[-1] == 90
    assert not server.requests


def test_coco128(server, jpeg):
    files = {"coco128/images/train2017/a.jpg": jpeg, "coco128/labels/train2017/a.txt": ROWS, "coco128/LICENSE": ""}
    server.files["coco128.zip"] = zipped(files)
    assert contents("coco128.yaml") == contents("coco128.yaml", "val") == {"a.jpg": OBJECTS}


def test_voc_merges_three_archives(server, jpeg):
    archives = {"trainval_06-Nov-2007": "a", "test_06-Nov-2007": "b", "trainval_11-May-2012": "c"}
    for name, stem in archives.items():
        xml = voc_xml([("tvmonitor", (1, 1, 9, 9))])
        files = {f"JPEGImages/{stem}.jpg": jpeg, f"Annotations/{stem}.xml": xml}
        files[f"ImageSets/Main/{name.split('_')[0]}.txt"] = stem
        server.files[f"VOC{name}.zip"] = zipped({f"VOCdevkit/VOC{name[-4:]}/{k}": v for k, v in files.items()})
    train, val = read_training_splits("VOC.yaml")
    assert [record.path.name for record in [*train, *val]] == ["a.jpg", "c.jpg", "b.jpg"]
    assert val[0].classes == [[19]]


def test_voc_in_the_peers_layout(server, tmp_path):
    for folder in ("train2007", "val2007", "train2012", "val2012", "test2007"):
        labelled(tmp_path / "datasets/VOC", f"{folder}.jpg", split=folder)
    train, val = read_training_splits("VOC.yaml")
    assert (len(train), val[0].path.name, server.requests) == (4, "test2007.jpg", [])


def test_offline_advice_can_be_followed(coco_server, tmp_path):
    go_offline(coco_server)
    message, root = refusal("coco.yaml", "val"), tmp_path / "checkout/datasets/coco"
    assert str(root) in message
    names = re.findall(r"[^/]+\.zip", message)
    copies = [write(root / name, coco_server.files[name]) for name in names]
    assert len(read_dataset("coco.yaml", "val")) == 1
    assert len(copies) == 2 and all(copy.exists() for copy in copies)


def test_a_full_disk_is_noticed_before_downloading(coco_server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "1.00kB is free" in refusal("coco.yaml")
    assert not coco_server.requests


def test_a_damaged_archive_is_fetched_again(coco_server):
    whole = coco_server.files["val2017.zip"]
    coco_server.files["val2017.zip"] = whole[:500] + bytes(20) + whole[520:]
    assert "not a whole zip" in refusal("coco.yaml", "val")
    coco_server.files["val2017.zip"] = whole
    assert len(read_dataset("coco.yaml", "val")) == 1


@pytest.mark.parametrize("wrapper", ["", "export-1/"])
def test_own_archives_interrupted_between_two_do_not_pass_for_whole(server, tmp_path, jpeg, monkeypatch, wrapper):
    first = {"images/train/a.jpg": jpeg, "images/train/b.jpg": jpeg, "labels/train/a.txt": ROWS, "data.yaml": "theirs"}
    server.files["1.zip"] = zipped({wrapper + name: content for name, content in first.items()})
    server.files["2.tgz"] = tarred({f"./{wrapper}labels/train/b.txt": ROWS.encode()}, "w:gz")
    data = write(tmp_path / "bugs/data.yaml", f"{YAML}download: [{server.url}/1.zip, {server.url}/2.tgz]")

    def interrupted(archive, folder):
        if archive.name == "2.tgz":
            raise KeyboardInterrupt
        unpack(archive, folder)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fetching, "unpack", interrupted)
        read_dataset(data)
    assert contents(data) == {"a.jpg": OBJECTS, "b.jpg": OBJECTS}
    assert len(server.requests) == 2 and data.read_text().startswith(YAML)


@pytest.mark.parametrize(
    ("archive", "mention"),
    [
        (zipped({"../out.txt": "x"}), "outside"),
        (zipped({"a\\..\\..\\out.txt": "x"}), "outside"),
        (tarred({"a/../../out.txt": b"x"}), "outside"),
        (tarred({"link": None}), "not a plain file"),
        (tarred({"a": b"x", "b": b"y"})[:1024], "ends early"),
        (tarred({"a": PAYLOAD}, "w:gz")[:-150], "not a whole"),
        (b"not an archive", "not a whole"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_archives_are_refused(tmp_path, archive, mention):
    with pytest.raises(InputError, match=mention):
        unpack(write(tmp_path / "archive", archive), tmp_path / "into")
    assert not (tmp_path / "out.txt").exists()


def test_an_archive_that_swells_is_refused_before_writing(tmp_path, monkeypatch):
    monkeypatch.setattr("yolov3.data.files.archives.UNPACKED_BYTES_ALWAYS_ALLOWED", 1000)
    with pytest.raises(InputError, match="more than its limit"):
        unpack(write(tmp_path / "a.zip", zipped({"small": "x", "zeros": bytes(10**6)})), tmp_path / "into")
    assert not (tmp_path / "into").exists()
