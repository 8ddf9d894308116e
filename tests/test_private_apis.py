"""Private torch APIs stay in the two files whose tests watch them."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
ALLOWED = {"utils/torch_private.py", "models/cpu/kernels.py"}
PRIVATE = re.compile(
    r"\btorch(\.\w+)*\._(?!_)"  # any name of torch's with an underscore in front
    r"|\btorch\.(ops|native_\w+|batch_norm_\w+)\b"
    r"|\.(found_inf|_shutdown_workers)\b"
)


def private_names(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            names.append(ast.unparse(node))
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [name for name in names if PRIVATE.search(name)]


def test_no_other_file_uses_a_private_torch_api():
    files = list(ROOT.glob("*.py"))
    for folder in ("data", "engine", "models", "utils"):
        files += (ROOT / folder).rglob("*.py")
    users = {file.relative_to(ROOT).as_posix() for file in files if private_names(file.read_text(encoding="utf-8"))}
    assert users == ALLOWED
