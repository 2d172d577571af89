"""Whisper beside transformers: real models on real speech, and random ones of other shapes."""

import functools
import io
import json
import re
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soundfile
import torch
import wick as package
from common import run_with_peak_rss
from openai.types.audio import TranscriptionVerbose
from python_support import every_device, interrupted, needs_fork, run_quietly
from random_pipelines import endless_whisper, warble
from scipy.signal import resample_poly
from serving import serve
from transformers import (
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperTokenizer,
    pipeline,
)

TINY, BASE = "openai/whisper-tiny", "openai/whisper-base"
RATE = 16000
END = 50257
SAID = "and so my fellow americans ask not what your country can do for you ask what you can do for your country"  # noqa: E501
SMALL = {"d_model": 64, "vocab_size": 2000, "max_target_positions": 80, "init_std": 0.3}
for side in "encoder", "decoder":
    SMALL |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 96}


def words(text):
    return re.findall(r"[a-z']+", text.lower())


@functools.cache
def transcriber(name):
    return package.Transcriber(name, device="cpu")


@pytest.fixture(scope="module")
def jfk(test_data):
    return test_data / "audio/jfk.wav"


@pytest.fixture(scope="module")
def speech(jfk):
    return soundfile.read(jfk, dtype="float32")[0]


def hear(samples, name=TINY, **options):
    return transcriber(name).transcribe(package.tensor(np.float32(samples)), **options)


def tokens_of(transcript):
    return [token for segment in transcript.segments for token in segment.tokens]


def features(samples, bins=80):
    extract = WhisperFeatureExtractor(feature_size=bins)
    return extract(samples, sampling_rate=RATE, return_tensors="pt").input_features


@pytest.mark.parametrize("name", [TINY, BASE])
def test_transformers_greedy_tokens(wick, name, jfk, speech):
    model = WhisperForConditionalGeneration.from_pretrained(name)
    plain = model.generate(features(speech))[0].tolist()
    found = wick.json("transcribe", "-m", name, jfk, "--device", "cpu")
    assert found["tokens"] == [token for token in plain if token < END]
    assert words(found["text"]) == SAID.split()
    assert (found["language"], found["duration"]) == ("en", 11)

    timed = model.generate(features(speech), return_timestamps=True, return_segments=True)
    expected = [
        (float(each["start"]), float(each["end"]), [t for t in each["tokens"].tolist() if t < END])
        for each in timed["segments"][0]
    ]
    segments = hear(speech, name, timestamps=True).segments
    assert [(each.start, each.end, each.tokens) for each in segments] == [
        (pytest.approx(start), pytest.approx(min(end, 11)), tokens)
        for start, end, tokens in expected
    ]


def timed_words(samples, name=TINY, **options):
    found = hear(samples, name, word_timestamps=True, **options).words
    return [(word.text, word.start, word.end) for word in found]


@pytest.mark.parametrize(
    ("name", "language"), [(TINY, "english"), (BASE, "english"), (TINY, "chinese")]
)
def test_transformers_word_timestamps(speech, name, language):
    listen = pipeline("automatic-speech-recognition", name, device="cpu")
    listen.tokenizer.language = language  # Else it splits any language at spaces.
    options = {"language": language, "num_beams": 1}
    chunks = listen(speech, return_timestamps="word", generate_kwargs=options)["chunks"]
    expected = [(each["text"].strip(), *map(pytest.approx, each["timestamp"])) for each in chunks]
    assert len(expected) > 10
    assert timed_words(speech, name, language=language, temperature=0) == expected


def test_words_keep_their_times_in_later_windows(speech):
    """The first word of a sentence starts in the pause before it, so its end is compared."""
    once = [end for _, _, end in timed_words(speech)]
    found = timed_words(np.concatenate([np.zeros(5 * RATE), np.tile(speech, 4)]))
    assert words(" ".join(text for text, _, _ in found)) == SAID.split() * 4
    times = [time for _, start, end in found for time in (start, end)]
    assert times == sorted(times) and times[-1] <= 49
    errors = np.reshape(times[1::2], (4, -1)) - once - np.c_[5:49:11]
    assert np.median(abs(errors), 1).max() < 0.1


