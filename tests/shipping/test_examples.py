"""The examples, as they are installed. Small stand-ins take the place of the models that would be downloaded."""

import io
import json
import re
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import Random, Tenon, assert_close
from harness.onnx_models import by_runtime, onnx_model, save_onnx
from harness.outside import call, copy_example, edit

# The score of each class is the mean of one colour, or a constant.
CLASSIFIER = """
    levels = Cast<to = 1>(pixels)
    means = ReduceMean<keepdims = 0>(levels, plane)
    colours = Div(means, white)
    scores = Concat<axis = 0>(colours, others)
    chances, classes = TopK(scores, five)
"""

# One layer of a decoder, as ONNX Runtime GenAI's builder writes it.
LAYER = """
    "qkv{0}" = MatMul("x{0}", "wqkv{0}")
    "a{0}", "present.{0}.key", "present.{0}.value" = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
        ("qkv{0}", , , "past.{0}.key", "past.{0}.value", lasts, total, cos, sin, {2})
    "x{1}" = com.microsoft.SkipSimplifiedLayerNormalization("x{0}", "a{0}", gamma)
"""
DECODER = """
    sums = ReduceSum<keepdims = 0>(attention_mask, one)
    last = Sub(sums, one)
    lasts = Cast<to = 6>(last)
    shape = Shape<start = 1>(attention_mask)
    total = Cast<to = 6>(shape)
    x0 = Gather(embedding, input_ids)
    {layers}
    logits = MatMul(x2, head)
"""
CONTEXT, VOCABULARY = 600, 50
CACHES = [f"{layer}.{part}" for part in ("key", "value") for layer in range(2)]

# It stands in for the package, with a token for each letter.
TOKENIZER = """
class AutoTokenizer:
    from_pretrained = classmethod(lambda self, folder: self())
    apply_chat_template = lambda self, messages, **_: "".join(message["content"] for message in messages)
    encode = lambda self, text, **_: [ord(letter) - ord("A") for letter in text]
    decode = lambda self, tokens: "".join(chr(token + ord("A")) for token in tokens)
"""

# Each number lasts for as many samples as the scale of lengths says, at a level that tells the number.
VOICE = """
    repeats = Slice(scales, one, two)
    count = Cast<to = 7>(repeats)
    shape = Concat<axis = 0>(one, input_lengths, count)
    numbers = {numbers}
    levels = Cast<to = 1>(numbers)
    column = Unsqueeze(levels, two)
    samples = Expand(column, shape)
    quiet = Div(samples, loudest)
    output = Reshape(quiet, flat)
"""


@pytest.fixture
def examples(prefix):
    return prefix / "share/doc/tenon/examples"


def test_kernel(tenon, prefix):
    page = (copy_example(prefix, "kernel", tenon.folder) / "README.md").read_text()
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("--profile", "--profile --seconds 0")
    tenon.environment["PATH"] = f"{prefix / 'bin'}:{Path(sys.executable).parent}:{tenon.environment['PATH']}"
    printed = call(tenon, "sh", "-ec", commands.replace(" && ", "\n"))
    assert "the results agree" in printed and "100% tests passed" in printed
    edit(tenon.folder / "kernels.py", "(n + 2.0)", "(n + 3.0)")
    call(tenon, "cmake", "--build", "build")
    assert "values (Failed)" in call(tenon, "ctest", "--test-dir", "build", fails=True)


def test_classify(tenon, prefix, examples):
    weights = {"plane": [0, 1], "white": np.float32(255), "others": np.float32([0.5, 0.1, -1]), "five": [5]}
    graph = onnx_model(CLASSIFIER, {"pixels": np.zeros((224, 224, 3), "uint8")}, weights, outputs="chances, classes")
    model = save_onnx(tenon, graph, "model/resnet.onnx").parent
    tenon.write('"red", "green", "blue", "half", "tenth", "never",', "model/classes.inc")
    call(tenon, "cmake", "-S", examples / "classify", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={model}")
    call(tenon, "cmake", "--build", "out")
    for height, width in [(500, 700), (9, 5)]:
        # Only the square in the middle counts.
        photo, side = np.zeros((height, width, 3), "uint8"), min(height, width)
        photo[(height - side) // 2 :, (width - side) // 2 :][:side, :side] = (51, 255, 0)
        (tenon.folder / "photo.ppm").write_bytes(f"P6 {width} {height} 255\n".encode() + photo.tobytes())
        printed = " ".join(call(tenon, "out/classify", "photo.ppm").split())
        assert printed == "photo.ppm 100.0% green 50.0% half 20.0% red 10.0% tenth 0.0% blue"
    assert "absent.png: " in call(tenon, "out/classify", "absent.png", fails=True)


def build_example(tenon: Tenon, prefix: Path, name: str, setting: str) -> None:
    source = prefix / "share/doc/tenon/examples" / name
    call(
        tenon,
        "cmake",
        "-S",
        source,
        "-B",
        "out",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_C_FLAGS=-Wall -Werror",
        setting,
    )
    call(tenon, "cmake", "--build", "out")


def decoder_inputs(tokens: list[int], takes_positions: bool) -> dict[str, Any]:
    inputs = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, len(tokens)), "int64")}
    inputs |= {"position_ids": np.arange(len(tokens))[None]} if takes_positions else {}
    return inputs | {f"past.{name}": np.zeros((1, 1, 0, 16), "float32") for name in CACHES}


