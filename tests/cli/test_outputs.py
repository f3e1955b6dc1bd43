"""Output files and streams: permissions, links, pipes, write failures and formats."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from stat import S_IMODE

import pandas as pd
import pytest

import costkit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="file modes, pipes and signals")

COSTKIT = f"{sys.executable} -m costkit"


def run_in_shell(command, **environment):
    return subprocess.run(command, shell=True, capture_output=True, env=os.environ | environment)


def test_replaced_files_keep_their_permissions(cli):
    decisions_path = Path("d.csv")
    decisions_path.touch(0o600)
    policy_path = Path("out/policy.json")
    policy_path.chmod(0o640)

    cli("predict out payments.csv --out d.csv")
    costkit.Result.load("out").write("out")

    assert S_IMODE(decisions_path.stat().st_mode) == 0o600
    assert S_IMODE(policy_path.stat().st_mode) == 0o640
    assert len(pd.read_csv(decisions_path)) == 2000


def test_output_to_symlink_writes_its_target(cli):
    Path("link.parquet").symlink_to("out/target")

    # The first run creates the target, and the second replaces it.
    for _ in range(2):
        cli("predict out payments.csv --out link.parquet")

    assert Path("link.parquet").is_symlink()
    assert len(pd.read_parquet("out/target")) == 2000


@pytest.mark.parametrize("name", ["pipe", "pipe.parquet", "pipe.csv.gz"])
def test_output_to_named_pipe_reaches_its_reader(cli, name):
    os.mkfifo(name)
    with ThreadPoolExecutor() as executor:
        pipe_content = executor.submit(Path(name).read_bytes)
        cli(f"predict out payments.csv --out {name}")
    Path("copy").write_bytes(pipe_content.result())

    assert Path(name).is_fifo()
    assert len(costkit.read_table("copy")) == 2000


def test_standard_input_is_fully_read_before_its_file_is_replaced(cli):
    run_in_shell(
        f"{COSTKIT} resample - --target label --sampler smote --out payments.csv < payments.csv"
    )
    assert pd.read_csv("payments.csv")["label"].value_counts().tolist() == [1826, 1826]


@pytest.mark.parametrize(
    ("command", "unbuffered"),
    [
        (f"{COSTKIT} predict out payments.csv > /dev/full", ""),
        (f"{COSTKIT} --version > /dev/full", "1"),
        (f"ulimit -f 2; {COSTKIT} checklist > part.md", "1"),
    ],
    ids=["table", "text", "partial write"],
)
def test_full_disk_under_standard_output_exits_2_with_one_message(cli, command, unbuffered):
    process = run_in_shell(command, PYTHONUNBUFFERED=unbuffered)

    (message,) = process.stderr.decode().splitlines()
    assert message.startswith("Error: Cannot write the output")
    assert process.returncode == 2


def test_sigterm_while_writing_leaves_only_the_old_output(tmp_path):
    program = """
import os, pathlib, signal, pyarrow
from costkit.io.writing import TableWriter

def generate_batches():
    yield pyarrow.table({"a": [1]})
    os.kill(os.getpid(), signal.SIGTERM)

TableWriter(pathlib.Path("d.csv")).write(generate_batches())
"""
    (tmp_path / "d.csv").write_text("old")

    assert subprocess.call([sys.executable, "-c", program], cwd=tmp_path) == -signal.SIGTERM
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_redirected_text_is_utf8_in_any_locale(cli):
    process = run_in_shell(f"{COSTKIT} checklist out", PYTHONIOENCODING="cp1252")
    assert process.stdout == Path("out/skill-imbalanced-data.md").read_bytes()


@pytest.mark.parametrize(
    "name", ["d.tsv.xz", "d.jsonl", "d.jsonl.gz", "d.feather", "d.pq", "d.txt"]
)
def test_each_output_format_round_trips(cli, name):
    cli(f"predict out payments.csv --out {name}")
    Path("expected").write_text(cli("predict out payments.csv --out -").stdout)

    pd.testing.assert_frame_equal(costkit.read_table(name), costkit.read_table("expected"))


def test_json_output_is_valid_for_infinity_and_durations(cli):
    frame = pd.read_csv("payments.csv", nrows=1)
    frame.assign(amount=float("inf"), wait=pd.Timedelta("1h")).to_parquet("in")

    (record,) = json.loads(cli("predict out in --json").stdout, parse_constant=pytest.fail)

    assert record["wait"].endswith("1:00:00")


def test_json_output_keeps_columns_with_duplicate_names(cli):
    csv_text = "a,b,channel,amount,x,x\n1,2,web,3,p,q\n"

    (record,) = json.loads(cli("predict out - --json", stdin=csv_text).stdout)

    assert record["x"] == "p"
    assert record["x_2"] == "q"