@every_device
def test_the_word_timestamps_of_a_random_model(tmp_path, device):
    """Its text fills the context, and each token is a word."""
    torch.manual_seed(0)
    model = endless_whisper(tmp_path, SMALL | {"median_filter_width": 3}, torch.float32)
    settings = model.generation_config
    settings.alignment_heads = [[1, 0], [0, 1], [1, 1]]
    settings.suppress_tokens.remove(settings.no_timestamps_token_id + 1)
    settings.save_pretrained(tmp_path)
    samples = warble(30).numpy()
    options = {"return_timestamps": True, "return_token_timestamps": True}
    written = model.generate(features(samples), language="en", **options)
    found = package.Transcriber(tmp_path, device=device).transcribe(
        package.tensor(samples), language="en", temperature=0, word_timestamps=True
    )
    ends = written["token_timestamps"][0, 1:77].tolist()
    assert tokens_of(found) == written["sequences"][0, 1:77].tolist() and len(set(ends)) > 20
    assert [word.end for word in found.words] == pytest.approx(ends)


@pytest.mark.parametrize(("heads", "cause"), [(None, "is missing"), ([[2, 0]], "from 0 to 1")])
def test_only_words_need_alignment_heads(wick, tmp_path, heads, cause):
    settings = endless_whisper(tmp_path, SMALL, torch.float32).generation_config
    settings.alignment_heads = heads
    settings.save_pretrained(tmp_path)
    soundfile.write(tmp_path / "a.wav", warble(1).numpy(), RATE)
    command = "transcribe", tmp_path, tmp_path / "a.wav", "--device=cpu", "--temperature=0"
    assert wick.json(*command)["words"] == []
    assert cause in wick.error(*command, "--json", "--word-timestamps")
    assert "needs --format json" in wick.run(*command, "--word-timestamps").stderr
    with serve(tmp_path, "--device", "cpu") as server:
        audio = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none").audio
        options = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}
        with pytest.raises(openai.BadRequestError, match=cause) as refusal:
            audio.transcriptions.create(model="", file=tmp_path / "a.wav", **options)
        assert tmp_path.name not in str(refusal.value)


def test_a_language_a_task_and_a_prompt(speech):
    model = WhisperForConditionalGeneration.from_pretrained(TINY)
    prompt = "Kennedy, 1961."
    ids = WhisperTokenizer.from_pretrained(TINY).get_prompt_ids(prompt, return_tensors="pt")
    for theirs, ours in [
        ({"language": "de"}, {"language": "de"}),
        ({"language": "de", "task": "translate"}, {"language": "de", "translate": True}),
        ({"prompt_ids": ids}, {"prompt": prompt}),
    ]:
        expected = model.generate(features(speech), **theirs)[0].tolist()
        assert tokens_of(hear(speech, temperature=0, **ours)) == [t for t in expected if t < END]


@every_device
@pytest.mark.parametrize("bins", [80, 128])
def test_random_models(tmp_path, device, bins):
    torch.manual_seed(bins)
    model = endless_whisper(tmp_path, SMALL | {"num_mel_bins": bins}, torch.float32)
    samples = warble(7).numpy()
    expected = model.generate(features(samples, bins), language="en")[0].tolist()
    assert len(set(expected)) > 5
    found = package.Transcriber(tmp_path, device=device).transcribe(
        package.tensor(samples), language="en", temperature=0
    )
    assert len(tokens_of(found)) == 76 and tokens_of(found) == expected[:76]


