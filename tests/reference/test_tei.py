"""TEI's routes on the real server, against sentence-transformers and TEI's OpenAPI document."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import openai
import pytest
import torch
from encoders import encode, forward, least_cosine, pooled, random_texts, write_encoder
from huggingface_hub import InferenceClient
from sentence_transformers import CrossEncoder, SentenceTransformer
from serving import serve
from test_embeddings import (
    PASSAGES,
    assert_close,
    download,
    write_bare_encoder,
    write_sentence_model,
)
from tokenizers import Tokenizer

TEXTS = random_texts([3, 30, 1, 12])
LONG = random_texts([60])[0]
# TEI takes the softmax whatever the problem.
LABELS = {"id2label": {0: 'a"', 1: "b", 2: "c"}, "problem_type": "multi_label_classification"}


@pytest.fixture(scope="module")
def sentence_model(tmp_path_factory):
    """It has prompts, dense modules that end in 24 dimensions, and a limit of 40 tokens."""
    return write_sentence_model(tmp_path_factory.mktemp("sentence"))


@pytest.fixture(scope="module")
def embedder(sentence_model):
    with serve(sentence_model[1], "--device", "cpu", "--served-model-name", "tiny") as server:
        yield server


@pytest.fixture(scope="module")
def vectors(sentence_model):
    def vectors(texts, prompt="", normalize_embeddings=True, **options):
        return sentence_model[0].encode(
            texts, prompt=prompt, normalize_embeddings=normalize_embeddings, **options
        )

    return vectors


def scorer(folder, head, *flags, **changes):
    model = write_encoder(folder, "bert", head, changes)
    with serve(folder, "--device", "cpu", *flags) as server:
        yield server, model, folder


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    yield from scorer(tmp_path_factory.mktemp("classes"), "ForSequenceClassification", **LABELS)


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    yield from scorer(folder, "ForSequenceClassification", id2label={0: "score"})


@pytest.fixture(scope="module")
def splade(tmp_path_factory):
    yield from scorer(tmp_path_factory.mktemp("splade"), "ForMaskedLM", "--pooling", "splade")


def ask(server, path, **body):
    response = server.post(path, body)
    assert response.status == 200, response.body
    return response.json()


def test_embed(embedder, vectors):
    assert_close(ask(embedder, "/embed", inputs=TEXTS, unknown=1), vectors(TEXTS))
    assert_close(ask(embedder, "/embed", inputs=TEXTS[0], dimensions=None), vectors(TEXTS[:1]))
    raw = ask(embedder, "/embed", inputs=TEXTS, normalize=False)
    assert_close(raw, vectors(TEXTS, normalize_embeddings=False))
    short = ask(embedder, "/embed", inputs=TEXTS, dimensions=5, prompt_name="query")
    assert_close(short, vectors(TEXTS, prompt="W5 w6 w7 ", truncate_dim=5))


@pytest.mark.parametrize("text", [LONG, " ".join([LONG] * 100)], ids=["tokens", "characters"])
def test_long_texts_lose_the_chosen_end(embedder, vectors, text):
    assert_close(ask(embedder, "/embed", inputs=text), vectors([text]))
    tail = " ".join(text.split()[-38:])
    for left in ["Left", "left"]:
        assert_close(
            ask(embedder, "/embed", inputs=text, truncation_direction=left), vectors([tail])
        )


def test_token_ids_stand_for_their_text(embedder, vectors, sentence_model):
    ids = [encode(sentence_model[1], text).ids for text in TEXTS]
    assert_close(ask(embedder, "/embed", inputs=ids[1]), vectors(TEXTS[1:2]))
    assert_close(ask(embedder, "/embed", inputs=[*ids[:3], TEXTS[3]]), vectors(TEXTS))
    prompted = ask(embedder, "/embed", inputs=ids, prompt_name="document")
    assert_close(prompted, vectors(TEXTS, prompt="w8 "))


def test_embed_all(embedder, vectors):
    expected = vectors(TEXTS, normalize_embeddings=False, output_value="token_embeddings")
    for actual, rows in zip(ask(embedder, "/embed_all", inputs=TEXTS), expected, strict=True):
        assert_close(actual, rows)


def test_similarity(embedder, vectors):
    inputs = {"source_sentence": TEXTS[0], "sentences": TEXTS}
    expected = vectors(TEXTS, prompt="w8 ")
    for path in ["/similarity", "/"]:
        actual = ask(embedder, path, inputs=inputs, parameters={"prompt_name": "document"})
        assert_close(actual, expected @ expected[0])


def test_hosting_platforms_routes(embedder, vectors):
    assert_close(ask(embedder, "/invocations", inputs=TEXTS), vectors(TEXTS))
    instances = [{"inputs": TEXTS[:3]}, {"inputs": TEXTS[3], "dimensions": 2}]
    first, second = ask(embedder, "/vertex", instances=instances)["predictions"]
    assert_close(first, vectors(TEXTS[:3]))
    assert_close(second, vectors(TEXTS[3:], truncate_dim=2))
    for path in ["/health", "/", "/ping"]:
        assert (embedder.get(path).status, embedder.get(path).body) == (200, b"")


def test_the_openai_client(embedder, vectors):
    client = openai.OpenAI(base_url=f"{embedder.url}/v1", api_key="none", max_retries=0)
    for options in [{}, {"encoding_format": "float"}, {"dimensions": 7}, {"dimensions": 8}]:
        answer = client.embeddings.create(model="any", input=TEXTS, **options)
        expected = vectors(TEXTS, prompt="w8 ", truncate_dim=options.get("dimensions"))
        assert_close([row.embedding for row in answer.data], expected)
    assert [row.index for row in answer.data] == [0, 1, 2, 3]
    assert (answer.model, answer.usage.prompt_tokens, answer.usage.total_tokens) == ("tiny", 58, 58)
    assert [model.id for model in client.models.list()] == ["tiny"]
    with pytest.raises(openai.UnprocessableEntityError, match="dimensions"):
        client.embeddings.create(model="any", input="w1", dimensions=25)
    with pytest.raises(openai.BadRequestError, match="generates no text"):
        client.completions.create(model="tiny", prompt="w1")

    row = ask(embedder, "/embeddings", input=TEXTS[0], encoding_format="base64")["data"][0]
    floats = np.frombuffer(base64.b64decode(row["embedding"], validate=True), "<f4")
    expected = ask(embedder, "/embed", inputs=TEXTS[0], prompt_name="document")[0]
    assert (floats == np.float32(expected)).all()


def openai_vectors(server, inputs):
    return [row["embedding"] for row in ask(server, "/v1/embeddings", input=inputs)["data"]]


def assert_ids_are_refused(server, ids):
    response = server.post("/v1/embeddings", {"input": ids})
    assert response.status == 400
    assert "check_embedding_ctx_length=False" in response.json()["message"]


def test_the_openai_route_takes_only_the_models_own_ids(embedder, vectors, sentence_model):
    texts = [*TEXTS, LONG, "w1 unknown"]
    ids = [encode(sentence_model[1], text).ids for text in texts]
    assert_close(openai_vectors(embedder, ids), vectors(texts, prompt="w8 "))
    for foreign in [5, 6], [[9906, 1917]], ids[0][1:], [ids[0], ids[1][:-1]], [0]:
        assert_ids_are_refused(embedder, foreign)


def test_a_model_without_special_tokens_takes_ids_only_on_teis_routes(tmp_path):
    write_encoder(tmp_path, "bert")
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "post_processor": None}))
    with serve(tmp_path, "--device", "cpu") as server:
        assert_ids_are_refused(server, [5, 6])
        assert ask(server, "/embed", inputs=[5, 6]) == ask(server, "/embed", inputs="w1 w2")


def test_a_bare_encoder_follows_tei_only_on_its_routes(tmp_path):
    model = write_bare_encoder(tmp_path, "bert")
    first = pooled(model[0].auto_model.requires_grad_(False), tmp_path, TEXTS, "cls")
    with serve(tmp_path, "--device", "cpu") as server:
        assert_close(ask(server, "/embed", inputs=TEXTS, normalize=False), first)
        assert server.get("/info").json()["model_type"] == {"embedding": {"pooling": "cls"}}
        assert_close(openai_vectors(server, TEXTS), model.encode(TEXTS, normalize_embeddings=True))
        assert server.post("/v1/embeddings", {"input": TEXTS}).headers["x-truncated-inputs"] == "1"


def test_huggingface_hubs_client(embedder, vectors):
    client = InferenceClient(embedder.url, api_key="none")
    assert_close(client.feature_extraction(TEXTS[0]), vectors(TEXTS[:1]))
    actual = client.feature_extraction(LONG, normalize=False, prompt_name="document", truncate=True)
    assert_close(actual, vectors([LONG], prompt="w8 ", normalize_embeddings=False))
    assert_close(client.sentence_similarity(TEXTS[0], TEXTS), vectors(TEXTS) @ vectors(TEXTS)[0])

    # The client makes these calls only if a provider is named.
    client = InferenceClient(embedder.url, provider="hf-inference", api_key="none")
    assert client.health_check()
    assert client.get_endpoint_info()["max_input_length"] == 40


def test_batching_across_requests_changes_no_vector(embedder, vectors):
    texts = random_texts([1 + i % 37 for i in range(200)])
    with ThreadPoolExecutor(32) as pool:
        actual = list(pool.map(lambda text: ask(embedder, "/embed", inputs=text)[0], texts))
    assert_close(actual, vectors(texts))


def test_headers_and_metrics(embedder):
    counts = {
        "te_request_count": 1,
        "te_request_success": 1,
        "te_request_duration_count": 1,
        "te_request_failure": 1,
        "te_embed_count": 2,
        "te_embed_inference_duration_count": 2,
        "te_request_input_length_sum": 7,
        "te_batch_next_tokens_sum": 7,
        "te_batch_next_size_count": 1,
        "te_queue_size": 0,
    }

    def read():
        # The parser adds a suffix to the names of counters.
        return {name: embedder.metric(name) + embedder.metric(f"{name}_total") for name in counts}

    before = read()
    headers = embedder.post("/embed", {"inputs": ["w1 é", "w2"]}).headers
    embedder.post("/embed", {"inputs": ""})
    assert {name: value - before[name] for name, value in read().items()} == counts
    assert (headers["x-compute-characters"], headers["x-compute-tokens"]) == ("6", "7")
    parts = [int(headers[f"x-{part}-time"]) for part in ["tokenization", "queue", "inference"]]
    assert 0 <= sum(parts) <= int(headers["x-total-time"]) == int(headers["x-compute-time"])


def test_embed_sparse(splade):
    server, model, folder = splade
    actual = torch.zeros(len(TEXTS), model.config.vocab_size)
    answer = ask(server, "/embed_sparse", inputs=TEXTS)
    for row, entries in zip(actual, answer, strict=True):
        for entry in entries:
            assert entry["value"] != 0
            row[entry["index"]] = entry["value"]
    assert_close(actual, pooled(model, folder, TEXTS, "splade"))
    assert ask(server, "/", inputs=TEXTS) == answer


def test_predict(classifier):
    server, model, folder = classifier

    def check(actual, *texts, raw=False):
        logits = forward(model, encode(folder, *texts))
        scores, order = (logits if raw else logits.softmax(0)).sort(descending=True)
        assert [entry["label"] for entry in actual] == [
            LABELS["id2label"][i] for i in order.tolist()
        ]
        assert_close([entry["score"] for entry in actual], scores)

    check(ask(server, "/predict", inputs=TEXTS[0]), TEXTS[0])
    check(ask(server, "/", inputs=TEXTS[:1], raw_scores=True), TEXTS[0], raw=True)
    check(ask(server, "/predict", inputs=TEXTS[:2]), *TEXTS[:2])
    single, pair = ask(server, "/predict", inputs=[TEXTS[:1], TEXTS[1:3]])
    check(single, TEXTS[0])
    check(pair, *TEXTS[1:3])
    maps = {"id2label": {"0": 'a"', "1": "b", "2": "c"}, "label2id": {'a"': 0, "b": 1, "c": 2}}
    assert server.get("/info").json()["model_type"] == {"classifier": maps}


def test_rerank(reranker):
    server, model, folder = reranker
    texts = [*TEXTS, " ".join([LONG] * 6)]
    logits = torch.cat([forward(model, encode(folder, LONG, text, 300)) for text in texts])
    best, order = logits.sort(descending=True)
    ranks = ask(server, "/rerank", query=LONG, texts=texts)
    assert [list(rank) for rank in ranks] == [["index", "score"]] * 5
    assert [rank["index"] for rank in ranks] == order.tolist()
    assert_close([rank["score"] for rank in ranks], best.sigmoid())
    ranks = ask(server, "/", query=LONG, texts=texts, raw_scores=True, return_text=True)
    assert [rank["text"] for rank in ranks] == [texts[i] for i in order]
    assert_close([rank["score"] for rank in ranks], best)


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank"])
def test_coheres_rerank(reranker, path):
    server, model, folder = reranker

    def expected(texts):
        pairs = [encode(folder, "w1 w2", text, 300) for text in texts]
        scores, order = torch.cat([forward(model, pair) for pair in pairs]).sigmoid().sort()
        return scores.flip(0), order.flip(0).tolist(), sum(len(pair.ids) for pair in pairs)

    scores, order, tokens = expected(TEXTS)
    answer = ask(server, path, model="any", query="w1 w2", documents=TEXTS)
    assert [list(result) for result in answer["results"]] == [["index", "relevance_score"]] * 4
    assert [result["index"] for result in answer["results"]] == order
    assert_close([result["relevance_score"] for result in answer["results"]], scores)
    assert answer["meta"]["tokens"]["input_tokens"] == answer["usage"]["total_tokens"] == tokens

    objects = [{"text": text, "title": "unread"} for text in TEXTS]
    options = {"top_n": 2, "return_documents": True, "rank_fields": ["text"]}
    results = ask(server, path, query="w1 w2", documents=objects, **options)["results"]
    assert [result["document"] for result in results] == [{"text": TEXTS[i]} for i in order[:2]]

    scores, _, _ = expected([" ".join(text.split()[:2]) for text in TEXTS])
    cut = ask(server, path, query="w1 w2", documents=TEXTS, max_tokens_per_doc=2, top_n=9)
    assert_close([result["relevance_score"] for result in cut["results"]], scores)


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"documents": []}, 400, "`documents`"),
        ({"documents": [{"title": "w1"}]}, 422, "`documents[0].text`"),
        ({"documents": ["w1", 2]}, 422, "`documents[1]`"),
        ({"documents": ["w1"] * 2049}, 422, "batch size 2049 > maximum allowed batch size 2048"),
        ({"documents": ["w1"] * 2048, "query": "w1 " * 12_000}, 422, "more than 64.0 MiB"),
        ({"query": None}, 422, "`query`"),
        ({"top_n": -1}, 422, "`top_n`"),
        ({"max_tokens_per_doc": 0}, 422, "`max_tokens_per_doc`"),
        ({"rank_fields": ["title"]}, 422, "`rank_fields`"),
        ({"max_chunks_per_doc": 10}, 422, "`max_chunks_per_doc`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_for_coheres_rerank(reranker, changes, status, cause):
    response = reranker[0].post("/v1/rerank", {"query": "w1", "documents": TEXTS, **changes})
    assert response.status == status and cause in response.json()["message"]


def test_openais_and_coheres_routes_take_2048_inputs(embedder, vectors, reranker):
    def embed(_):
        return ask(embedder, "/v1/embeddings", input=["w1", "w2 w3"] * 1024)["data"]

    with ThreadPoolExecutor(4) as pool:
        for data in pool.map(embed, range(4)):
            expected = np.tile(vectors(["w1", "w2 w3"], prompt="w8 "), (1024, 1))
            assert_close([each["embedding"] for each in data], expected)
    assert embedder.post("/v1/embeddings", {"input": ["w1"] * 2049}).status == 422
    results = ask(reranker[0], "/v1/rerank", query="w1", documents=["w2"] * 2048)["results"]
    assert sorted(result["index"] for result in results) == list(range(2048))


def test_a_batch_limit_that_is_given_holds_for_every_route(sentence_model):
    with serve(sentence_model[1], "--device", "cpu", "--max-client-batch-size", 3) as server:
        assert server.post("/v1/embeddings", {"input": TEXTS[:3]}).status == 200
        assert server.post("/v1/embeddings", {"input": TEXTS}).status == 422


def test_scores_that_round_alike_keep_the_order_of_their_logits(tmp_path):
    def raise_logits(model):
        model.classifier.bias += 50

    changes = {"id2label": {0: "score"}}
    model = write_encoder(tmp_path, "bert", "ForSequenceClassification", changes, raise_logits)
    texts = sorted(TEXTS, key=lambda text: forward(model, encode(tmp_path, "w1", text)).item())
    with serve(tmp_path, "--device", "cpu") as server:
        ranks = ask(server, "/rerank", query="w1", texts=texts)
    assert ranks == [{"index": index, "score": 1.0} for index in [3, 2, 1, 0]]


def test_the_models_own_defaults_apply_only_on_the_openai_route(tmp_path):
    model, folder = write_sentence_model(tmp_path, truncate_dim=10)
    expected = model.encode(TEXTS, prompt="", truncate_dim=24, normalize_embeddings=True)
    with serve(folder, "--device", "cpu") as server:
        assert_close(ask(server, "/embed", inputs=TEXTS), expected)
        assert_close(openai_vectors(server, TEXTS), model.encode(TEXTS, normalize_embeddings=True))
    assert "truncate_dim of 10" in server.final_log
    assert 'default prompt "document"' in server.final_log


def test_a_published_embedder_and_its_tokenizer():
    folder = download("sentence-transformers/all-MiniLM-L6-v2")
    texts = [text for text in PASSAGES if text]
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    with serve(folder, "--device", "cpu") as server:
        expected = SentenceTransformer(folder, device="cpu").encode(texts)
        assert least_cosine(ask(server, "/embed", inputs=texts), expected) >= 0.9999

        for text, tokens in zip(texts, ask(server, "/tokenize", inputs=texts), strict=True):
            encoding = tokenizer.encode(text)
            first, *middle, _ = tokens
            assert [token["id"] for token in tokens] == encoding.ids
            assert first == {
                "id": 101,
                "text": "[CLS]",
                "special": True,
                "start": None,
                "stop": None,
            }
            for token, (start, stop) in zip(middle, encoding.offsets[1:-1], strict=True):
                assert (token["text"], token["special"]) == (text[start:stop], False)
                assert token["start"] == len(text[:start].encode())
                assert token["stop"] == len(text[:stop].encode())
        ids = tokenizer.encode(texts[0]).ids
        plain = ask(server, "/tokenize", inputs=texts[0], add_special_tokens=False)
        assert [token["id"] for token in plain[0]] == ids[1:-1]
        assert ask(server, "/decode", ids=ids) == [tokenizer.decode(ids)]
        kept = ask(server, "/decode", ids=[ids, ids[:2]], skip_special_tokens=False)
        assert kept == tokenizer.decode_batch([ids, ids[:2]], skip_special_tokens=False)


def test_a_published_reranker():
    folder = download("cross-encoder/ms-marco-MiniLM-L6-v2")
    query, texts = "How many people live in Berlin?", [text for text in PASSAGES if text]
    pairs = [(query, text) for text in texts]
    logits = CrossEncoder(folder, device="cpu").predict(pairs, activation_fn=torch.nn.Identity())
    with serve(folder, "--device", "cpu") as server:
        ranks = ask(server, "/rerank", query=query, texts=texts, raw_scores=True)
    assert_close([rank["score"] for rank in sorted(ranks, key=lambda r: r["index"])], logits, 1e-3)


def as_json_schema(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""
    if isinstance(node, list):
        return [as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {key: as_json_schema(value) for key, value in node.items()}
    return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") is True else schema


def test_answers_fit_the_openapi_document(test_data, embedder, classifier, reranker, splade):
    document = as_json_schema(json.loads((test_data / "tei-openapi.json").read_text()))
    texts = {"inputs": TEXTS}
    calls = [
        (embedder, "/embed", texts),
        (embedder, "/embed", {"inputs": 1}),
        (embedder, "/embed_all", texts),
        (embedder, "/embed_sparse", texts),
        (embedder, "/similarity", {"inputs": {"source_sentence": "w1", "sentences": TEXTS}}),
        (embedder, "/tokenize", texts),
        (embedder, "/decode", {"ids": [5, 6]}),
        (embedder, "/v1/embeddings", {"input": TEXTS}),
        (embedder, "/v1/embeddings", {"input": TEXTS, "encoding_format": "base64"}),
        (splade[0], "/embed_sparse", texts),
        (classifier[0], "/predict", {"inputs": "w1"}),
        (classifier[0], "/predict", {"inputs": [["w1"]]}),
        (reranker[0], "/rerank", {"query": "w1", "texts": TEXTS, "return_text": True}),
        *((server, "/info", None) for server in [embedder, classifier[0], reranker[0], splade[0]]),
    ]
    for server, path, body in calls:
        response = server.post(path, body) if body else server.get(path)
        (operation,) = document["paths"][path].values()
        content = operation["responses"][str(response.status)]["content"]
        schema = content[response.headers["Content-Type"]]["schema"]
        jsonschema.validate(response.json(), {**schema, "components": document["components"]})
    posts = {path for path, item in document["paths"].items() if "post" in item}
    assert posts <= {path for _, path, _ in calls}


def assert_refused(response, status, kind, cause):
    error = response.json()
    assert (response.status, error["error_type"]) == (status, kind), error
    assert cause in error["error"]


SENTENCES = {"source_sentence": "w1", "sentences": ["w1"] * 32}


@pytest.mark.parametrize(
    "path, body, status, kind, cause",
    [
        ("/embed", b"", 400, "Validation", "not valid JSON"),
        ("/embed", b'{"inputs": "w1"', 400, "Validation", "not valid JSON"),
        ("/embed", b'{"inputs": "\xff"}', 400, "Validation", "UTF-8"),
        ("/embed", b'{"inputs": "\\ud800"}', 400, "Validation", "surrogate"),
        ("/embed", b'{"inputs": 1e999}', 400, "Validation", "overflow"),
        ("/tokenize", b"[" * 100_000, 400, "Validation", "nested"),
        ("/embed", {"inputs": "w" * 2_000_000}, 413, "Validation", "2000000"),
        ("/embed", ["w1"], 422, "Validation", "expected an object"),
        ("/embed", {"input": "w1"}, 422, "Validation", "missing field `inputs`"),
        ("/embed", {"inputs": ["w1", None]}, 422, "Validation", "`inputs[1]`"),
        ("/embed", {"inputs": [5, "w1"]}, 422, "Validation", "a token id"),
        ("/embed", {"inputs": [[5, -1]]}, 422, "Validation", "`inputs[0][1]`"),
        ("/embed", {"inputs": [2**32 + 5]}, 422, "Validation", "a token id"),
        ("/embed", {"inputs": [204]}, 422, "Validation", "vocabulary"),
        ("/embed", {"inputs": ["w1"] * 33}, 422, "Validation", "batch size 33"),
        ("/tokenize", {"inputs": ["w1"] * 33}, 422, "Validation", "--max-client-batch-size"),
        ("/embed", {"inputs": ["w1", LONG], "truncate": False}, 422, "Validation", "40 tokens"),
        ("/embed", {"inputs": "w" * 10_001, "truncate": False}, 422, "Validation", "characters"),
        ("/embed", {"inputs": "w1", "truncate": "yes"}, 422, "Validation", "`truncate`"),
        ("/embed", {"inputs": "w1", "truncation_direction": "Up"}, 422, "Validation", "Left"),
        ("/embed", {"inputs": "w1", "prompt_name": "x"}, 422, "Validation", '"query"'),
        ("/embed", {"inputs": "w1", "dimensions": 0}, 422, "Validation", "1 to 24"),
        ("/embed", {"inputs": "w1", "dimensions": 25}, 422, "Validation", "1 to 24"),
        ("/embed", {"inputs": "w1", "dimensions": 1.5}, 422, "Validation", "`dimensions`"),
        ("/embed", {"inputs": ""}, 400, "Empty", "`inputs`"),
        ("/embed", {"inputs": []}, 400, "Empty", "`inputs`"),
        ("/embed_all", {"inputs": ["w1", []]}, 400, "Empty", "`inputs[1]`"),
        ("/similarity", {"inputs": SENTENCES}, 422, "Validation", "batch size"),
        ("/similarity", {"inputs": {**SENTENCES, "sentences": []}}, 400, "Empty", "sentences"),
        ("/tokenize", {"inputs": [5]}, 422, "Validation", "a string"),
        ("/tokenize", {"inputs": "w" * 10_001}, 422, "Validation", "characters"),
        ("/decode", {"ids": []}, 400, "Empty", "`ids`"),
        ("/decode", {"ids": [[5]] * 33}, 422, "Validation", "batch size"),
        ("/vertex", {"instances": [{"inputs": 1}]}, 422, "Validation", "`instances[0].inputs`"),
        ("/embed_sparse", {"inputs": "w1"}, 424, "Backend", "SPLADE"),
        ("/predict", {"inputs": "w1"}, 424, "Backend", "not a classifier"),
        ("/rerank", {"query": "w1", "texts": ["w1"]}, 424, "Backend", "not a re-ranker"),
        ("/info", {}, 405, "Validation", "GET"),
        ("/missing", {}, 404, "Validation", "/missing"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input(embedder, path, body, status, kind, cause):
    assert_refused(embedder.post(path, body), status, kind, cause)


def test_the_openai_route_has_its_own_error_form(embedder):
    for body, status, kind in [
        ({"input": []}, 400, "Empty"),
        (b'{"input": []}'.ljust(2**23), 400, "Empty"),
        (b" " * (2**23 + 1), 413, "Validation"),
    ]:
        response = embedder.post("/v1/embeddings", body)
        assert response.status == status
        assert response.json() == {
            "message": response.json()["message"],
            "code": status,
            "type": kind,
        }


def test_bad_input_for_other_kinds_of_model(classifier, reranker, splade):
    predict = classifier[0].post
    assert_refused(predict("/predict", {"inputs": TEXTS[:3]}), 422, "Validation", "a pair")
    assert_refused(predict("/predict", {"inputs": [["w1"], "w2"]}), 422, "Validation", "inputs[1]")
    assert_refused(predict("/predict", {"inputs": ["", ""]}), 400, "Empty", "inputs")
    assert_refused(predict("/embed", {"inputs": "w1"}), 424, "Backend", "/predict")
    assert_refused(predict("/rerank", {"query": "w1", "texts": TEXTS}), 424, "Backend", "/predict")
    assert_refused(reranker[0].post("/rerank", {"query": "w1", "texts": []}), 400, "Empty", "texts")
    assert_refused(splade[0].post("/embed", {"inputs": "w1"}), 424, "Backend", "/embed_sparse")


def test_a_result_that_is_not_finite_fails_its_own_request(tmp_path):
    def poison(model):
        model.embeddings.word_embeddings.weight[4] = torch.nan  # It is w0.

    model = write_encoder(tmp_path, "bert", alter=poison)
    expected = pooled(model, tmp_path, ["w1 w2"], "cls")
    with serve(tmp_path, "--device", "cpu") as server, ThreadPoolExecutor(16) as pool:
        bodies = [{"inputs": text, "normalize": False} for text in ["w1 w2", "w1 w0"] * 40]
        responses = list(pool.map(lambda body: server.post("/embed", body), bodies))
        assert server.get("/health").status == 200
    for good, bad in zip(responses[::2], responses[1::2], strict=True):
        assert_close(good.json(), expected)
        assert_refused(bad, 424, "Backend", "NaN")
