"""A Label Studio as a team uses it: a lead through its API, and reviewers in a browser."""

import requests


class Studio:
    """One project, with the config in `folder`."""

    def __init__(self, address, token, page, folder):
        self.address, self.token, self.page = address, token, page
        config = (folder / "config.xml").read_text("utf-8")
        self.id = self.api("POST", "projects", json={"title": "desk", "label_config": config})
        self.id = self.id.json()["id"]
        self.editor = page.locator(".lsf-editor")
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(90_000)

    def api(self, method, path, **options):
        headers = {"Authorization": f"Token {self.token}"}
        answer = requests.request(method, f"{self.address}/api/{path}", headers=headers, **options)
        assert answer.ok, answer.text
        return answer

    def add(self, folder):
        for path in sorted(folder.glob("tasks-*.json")):
            with path.open("rb") as file:
                self.api("POST", f"projects/{self.id}/import", files={"file": file})

    def export(self, kind, folder):
        path = folder / f"{kind}.{'csv' if kind == 'CSV' else 'json'}"
        path.write_bytes(self.api("GET", f"projects/{self.id}/export?exportType={kind}").content)
        return path

    def enter(self, way, email, password):
        """`way` is login or signup."""
        self.page.context.clear_cookies()
        self.page.goto(f"{self.address}/user/{way}")
        self.page.fill("#email", email)
        if way == "signup":
            self.page.select_option("#how_find_us", index=1)
        self.page.fill("#password", password)
        self.page.press("#password", "Enter")
        self.page.wait_for_url(lambda url: way not in url)

    def label_all_tasks(self):
        """Each task's data, once it is on screen. The caller answers it, and it is submitted."""
        page = self.page
        page.goto(f"{self.address}/projects/{self.id}/data")
        with page.expect_response(lambda answer: "next_task" in answer.url) as coming:
            page.get_by_role("button", name="Label All Tasks").click()
        while coming.value.ok:
            data = coming.value.json()["data"]
            self.editor.get_by_text(data["about"]).wait_for()
            loaded = "[...document.querySelectorAll('img[alt=image]')].filter(i => i.naturalWidth)"
            page.wait_for_function(f"{loaded}.length == {len(data['images'])}")
            yield data
            with page.expect_response(lambda answer: "next_task" in answer.url) as coming:
                self.submit()

    def submit(self):
        self.editor.get_by_role("button", name="submit").first.click()

    def picked(self):
        return [box.get_attribute("name") for box in self.editor.locator("input:checked").all()]
