"""Encoders and their heads against transformers, and whole models against sentence-transformers."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
import transformers
from decoders import change_config, change_weights
from encoders import (
    ENCODERS,
    FAMILIES,
    embed,
    encode,
    forward,
    least_cosine,
    pooled,
    random_texts,
    write_encoder,
    write_json,
)
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

# Together they take several pieces on the CPU. A padding token shifts RoBERTa's positions.
TEXTS = [*random_texts([1, 7, 290, 0, 33, 33, 150, 280, 270, 2]), "w1 <pad> w2"]
PAIRS = list(zip(random_texts([3, 20, 250]), random_texts([9, 1, 200, 0]), strict=False))


def assert_close(actual, expected, tolerance=1e-4):
    actual, expected = torch.as_tensor(actual), torch.as_tensor(expected)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def drive(wick):
    """Loads a model into tests/embedding/driver.cpp, and gives the results of some requests."""

    def run(folder, *requests):
        lines = [json.dumps(request) for request in [{"load": str(folder)}, *requests]]
        program = wick.binary.with_name("embedder_driver")
        output = subprocess.check_output([program], input="\n".join(lines), text=True)
        replies = [json.loads(line) for line in output.splitlines()]
        assert not any("error" in reply for reply in replies), replies
        return replies[0], *(reply["result"] for reply in replies[1:])

    return run


@pytest.mark.parametrize("family", FAMILIES)
def test_pooled_vectors_are_those_of_transformers(wick, tmp_path, family):
    model = write_encoder(tmp_path, family)
    for pooling in ("cls", "mean", "last-token"):
        actual = embed(wick, tmp_path, TEXTS, "--pooling", pooling)
        assert_close(actual, pooled(model, tmp_path, TEXTS, pooling))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_token_has_its_vector_alone_and_in_a_batch(drive, tmp_path, family):
    model = write_encoder(tmp_path, family)
    write_json(tmp_path / "1_Pooling/config.json", {"pooling_mode": "mean"})
    encodings = [encode(tmp_path, text) for text in TEXTS[:6]]
    batches = [encodings, encodings[4:], encodings[1:2]]
    requests = [{"ids": [each.ids for each in batch], "per_token": True} for batch in batches]
    for batch, rows in zip(batches, drive(tmp_path, *requests)[1:], strict=True):
        for encoding, row in zip(batch, rows, strict=True):
            assert_close(row, forward(model, encoding).flatten())


@pytest.mark.parametrize("family", ENCODERS)
def test_splade_is_that_of_the_masked_lm(wick, tmp_path, family):
    model = write_encoder(tmp_path, family, "ForMaskedLM")
    actual = embed(wick, tmp_path, TEXTS, "--pooling", "splade")
    assert_close(actual, pooled(model, tmp_path, TEXTS, "splade"))
    assert (actual == 0).any()


@pytest.mark.parametrize("family", FAMILIES)
def test_classifiers_give_the_scores_of_transformers(drive, tmp_path, family):
    names = {"id2label": {"2": "c", "0": "a", "1": "b"}}
    model = write_encoder(tmp_path, family, "ForSequenceClassification", names)
    info, scores, logits = drive(tmp_path, {"classify": TEXTS}, {"pairs": PAIRS, "raw": True})
    limit = 298 if "roberta" in family or family in ("camembert", "mpnet") else 300
    assert info == {"labels": ["a", "b", "c"], "max_length": limit}
    expected = torch.stack([forward(model, encode(tmp_path, text)) for text in TEXTS])
    assert_close(scores, expected.softmax(-1))
    assert_close(logits, torch.stack([forward(model, encode(tmp_path, *p, limit)) for p in PAIRS]))


@pytest.mark.parametrize(
    "problem, labels", [("multi_label_classification", 3), ("regression", 1), ("regression", 2)]
)
def test_scores_suit_the_problem_type(drive, tmp_path, problem, labels):
    changes = {"problem_type": problem, "num_labels": labels}
    write_encoder(tmp_path, "bert", "ForSequenceClassification", changes)
    classify = transformers.pipeline("text-classification", str(tmp_path), top_k=None, device="cpu")
    rows = [sorted(row, key=lambda entry: entry["label"]) for row in classify(TEXTS[:2])]
    expected = [[entry["score"] for entry in row] for row in rows]
    assert_close(drive(tmp_path, {"classify": TEXTS[:2]})[1], expected)


@pytest.mark.parametrize(
    "changes, saved",
    [
        ({"problem_type": "regression"}, None),
        ({"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}, None),
        ({"sentence_transformers": {"activation_fn": "torch.nn.modules.activation.Tanh"}}, None),
        (
            {},
            {"activation_fn": torch.nn.Tanh(), "prompts": {"q": "w9 "}, "default_prompt_name": "q"},
        ),
    ],
)
def test_a_reranker_has_its_own_activation(drive, tmp_path, changes, saved):
    changes = {**changes, "num_labels": 1}
    write_encoder(tmp_path, "roberta", "ForSequenceClassification", changes)
    model = CrossEncoder(str(tmp_path), device="cpu", **(saved or {}))
    if saved:
        model.save(str(tmp_path), create_model_card=False)
    expected = model.predict([("w1", text) for text in TEXTS[:2]])
    _, ranking = drive(tmp_path, {"rerank": TEXTS[:2], "query": "w1"})
    assert_close([score for _, score in sorted(ranking)], expected)


def write_bare_encoder(folder, family):
    """Without sentence-transformers' files, and with a tokenizer that takes 20 tokens."""
    write_encoder(folder, family)
    path = folder / "tokenizer_config.json"
    write_json(path, {**json.loads(path.read_text()), "model_max_length": 20})
    return SentenceTransformer(str(folder), device="cpu")


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_a_bare_encoder_is_read_as_sentence_transformers_reads_it(wick, tmp_path, family):
    expected = write_bare_encoder(tmp_path, family).encode(TEXTS[:5])
    assert_close(embed(wick, tmp_path, TEXTS[:5]), expected)


