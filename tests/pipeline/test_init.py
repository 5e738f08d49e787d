from tests.samples import demur_says


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert "Kept your .gitignore" in demur_says("init", tmp_path).out
    assert (tmp_path / "data/demo/dvc.yaml").exists()
    (tmp_path / "params.yaml").write_text("mine")
    assert demur_says("init", tmp_path).status == 2
    assert (tmp_path / ".gitignore").read_text() == (tmp_path / "params.yaml").read_text() == "mine"
