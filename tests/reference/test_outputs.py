"""What the commands with an -o write to, and what they refuse to replace."""

import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile
from random_pipelines import warble
from tiny_models import tiny_model

EXTENSIONS = {"quantize": ".gguf", "embed": ".npy", "transcribe": ".txt", "image": ".png"}


@pytest.fixture
def recording(tmp_path):
    soundfile.write(tmp_path / "a.wav", warble(1).numpy(), 16000)
    return tmp_path / "a.wav"


@pytest.fixture
def lines(recording):
    """For each command, all but its output. Each always writes the same bytes."""
    flags = {
        "quantize": ("decoder", "--type", "q8_0"),
        "embed": ("encoder", "-p", "w1"),
        "transcribe": ("whisper", recording, "--temperature", "0"),
        "image": ("diffusion", "-p", "a", "--steps", "1", "--seed", "0", "--size", "16"),
    }
    return {
        name: [name, "--device", "cpu", "--threads", "1", "-m", tiny_model(kind), *rest]
        for name, (kind, *rest) in flags.items()
    }


@pytest.mark.parametrize("command", EXTENSIONS)
def test_the_output_is_written_through(wick, lines, tmp_path, command):
    def write(output):
        line = [wick.binary, *lines[command], "-o", output]
        run = subprocess.run(line, capture_output=True, timeout=60)
        assert run.returncode == 0, run.stderr
        return run.stdout

    file, link = (tmp_path / (name + EXTENSIONS[command]) for name in ("file", "link"))
    link.symlink_to(file.name)
    write(link)
    expected = file.read_bytes()
    assert expected and link.is_symlink()

    file.chmod(0o600)
    file.with_name(f"{file.name}.0123abcd.incomplete").touch()
    write(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not list(tmp_path.glob("*.incomplete"))

    os.mkfifo(pipe := tmp_path / "a.pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(subprocess.check_output, ["cat", pipe], timeout=60)
        write(pipe)
    assert received.result() == expected and pipe.is_fifo()
    assert write("/dev/fd/1") == expected


@pytest.mark.parametrize("command", EXTENSIONS)
def test_another_kind_of_file_is_refused_before_the_work(wick, lines, recording, command):
    other = shutil.copy(recording, recording.with_suffix(EXTENSIONS[command]))
    line = lines[command]
    line[line.index("-m") + 1] = recording.parent / "no model"
    assert "exists and is not" in wick.error(*line, "-o", other)
    assert other.read_bytes() == recording.read_bytes()


def test_a_transcript_replaces_neither_the_recording_nor_the_model(wick, recording, tmp_path):
    model = shutil.copytree(tiny_model("whisper"), tmp_path / "model")
    with recording.open("rb") as audio:
        line = [wick.binary, "transcribe", "-m", model, "-", "-o", recording]
        run = subprocess.run(line, stdin=audio, capture_output=True, text=True)
    assert run.returncode == 1 and "would replace the recording" in run.stderr
    config = model / "config.json"
    assert "a file of the model" in wick.error("transcribe", "-m", model, recording, "-o", config)


def test_a_redirected_standard_output_keeps_what_it_has(wick, lines, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as output:
        line = [wick.binary, *lines["transcribe"], "-o", "/dev/fd/1"]
        subprocess.run(line, stdout=output, check=True)
    assert log.read_text().startswith("earlier\nw")


def test_parts_replace_no_other_kind_of_file(wick, lines, tmp_path):
    (tmp_path / "m-00001-of-00003.gguf").write_bytes(b"\0")
    flags = "-o", tmp_path / "m.gguf", "--split-size", "500K"
    assert "m-00001-of-00003.gguf: this file exists" in wick.error(*lines["quantize"], *flags)


def test_each_image_gets_a_new_default_name(wick, lines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [wick.json(*lines["image"])["file"] for _ in range(3)]
    assert files == ["out.png", "out-1.png", "out-2.png"]
