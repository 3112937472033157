import html
import json
import re
import shlex
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from drawn_keys import SHAPE, drawn_key
from small_models import X, marked, trained

from stitchmark_app.main import dispatch, parse

LAYERS = """
import keras

__all__ = ["halve"]

class Centred(keras.layers.Layer):
    def call(self, inputs):
        return inputs + 1

def halve(inputs):
    return inputs / 2

def unlisted(inputs):
    return inputs
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds model.key."""
    monkeypatch.chdir(tmp_path)
    marked()[1].save("model.key")

    def run(command):
        code = dispatch(parse(shlex.split(command)))
        out, run.err = capsys.readouterr()
        assert "Traceback" not in run.err
        return code, json.loads(out) if out and "--json" in command else out

    return run


def save_behind(path, shape, *layers, model=None):
    keras.Sequential([keras.Input(shape), *layers, model or marked()[0]]).save(path)


def test_the_range_that_was_found_is_printed(run):
    save_behind("copy.keras", X.shape[1:], keras.layers.Rescaling(0.5, 0.5))
    code, text = run("stitchmark model verify copy.keras --key model.key")
    assert code == 0 and "VERIFIED, to the standard for a third party" in text and "range -1..1" in text


@pytest.mark.parametrize("stolen", [True, False])
def test_the_printed_commands_give_the_reported_verdict(run, stolen):
    """The suspect takes a range and size that nothing would guess, and has its classes in reverse."""
    layers = [keras.layers.AveragePooling2D(2), keras.layers.Rescaling(0.001, 3)]
    images = keras.Input((None, None, 1))
    scores = (marked()[0] if stolen else trained(1))(layers[1](layers[0](images)))
    keras.Model(images, {"a b": scores[:, ::-1], "other": -scores}).save("-their model.keras")
    Path("map.json").write_text(json.dumps({str(9 - n): n for n in range(10)}))
    code, first = run(
        "stitchmark model verify './-their model.keras' --key model.key --input-range -3000 -2000"
        " --input-size 28 28 --output 'a b' --label-map map.json --threshold 1e-4 --early-stop"
        " --report case --json"
    )
    assert code == (0 if stolen else 1)
    Path("map.json").unlink()
    commands = [
        html.unescape(text) for text in re.findall("<pre.*?>(.*?)</pre>", Path("case.html").read_text())
    ]
    report = json.loads(Path("case.json").read_text())
    assert commands == [report["verify_command"], report["check_command"]]
    assert run(f"{commands[0]} --json") == (code, first)
    Path("-their model.keras").unlink()
    assert run(f"{commands[1]} --json") == (code, first)


def test_a_range_for_each_channel_survives_the_printed_command(run):
    drawn_key().save("colour.key")
    model = keras.Sequential([keras.Input(SHAPE), keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid")])
    model.set_weights([np.repeat([1.0, -1.0], 30)[:, None], np.zeros(1)])
    model.save("model.keras")
    options = (
        "--key colour.key --input-range -2.1,-2.03,-1.8 2.2,2.4,2.64 --channel-order bgr --no-embeddings"
    )
    first = run(f"stitchmark model verify model.keras {options} --report case --json")
    np.testing.assert_allclose(first[1]["input_range"], [[-2.1, -2.03, -1.8], [2.2, 2.4, 2.64]], rtol=1e-6)
    assert run(json.loads(Path("case.json").read_text())["verify_command"] + " --json") == first


def test_custom_layers_load_only_when_their_code_is_named(run):
    Path("our_layers.py").write_text(LAYERS)
    exec(LAYERS, code := {"__name__": "training_script"})
    save_behind("copy.keras", X.shape[1:], code["Centred"](), keras.layers.Activation(code["halve"]))
    command = "stitchmark model verify copy.keras --key model.key"
    assert run(command)[0] == 2 and "--custom-layers" in run.err
    assert run(f"{command} --custom-layers absent.py")[0] == 2 and "not a file" in run.err
    known = keras.saving.get_custom_objects()
    before = dict(known)
    try:
        assert run(f"{command} --custom-layers our_layers.py --report case")[0] == 0
        assert set(known) - set(before) == {"Centred", "halve"}
        assert "--custom-layers=our_layers.py" in Path("case.html").read_text()
    finally:
        known.clear()
        known.update(before)
        sys.modules.pop("our_layers", None)
