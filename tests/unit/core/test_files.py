import ast
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

import wardcast
from wardcast.core import files


@contextmanager
def hold_open(*paths):
    """Hold `paths` as Excel does on Windows. Elsewhere, simulate the error that this causes."""
    replace = Path.replace

    def replace_unless_open(source, target):
        if target in paths and sys.platform != "win32":
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    handles = [path.open("rb") for path in paths]
    with patch.object(Path, "replace", replace_unless_open):
        yield
    for handle in handles:
        handle.close()


def publish_text(path, text):
    with files.publish_output(path) as temporary_path:
        temporary_path.write_text(text)


def test_publish_output_writes_pending_version_while_file_is_open(tmp_path):
    path = tmp_path / "plan [a].xlsx"
    publish_text(path, "first")
    with hold_open(path):
        publish_text(path, "second")
        assert path.read_text() == "first"
        assert files.find_latest_version(path) == tmp_path / "plan [a].new-1.xlsx"
        assert files.find_latest_version(path).read_text() == "second"
    publish_text(path, "third")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "third"


def test_publish_output_keeps_old_content_if_writing_fails(tmp_path):
    publish_text(path := tmp_path / "plan.csv", "first")
    with pytest.raises(ZeroDivisionError), files.publish_output(path) as temporary_path:
        temporary_path.write_text("partial")
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "first"


def test_source_never_uses_locale_encoding():
    """On Windows, Python 3.14's default text encoding is a legacy code page."""
    argument_counts = {"read_text": 1, "write_text": 2}
    calls = [
        f"{path.name}:{node.lineno}"
        for path in Path(wardcast.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call)
        and len(node.args) + len(node.keywords)
        < argument_counts.get(getattr(node.func, "attr", None), 0)
    ]
    assert calls == []