def test_splade_uses_a_tied_head_that_differs(wick, tmp_path):
    model = write_encoder(tmp_path, "bert", "ForMaskedLM", {"tie_word_embeddings": False})
    change_config(tmp_path, {"tie_word_embeddings": True})
    actual = embed(wick, tmp_path, TEXTS[:2], "--pooling", "splade")
    assert_close(actual, pooled(model, tmp_path, TEXTS[:2], "splade"))


def test_old_names_and_new_configs_are_read(wick, tmp_path):
    bert, modern = tmp_path / "bert", tmp_path / "modern"
    expected = pooled(write_encoder(bert, "bert"), bert, TEXTS, "cls")

    def old(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    change_weights(bert, lambda tensors: {old(name): t for name, t in tensors.items()})
    assert_close(embed(wick, bert, TEXTS, "--pooling", "cls"), expected)

    model = write_encoder(modern, "modernbert")
    model.save_pretrained(modern, max_shard_size="200KB")
    (modern / "model.safetensors").unlink(missing_ok=True)
    assert "rope_parameters" in (modern / "config.json").read_text()
    assert_close(embed(wick, modern, TEXTS), pooled(model, modern, TEXTS, "mean"))


def test_a_decoder_with_its_head_embeds_too(wick, tmp_path):
    model = write_encoder(tmp_path, "qwen3", "ForCausalLM", {"tie_word_embeddings": False})
    assert "choose how to pool" in wick.error("embed", "-m", tmp_path, "-p", "w1")
    flags = {"pooling_mode_cls_token": False, "pooling_mode_lasttoken": True}
    write_json(tmp_path / "1_Pooling/config.json", flags)
    assert_close(embed(wick, tmp_path, TEXTS), pooled(model.model, tmp_path, TEXTS, "last-token"))


# sentence-transformers' own files.


def write_sentence_model(tmp_path, mode="mean", include_prompt=True, normalize=False, **options):
    write_encoder(tmp_path / "base", "bert")
    torch.manual_seed(1)
    stages = [
        modules.Transformer(str(tmp_path / "base"), max_seq_length=40, do_lower_case=True),
        modules.Pooling(64, mode, include_prompt=include_prompt),
        modules.Dense(64, 48),
        modules.Dense(48, 24, bias=False, activation_function=torch.nn.Identity()),
        *([modules.Normalize()] if normalize else []),
    ]
    prompts = {"query": "W5 w6 w7 ", "document": "w8 "}
    model = SentenceTransformer(
        modules=stages, prompts=prompts, default_prompt_name="document", device="cpu", **options
    )
    model.save(str(tmp_path / "saved"), create_model_card=False)
    # It saves the lower-casing in tokenizer.json. Older versions left it to this key.
    shutil.copy(tmp_path / "base/tokenizer.json", tmp_path / "saved")
    path = tmp_path / "saved/sentence_bert_config.json"
    write_json(path, {**json.loads(path.read_text()), "do_lower_case": True})
    return model, tmp_path / "saved"


@pytest.mark.parametrize(
    "mode, include_prompt, normalize",
    [
        ("mean", True, True),
        ("mean", False, False),
        ("cls", True, False),
        ("lasttoken", False, True),
    ],
)
def test_modules_prompts_and_limits_are_followed(wick, tmp_path, mode, include_prompt, normalize):
    model, folder = write_sentence_model(tmp_path, mode, include_prompt, normalize)
    texts = [text.upper() for text in TEXTS[:-1]]
    assert_close(embed(wick, folder, texts), model.encode(texts))
    assert_close(embed(wick, folder, texts, "--prompt-name="), model.encode(texts, prompt=""))
    assert_close(
        embed(wick, folder, texts, "--prompt-name", "query", "--dimensions", 8, "--normalize"),
        model.encode(texts, prompt_name="query", truncate_dim=8, normalize_embeddings=True),
    )


def test_a_text_is_cut_on_the_tokenizers_side(wick, tmp_path):
    _, folder = write_sentence_model(tmp_path)
    path = folder / "tokenizer_config.json"
    write_json(path, {**json.loads(path.read_text()), "truncation_side": "left"})
    expected = SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    assert_close(embed(wick, folder, TEXTS), expected)


@pytest.mark.parametrize("truncate_dim", [10, 100])
def test_a_saved_truncate_dim_is_the_default(wick, tmp_path, truncate_dim):
    model, folder = write_sentence_model(tmp_path, truncate_dim=truncate_dim)
    output = tmp_path / "vectors.npy"
    assert_close(embed(wick, folder, TEXTS, "-o", output), model.encode(TEXTS))
    assert_close(np.load(output), model.encode(TEXTS))
    assert_close(
        embed(wick, folder, TEXTS, "--dimensions", 20), model.encode(TEXTS, truncate_dim=20)
    )


def download(name):
    try:
        return snapshot_download(name, allow_patterns=["*.json", "model.safetensors", "*.txt"])
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


PASSAGES = [
    "Berlin has a population of 3,520,031 registered inhabitants in an area of 891.82 km².",
    "Berlin is well known for its museums.",
    "Où est la bibliothèque ? 图书馆在哪里？ Где библиотека? 📚",
    "",
    "  A text\twith odd   SPACING, and a naïve café. ",
    " ".join(f"Sentence {i} makes this text too long for any of the models." for i in range(50)),
]


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "intfloat/e5-small-v2",
    ],
)
def test_published_models_match_sentence_transformers(wick, name):
    folder = download(name)
    expected = SentenceTransformer(folder, device="cpu").encode(PASSAGES, batch_size=1)
    actual = embed(wick, folder, PASSAGES)
    assert least_cosine(actual, expected) >= 0.9999
    assert_close(actual, expected)


