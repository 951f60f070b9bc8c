"""Files that are not whole models of this format are refused in plain words."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from reference.saved_models import FIXTURES, fitted

import trialfuse as tf
from trialfuse.saving import archive
from trialfuse.saving.schema import FORMAT

WHOLE = FIXTURES / "format-1" / "table.tfz"


def changed(folder, name, change):
    path = folder / "changed.tfz"
    with zipfile.ZipFile(WHOLE) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            data = change(old.read(member)) if member == name else old.read(member)
            if data is not None:
                new.writestr(member, data)
    return path


def npy(array):
    np.save(packed := io.BytesIO(), array)
    return packed.getvalue()


@pytest.mark.parametrize("kept", [2, 30, 5000, -30, -1])
def test_a_truncated_file(tmp_path, kept):
    (path := tmp_path / "m.tfz").write_bytes(WHOLE.read_bytes()[:kept])
    with pytest.raises(tf.InputError, match="cut short"):
        tf.load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    whole, path, rng = WHOLE.read_bytes(), tmp_path / "m.tfz", np.random.default_rng(0)
    archive.write_model(*archive.read_model(WHOLE), path)
    refused, intact = 0, path.read_bytes()
    for place in rng.integers(len(whole), size=120):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            found = archive.read_model(path)
        except tf.InputError:
            refused += 1
        else:
            archive.write_model(*found, path)
            assert path.read_bytes() == intact
    assert refused > 60


def test_foreign_and_absent_files(tmp_path):
    frame = pd.DataFrame({"a": [1]})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_pickle(tmp_path / "a.pkl")
    frame.to_excel(tmp_path / "a.xlsx")
    (tmp_path / "empty.tfz").touch()
    said = dict.fromkeys(["a.csv", "a.pkl", "a.xlsx"], "is not a trialfuse model. Name")
    said |= {"empty.tfz": "is empty", "absent.tfz": "Cannot read", ".": "Cannot read"}
    for name, words in said.items():
        with pytest.raises(tf.InputError, match=words):
            tf.load(tmp_path / name)
    with pytest.raises(tf.InputError, match="Give the path"):
        tf.load(frame)


def test_a_newer_format(tmp_path):
    header = json.dumps({"format": FORMAT + 1, "written_by": "9.0"})
    with pytest.raises(tf.InputError, match=r"trialfuse '9\.0'.*Upgrade"):
        tf.load(changed(tmp_path, "trialfuse.json", lambda _: header))


def test_a_field_that_a_later_release_added(tmp_path, monkeypatch):
    path = changed(tmp_path, "model.json", lambda text: text.replace(b'"margin"', b'"brim"'))
    monkeypatch.setattr(archive, "__version__", "0.0.1")
    with pytest.raises(tf.InputError, match=r"holds brim.*Upgrade"):
        tf.load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("trialfuse.json", lambda _: b'{"format": "one"}'),
        ("trialfuse.json", lambda _: b'{"format": 0}'),
        ("model.json", lambda _: b"[" * 100_000),
        ("model.json", lambda _: b'{"record": 1, "summaries": 2}'),
        ("model.json", lambda text: text.replace(b'["verdict"', b'["pathlib.Path"')),
        ("model.json", lambda text: text.replace(b'"borrowed"', b'"lent"')),
        ("model.json", lambda text: text.replace(b'"outputs":2', b'"fused":2')),
        ("model.json", lambda text: text.replace(b'["benefits"', b'["gains"')),
        ("0.npy", lambda _: None),
        ("0.npy", lambda data: data[:-1]),
        ("0.npy", lambda _: npy(np.array([{}, {}]))),
        ("0.npy", lambda _: npy(np.array(["a", "b"]))),
    ],
)
def test_contents_that_no_release_wrote(tmp_path, monkeypatch, name, change):
    monkeypatch.setattr(archive, "__version__", "0.1.0")  # which wrote the file
    with pytest.raises(tf.InputError, match="damaged"):
        tf.load(changed(tmp_path, name, change))


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_JSON_BYTES"])
def test_the_limits_on_size_hold_both_ways(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 1000)
    with pytest.raises(tf.InputError, match="would unpack to more than"):
        tf.load(WHOLE)
    with pytest.raises(tf.InputError, match="larger than the limit"):
        fitted("binary").save(tmp_path / "m.tfz")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.tfz").write_bytes(b"old")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    with pytest.raises(tf.InputError, match="No space"):
        fitted("binary").save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_table_named_by_mistake_is_not_written_over(tmp_path):
    (path := tmp_path / "registry.csv").write_text("a,b")
    with pytest.raises(tf.InputError, match="Will not write"):
        fitted("binary").save(path)
    assert path.read_text() == "a,b"
