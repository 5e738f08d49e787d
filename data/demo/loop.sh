#!/usr/bin/env bash
# The review loop on synthetic days, in which the phone's lens gets smudged. It runs in a project
# of its own, made afresh in the folder loop/. No person answers: the synthetic truth does,
# with mistakes in 4% of the receipts.
set -euo pipefail
days=${DAYS:-8} receipts=${RECEIPTS:-500} model=${MODEL:-v1}
say() { printf '\n== %s\n' "$*"; }

rm -rf loop && mkdir loop
cp -RL "data/demo/models/$model" loop/model && cp -RL data/demo/receipts loop/receipts
chmod -R u+w loop
demur init loop --model loop/model --receipts loop/receipts >/dev/null
cd loop
sed -i.bak 's/^spot_check_share: 0.0/spot_check_share: 0.2/' conf/policy/standard.yaml
rm conf/policy/standard.yaml.bak
echo 'stress: {blur: [], dark: [], jpeg: []}' >>params.yaml

say "The first champion, with a fair sample of a fifth of the receipts"
dvc repro --quiet >/dev/null
head -n 1 results/summary.txt
demur promote

for day in $(seq -w 1 "$days"); do
  smudged=$( ((10#$day > days / 2)) && echo phone || true)
  say "Synthetic day $day${smudged:+, with a smudged $smudged}, answered from the synthetic truth"
  python -m demur.demo day "incoming/day-$day" --count "$receipts" ${smudged:+--smudge "$smudged"}
  demur decide @champion "incoming/day-$day" --out "batches/day-$day" --capacity $((receipts / 3))
  python -m demur.demo answer "batches/day-$day/queue.csv" "incoming/day-$day" --wrong 0.04
  demur collect "batches/day-$day" "batches/day-$day/queue.csv" --reviewer ana
  python -m demur.demo answer "batches/day-$day/recheck.csv" "incoming/day-$day" --wrong 0.04
done

say "A second reviewer's opinions, where the first differed from the model in the fair sample"
demur collect batches batches/*/recheck.csv --reviewer ben

say "The last day's final labels"
head -n 6 "batches/day-$day/labels.csv"

say "Monitoring"
demur monitor @champion batches/* || [ $? = 1 ]

say "The study again, with the collected sample"
dvc repro 2>&1 | grep '^Reused'
head -n 1 results/summary.txt

say "The new result beside the champion, on the receipts that both have"
demur compare @champion results --markdown comparison.md | tail -n 1 || [ $? = 1 ]
echo "The project is in loop/, with monitoring.html and comparison.md."