def test_a_published_reranker_matches_sentence_transformers(drive):
    folder = download("cross-encoder/ms-marco-MiniLM-L6-v2")
    request = {"rerank": PASSAGES, "query": "How many people live in Berlin?"}
    pairs = [(request["query"], passage) for passage in PASSAGES]
    model = CrossEncoder(folder, device="cpu")
    expected = torch.tensor(model.predict(pairs))
    logits = model.predict(pairs, activation_fn=torch.nn.Identity())
    best, order = torch.tensor(logits).sort(descending=True)
    _, raw, scores = drive(folder, {**request, "raw": True}, request)
    assert_close(raw, torch.stack([order, best], 1), 1e-3)
    assert_close(scores, torch.stack([order, expected[order]], 1), 1e-3)


# The command, and bad input.


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return write_sentence_model(tmp_path_factory.mktemp("sentence"))[1]


def test_pytorch_weights_serve_where_there_are_no_safetensors(wick, saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "model")
    for file in (folder / "model.safetensors", folder / "2_Dense/model.safetensors"):
        torch.save(load_file(file), file.with_name("pytorch_model.bin"))
        file.unlink()
    assert torch.equal(embed(wick, folder, TEXTS), embed(wick, saved, TEXTS))


def test_every_form_of_input_and_output_agrees(wick, saved, tmp_path):
    texts = ["w1 w2", "", "[w3,w4]", "-w5"]
    command = ("embed", "-m", saved, "--device", "cpu")
    expected = embed(wick, saved, texts).numpy()
    printed = wick.run(*command, *(f"--prompt={text}" for text in texts)).stdout
    assert np.array_equal(np.loadtxt(printed.splitlines(), dtype=np.float32), expected)

    lines, output = tmp_path / "lines.txt", tmp_path / "vectors.npy"
    lines.write_bytes("\r\n".join(texts).encode("utf-8-sig"))
    assert wick.run(*command, "--prompt-file", lines, "-o", output).stdout == ""
    assert np.load(output).dtype == np.float32 and np.array_equal(np.load(output), expected)
    for content in ["\r".join(texts), "\n".join(texts).replace(" ", "\r")]:
        lines.write_bytes(content.encode())
        assert np.array_equal(
            np.float32(wick.json(*command, "--prompt-file", lines)["embeddings"]), expected
        )
    lines.write_text("")
    assert wick.json(*command, "--prompt-file", lines, "-o", output) == {
        "embeddings": [],
        "truncated": 0,
    }
    assert np.load(output).shape == (0, 24)


