"""A month at the review desk through the commands alone, with the truth kept beside it.

The first version lacks a class that turns up after a third of the days. The second has it, and
takes over after two thirds. All happens in the working directory.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from demur.pipeline.init import init
from tests.live.loop import as_text
from tests.samples import audit, demur_says, read_json

# Each reviewer's chance of a wrong answer. Cy's answers come two days late.
TEAM, LATE = {"Ada": 0.02, "Bo": 0.04, "Cy": 0.08}, {"Cy": 2}


def run(*command, statuses=(0,)):
    said = demur_says(*command)
    assert said.status in statuses, said.err
    return said.out


@dataclass
class Day:
    """`rows` is by image. Its column `unit` names the receipt, or the image."""

    folder: Path
    classes: list
    rows: pd.DataFrame
    first: dict = field(default_factory=dict)  # each answered image's reviewer

    def truth(self):
        rows, queue = self.rows, as_text(self.folder / "queue.csv")
        owed = rows.index.isin(queue.image[queue.reason != "spare_capacity"])
        done = rows.index.isin(list(self.first))
        saved = rows[~done & ~owed]
        return Counter(
            receipts=rows.receipt_id.nunique(),
            reviews_done=rows.unit[done].nunique(),
            saved=saved.unit.nunique(),
            pending=rows.unit[owed & ~done].nunique(),
            wrong=saved.unit[saved.predicted != saved.label].nunique(),
        )


class Month:
    """`table` holds labelled predictions, of which `study` receipts are set aside."""

    def __init__(self, table, new_class, study, days, unit, *overrides, seed=0):
        self.random, self.unit, self.days = np.random.default_rng(seed), unit, []
        self.overturned, self.due = Counter(), defaultdict(list)
        ids = self.random.permutation(table.receipt_id.unique())
        own, rest = table[table.receipt_id.isin(ids[:study])], ids[study:]
        volume = self.random.uniform(0.4, 1.6, days)
        cuts = (len(rest) * np.cumsum(volume) / volume.sum()).astype(int)[:-1]
        units = len(rest) if unit == "receipt" else len(table) - len(own)
        capacity, lacks = int(0.36 * units / days), f"logit_{new_class}"
        own[own.label != new_class].drop(columns=lacks).to_csv("study.csv", index=False)
        init(Path.cwd(), *[Path("study.csv").resolve()] * 2)
        options = (f"policy.unit={unit}", "policy.spot_check_share=0.2", *overrides)
        audit(policy := Path("v1"), Path("study.csv"), *options)
        for number, arrived in enumerate(np.split(rest, cuts)):
            rows = table[table.receipt_id.isin(arrived)]
            rows = rows[rows.label != new_class] if number < days // 3 else rows
            if number == 2 * days // 3:
                self.last_of_v1 = self.monitor(policy)
                own.to_csv("study.csv", index=False)
                audit(policy := Path("v2"), Path("study.csv"), *options)
            self.decide(policy, rows.drop(columns=lacks) if policy.name == "v1" else rows, capacity)
            self.work(number)
        self.said, self.found = self.monitor(policy)

    def work(self, number):
        for job, *arguments in self.due.pop(number, []):
            job(*arguments)

    def catch_up(self):
        """The late answers and the last rechecks come in."""
        for number in sorted(self.due):
            self.work(number)
        self.said, self.found = self.monitor("v2")

    def decide(self, policy, rows, capacity):
        number = len(self.days)
        rows.drop(columns="label").to_csv("day.csv", index=False)
        folder, overflow = Path(f"batches/{number:02}"), ("wait", "accept")[number % 2]
        limit = ("--capacity", capacity, "--overflow", overflow)
        run("decide", policy, "day.csv", "--out", folder, *limit)
        classes = [name.removeprefix("logit_") for name in rows.filter(like="logit_")]
        predicted = as_text(folder / "decisions.csv").predicted.to_numpy()
        unit = rows.receipt_id if self.unit == "receipt" else rows.image
        day = Day(folder, classes, rows.assign(predicted=predicted, unit=unit).set_index("image"))
        self.days.append(day)
        queue = as_text(folder / "queue.csv")
        place = pd.factorize(queue.image.map(day.rows.unit))[0]
        for turn, name in enumerate(TEAM):
            own, today = place % len(TEAM) == turn, number + LATE.get(name, 0)
            self.due[today].append((self.review, day, queue[own & (place < capacity)], name))
            self.due[today + 1].append((self.review, day, queue[own & (place >= capacity)], name))
        self.due[number + max(LATE.values()) + 1].append((self.recheck, day))

    def answer(self, day, sheet, name):
        labels = [
            label if label in day.classes else "none of these"
            for label in day.rows.label[sheet.image]
        ]
        for at in np.flatnonzero(self.random.random(len(labels)) < TEAM[name]):
            labels[at] = self.random.choice([each for each in day.classes if each != labels[at]])
        if labels:
            sheet.assign(label=labels).to_csv("answers.csv", index=False)
            # A few answers to the most doubtful receipts can look like chance, and these are true.
            run("collect", day.folder, "answers.csv", "--reviewer", name, "--insist")
        return labels

    def review(self, day, sheet, name):
        self.answer(day, sheet, name)
        day.first |= dict.fromkeys(sheet.image, name)

    def recheck(self, day):
        """Each reviewer's answers go to the next one."""
        if not (path := day.folder / "recheck.csv").exists():
            return
        sheet, names = as_text(path), [*TEAM]
        for name, other in zip(names, names[1:] + names[:1], strict=True):
            own = sheet[sheet.image.map(day.first) == name]
            agrees = day.rows.predicted[own.image] == self.answer(day, own, other)
            self.overturned[name] += int(agrees.sum())

    def monitor(self, policy):
        said = run("monitor", policy, "batches", "--json", "month.json", statuses=(0, 1))
        return said, read_json(Path("month.json"))

    def beside_the_truth(self):
        """Each figure's name, the account's value and the true one."""
        account, truths = self.found["account"], [day.truth() for day in self.days]
        old = 2 * len(truths) // 3
        parts = {"all": truths, "v1": truths[:old], "v2": truths[old:]}
        for name, entry in zip(parts, [account["total"], *account["by_version"]], strict=True):
            truth = sum(parts[name], Counter())
            for key in ("receipts", "reviews_done", "saved", "pending"):
                yield f"{name}: {key}", entry["work"][key], truth[key]
            yield f"{name}: wrong through", entry["through"]["wrong"], truth["wrong"]
        for entry, truth in zip(account["by_batch"], truths, strict=True):
            if entry["work"]["pending"] or truth["pending"]:
                yield f"{entry['batch']}: pending", entry["work"]["pending"], truth["pending"]
        for each in account["reviewers"][1:]:
            yield f"{each['name']}: overturned", each["overturned"], self.overturned[each["name"]]
