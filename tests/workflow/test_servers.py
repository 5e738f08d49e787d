"""Stores behind a network connection: PostgreSQL, and servers that misbehave."""

import contextlib
import io
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import quote

import mlflow
import pytest
from filelock import FileLock
from mlflow import MlflowClient
from sqlalchemy import NullPool, create_engine

from demur import InputError
from demur.pipeline.stage import RESULTS, tracking_config
from demur.secrets import escaped
from demur.steps.config import TrackingConfig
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
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")

    def ask(uri, question=lambda store: store.experiments):
        config = TrackingConfig(uri=uri, experiment="e", registered_model="m", log_logits=False)
        with open_store(config) as store:
            return question(store)

    return ask


@contextlib.contextmanager
def answering(statuses, tls=None):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # or S3's client waits a second before each file

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status := statuses.pop(0))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(b"" if status == 200 else b"Try later")

        do_PUT = do_POST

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


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    """The variables under which a command runs with the next MLflow."""
    folder = tmp_path_factory.mktemp("newer")
    Project(folder).sh('pip install -q --no-deps --no-compile -t . "mlflow-skinny==3.19.*"')
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


def revision(uri):
    with create_engine(escaped(uri), poolclass=NullPool).connect() as database:
        return database.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_store_is_migrated_only_by_hand(project, newer, kind, request, monkeypatch):
    uri = project.store if kind == "sqlite" else request.getfixturevalue("postgres")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.chdir(project.root)
    with open_store(tracking_config()) as store:
        log_result(store, RESULTS)
    made = revision(uri)
    command = f"demur ui --port {free_port()}" if kind == "sqlite" else "python stages/track.py"
    said = project.sh(command, status=2, **newer)
    assert re.search(r"format of MLflow 3\.18, and MLflow 3\.19\.\d+ is installed", said)
    assert 'pip install "mlflow==3.18.*"' in said
    assert revision(uri) == made
    project.demur("promote --allow-unclear")

    upgrade = re.search("mlflow db upgrade .*", said)[0]
    project.sh(upgrade.replace("***", f"team:{quote(PASSWORD, safe='')}"), **newer)
    refused = project.demur("compare @champion results", status=2)
    assert f"format of MLflow 3.19, and MLflow {mlflow.__version__} is installed" in refused
    assert 'pip install "mlflow==3.19.*"' in refused
    assert "db upgrade" not in refused
    assert "lily" not in said + refused
    if kind == "sqlite":
        assert "cannot tell" in project.sh("demur compare @champion results", **newer)


def test_a_registry_of_an_unknown_mlflow_is_left_as_it_is(project, tmp_path, monkeypatch):
    registry = f"sqlite:///{shutil.copy(project.root / 'mlflow.db', tmp_path / 'registry.db')}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    for stored, advice in (("f5a4f2784254", "mlflow db upgrade"), ("future", "--upgrade mlflow")):
        with create_engine(registry, poolclass=NullPool).begin() as database:
            database.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{stored}'")
            database.exec_driver_sql("DROP TABLE IF EXISTS webhook_events")
        said = project.demur("promote --rollback", status=2)
        assert f"(revision {stored})" in said and advice in said
        assert revision(registry) == stored


@pytest.mark.parametrize(
    ("root", "package"),
    [
        ("s3://runs", "boto3"),
        ("gs://runs", "google-cloud-storage"),
        ("wasbs://runs@team.blob.core.windows.net", "azure-storage-blob"),
        ("sftp://127.0.0.1/runs", "pysftp"),
    ],
)
def test_a_missing_driver_for_the_files_is_named(project, root, package):
    if [*distributions(name=package)]:
        pytest.skip(f"{package} is installed, and would look for the files")
    with create_engine(project.store, poolclass=NullPool).begin() as database:
        database.exec_driver_sql(f"UPDATE runs SET artifact_uri = '{root}/run'")
    for command in ("compare @champion results", "decide @champion saved.csv"):
        assert re.search(f"pip install .*{package}", project.demur(command, status=2))


