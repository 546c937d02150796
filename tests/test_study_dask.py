import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import distributed
import orjson
import polars as pl
import pytest
from typer.testing import CliRunner

from flowweir.cli import app
from flowweir.errors import FlowweirError
from flowweir.training.studies import jobs
from flowweir.training.studies.cluster import dask_backend
from flowweir.training.studies.workspace import Workspace
from tests.labelled import synthetic_flows, write_unsw
from tests.program import eventually, flowweir

CONFIG = """
transfer = { seeds = [42], units = ["harmonised"], learners = ["logistic"] }
correlation.learners = ["random_forest", "xgboost"]
[stacking]
learners = ["xgboost", "random_forest", "mlp"]
tasks = ["multiclass"]
splits = ["random"]
ranking_trees = 3
folds = 2
[learners]
xgboost.settings.n_estimators = 8
random_forest.settings = { n_estimators = 8, min_samples_leaf = 7 }
mlp.settings = { hidden_layer_sizes = [6], max_iter = 5 }
"""


@contextmanager
def local_cluster(folder, threads):
    """A client and the scheduler's process. Each number in `threads` is a worker, which runs in `folder`."""
    environment = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with ExitStack() as stack:

        def start(role, *options):
            loopback = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
            command = [sys.executable, "-m", "dask", role, "--scheduler-file=address", *loopback, *options]
            process = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        for count in threads:
            start("worker", "--no-nanny", f"--nthreads={count}", "--local-directory=.")
        with distributed.Client(scheduler_file=folder / "address", set_as_default=False) as client:
            eventually(lambda: len(client.nthreads()) == len(threads))
            yield client, scheduler


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def job(title, work, *arguments):
    return jobs.Job(title, title, work, partial(tuple, arguments))


@pytest.fixture(scope="module")
def workers_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def client(workers_folder):
    with local_cluster(workers_folder, threads=(1, 2)) as (client, _):
        yield client


@pytest.mark.parametrize("study", ["transfer", "stacking", "correlation"])
def test_a_study_gives_the_same_numbers_on_a_cluster(study, client, workers_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    attacker = pl.when(label=1).then(pl.lit("203.0.113.9")).otherwise("src_ip")
    write_unsw("flows.csv", synthetic_flows(600, 1).with_columns(src_ip=attacker))
    (tmp_path / "config").write_text(CONFIG)
    arguments = ["study", study, "--dataset=a=flows.csv", "--config=config"]
    before = tasks_done(client)
    flowweir(*arguments, "--out=far", "--dask", client.scheduler.address)
    assert tasks_done(client) - before == len(list(tmp_path.glob("far/checkpoints/*"))) > 0
    assert not (workers_folder / "far").exists()

    assert CliRunner().invoke(app, [*arguments, "--out=near", "--jobs=1"]).exit_code == 0

    def outputs(name):
        folder = tmp_path / name
        files = [folder / "results.csv", *folder.glob("predictions/*"), *folder.glob("bundles/*")]
        manifest = orjson.loads((folder / "manifest.json").read_bytes()) | {"job_cpu_seconds": None}
        checkpoints = {path.name for path in folder.glob("checkpoints/*")}
        return {path.name: path.read_bytes() for path in files}, manifest, checkpoints

    assert outputs("far") == outputs("near")


def test_a_failed_job_is_named_and_the_next_run_resumes(client, tmp_path):
    good, bad = job("good", abs, -1), job("bad", int, "x")
    with dask_backend(client.scheduler.address) as backend:
        workspace = Workspace(tmp_path, backend=backend)
        workspace.run([good])
        with pytest.raises(FlowweirError, match="bad failed: ValueError"):
            workspace.run([bad])
        before = tasks_done(client)
        workspace.run([good, job("other", abs, -2)])
    assert workspace.result(good) == 1 and tasks_done(client) == before + 1


def test_a_worker_with_other_libraries_is_refused(client, tmp_path, monkeypatch):
    monkeypatch.setitem(jobs.versions(), "numpy", "0.1")
    with dask_backend(client.scheduler.address) as backend, pytest.raises(FlowweirError, match="has numpy"):
        Workspace(tmp_path, backend=backend).run([job("any", abs, -1)])


def test_a_lone_worker_does_the_work_and_its_death_ends_the_study(tmp_path):
    with (
        local_cluster(tmp_path, threads=[1]) as (client, _),
        dask_backend(client.scheduler.address) as backend,
    ):
        workspace = Workspace(tmp_path, backend=backend)
        workspace.run([where := job("where", os.getpid)])
        assert [workspace.result(where)] == list(client.run(os.getpid).values())
        with pytest.raises(FlowweirError, match="killed its workers"):
            workspace.run([job("fatal", os._exit, 1)])


def test_a_scheduler_that_is_lost_ends_the_study(tmp_path):
    write_unsw(tmp_path / "flows.csv", synthetic_flows(600, 1))
    with local_cluster(tmp_path, threads=[]) as (client, scheduler), ThreadPoolExecutor() as pool:
        address = client.scheduler.address
        arguments = "study", "transfer", "--dataset=a=flows.csv", "--out=out", "--dask", address
        study = pool.submit(flowweir, *arguments, succeeds=False, cwd=tmp_path)
        eventually(
            lambda: study.done() or client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
        scheduler.kill()
    assert "the scheduler is gone" in study.result().stderr


def test_a_scheduler_that_does_not_answer_gets_a_clear_error(tmp_path):
    impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        arguments = "study", "transfer", f"--dataset=a={__file__}", "--out=out", "--dask", address
        result = flowweir(*arguments, succeeds=False, cwd=tmp_path, env=impatient)
    assert f"no Dask scheduler answers at {address}" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize("address", ["", "tea://127.0.0.1:1", "tcp://127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_address_gets_a_clear_error(address):
    with pytest.raises(FlowweirError, match="scheduler"), dask_backend(address):
        pass


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "flowweir.training.studies.cluster")
    arguments = ["study", "transfer", f"--dataset=a={__file__}", f"--out={tmp_path}", "--dask=scheduler"]
    assert "'.[dask]'" in str(CliRunner().invoke(app, arguments).exception)
