"""Reading a directory of parts as one table, and writing decisions for each part."""

import bz2
import shutil
from pathlib import Path

import pandas as pd
import pytest

import costkit
from costkit.errors import InputError
from costkit.io.loading import load_table, read_table

from samples import make_payments

FRAME = make_payments(80, seed=3)[0]


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    """Four parts in different formats that hold `FRAME` in path order, and files to ignore."""
    monkeypatch.chdir(tmp_path)
    Path("parts/more/_temporary").mkdir(parents=True)

    FRAME[:20].to_parquet("parts/000000_0", index=False)
    FRAME[20:40].to_csv("parts/a.csv", index=False)
    compressed_csv = bz2.compress(FRAME[40:60].to_csv(index=False).encode())
    Path("parts/b.csv.bz2").write_bytes(compressed_csv)
    reversed_columns = FRAME.iloc[60:, ::-1].rename(columns=str.upper)
    reversed_columns.to_csv("parts/more/c.csv", index=False)

    for ignored_name in ("_SUCCESS", ".a.csv.crc", "more/_temporary/d.csv"):
        Path("parts", ignored_name).write_text("x")
    Path("parts/000001_0").touch()
    return Path("parts")


@pytest.fixture
def policy(evaluated_directory):
    return costkit.Policy.load(evaluated_directory / "out")


def list_files(directory):
    """Return the sorted relative paths of the non-hidden files under `directory`."""
    paths = (path for path in Path(directory).rglob("[!.]*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def test_load_table_concatenates_parts_of_any_format(input_directory):
    table = load_table(input_directory, target="label")

    pd.testing.assert_frame_equal(table.frame, read_table(FRAME, "label"))
    assert table.name == "parts"
    assert table.notes[0] == "Read 4 parts as one table."


def test_digest_changes_when_a_part_changes(input_directory):
    original_digest = load_table(input_directory, target="label").digest
    FRAME[21:41].to_csv("parts/a.csv", index=False)
    assert load_table(input_directory, target="label").digest != original_digest


@pytest.mark.parametrize("partition_keys", [["channel"], ["label", "channel"]])
def test_read_table_adds_partition_keys_as_columns(tmp_path, partition_keys):
    frame = FRAME.assign(channel=FRAME["channel"].replace({"web": "web/app 1", "shop": None}))
    frame.to_parquet(tmp_path / "t", partition_cols=partition_keys, index=False)

    actual = read_table(tmp_path / "t", "label").sort_values("a", ignore_index=True)

    expected = read_table(frame.sort_values("a"), "label")
    pd.testing.assert_frame_equal(actual, expected, check_like=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Read me first.\n", r"part 'more/z': Its columns differ from those of '000000_0'"),
        ("a,b,channel,amount,label\n1,2\n1,2,web,3,ok\n1,2,web,3,ok", "'more/z': Line 2 has 2"),
        ("a,b,channel,amount,label\n1,lots,web,3,ok\n", "2 of 'more/z' has 'lots'"),
        ("%PDF-1.4", "'more/z': The file is a PDF"),
    ],
)
def test_read_table_error_names_the_invalid_part(input_directory, content, message):
    (input_directory / "more/z").write_text(content)
    with pytest.raises(InputError, match=message):
        read_table(input_directory, "label")


def test_read_table_rejects_csv_with_leading_underscore(input_directory):
    (input_directory / "_z.csv").touch()
    with pytest.raises(InputError, match="looks like a part"):
        read_table(input_directory)


def test_read_table_rejects_broken_link_and_delta_lake_log(input_directory):
    (input_directory / "z.csv").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"Cannot read .*z\.csv"):
        read_table(input_directory)

    (input_directory / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        read_table(input_directory)


@pytest.mark.parametrize(
    ("write_frame", "message"),
    [
        (pd.DataFrame.to_parquet, "Use one format in the column"),
        (pd.DataFrame.to_csv, "Save all parts in the same format"),
    ],
)
def test_read_table_rejects_parts_with_different_decimal_marks(tmp_path, write_frame, message):
    write_frame(pd.DataFrame({"w": [1.125, 2.375], "n": 1}), tmp_path / "a", index=False)
    (tmp_path / "b").write_text("w;n\n1,25;1\n2,5;1\n")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


def test_read_table_accepts_option_only_if_it_applies_to_some_part(input_directory):
    assert len(read_table(input_directory, "label", encoding="utf-8")) == 80
    with pytest.raises(InputError, match="`sheet` is for a workbook"):
        read_table(input_directory, "label", sheet=1)


@pytest.mark.parametrize("capacity", [None, 5])
def test_predict_writes_same_decisions_to_directory_and_file(input_directory, policy, capacity):
    FRAME[:0].to_excel(input_directory / "z.xlsx", index=False)
    expected = policy.predict(FRAME, capacity=capacity)["decision"].tolist()

    for output_path in ("decided", "decided.csv"):
        costkit.predict(policy, input_directory, output_path, capacity=capacity)
        assert read_table(output_path)["decision"].tolist() == expected

    assert list_files("decided") == ["000000_0", "a.csv", "b.csv.bz2", "more/c.csv", "z.xlsx.csv"]
    assert len(pd.read_csv("decided/b.csv.bz2")) == 20
    assert len(pd.read_parquet("decided/000000_0")) == 20


def test_predict_preserves_hive_partitions(tmp_path, policy):
    FRAME.to_parquet(tmp_path / "t", partition_cols=["channel"], index=False)

    costkit.predict(policy, tmp_path / "t", tmp_path / "decided")

    output = pd.read_parquet(tmp_path / "decided")
    assert sorted(output["a"]) == sorted(FRAME["a"])
    assert output["decision"].tolist() == policy.predict(output)["decision"].tolist()


def test_predict_deletes_stale_parts_but_not_user_files(input_directory, policy):
    costkit.predict(policy, input_directory, "decided")
    shutil.copy("decided/a.csv", "decided/copy.csv")
    Path("decided/000000_0").write_text("Replaced with the user's notes.")
    for part_name in ("more/c.csv", "000000_0"):
        (input_directory / part_name).unlink()

    costkit.predict(policy, input_directory, "decided")

    assert list_files("decided") == ["000000_0", "a.csv", "b.csv.bz2", "copy.csv"]
    assert not Path("decided/more").exists()


@pytest.mark.parametrize(
    ("output_path", "message"),
    [
        ("user", "not written by costkit"),
        ("parts", "input directory"),
        ("parts/out", "input directory"),
    ],
)
def test_predict_never_replaces_user_files(input_directory, policy, output_path, message):
    user_file = Path("user/a.csv")
    user_file.parent.mkdir()
    user_file.write_text("a,b\n1,2\n")
    original_files = list_files(".")

    with pytest.raises(InputError, match=message):
        costkit.predict(policy, input_directory, output_path)

    assert list_files(".") == original_files
    assert user_file.read_text() == "a,b\n1,2\n"


def test_predict_creates_no_directory_if_a_part_is_invalid(input_directory, policy):
    (input_directory / "z.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"'z\.csv': The table lacks"):
        costkit.predict(policy, input_directory, "new/decided")
    assert not Path("new").exists()