def test_texts_are_cut_only_by_the_model_and_are_counted(wick, saved):
    texts = random_texts([37, 38, 5, 200])  # With the prompt and the markers, 37 words just fit.
    command = "embed", "-m", saved, "--device", "cpu", *(f"--prompt={text}" for text in texts)
    result = wick.run(*command, "--json", "--max-batch-tokens", 16)
    assert "2 of 4 texts had more than the model's 40 tokens" in result.stderr
    answer = json.loads(result.stdout)
    assert answer["truncated"] == 2
    assert_close(answer["embeddings"], embed(wick, saved, texts))


def test_many_texts_keep_their_order_across_threads_and_batches(wick, saved):
    texts = random_texts([i * 7 % 60 for i in range(1500)])
    expected = embed(wick, saved, texts, "--threads", 1)
    assert_close(embed(wick, saved, texts, "--threads", 4, "--max-batch-tokens", 97), expected)
    assert_close(embed(wick, saved, texts[-1:]), expected[-1:])


@pytest.mark.parametrize(
    "flags, status, message",
    [
        ([], 2, "either --prompt or --prompt-file"),
        (["-p", "w1", "--pooling", "max"], 2, "cls, mean, last-token or splade"),
        (["-p", "w1", "--pooling", "splade"], 1, "ends in ForMaskedLM"),
        (["-p", "w1", "--dimensions", 25], 1, "from 1 to 24"),
        (["-p", "w1", "--prompt-name", "title"], 1, 'no prompt named "title"'),
        (["-p", "w1", "-p", "w1 " * 38, "--no-truncate"], 1, "index 1: it has 41 tokens"),
        (["-p", "w1", "-p", "w\udcff"], 1, "UTF-8"),
        (["-p", "w1", "-o", "/no/such/folder/v.npy"], 1, "/no/such/folder"),
    ],
)
def test_bad_requests_are_refused(wick, saved, flags, status, message):
    result = wick.run("embed", "-m", saved, *flags)
    assert result.returncode == status and message in result.stderr


@pytest.mark.parametrize("encoding, line", [("cp1252", 3), ("utf-16", 1)])
def test_a_file_in_another_encoding_fails_before_the_model_is_opened(
    wick, tmp_path, encoding, line
):
    lines = tmp_path / "lines.txt"
    lines.write_bytes("w1\r\n\r\ncafé\r\nw2".encode(encoding))
    message = wick.error("embed", "-m", tmp_path, "--prompt-file", lines)
    assert "lines.txt" in message and f"line {line} is not valid UTF-8" in message


