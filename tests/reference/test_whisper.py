"""Whisper beside transformers: real models on real speech, and random ones of other shapes."""

import functools
import re
import subprocess

import numpy as np
import openai
import pytest
import soundfile
import torch
import wick as package
from common import run_with_peak_rss
from python_support import every_device, interrupted
from random_pipelines import endless_whisper, warble
from scipy.signal import resample_poly
from serving import serve
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration, WhisperTokenizer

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


def test_a_truncated_file_is_named(wick, recording, tmp_path):
    whole = recording.read_bytes()
    for size in 30, len(whole) // 2:
        (tmp_path / "cut").write_bytes(whole[:size])
        assert "truncated" in wick.error("transcribe", "-m", TINY, tmp_path / "cut"), size


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_joined_files_are_read_to_their_end(speech, tmp_path, name):
    soundfile.write(tmp_path / name, speech, RATE)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() * 2)
    assert transcriber(TINY).transcribe(tmp_path / name).duration == pytest.approx(22, abs=0.2)


def test_an_mp3_of_unstated_length_is_read_to_its_end(speech, tmp_path):
    """Its loud start takes many bits, so a guess from the first frame falls short."""
    noise = 0.5 * np.random.default_rng(0).uniform(-1, 1, RATE)
    file = tmp_path / "a.mp3"
    soundfile.write(file, np.concatenate([noise, speech]), RATE, bitrate_mode="VARIABLE")
    whole = file.read_bytes()
    file.write_bytes(whole[whole.index(whole[:2], whole.index(b"Xing") + 150) :])
    assert soundfile.info(file).duration < 11
    assert transcriber(TINY).transcribe(file).duration == pytest.approx(12, abs=0.3)


def test_speech_is_heard_over_a_louder_hum(speech):
    hum = 0.1 * np.sin(np.arange(len(speech)) * 2 * np.pi * 60 / RATE)
    assert words(hear(speech / 10 + hum).text) == SAID.split()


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
    assert "not numbers" in error(tmp_path / "nan.wav")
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


def test_openais_client(jfk, speech, tmp_path):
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
        soundfile.write(tmp_path / "large.wav", np.tile(speech[:, None], 16), RATE, "FLOAT")
        assert words(transcribe(tmp_path / "large.wav").text) == SAID.split()

        for field, options in [
            ("file", {"file": b"no audio here at all"}),
            ("file", {"file": jfk.read_bytes()[:9999]}),
            ("language", {"language": "xx"}),
            ("temperature", {"temperature": 7}),
            ("response_format", {"response_format": "pdf"}),
            ("timestamp_granularities[]", {"timestamp_granularities": ["word"]}),
        ]:
            with pytest.raises(openai.BadRequestError) as refusal:
                transcribe(**options)
            assert refusal.value.param == field
        assert server.post("/v1/audio/transcriptions", {}).status == 415
        assert "transcribes speech" in server.post("/v1/completions", {}).json()["error"]["message"]
        assert server.get("/health").status == 200
