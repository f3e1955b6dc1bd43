"""Tests against a real Dask scheduler with two worker processes, on loopback."""

import socket
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import costkit

from samples import evaluate_table, make_mixed_type_table, make_payments

USER_ESTIMATOR = make_pipeline(
    make_column_transformer(("passthrough", ["b"])), LogisticRegression()
)


@pytest.fixture(scope="module")
def scheduler_address():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as local_cluster:
        yield local_cluster.scheduler_address


class WorkerRestarter(costkit.Progress):
    """Restarts one worker after the third fit."""

    def __init__(self, client):
        self.client = client
        self.restarted_worker = None

    def step(self, stage, done, total=None):
        if stage == "Fitting" and done == 3:
            self.restarted_worker = min(self.client.scheduler_info()["workers"])
            self.client.restart_workers([self.restarted_worker])


def test_evaluate_equals_local_run_when_a_worker_is_lost(
    scheduler_address, evaluated_directory, tmp_path
):
    with Client(scheduler_address, set_as_default=False) as client:
        restarter = WorkerRestarter(client)
        result = costkit.evaluate(
            evaluated_directory / "payments.csv",
            "label",
            scheduler=scheduler_address,
            progress=restarter,
        )
        assert restarter.restarted_worker is not None
        assert restarter.restarted_worker not in client.scheduler_info()["workers"]

    result.write(tmp_path)
    for name in ("results.json", "policy.json"):
        assert (tmp_path / name).read_bytes() == (evaluated_directory / "out" / name).read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"models": "blend", "monotone": "b:down", "time": "day", "capacity": "1/day"},
        {"models": ["points", {"mine": USER_ESTIMATOR}], "segment": "channel", "group": "branch"},
    ],
    ids=["codes, text and dates", "scorecard and user estimator"],
)
def test_evaluate_equals_local_run_for_all_column_and_model_types(scheduler_address, options):
    frame = make_mixed_type_table(600).drop(columns=["risk", "points"])

    local_result = evaluate_table(frame, **options)
    cluster_result = evaluate_table(frame, scheduler=scheduler_address, **options)

    assert cluster_result.to_dict() == local_result.to_dict()
    assert cluster_result.policy.predict(frame).equals(local_result.policy.predict(frame))


def test_predict_on_partitioned_input_equals_local_run(scheduler_address, cli):
    Path("parts").mkdir()
    make_payments(500, seed=1)[0].to_csv("parts/a.csv", index=False)
    make_payments(500, seed=2)[0].to_parquet("parts/b.parquet")

    cli("predict out parts --out local")
    cli(f"predict out parts --out cluster --scheduler {scheduler_address}")

    for name in ("a.csv", "b.parquet"):
        assert Path("cluster", name).read_bytes() == Path("local", name).read_bytes()


def test_unreachable_scheduler_is_reported_with_its_address(cli):
    # A port that is bound but not listening refuses connections.
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        result = cli(f"evaluate payments.csv --target label --scheduler {address}", exit_code=2)

    assert f"Cannot reach a Dask scheduler at {address}" in result.stderr