def write_decoder(tenon: Tenon, takes_positions: bool, end_tokens: Any) -> Any:
    random, angles = Random(5), np.outer(np.arange(CONTEXT), 0.5 ** np.arange(8)).astype("float32")
    weights = {"embedding": random(VOCABULARY, 32), "head": random(32, VOCABULARY), "gamma": random(32), "one": [1]}
    weights |= {"cos": np.cos(angles), "sin": np.sin(angles), "wqkv0": random(32, 64), "wqkv1": random(32, 64)}
    layers = "".join(LAYER.format(i, i + 1, "position_ids" if takes_positions else '""') for i in range(2))
    inputs = {f'"{name}"': array for name, array in decoder_inputs([0], takes_positions).items()}
    shapes = {name: "batch_size,1,past,width" if "past" in name else "batch_size,count" for name in inputs}
    outputs = ", ".join(["logits", *(f'"present.{name}"' for name in CACHES)])
    shapes['"attention_mask"'] = "batch_size,length"
    model = onnx_model(DECODER.format(layers=layers), inputs, weights, outputs=outputs, shapes=shapes)
    save_onnx(tenon, model, "model/model.onnx")
    decoder = {"filename": "model.onnx", "num_hidden_layers": 2, "num_key_value_heads": 1, "head_size": 16}
    config = {"context_length": CONTEXT, "eos_token_id": end_tokens}
    config["decoder"] = decoder | {"inputs": {name: name for name in decoder_inputs([0], takes_positions)}}
    tenon.write(json.dumps({"model": config}), "model/genai_config.json")
    return model


@pytest.mark.parametrize(("takes_positions", "end_tokens"), [(False, VOCABULARY), (True, [3, 20, 11, 36, 45, 7, 29])])
def test_generate(tenon: Tenon, prefix: Path, examples: Path, takes_positions: bool, end_tokens: Any) -> None:
    model = write_decoder(tenon, takes_positions, end_tokens)
    build_example(tenon, prefix, "generate", "-DMODEL=model")

    def reply(tokens: list[int]) -> list[int]:
        """It uses no cache."""
        added: list[int] = []
        while len(added) < 6 and len(tokens + added) < CONTEXT:
            token = by_runtime(model, decoder_inputs(tokens + added, takes_positions))[0][0, -1].argmax()
            if np.isin(token, end_tokens):
                break
            added.append(int(token))
        return added

    def run(*command: Any, text: str) -> subprocess.CompletedProcess[str]:
        environment = tenon.environment | {"PYTHONPATH": str(tenon.folder)}
        return subprocess.run(command, input=text, capture_output=True, text=True, cwd=tenon.folder, env=environment)

    words = np.random.default_rng(0).integers(0, VOCABULARY, CONTEXT).tolist()
    second = words[:5] + reply(words[:5]) + words[:530]
    turns = [words[:5], second, second[:300], second[:100] + words[:9], words[: CONTEXT - 2], [*words, 1]]
    done = run("out/generate", "6", text="".join(" ".join(map(str, turn)) + "\n" for turn in turns))
    assert [list(map(int, line.split())) for line in done.stdout.splitlines()] == list(map(reply, turns[:-1]))
    assert done.returncode == 1 and "longer than the model's context" in done.stderr

    tenon.write(TOKENIZER, "transformers.py")
    done = run(sys.executable, examples / "generate/chat.py", "model", "out/generate", "6", text="ABC\nD\n")
    first = reply([0, 1, 2])
    replies = [first, reply([0, 1, 2, *first, 3])]
    assert done.stdout.splitlines() == ["".join(chr(token + ord("A")) for token in each) for each in replies]


@pytest.mark.parametrize("speakers", [1, 3])
def test_speak(tenon: Tenon, prefix: Path, speakers: int) -> None:
    inputs = {"input": np.array([[0]]), "input_lengths": np.array([1]), "scales": np.float32([0, 1, 0])}
    inputs |= {"sid": np.array([0])} if speakers > 1 else {}
    nodes = VOICE.format(numbers="Add(input, sid)" if speakers > 1 else "Identity(input)")
    weights = {"one": [1], "two": [2], "loudest": np.float32(-32767), "flat": [1, 1, 1, -1]}
    save_onnx(tenon, onnx_model(nodes, inputs, weights, outputs="output", shapes={"input": "1,n"}), "voice.onnx")
    numbers = {
        phoneme: [index * 10] for index, phoneme in enumerate(["_", "^", "$", " ", ";", '"', "[", "ə", "a", "aɪ"])
    }
    config = {"audio": {"sample_rate": 16000}, "num_speakers": speakers, "phoneme_id_map": numbers}
    tenon.write(
        json.dumps(config | {"inference": {"noise_scale": 0.6, "length_scale": 3, "noise_w": 0.8}}), "voice.onnx.json"
    )
    build_example(tenon, prefix, "speak", "-DVOICE=voice.onnx")
    speaker = speakers - 1
    sound = subprocess.check_output([tenon.folder / "out/speak", str(speaker)], input='aɪə;"ʒ[a\n'.encode())
    with wave.open(io.BytesIO(sound)) as file:
        assert (file.getnchannels(), file.getframerate()) == (1, 16000)
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    wanted = np.array([10, 0, 90, 0, 70, 0, 40, 0, 50, 0, 60, 0, 80, 0, 30, 0, 20]) + speaker
    assert_close(-samples.astype("float32"), wanted.repeat(3).astype("float32"), 0, 1)
