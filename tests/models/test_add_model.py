"""A project's next model, from a checkpoint and the model.yaml of the one before."""

import pytest
import torch

from demur import InputError
from demur.demo.cnn import SmallCNN
from demur.demo.paper import CLASSES
from demur.models import load_model
from demur.models.card import read_card
from demur.models.drafting.card_text import draft
from demur.models.drafting.facts import Facts, facts_of
from demur.models.drafting.next_card import next_card
from demur.pipeline.copying import copy_files
from demur.pipeline.init import init
from tests.models.folders import logits_of, model_folder, network
from tests.samples import demur_says


def drafted(model, weights):
    card = next_card(facts_of(weights, []), weights, read_card(model), model)
    copy_files(card.files, folder := weights.with_suffix(""))
    (folder / "model.yaml").write_text(card.text)
    return folder


def test_new_weights_run_as_under_a_hand_copied_card(model, receipts, tmp_path):
    (model / "seen.txt").write_text("synthetic-00003")
    model_folder(model, trained_on="seen.txt", expected_accuracy=0.9, revision="first")
    torch.save(network(1).state_dict(), weights := tmp_path / "second.pt")
    new, by_hand = drafted(model, weights), model_folder(tmp_path / "by-hand", seed=1)
    assert (logits_of(new, receipts) == logits_of(by_hand, receipts)).all()
    assert load_model(new).trained_on == {"synthetic-00003"}
    assert (read_card(new).revision, read_card(new).expected_accuracy) == (None, None)


def test_other_classes_are_read_or_asked_for(model, tmp_path):
    state, names = SmallCNN(6).state_dict(), ["No", "010", *CLASSES[1:]]
    torch.save({"model": state, "classes": names}, named := tmp_path / "named.pt")
    assert load_model(drafted(model, named)).network.classes == names
    torch.save(state, bare := tmp_path / "bare.pt")
    with pytest.raises(InputError, match=r"\?\?\? for classes \(line \d+\)\. "):
        load_model(drafted(model, bare))


def test_probabilities_are_carried_over_aloud(model, tmp_path):
    model_folder(model, outputs="probabilities")
    torch.save(network(1).state_dict(), weights := tmp_path / "second.pt")
    card = next_card(facts_of(weights, []), weights, read_card(model), model)
    assert 'outputs: "probabilities"' in card.text
    assert any("`outputs: probabilities`" in note for note in card.notes)


@pytest.mark.parametrize(("outputs", "labels", "fit"), [(3, 4, 0), (3, 2, 0), (3, 3, 1), (1, 2, 1)])
def test_a_draft_suggests_only_as_many_classes_as_the_model_has(outputs, labels, fit):
    text = draft(Facts("onnx", outputs), ["m.onnx"], CLASSES[:labels])
    assert (text.count("ImageFolder"), text.count("inputs.label_map")) == (
        fit,
        labels > outputs > 1,
    )
    assert text.count("outputs: probabilities") == 1


@pytest.mark.workflow
def test_a_refusal_changes_nothing_and_a_folder_stays_put(model, receipts, tmp_path, monkeypatch):
    init(project := tmp_path / "study", model, receipts)
    monkeypatch.chdir(project)
    before = (project / "params.yaml").read_text()
    (cut := tmp_path / "cut.pt").write_bytes((model / "weights.pt").read_bytes()[:900])
    assert "cannot be read as a model" in demur_says("add-model", cut).err
    assert (project / "params.yaml").read_text() == before and not (project / "models").exists()

    (ours := project / "models/june").mkdir(parents=True)
    torch.save({"model": SmallCNN(4).state_dict(), "classes": [*CLASSES[1:]]}, ours / "w.pt")
    said = demur_says("add-model", "models/june").out
    assert f"Before it can run: {receipts}" in said and "inputs.label_map" in said
    assert load_model(ours).network.classes == [*CLASSES[1:]]
    changed = before.replace(f'"{model}"', '"models/june"')
    assert (project / "params.yaml").read_text() == changed != before
    assert (project / "models/june.dvc").exists()