@every_device
def test_concurrent_calls_give_what_each_gives_alone(tmp_path, device):
    """There are more than slots, of several windows, with prompts, timestamps and retries."""
    torch.manual_seed(0)
    endless_whisper(tmp_path, SMALL | {"max_target_positions": 32}, torch.float32)
    file = tmp_path / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"suppress_tokens": []}))
    model = package.Transcriber(tmp_path, device=device)
    kinds = [
        {"temperature": 0},
        {"temperature": 0, "timestamps": True, "language": "de"},
        {"temperature": 0.7, "seed": 3, "prompt": "a"},
        {"translate": True},
    ]

    def written(i):
        samples = package.tensor(warble(35 if i == 0 else 1 + i / 4).numpy())
        segments = model.transcribe(samples, **kinds[i % 4]).segments
        exact = [(each.start, each.end, each.temperature, each.tokens) for each in segments]
        return exact, [each.avg_logprob + each.no_speech_prob for each in segments]

    alone = [written(i) for i in range(18)]
    assert len({str(exact) for exact, _ in alone}) > 12
    with ThreadPoolExecutor(18) as threads:
        together = list(threads.map(written, range(18)))
    assert together == [(exact, pytest.approx(scores, abs=1e-3)) for exact, scores in alone]


@needs_fork
def test_a_forked_child_transcribes(tmp_path):
    torch.manual_seed(0)
    endless_whisper(tmp_path, SMALL | {"max_target_positions": 16}, torch.float32)
    run_quietly(f"""
import os, wick
model = wick.Transcriber({str(tmp_path)!r}, device="cpu")
samples = wick.randn(32000) * wick.linspace(0, 0.3, 32000)
text = model.transcribe(samples, temperature=0).text
if os.fork() == 0:
    os._exit(model.transcribe(samples, temperature=0).text != text)
assert text and os.wait()[1] == 0
""")


def test_the_server_answers_concurrent_requests_as_it_does_each_alone(tmp_path):
    torch.manual_seed(0)
    endless_whisper(tmp_path, SMALL, torch.float32)
    files = [io.BytesIO() for _ in range(6)]
    for i, file in enumerate(files):
        soundfile.write(file, warble(1 + i).numpy(), RATE, format="WAV")
    with serve(tmp_path, "--device", "cpu", "--threads", 1, "--max-batch-requests", 4) as server:
        audio = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0).audio

        def text(file):
            return audio.transcriptions.create(
                model="x", file=file.getvalue(), temperature=0.1
            ).text

        alone = [text(file) for file in files]
        assert len(set(alone)) == len(files)
        with ThreadPoolExecutor(len(files)) as threads:
            assert list(threads.map(text, files)) == alone


def test_a_checkpoints_language_and_task_are_the_defaults(wick, tmp_path):
    torch.manual_seed(0)
    model = endless_whisper(tmp_path, SMALL | {"max_target_positions": 24}, torch.float32)
    samples = warble(3).numpy()
    expected = {}
    for language, task in [(a, b) for a in ("en", "de") for b in ("transcribe", "translate")]:
        tokens = model.generate(features(samples), language=language, task=task)
        expected[language, task] = tokens[0, :20].tolist()
    assert len(set(map(tuple, expected.values()))) == 4

    def written(**options):
        loaded = package.Transcriber(tmp_path, device="cpu")
        tokens = tokens_of(loaded.transcribe(package.tensor(samples), temperature=0, **options))
        return next(key for key, theirs in expected.items() if theirs == tokens)

    detected, _ = written()
    other, name = {"en": ("de", "German"), "de": ("en", "English")}[detected]
    language = model.generation_config.lang_to_id[f"<|{other}|>"]
    translate = model.generation_config.task_to_id["translate"]
    forced = {"forced_decoder_ids": [[1, language], [2, translate]]}
    files = tmp_path / "generation_config.json", tmp_path / "config.json"
    originals = [json.loads(file.read_text()) for file in files]
    for *changes, defaults in [
        ({"language": name}, {}, (other, "transcribe")),
        ({"language": f"<|{other}|>"}, forced, (other, "transcribe")),
        ({"task": "translate"} | forced, {}, (detected, "translate")),
        ({"forced_decoder_ids": [[1, None]]}, forced, (detected, "transcribe")),
        ({}, forced, (other, "translate")),
        (forced, {}, (other, "translate")),
    ]:
        for file, original, change in zip(files, originals, changes, strict=True):
            file.write_text(json.dumps(original | change))
        assert written() == defaults, changes
    assert written(language="") == (other, "translate")
    assert written(language="auto", translate=False) == (detected, "transcribe")

    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    command = "transcribe", "-m", tmp_path, tmp_path / "a.wav", "--temperature", 0, "--device=cpu"
    assert wick.json(*command)["tokens"] == expected[other, "translate"]
    assert wick.json(*command, "--no-translate")["tokens"] == expected[other, "transcribe"]


