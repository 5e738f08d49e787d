import re

import pandas as pd
import pytest

from tests.samples import audit, predictions, read_json

pytestmark = pytest.mark.workflow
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
    assert "by more than chance explains, for the source '<b>' (" in page.inner_text(".weaknesses")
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
    assert page.inner_text("h1") == (tmp_path / "summary.txt").read_text().splitlines()[0]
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


# The smallest text, in CSS pixels as drawn, and all that is cut off or sticks out of its box.
LEGIBILITY = """() => {
  const shown = [...document.querySelectorAll("body *")].filter(e => e.getClientRects().length);
  const size = e => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1);
  const right = e => e.getBoundingClientRect().right;
  const outside = (e, box) => right(e) > right(box) + 1;
  return [
    Math.min(...shown.filter(e => e.matches("text, td, th, small, p, li")).map(size)),
    shown.filter(e => outside(e, e.ownerSVGElement ?? document.documentElement)
      || (e.matches("td, th") && e.scrollWidth > e.clientWidth + 1)).map(e => e.textContent),
  ];
}"""
# The words of ordinary length that are broken over two lines.
BROKEN = r"""() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  for (let node; node = texts.nextNode();)
    for (const word of node.data.matchAll(/\b[a-z]{2,12}\b/g)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  return broken;
}"""
LONG = [
    "Restaurants, cafés and other places to eat out",
    "WHOLESALE_MARKET_AND_WAREHOUSE_MEMBERSHIP_CLUB",
    "fuel",
]


def test_long_names_stay_whole_and_legible_on_a_desk_a_phone_and_paper(tmp_path, page):
    sources = {f"{name} (branch scanner, second floor)": (0.5, 2.0) for name in LONG[:2]}
    audit(tmp_path, predictions(1500, LONG, sources), "policy.max_risk=0.05")
    opened(page, tmp_path)
    drawn = " ".join(page.locator("svg text").all_text_contents())
    assert all(name in drawn for name in [*LONG, *sources])
    for width, media in ((1400, "screen"), (1024, "screen"), (390, "screen"), (703, "print")):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 900})
        smallest, cut_off = page.evaluate(LEGIBILITY)
        assert (width, cut_off) == (width, [])
        assert smallest >= 10, width
        assert (width, page.evaluate(BROKEN)) == (width, [])
        matrix = page.inner_text(".confusion")
        assert (width, "true class" in matrix, "predicted class" in matrix) == (width, True, True)


@pytest.mark.parametrize("budget", ["policy.reviews_per_100=10", "policy.max_risk=0.35"])
def test_an_unsure_model_has_its_row_and_its_mistakes_explained(tmp_path, page, budget):
    audit(tmp_path, predictions(noise=2), budget)
    text, metrics = opened(page, tmp_path), read_json(tmp_path / "metrics.json")
    here, top = (f"{metrics[split]['selective_risk']:.2%}" for split in ("validation", "test"))
    (row,) = page.locator("#marked + table tr.chosen").all_inner_texts()
    reviews = read_json(tmp_path / "plan.json")["staff_for"]
    assert re.search(f"(?s)this policy.*{here}.*\\s{reviews}\\s+{-(-reviews // 400)} pe", row)
    assert re.search(f"{here} wrong here, on the validation .* {top} at the top", text)
    assert "staff" not in page.inner_text("#marked + table")

    rows = pd.read_parquet(tmp_path / "predictions.parquet")
    wrong = rows.query("split == 'test' and accepted and label != predicted")
    above = read_json(tmp_path / "audit.json")["mistakes"]
    assert above["count"] == len(above["worst"]) == (wrong.confidence > 0.99).sum() < 24
    listed = re.findall(r"photos/\S+", page.inner_text(".mistakes"))
    assert listed == wrong.nlargest(24, "confidence").image.tolist()
    assert "no pictures, since saved predictions" in text


def test_the_first_screen_tells_a_good_policy_from_a_poor_one(tmp_path, page):
    seen = {}
    for name, noise in (("good", 0), ("poor", 2)):
        audit(tmp_path / name, predictions(noise=noise), "report.reviews_per_person=25")
        opened(page, tmp_path / name)
        box, plan = page.locator("header"), read_json(tmp_path / name / "plan.json")
        assert box.bounding_box()["y"] + box.bounding_box()["height"] < 600
        assert f"takes {-(-plan['staff_for'] // 25)} people" in box.inner_text()
        seen[name] = box.evaluate("e => getComputedStyle(e).backgroundColor"), box.inner_text()
    assert seen["good"][0] != seen["poor"][0]
    assert (seen["good"][1][:5], seen["poor"][1][:16]) == ("Ready", "Needs a decision")
    assert "the share wrong among accepted receipts" in page.inner_text(".cards")
    for link in page.locator("nav a").all():
        link.click()
        assert page.locator("h2:target").inner_text() == link.inner_text()


def test_slices_are_sorted_by_risk_and_like_warnings_are_merged(tmp_path, page):
    table = predictions(6000, sources={f"till {n}": (0.1, 2.0) for n in range(10)})
    for n in range(4):
        table.loc[(table.source == f"till {n}") & (table.index % (6 - n) == 0), "label"] = "fuel"
    table.loc[table.source == "till 9", table.filter(like="logit_").columns] *= 0.3
    audit(tmp_path, table)
    opened(page, tmp_path)
    rows = page.locator("h3:text-is('By source') + table tbody tr")
    risks = [float(row.locator("td").first.inner_text().split("%")[0]) for row in rows.all()]
    assert (len(risks), risks) == (10, sorted(risks, reverse=True))
    assert rows.filter(has_text="over capacity").locator("th").inner_text().startswith("till 9")
    (merged,) = page.locator(".weaknesses li", has_text="for the source 'till 3'").all_inner_texts()
    assert all(f"'till {n}'" in merged for n in range(4))
