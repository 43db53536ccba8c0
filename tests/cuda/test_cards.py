"""The table of cards, and the files that add to it."""

import json
from dataclasses import replace

import pytest

from warpbook.compiler.cards import Card, built_in, default_card, find_card
from warpbook.compiler.cards.data_sheets import SHEETS
from warpbook.errors import NewerFormat, UsageError


@pytest.fixture
def figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return json.loads(find_card().model_dump_json()) | {"name": "Own"}


@pytest.mark.parametrize(
    ("name", "fp32_tflops", "fp16_tflops"),
    [("T4", 8.1, 65), ("A100", 19.5, 312), ("RTX 4090", 82.6, 165.2)],
)
def test_a_data_sheets_card_has_its_published_peaks_and_says_what_it_is(name, fp32_tflops, fp16_tflops):
    card = find_card(name)
    assert card.peak_rate(tensor_cores=False) / 1e9 == pytest.approx(fp32_tflops, rel=0.01)
    assert 2 * card.tensor_fp16_rate * card.multiprocessors * card.clock_mhz / 1e6 == pytest.approx(
        fp16_tflops, rel=0.01
    )
    assert card.gemm_fp32_tflops < fp32_tflops
    assert card.gemm_fp16_tflops < fp16_tflops
    assert 0.8 < card.dram_copy_gbs / SHEETS[name].dram_gbs < 1
    assert not card.measured
    assert "not measured" in card.label
    assert "dram_clocks" in card.assumed
    assert "fp32_rate" not in card.assumed


def test_the_default_card_is_the_machines_then_the_courses_then_the_h200(figures, tmp_path):
    unknown = replace(find_card("T4").properties, multiprocessors=28)
    assert default_card(None).name == default_card(unknown).name == "H200"
    (tmp_path / "Own.card.json").write_text(json.dumps(figures | {"multiprocessors": 7}))
    assert default_card(None).name == default_card(unknown).name == "Own"
    for name, card in built_in().items():  # a driver keeps some of the memory
        assert default_card(replace(card.properties, memory_bytes=card.memory_bytes * 9 // 10)).name == name


def test_cards_with_one_chip_differ_only_in_their_memory():
    h100, h200 = (find_card(name).model_dump() for name in ("H100", "H200"))
    rates = [name for name in h200 if name.endswith("_rate")]
    assert [h100[name] for name in rates] == pytest.approx([h200[name] for name in rates], rel=0.1)
    assert h100["dram_copy_gbs"] < 0.8 * h200["dram_copy_gbs"]


def test_the_floor_is_the_slower_of_memory_and_arithmetic():
    card = find_card("A100")
    assert card.floor(card.dram_copy_gbs * 1e9, 1) == pytest.approx(1000)
    assert card.floor(1, 19.5e12) == pytest.approx(1000, rel=0.01)
    assert card.floor(1, 312e12, tensor_cores=True) == pytest.approx(1000, rel=0.01)


def test_a_launch_function_sees_the_cards_own_limits():
    assert [find_card(name).properties.max_shared_bytes >> 10 for name in ("T4", "A100", "H200")] == [64, 163, 227]


def test_names_are_compared_without_case_or_spaces():
    assert find_card("rtx4090") is find_card("RTX-4090") is built_in()["RTX 4090"]
    assert find_card(find_card("t4")).name == "T4"


def test_a_file_beside_the_notebook_comes_first(figures, tmp_path):
    (tmp_path / "T4.card.json").write_text(json.dumps(figures))
    (tmp_path / "._T4.card.json").write_bytes(b"\0\5\26\7")
    (tmp_path / "Broken.card.json").write_text("{")
    assert find_card("T4").name == find_card("T4.card.json").name == find_card(tmp_path / "T4.card.json").name == "Own"
    assert find_card("A100").name == "A100"


@pytest.mark.parametrize("name", ["H300", "", None, 4090])
def test_an_unknown_card_gets_the_list(name, figures, tmp_path):
    (tmp_path / "Own.card.json").write_text(json.dumps(figures))
    with pytest.raises(UsageError, match=r"no card named .* The cards are: Own, H200, H100, .*warpbook calibrate"):
        find_card(name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_reads_the_same(encoding, figures, tmp_path):
    (tmp_path / "Own.card.json").write_bytes(json.dumps(figures, indent=4).replace("\n", "\r\n").encode(encoding))
    assert find_card("Own") == Card(**figures)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clock_mhz": 0}, "at clock_mhz.*greater than"),
        ({"dram_read_gbs": -1}, "at dram_read_gbs"),
        ({"l2_clocks": float("nan")}, "at l2_clocks"),
        ({"launch_us": "4,6"}, "at launch_us.*number"),
        ({"multiprocessors": True}, "at multiprocessors"),
        ({"compute_capability": "9.0"}, "at compute_capability"),
        ({"clock_mz": 1}, "at clock_mz"),
        ({"name": "<b>T4</b>"}, "at name"),
        ({"assumed": ["speed"]}, "'speed', which is not a figure"),
    ],
)
def test_a_bad_figure_is_named(change, message, figures, tmp_path):
    (tmp_path / "Own.card.json").write_text(json.dumps(figures | change))
    with pytest.raises(UsageError, match=rf"Own\.card\.json is damaged.*{message}.*warpbook calibrate"):
        find_card("Own")


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "damaged"), (b"[]", "damaged"), (b"{}", "at name"), (b"\xff\0", "UTF-8"), (b" " * (2 << 20), "over 1 MB")],
    ids=["empty", "a list", "no figures", "binary", "large"],
)
def test_a_file_that_is_no_card_is_refused(data, message, tmp_path):
    (tmp_path / "Own.card.json").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        find_card(tmp_path / "Own.card.json")


def test_a_missing_file_and_a_newer_one_say_so(figures, tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read the card Own\.card\.json: No such file"):
        find_card("Own.card.json")
    (tmp_path / "Own.card.json").write_text(json.dumps(figures | {"version": 2, "new_rate": 1}))
    with pytest.raises(NewerFormat, match="Upgrade warpbook"):
        find_card("Own")


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("Tesla T4", "T4"),
        ("NVIDIA H200", "H200"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA A100-SXM4-40GB", "A100"),
        ("nvidia geforce rtx 4090", "RTX 4090"),
    ],
)
def test_a_card_is_found_by_the_name_that_the_driver_gives(model, name):
    assert find_card(model).name == name


@pytest.mark.parametrize("model", ["NVIDIA A100-SXM4-80GB", "NVIDIA H100 PCIe", "NVIDIA GeForce RTX 4090 Laptop GPU"])
def test_another_card_with_a_like_name_is_refused(model):
    with pytest.raises(UsageError, match="no card named"):
        find_card(model)