def test_an_unsure_model_is_given_higher_temperatures(tmp_path):
    torch.manual_seed(0)
    endless_whisper(tmp_path, SMALL | {"init_std": 0.02}, torch.float32)
    model, samples = package.Transcriber(tmp_path, device="cpu"), package.tensor(warble(7).numpy())
    stuck = model.transcribe(samples, temperature=0)
    assert len(set(tokens_of(stuck))) < 20
    freed = model.transcribe(samples)
    assert freed.segments[0].temperature > 0 and len(set(tokens_of(freed))) > 40
    assert tokens_of(model.transcribe(samples)) == tokens_of(freed)
    assert tokens_of(model.transcribe(samples, seed=1)) != tokens_of(freed)


FORMS = {
    "stereo.wav": (44100, 2, "PCM_16"),
    "24.wav": (48000, 1, "PCM_24"),
    "float.wav": (22050, 6, "FLOAT"),
    "64.rf64": (16000, 1, "PCM_16"),
    "a.flac": (44100, 2, "PCM_16"),
    "a.ogg": (32000, 2, "VORBIS"),
    "opus.ogg": (48000, 1, "OPUS"),
    "a.mp3": (44100, 2, "MPEG_LAYER_III"),
}


@pytest.fixture(scope="module", params=FORMS)
def recording(request, speech, tmp_path_factory):
    rate, channels, subtype = FORMS[request.param]
    file = tmp_path_factory.mktemp("audio é") / request.param
    samples = np.tile(resample_poly(speech, rate, RATE)[:, None], channels)
    soundfile.write(file, samples, rate, subtype)
    return file


def test_every_form_gives_the_same_words(recording):
    for name in TINY, BASE:
        transcript = transcriber(name).transcribe(recording)
        assert words(transcript.text) == SAID.split()
        assert transcript.duration == pytest.approx(11, abs=0.1)


def test_a_file_that_ends_in_its_header_is_named(wick, recording, tmp_path):
    (tmp_path / "cut").write_bytes(recording.read_bytes()[:30])
    assert "truncated" in wick.error("transcribe", "-m", TINY, tmp_path / "cut")


ENCODINGS = {
    "a.webm": "-c:a libopus",
    "live.webm": "-c:a libopus -live 1",
    "a.m4a": "",
    "indexed.m4a": "-movflags faststart",
    "fragments.m4a": "-movflags empty_moov -frag_duration 1000000",
    "video.mp4": "-map 1 -c:v mpeg4",
    "video.mkv": "-map 1 -c:v mpeg4 -c:a flac",
    "a.aac": "",
    "a.ts": "",
    "a.wav": "",
    "a.flac": "",
    "a.ogg": "-c:a libvorbis",
    "a.opus": "-c:a libopus",
    "a.mp3": "",
    "stream.mp3": "-write_xing 0 -id3v2_version 0 -ar 44100 -ac 2",
}


@pytest.fixture(scope="module")
def encoded(jfk, tmp_path_factory):
    """The bytes of the speech in each encoding. The video lasts longer."""
    folder = tmp_path_factory.mktemp("encoded")
    command = ["ffmpeg", "-i", jfk, "-f", "lavfi", "-i", "color=s=32x32:r=5:d=14"]
    for name, options in ENCODINGS.items():
        command += ["-map", "0", *options.split(), name]
    subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return {name: (folder / name).read_bytes() for name in ENCODINGS}


def damaged(data, share):
    """With noise in place of a twentieth of the bytes."""
    start, size = int(share * len(data)), len(data) // 20
    return data[:start] + np.random.default_rng(0).bytes(size) + data[start + size :]