def test_an_output_that_cannot_be_written_fails_before_the_model_is_opened(wick, tmp_path):
    output = tmp_path / "missing/vectors.npy"
    assert str(output.parent) in wick.error("embed", "-m", tmp_path, "-p", "w1", "-o", output)
    assert "is a folder" in wick.error("embed", "-m", tmp_path, "-p", "w1", "-o", tmp_path)
    texts = tmp_path / "texts.txt"
    texts.write_text("w1")
    assert "in .npy" in wick.error("embed", "-m", tmp_path, "--prompt-file", texts, "-o", texts)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"processing_kwargs": {"text": {"max_length": 8}}}, "processing_kwargs"),
        ({"modality_config": {"text": {}, "message": {}}}, "a chat template"),
    ],
)
def test_preprocessing_that_is_not_supported_is_refused(wick, saved, tmp_path, changes, message):
    assert "warning" not in wick.run("embed", "-m", saved, "-p", "w1").stderr
    write_json(shutil.copytree(saved, tmp_path / "model") / "sentence_bert_config.json", changes)
    assert f"asks for {message}" in wick.error("embed", "-m", tmp_path / "model", "-p", "w1")


def module(kind, path):
    return {"type": f"sentence_transformers.models.{kind}", "path": path}


@pytest.mark.parametrize(
    "file, changes, message",
    [
        ("config.json", {"model_type": "whisper"}, "use transcribe"),
        ("config.json", {"model_type": "deberta-v2"}, '"deberta-v2", which is not supported'),
        ("config.json", {"position_embedding_type": "alibi"}, '"alibi"'),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"hidden_act": "mish"}, '"mish"'),
        ("config.json", {"num_attention_heads": 5}, "does not divide"),
        ("config.json", {"num_hidden_layers": 3}, "no tensor"),
        ("config.json", {"max_position_embeddings": 2**24}, "has shape [300, 64]"),
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, '"awq"'),
        ("config.json", {"architectures": ["BertForTokenClassification"]}, "whole sequences"),
        ("config.json", {"architectures": ["BertForSequenceClassification"]}, "classifier.weight"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, '"weightedmean"'),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, '"cls and mean"'),
        ("1_Pooling/config.json", {"pooling_mode": None}, "names no mode"),
        ("2_Dense/config.json", {"in_features": 65}, "in_features is 65"),
        ("2_Dense/config.json", {"activation_function": "evil.Tanh"}, '"evil.Tanh"'),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual"),
        ("2_Dense/config.json", {"bias": False}, "linear.bias"),
        ("sentence_bert_config.json", {"max_seq_length": "long"}, "max_seq_length must be"),
        ("config_sentence_transformers.json", {"default_prompt_name": "x"}, "none of the prompts"),
        ("modules.json", [module("LSTM", "1_LSTM")], "models.LSTM"),
        ("modules.json", [module("Pooling", "../1_Pooling")], "its own subfolders"),
        ("modules.json", [module("Dense", "2_Dense")], "between Pooling and Normalize"),
        ("modules.json", [1], "a list of JSON objects"),
        ("2_Dense/model.safetensors", None, "2_Dense/model.safetensors"),
        ("tokenizer.json", None, "tokenizer"),
    ],
)
def test_bad_models_are_refused_by_name(wick, saved, tmp_path, file, changes, message):
    path = shutil.copytree(saved, tmp_path / "model") / file
    if changes is None:
        path.unlink()
    elif isinstance(changes, dict):
        write_json(path, {**json.loads(path.read_text()), **changes})
    else:
        write_json(path, changes)
    assert message in wick.error("embed", "-m", tmp_path / "model", "-p", "w1")


def test_weights_that_do_not_fit_are_noticed(wick, tmp_path):
    def damage(model):
        model.embeddings.word_embeddings.weight[4] = float("nan")

    write_encoder(tmp_path, "bert", changes={"vocab_size": 100}, alter=damage)
    command = ("embed", "-m", tmp_path, "--device", "cpu", "-p", "w1")
    assert "index 1: the model's output in f32 is not finite" in wick.error(*command, "-p", "w0")
    assert "token 154 is not among the model's 100" in wick.error(*command, "-p", "w150")
    change_config(tmp_path, {"num_hidden_layers": 1})
    assert "encoder.layer.1." in wick.error(*command)
