"""Stores behind a network connection: PostgreSQL, and servers that misbehave."""

import contextlib
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mlflow import MlflowClient
from sqlalchemy import NullPool, create_engine

from demur import InputError
from demur.pipeline.stage import RESULTS, tracking_config
from demur.secrets import escaped
from demur.steps.config import TrackingConfig
from demur.tracking import connection
from demur.tracking.runs import log_result
from demur.tracking.store import open_store
from tests.workflow.projects import Project, free_port

pytestmark = pytest.mark.workflow
PASSWORD = "tiger/lily@7"


@pytest.fixture
def postgres():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o777)
        Path(home, "password").write_text(PASSWORD)

        def run(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=home, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "team", "--pwfile=password", "--auth=scram-sha-256", "-N", "-E", "UTF8")
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {home}")
        try:
            yield f"postgresql://team:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def assert_no_secret(project, *said):
    for path in project.root.rglob("*"):
        if path.is_file() and path != project.root / "params.yaml" and ".git" not in path.parts:
            assert b"lily" not in path.read_bytes(), path
    assert not [text for text in said if "lily" in text or "tiger" in text]


def test_postgresql_keeps_an_experiments_artifacts_and_no_secret(project, postgres):
    project.edit("params.yaml", "uri: null", "uri: ${oc.env:OUR_STORE}")
    said = project.sh("dvc exp run --temp -S policy.reviews_per_100=12", OUR_STORE=postgres)
    assert "Warning: params.yaml gives the tracking URI a password" in said
    (run,) = project.runs(escaped(postgres))
    assert run.info.artifact_uri.startswith((project.root / "mlartifacts").as_uri())
    assert "report.html" in [
        each.path for each in MlflowClient(escaped(postgres)).list_artifacts(run.info.run_id)
    ]
    in_query = postgres.replace(f":{PASSWORD}", "") + "?password=tiger-lily"
    project.edit("params.yaml", "${oc.env:OUR_STORE}", in_query)
    refused = project.sh("dvc repro", status=255)
    assert "password authentication failed" in refused
    project.edit("params.yaml", in_query, postgres)
    project.edit("params.yaml", "max_risk:", "max_rsk:")
    failed = project.sh("dvc repro", status=255)
    assert [run.info.status for run in project.runs(escaped(postgres))] == ["FINISHED", "FAILED"]
    assert_no_secret(project, said, refused, failed, str(project.runs(escaped(postgres))))


@pytest.fixture
def ask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(connection, "QUIET_SECONDS", 0.2)
    monkeypatch.setattr(connection, "PAUSES", (0.1,) * len(connection.PAUSES))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")

    def ask(uri, question=lambda store: store.experiments):
        config = TrackingConfig(uri=uri, experiment="e", registered_model="m", log_logits=False)
        with open_store(config) as store:
            return question(store)

    return ask


@contextlib.contextmanager
def answering(statuses, tls=None, delay=0):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(delay)
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(b"{}")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_moved_project_keeps_its_artifacts_in_postgresql(project, postgres, monkeypatch):
    in_query = postgres.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", in_query)
    monkeypatch.chdir(project.root)
    with open_store(tracking_config()) as store:
        assert len(log_result(store, RESULTS)) == 1  # and so no warning
    project.demur("promote")
    teammate = project.copy(project.root.with_name("teammate"))
    teammate.demur("compare @champion results")
    assert project.runs(escaped(postgres))[0].info.artifact_uri.startswith(project.root.as_uri())
    moved = Project(project.root.rename(project.root.with_name("moved")))
    moved.demur("compare @champion results")
    assert moved.runs(escaped(postgres))[0].info.artifact_uri.startswith(moved.root.as_uri())


def test_a_locked_database_is_not_waited_for_long(ask, postgres):
    ask(postgres)
    with create_engine(escaped(postgres), poolclass=NullPool).begin() as other:
        other.exec_driver_sql("SET idle_in_transaction_session_timeout = '10s'")
        other.exec_driver_sql("LOCK TABLE experiments")
        with pytest.raises(InputError, match=r"database did not answer within 1 seconds.*lock"):
            ask(postgres)


def test_a_mistyped_port_is_bad_input(ask):
    with pytest.raises(InputError, match=r"cannot be read.*5432x") as refusal:
        ask(f"postgresql://team:{PASSWORD}@127.0.0.1:5432x/runs")
    assert "lily" not in str(refusal.value)


def test_a_missing_driver_is_named(ask):
    with pytest.raises(InputError, match="needs the driver pg8000"):
        ask(f"postgresql+pg8000://team:{PASSWORD}@127.0.0.1:{free_port()}/runs")


def test_a_hung_server_is_asked_once(ask, capsys):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        with pytest.raises(InputError, match="did not answer within 1 seconds") as refusal:
            ask(f"http://team:{PASSWORD}@127.0.0.1:{hung.getsockname()[1]}")
        hung.setblocking(False)
        hung.accept()[0].close()
        with pytest.raises(BlockingIOError):
            hung.accept()
    said = capsys.readouterr().err
    assert "Waiting for MLflow at http://***@127.0.0.1" in said
    assert "lily" not in said + str(refusal.value)


def test_a_busy_server_is_waited_for_but_not_for_ever(ask, capsys):
    with answering([429] * 6 + [200] + [429] * 7) as place:
        assert ask(f"http://{place}") == []
        assert "MLflow is busy (429)" in capsys.readouterr().err
        with pytest.raises(InputError, match=r"stayed busy \(too many 429"):
            ask(f"http://{place}")


def test_a_slow_busy_server_is_not_asked_past_the_deadline(ask, monkeypatch):
    monkeypatch.setattr(connection, "MOST_SECONDS", 0.5, raising=False)
    statuses = [429] * 7
    with answering(statuses, delay=0.3) as place, pytest.raises(InputError, match="stayed busy"):
        ask(f"http://{place}")
    assert len(statuses) == 6


def test_a_server_that_was_given_up_is_not_waited_for_again(ask):
    def clean_up_after_a_failure(store):
        try:
            return store.experiments
        finally:
            store.client.set_terminated("0" * 32, "FAILED")

    statuses = [429] * 20
    with answering(statuses) as place, pytest.raises(InputError, match="stayed busy"):
        ask(f"http://{place}", clean_up_after_a_failure)
    assert len(statuses) == 20 - 7


def test_the_waits_end_within_a_minute_and_outlast_a_short_rate_limit():
    assert 30 < sum(connection.PAUSES) < connection.MOST_SECONDS < 60
    assert int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]) < 60


def test_an_untrusted_certificate_is_the_stated_cause(ask, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", "req", *options.split()], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert.pem", "key.pem")
    with answering([], tls) as place, pytest.raises(InputError, match=r"TLS.*self.signed"):
        ask(f"https://{place}")