@pytest.fixture(scope="module")
def duration_of(tmp_path_factory):
    """Of a file's bytes, as a model that costs next to nothing hears them."""
    folder = tmp_path_factory.mktemp("small")
    torch.manual_seed(0)
    endless_whisper(folder, SMALL | {"max_target_positions": 16}, torch.float32)
    model = package.Transcriber(folder, device="cpu")

    def measure(data):
        (folder / "audio").write_bytes(data)
        return model.transcribe(folder / "audio", temperature=0).duration

    return measure


@pytest.mark.parametrize("name", ["live.webm", "a.m4a", "video.mkv"])
def test_what_browsers_and_phones_record_gives_the_words(encoded, tmp_path, name):
    (tmp_path / name).write_bytes(encoded[name])
    assert words(transcriber(TINY).transcribe(tmp_path / name).text) == SAID.split()


@pytest.mark.parametrize(
    ("name", "options", "seconds"),
    [
        ("late.mkv", "-map 1 -af asetpts=PTS+10/TB", 21),
        ("late.mp4", "-map 1 -af asetpts=PTS+10/TB", 21),
        ("cut.webm", "-af asetpts=PTS+10/TB", 11),
        ("muted.webm", "-af asetpts=PTS+gte(T\\,5)*10/TB", 21),
    ],
)
def test_times_are_a_players(jfk, duration_of, tmp_path, name, options, seconds):
    command = ["ffmpeg", "-i", jfk, "-f", "lavfi", "-i", "color=s=32x32:r=1:d=21", "-map", "0"]
    command += [*options.split(), tmp_path / name]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert duration_of((tmp_path / name).read_bytes()) == pytest.approx(seconds, abs=0.2)


@pytest.mark.parametrize("name", ENCODINGS)
def test_whole_and_joined_files_are_read_to_their_end(encoded, duration_of, name, capfd):
    assert duration_of(encoded[name]) == pytest.approx(11, abs=0.1)
    assert duration_of(encoded[name] * 2) == pytest.approx(22, abs=0.2)
    assert capfd.readouterr() == ("", "")


def test_joined_parts_may_differ_and_have_tags_between_them(encoded, duration_of):
    picture = b"ID3\3\0\0\0\4\0\0" + np.random.default_rng(0).bytes(1 << 16)
    ape = b"APETAGEX" + bytes(24)
    for between in b"", bytes(2000), ape, b"TAG" + bytes(125) + picture:
        joined = encoded["a.mp3"] + between + encoded["stream.mp3"]
        assert duration_of(joined) == pytest.approx(22, abs=0.2)
    assert duration_of(encoded["a.opus"] + encoded["a.ogg"]) == pytest.approx(22, abs=0.1)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.ogg", "a.opus", "a.aac", "live.webm"])
