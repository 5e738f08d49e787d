import pandas as pd

from tests.samples import audit, predictions, read_json

AWKWARD = [
    "<b>",
    "$x$",
    "50%",
    "café",
    "=1+1",
    "</svg><script>alert(1)</script>",
    "{{ 7*7 }}",
    "領収書",
]


def opened(page, folder):
    requests, problems = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.goto(address := (folder / "report.html").as_uri())
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [address]
    return page.inner_text("body")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_names_stay_text(tmp_path, page):
    table = predictions(2500, AWKWARD, dict.fromkeys(AWKWARD[:4], (0.25, 2.0)))
    table.loc[(table.source == "<b>") & (table.index % 4 == 0), "label"] = "$x$"
    audit(tmp_path, table, "policy.reviews_per_100=30")
    text = opened(page, tmp_path)
    assert all(name in text for name in AWKWARD)
    assert page.locator("script").count() == 0
    drawn = " ".join(page.locator("svg text").all_text_contents())
    assert all(f"source: {name}" in drawn for name in AWKWARD[:4])
    assert "by more than chance explains, for the source '<b>' (" in page.inner_text(".warnings")
    assert "saved predictions come without a model" in text
    assert "'=1+1" in pd.read_csv(tmp_path / "tables/slices.csv").value.tolist()

    rows = pd.read_parquet(tmp_path / "predictions.parquet")
    wrong = rows.query("split == 'test' and accepted and label != predicted and confidence > 0.99")
    listed = pd.read_csv(tmp_path / "tables/confident_mistakes.csv").image.tolist()
    assert listed == wrong.sort_values("confidence", ascending=False).image.tolist()
    assert listed[0] in page.locator(".mistakes li").first.inner_text()


def test_a_hundred_classes_on_screen_and_in_print(tmp_path, page):
    audit(tmp_path, predictions(3000, [f"class number {n}" for n in range(100)]))
    text = opened(page, tmp_path)
    assert all(f"class number {n}\n" in text.replace("\t", "\n") for n in range(100))
    first = [page.locator(part).first.bounding_box()["y"] for part in ("h1", "svg", "table")]
    assert first == sorted(first)
    assert page.inner_text("h1").startswith("Budget met")
    assert (
        f"{read_json(tmp_path / 'metrics.json')['test']['selective_risk']:.2%}"
        in page.inner_text(".cards")
    )
    assert fits(page)
    page.set_viewport_size({"width": 400, "height": 800})
    assert fits(page)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})  # A4, less the margins
    assert fits(page)