def test_files_go_to_s3_once_its_driver_is_installed(project, tmp_path, monkeypatch):
    if [*distributions(name="boto3")]:
        pytest.skip("boto3 is installed")
    MlflowClient(project.store).create_experiment("cloud", "s3://runs")
    project.edit("results/config/tracking.json", '"demur"', '"cloud"')
    monkeypatch.chdir(project.root)
    config = RESULTS.section(TrackingConfig)
    with pytest.raises(InputError, match="driver") as refusal, open_store(config) as store:
        log_result(store, RESULTS)
    advice = re.search("pip install .*", str(refusal.value))[0]
    project.sh(f"{advice} -q --no-compile -t {tmp_path}/driver")
    uploads = [200] * 1000
    with answering(uploads) as place:
        variables = {
            "PYTHONPATH": os.pathsep.join([f"{tmp_path}/driver", os.environ.get("PYTHONPATH", "")]),
            "MLFLOW_S3_ENDPOINT_URL": f"http://{place}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ACCESS_KEY_ID": "",
        }
        assert "credentials" in project.sh("python stages/track.py", status=2, **variables)
        variables |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        assert "Logged the MLflow run" in project.sh("python stages/track.py", **variables)
    assert len(uploads) < 900


def test_the_ui_stops_with_demur(project):
    port = free_port()
    options = {"cwd": project.root, "env": project.environment(), "stdout": subprocess.PIPE}
    with subprocess.Popen(["demur", "ui", "--port", str(port)], text=True, **options) as ui:
        assert any(line.startswith("Open ") for line in ui.stdout)
        ui.terminate()
        assert ui.wait() == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_locked_database_is_not_waited_for_long(ask, postgres):
    ask(postgres)
    with create_engine(escaped(postgres), poolclass=NullPool).begin() as other:
        other.exec_driver_sql("SET idle_in_transaction_session_timeout = '10s'")
        other.exec_driver_sql("LOCK TABLE experiments")
        with pytest.raises(InputError, match=r"database did not answer within 1 seconds.*lock"):
            ask(postgres)


@pytest.mark.parametrize("password", [PASSWORD, "lily?x=7"])
def test_a_mistyped_port_is_bad_input(ask, password):
    with pytest.raises(InputError, match=r"cannot be read.*HOST:PORT") as refusal:
        ask(f"postgresql://team:{password}@127.0.0.1:5432x/runs")
    assert "lily" not in str(refusal.value)


def test_a_missing_driver_is_named(ask):
    with pytest.raises(InputError, match="needs the driver pg8000"):
        ask(f"postgresql+pg8000://team:{PASSWORD}@127.0.0.1:{free_port()}/runs")


def test_a_silent_server_is_asked_four_times(ask, capsys):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(InputError, match="did not answer within 1 seconds") as refusal:
            ask(f"http://team:{PASSWORD}@127.0.0.1:{silent.getsockname()[1]}")
        silent.setblocking(False)
        for _ in range(4):
            silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    said = capsys.readouterr().err
    assert "Connecting to MLflow at http://***@127.0.0.1" in said
    assert "lily" not in said + str(refusal.value)


def test_a_busy_server_is_asked_again_but_not_for_ever(ask):
    with answering([429] * 3 + [200] + [429] * 4) as place:
        assert ask(f"http://{place}") == []
        with pytest.raises(InputError, match=r"stayed busy \(status 429"):
            ask(f"http://{place}")


def test_the_users_own_settings_win_and_none_of_demurs_is_left_behind(ask, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "5")
    before = dict(os.environ), mlflow.get_tracking_uri()
    with answering([429] * 5 + [200]) as place:
        assert ask(f"http://{place}") == []
    assert (dict(os.environ), mlflow.get_tracking_uri()) == before


def test_another_demur_of_the_project_is_waited_for(ask, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    monkeypatch.setattr("demur.tracking.store.QUIET_SECONDS", 0)
    other = FileLock(".demur/mlflow.lock", thread_local=False)
    other.acquire()
    with answering([200]) as place, ThreadPoolExecutor() as pool:
        asked = pool.submit(ask, f"http://{place}")
        while "Waiting for another demur" not in sys.stderr.getvalue() and not asked.done():
            time.sleep(0.05)
        waited = not asked.done()
        other.release()
        assert (waited, asked.result()) == (True, [])


def test_a_token_with_a_line_end_is_not_quoted(ask, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "tiger-lily\n")
    with answering([]) as place, pytest.raises(InputError, match="header") as refusal:
        ask(f"http://{place}")
    assert "lily" not in str(refusal.value)


def test_an_untrusted_certificate_is_the_stated_cause(ask, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", "req", *options.split()], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert.pem", "key.pem")
    with answering([], tls) as place, pytest.raises(InputError, match=r"TLS.*self.signed"):
        ask(f"https://{place}")