def test_a_cut_recording_is_read_to_where_it_ends(encoded, duration_of, name):
    cut = encoded[name][: len(encoded[name]) * 4 // 5]
    if name in ("a.wav", "a.mp3"):
        with pytest.warns(RuntimeWarning, match="states"):
            assert duration_of(cut) == pytest.approx(8.8, abs=0.1)
    else:
        assert 7.5 < duration_of(cut) < 9


@pytest.mark.parametrize("name", ["a.flac", "a.webm", "indexed.m4a", "video.mkv"])
def test_a_finished_file_that_is_cut_is_damaged(encoded, duration_of, name):
    with pytest.raises(package.DamagedAudio, match="truncated") as damage:
        duration_of(encoded[name][: len(encoded[name]) * 4 // 5])
    assert 8 < damage.value.transcript.duration < 9


@pytest.mark.parametrize("share", [0.5, 0.85])
@pytest.mark.parametrize("name", [name for name in ENCODINGS if name != "a.wav"])
def test_damage_is_reported_and_passed_over(encoded, duration_of, name, share, capfd):
    with pytest.raises(package.DamagedAudio, match="damaged, first at") as damage:
        duration_of(damaged(encoded[name], share))
    assert 11 * share < damage.value.transcript.duration < 11
    assert capfd.readouterr() == ("", "")


def test_what_was_heard_in_a_damaged_file_is_written(wick, speech, encoded, tmp_path):
    (tmp_path / "a.flac").write_bytes(damaged(encoded["a.flac"], 0.9))
    message = wick.error("transcribe", "-m", TINY, tmp_path / "a.flac", "-o", tmp_path / "text")
    assert "a.flac: the file is damaged, first at 9." in message
    assert words((tmp_path / "text").read_text())[:14] == SAID.split()[:14]

    holed = np.where(np.arange(len(speech)) == 3 * RATE, np.nan, speech)
    soundfile.write(tmp_path / "nan.wav", holed, RATE, "FLOAT")
    result = wick.run("transcribe", "-m", TINY, tmp_path / "nan.wav")
    assert (result.returncode, words(result.stdout)) == (1, SAID.split())
    assert "damaged, first at 3.0 s" in result.stderr


def test_an_mp3_of_unstated_length_is_read_to_its_end(speech, tmp_path):
    """Its loud start takes many bits, so a guess from the first frame falls short."""
    noise = 0.5 * np.random.default_rng(0).uniform(-1, 1, RATE)
    file = tmp_path / "a.mp3"
    soundfile.write(file, np.concatenate([noise, speech]), RATE, bitrate_mode="VARIABLE")
    whole = file.read_bytes()
    file.write_bytes(whole[whole.index(whole[:2], whole.index(b"Xing") + 150) :])
    assert soundfile.info(file).duration < 11
    assert transcriber(TINY).transcribe(file).duration == pytest.approx(12, abs=0.3)


def tone(hertz, seconds=11):
    return np.sin(np.arange(int(seconds * RATE)) * 2 * np.pi * hertz / RATE)


def plucked(seconds, step, overtones):
    """Random notes of a scale, each of which rings for two seconds."""
    random = np.random.default_rng(0)
    music = np.zeros((seconds + 2) * RATE)
    decay = np.exp(-4 * np.arange(2 * RATE) / RATE)
    for start in range(0, seconds * RATE, int(step * RATE)):
        hertz = 220 * 2 ** (random.choice([0, 2, 4, 5, 7, 9, 11, 12]) / 12)
        note = sum(tone(n * hertz, 2) / n for n in range(1, overtones + 2))
        music[start : start + 2 * RATE] += 0.2 * decay * note
    return music[: seconds * RATE]


HINDRANCES = {
    "hum": lambda speech: speech / 10 + 0.1 * tone(60),
    "whine": lambda speech: speech / 5 + 0.5 * tone(7000),
    "whistle": lambda speech: speech / 2 + 0.3 * tone(3500),
    "hiss": lambda speech: speech + 0.02 * np.random.default_rng(0).normal(size=len(speech)),
    "music": lambda speech: speech + plucked(11, 0.25, 3) / 3,
    "offset": lambda speech: speech / 100 + 0.5,
    "quiet": lambda speech: speech / 2000,
    "unscaled": lambda speech: speech * 32768,
    "inverted": lambda speech: np.stack([speech, -speech], 1) / 2 + 0.3 * tone(50)[:, None],
    "one of eight": lambda speech: np.outer(speech, np.arange(8) == 3),
}


@pytest.mark.parametrize("name", HINDRANCES)
def test_all_the_words_are_heard_despite(speech, tmp_path, name):
    soundfile.write(tmp_path / "a.wav", HINDRANCES[name](speech), RATE, "FLOAT")
    assert words(transcriber(TINY).transcribe(tmp_path / "a.wav").text) == SAID.split()


def test_music_gives_no_text_and_hides_no_speech_after_it(speech):
    assert hear(plucked(60, 0.5, 0)).text == ""
    assert hear(plucked(5, 0.3, 2), language="en").text == ""
    assert hear(plucked(20, 0.4, 6), BASE, timestamps=True).text == ""
    assert words(hear(np.concatenate([plucked(29, 0.5, 4), speech])).text) == SAID.split()


def test_ten_minutes_lose_and_repeat_nothing(speech):
    """The pauses differ, so the windows' edges fall all over the sentence."""
    random = np.random.default_rng(0)
    pauses = [np.zeros(int(RATE * seconds)) for seconds in random.uniform(0.2, 2.5, 49)]
    samples = np.concatenate([part for pause in pauses for part in (speech, pause)])
    assert len(samples) > 600 * RATE
    transcript = hear(samples)
    assert " ".join(words(transcript.text)) == " ".join([SAID] * len(pauses))
    times = [time for each in transcript.segments for time in (each.start, each.end)]
    assert times == sorted(times) and times[-1] <= transcript.duration


def test_memory_does_not_grow_with_the_recording(wick, speech, tmp_path):
    def peak(minutes):
        with soundfile.SoundFile(tmp_path / "long.wav", "w", RATE, 1, "FLOAT") as file:
            for _ in range(minutes):
                file.write(np.zeros(60 * RATE))
            file.write(speech)
        command = [str(wick.binary), "transcribe", "-m", TINY, str(tmp_path / "long.wav")]
        output, rss = run_with_peak_rss([*command, "--format", "srt", "--device", "cpu"])
        assert f"\n{minutes // 60:02}:{minutes % 60:02}:0" in output.decode().replace(
            ":59:59", ":60"
        )
        return rss

    assert peak(61) - peak(1) < 40e6


def test_silence_gives_no_text(speech):
    random = np.random.default_rng(0)
    hum = 0.1 * np.sin(np.arange(40 * RATE) * 2 * np.pi * 50 / RATE)
    click = np.zeros(5 * RATE)
    click[RATE : RATE + 20] = 0.3
    noises = [level * random.normal(size=35 * RATE) for level in (1e-5, 1e-3, 0.05)]
    for slope in 0.5, 1:  # Pink, and brown.
        spectrum = np.fft.rfft(random.normal(size=10 * RATE))
        noise = np.fft.irfft(spectrum / (1 + np.arange(len(spectrum))) ** slope)
        noises.append(0.01 * noise / noise.std())
    for samples in np.zeros(0), np.zeros(10), np.zeros(65 * RATE), hum, click, *noises:
        for name in TINY, BASE:
            transcript = hear(samples, name)
            assert (transcript.text, transcript.segments) == ("", []), (len(samples), name)

    for level in 0, 1e-3:
        quiet = level * random.normal(size=45 * RATE)
        transcript = hear(np.concatenate([quiet, speech, quiet]), BASE)
        assert words(transcript.text) == SAID.split()
    assert words(hear(speech / 100, BASE).text) == SAID.split()


def test_subtitles_and_pipes(wick, jfk, tmp_path):
    file = tmp_path / "é.vtt"
    assert wick.run("transcribe", "-m", TINY, jfk, "-o", file).stdout == ""
    assert re.match(r"WEBVTT\n\n00:00:00\.\d{3} --> 00:00:\d\d\.\d{3}\nAnd so", file.read_text())
    command = wick.binary, "transcribe", "-m", TINY, "-", "--format", "srt"
    piped = subprocess.run(command, input=jfk.read_bytes(), capture_output=True, check=True)
    assert re.match(rb"1\n00:00:00,\d{3} --> 00:00:\d\d,\d{3}\nAnd so", piped.stdout)
    assert b"100% of 11 s" in piped.stderr


def test_a_pipe_may_have_its_index_at_the_end(wick, encoded):
    command = wick.binary, "transcribe", "-m", TINY, "-", "--language", "auto"
    piped = subprocess.run(command, input=encoded["video.mp4"], capture_output=True, check=True)
    assert words(piped.stdout.decode()) == SAID.split()


def test_bad_input_is_named_and_spares_the_old_file(wick, jfk, tmp_path):
    def error(*arguments, model=TINY):
        return wick.error("transcribe", "-m", model, *arguments, "-o", tmp_path / "old")

    (tmp_path / "old").write_text("old")
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("Ask not. " * 100)
    soundfile.write(tmp_path / "none.wav", np.zeros(0), RATE)
    soundfile.write(tmp_path / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")
    assert "empty: the file is empty" in error(tmp_path / "empty")
    assert "text: not an audio file" in error(tmp_path / "text")
    assert "the recording is empty" in error(tmp_path / "none.wav")
    with pytest.raises(package.Error, match="not numbers"):
        hear(np.full(RATE, np.nan))
    assert "would replace the recording" in wick.error(
        "transcribe", "-m", TINY, tmp_path / "nan.wav", "-o", tmp_path / "nan.wav"
    )
    assert "No such file" in error(tmp_path / "gone")
    assert 'no language "klingon"; its codes are af, am' in error(jfk, "--language", "klingon")
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    assert "whisper" in error(jfk, model=tmp_path)
    assert (tmp_path / "old").read_text() == "old"


def test_ctrl_c_stops_a_transcription(speech):
    transcriber(TINY)
    with interrupted():
        hear(np.tile(speech, 10))
    assert words(hear(speech).text) == SAID.split()


def test_ctrl_c_spares_the_call_of_another_thread(speech):
    transcriber(TINY)
    with ThreadPoolExecutor(1) as threads:
        other = threads.submit(hear, speech)
        with interrupted():
            hear(np.tile(speech, 10))
        assert words(other.result().text) == SAID.split()


def test_openais_client(jfk, speech, encoded, tmp_path):
    with serve(TINY, "--device", "cpu") as server:
        audio = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0).audio

        def transcribe(file=jfk, **options):
            return audio.transcriptions.create(model="whisper-1", file=file, **options)

        assert words(transcribe().text) == SAID.split()
        assert words(transcribe(response_format="text", language="en")) == SAID.split()
        assert words(audio.translations.create(model="x", file=jfk).text) == SAID.split()
        assert transcribe(response_format="srt").startswith("1\n00:00:00,")
        verbose = transcribe(response_format="verbose_json", timestamp_granularities=["segment"])
        assert verbose.duration == 11 and verbose.segments[-1].end <= 11
        segment = TranscriptionVerbose.model_validate(verbose.to_dict()).segments[0]
        text = verbose.text.encode()
        assert segment.seek == 0
        assert segment.compression_ratio == pytest.approx(len(text) / len(zlib.compress(text)))
        timed = transcribe(response_format="verbose_json", timestamp_granularities=["word"])
        found = TranscriptionVerbose.model_validate(timed.to_dict()).words
        assert [(each.word, each.start, each.end) for each in found] == timed_words(speech)
        blank = {"stream": "", "temperature": "", "vad_filter": True, "chunking_strategy": "auto"}
        upload = transcribe(encoded["a.m4a"], language="auto", extra_body=blank)
        assert words(upload.text) == SAID.split()
        with pytest.raises(openai.BadRequestError, match="damaged") as refusal:
            transcribe(damaged(encoded["a.flac"], 0.9))
        assert words(refusal.value.response.json()["text"])[:10] == SAID.split()[:10]
        soundfile.write(tmp_path / "large.wav", np.tile(speech[:, None], 16), RATE, "FLOAT")
        assert words(transcribe(tmp_path / "large.wav").text) == SAID.split()

        for field, options in [
            ("file", {"file": b"no audio here at all"}),
            ("file", {"file": jfk.read_bytes()[:30]}),
            ("include[]", {"include": ["logprobs"]}),
            ("language", {"language": "xx"}),
            ("temperature", {"temperature": 7}),
            ("response_format", {"response_format": "pdf"}),
            ("response_format", {"timestamp_granularities": ["word"]}),
            ("timestamp_granularities[]", {"timestamp_granularities": ["letter"]}),
        ]:
            with pytest.raises(openai.BadRequestError) as refusal:
                transcribe(**options)
            assert refusal.value.param == field
        assert server.post("/v1/audio/transcriptions", {}).status == 415
        assert "transcribes speech" in server.post("/v1/completions", {}).json()["error"]["message"]
        assert server.get("/health").status == 200
