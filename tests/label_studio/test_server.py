"""Import, label in Chromium, export and collect, with a real Label Studio on 127.0.0.1.

It runs under `make label-studio`. With KEEP_EXPORTS set, it renews the files in exports/.
"""

import os
import secrets
import shutil
from pathlib import Path

import pandas as pd
import pytest
import requests

from demur.live.collect.answers import read_batch
from tests.label_studio.batch import ANSWERS, CLICKS, decided_batch
from tests.live.loop import project_on
from tests.models.folders import model_folder
from tests.samples import demur_says
from tests.workflow.projects import Project, free_port

pytestmark = [
    pytest.mark.workflow,
    pytest.mark.skipif("LABEL_STUDIO" not in os.environ, reason="run `make label-studio`"),
]
OFFLINE = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "SENTRY_DSN": ""}
OFFLINE |= {"FRONTEND_SENTRY_DSN": "", "FEATURE_FLAGS_OFFLINE": "true", "PYTHONPATH": ""}
USER, SECRET = "reviewer@example.com", secrets.token_hex(20)


@pytest.fixture
def server(tmp_path):
    (home := tmp_path / "studio").mkdir()
    command = (
        f"{os.environ['LABEL_STUDIO']} start --no-browser --internal-host 127.0.0.1 "
        f"-p {(port := free_port())} --data-dir {home} --username {USER} --password {SECRET} "
        f"--user-token {SECRET} --enable-legacy-api-token"
    )
    with Project(home).serving(command, port, **OFFLINE) as address:
        yield address


def test_the_queue_is_labelled_and_collected(server, page, tmp_path, monkeypatch):
    def api(method, path, **options):
        headers = {"Authorization": f"Token {SECRET}"}
        answer = requests.request(method, f"{server}/api/{path}", headers=headers, **options)
        assert answer.ok, answer.text
        return answer

    batch = decided_batch(tmp_path)
    config = (batch.folder / "label-studio/config.xml").read_text("utf-8")
    project = api("POST", "projects", json={"title": "queue", "label_config": config}).json()["id"]
    with (batch.folder / "label-studio/tasks-001.json").open("rb") as file:
        api("POST", f"projects/{project}/import", files={"file": file})

    page.route("**/*", lambda r: r.continue_() if r.request.url.startswith(server) else r.abort())
    page.set_default_timeout(60_000)
    page.goto(f"{server}/user/login")
    page.fill("#email", USER)
    page.fill("#password", SECRET)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "login" not in url)
    for task in api("GET", f"tasks?project={project}").json()["tasks"]:
        page.goto(f"{server}/projects/{project}/data?task={task['id']}")
        click, editor = CLICKS[task["data"]["receipt_id"]], page.locator(".lsf-editor")
        page.wait_for_function("document.querySelector('img[alt=image]')?.naturalWidth == 24")
        if task["data"]["receipt_id"] == "e":
            assert editor.locator("input:checked").count() == 0
        if click:
            editor.locator(f"input[name='{click}']").click()
        page.screenshot(path=tmp_path / f"{task['id']}.png")
        with page.expect_response(lambda r: "/annotations" in r.url and r.request.method == "POST"):
            editor.get_by_role("button", name="submit").first.click()

    (receipts := tmp_path / "project/receipts").mkdir(parents=True)
    shutil.copy(tmp_path / "f-0.png", receipts)
    (receipts / "manifest.csv").write_text("image,receipt_id,label\nf-0.png,earlier,fuel\n")
    project_on(receipts, monkeypatch, model_folder(tmp_path / "model"))
    for kind, suffix in (("JSON", "json"), ("JSON_MIN", "json"), ("CSV", "csv")):
        export = tmp_path / f"{kind}.{suffix}"
        export.write_bytes(api("GET", f"projects/{project}/export?exportType={kind}").content)
        (batch.folder / "answers.json").unlink(missing_ok=True)
        assert demur_says("collect", batch.folder, export).status == 0
        assert read_batch(batch.folder).answers.labels == ANSWERS
        if "KEEP_EXPORTS" in os.environ:
            shutil.copy(export, Path(__file__).parent / "exports")
    assert pd.read_csv(receipts / "manifest.csv").receipt_id.tolist() == ["earlier", "e"]
