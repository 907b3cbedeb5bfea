"""`boltzkit nmf`, `boltzkit separate`, and the separation behind it."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal, sparse

from boltzkit import load
from boltzkit.cli import main
from boltzkit.io import audio
from boltzkit.nmf.separation import separate
from boltzkit.nmf.spectra import power_spectrogram
from tests.nmf.support import counts, distance, planted, true_loss

RATE = 8000


def notes(pitches, seed, seconds=2, rate=RATE):
    """A tune of fading notes with three harmonics."""
    time = np.arange(rate // 4) / rate
    chosen = np.random.default_rng(seed).permutation(np.resize(pitches, 4 * seconds))
    waves = [sum(np.sin(2 * np.pi * pitch * k * time) / k for k in (1, 2, 3)) for pitch in chosen]
    return 0.2 * np.concatenate([wave * np.sin(4 * np.pi * time) * np.exp(-6 * time) for wave in waves])


LOW, HIGH = notes([200, 260], 0), notes([330, 450], 1)


def command(line):
    """0 for success, and otherwise what the user is told."""
    with contextlib.redirect_stderr(io.StringIO()) as told, pytest.raises(SystemExit) as stopped:
        main(line.split())
    return stopped.value.code and told.getvalue()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("mix.wav", LOW + HIGH, RATE)
    np.save("data.npy", planted()[0])


def test_nmf_writes_factors_a_model_and_a_plot(capsys):
    table = pd.DataFrame(planted()[0]).add_prefix("band")
    table.iloc[3, 4] = np.nan
    table.to_csv("table.csv", index=False)
    assert command("nmf table.csv --components 3 --json") == 0
    W, H = np.loadtxt("table-nmf/activations.csv", delimiter=","), pd.read_csv("table-nmf/components.csv")
    assert H.columns.tolist() == table.columns.tolist()
    assert json.loads(capsys.readouterr().out)["loss"] == pytest.approx(true_loss(table.values, W, H.values, 0), 1e-4)
    assert distance(load("table-nmf/model.safetensors").components_, H) < 1e-9
    assert Path("table-nmf/factors.png").read_bytes().startswith(b"\x89PNG")


def test_nmf_reads_sparse_counts():
    sparse.save_npz("counts.npz", counts())
    assert command("nmf counts.npz --loss kl --components 2 --format npy -o a/b") == 0
    assert (np.load("a/b/activations.npy").shape, np.load("a/b/components.npy").shape) == ((60, 2), (2, 40))


@pytest.mark.parametrize(("data", "loss"), [(counts().toarray(), "kullback-leibler"), (planted()[0], "itakura-saito")])
def test_nmf_says_which_loss_it_chose(data, loss, capsys):
    np.save("data.npy", data)
    assert command("nmf data.npy --components 2") == 0
    assert f"Rank 2: {loss} loss" in capsys.readouterr().out
    assert command("nmf data.npy --components 2 --json --force") == 0
    assert json.loads(capsys.readouterr().out)["beta_loss"] == loss


@pytest.mark.parametrize("names", [["alpha", "beta", "gamma", "delta"], ["TP53", "1-Mar", "1-Mar", "007"]])
@pytest.mark.parametrize("header", [True, False])
def test_nmf_keeps_a_first_column_of_names(names, header):
    table = pd.DataFrame([[5, 9, 2], [3, 7, 8], [6, 1, 4], [2, 2, 9]], pd.Index(names, name="kind"), ["S1", "S2", "S3"])
    table.to_csv("named.tsv", sep="\t", header=header)
    assert command("nmf named.tsv") == 0
    W, H = pd.read_csv("named-nmf/activations.csv", index_col=0), load("named-nmf/model.safetensors").components_
    assert W.index.tolist() == names
    np.testing.assert_allclose(W.values @ H, table, atol=0.01)
    if header:
        assert command("transform named-nmf/model.safetensors named.tsv -o again.npy") == 0
        np.testing.assert_allclose(np.load("again.npy"), W, atol=1e-3)


def test_nmf_does_not_take_numbers_with_a_slip_for_names():
    Path("slip.csv").write_text("height,width\n1.5,2\n2.5,3\n3.o,4\n4.5,5\n")
    assert "height" in command("nmf slip.csv")


def test_nmf_says_what_zeros_counted_as(capsys):
    np.save("counts.npy", counts().toarray())
    with pytest.raises(SystemExit):
        main(["nmf", "counts.npy", "--components", "2", "--loss", "is"])
    told = capsys.readouterr()
    assert "Warning: The data has zeros" in told.err
    assert f"Zeros counted as {1e-10 * counts().mean():.3g}" in told.out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("nmf negative.npy", "Negative values"),
        ("nmf data.npy --components 41", "at most 40"),
        ("nmf data.npy --loss best", "kullback-leibler"),
        ("nmf mix.wav", "boltzkit separate mix.wav"),
        ("nmf missing.npy", "missing.npy"),
        ("separate data.npy", "as sound"),
        ("separate missing.wav", "missing.wav"),
        ("separate empty.wav", "no samples"),
        ("separate nan.wav", "NaN"),
        ("separate mix.wav --window 1001", "multiple of 4"),
        ("separate mix.wav --components 5000", "1 to 257 components"),
        ("separate mix.wav --example silent.wav", "silent"),
    ],
)
def test_mistakes_are_named_and_write_nothing(line, words):
    np.save("negative.npy", -planted()[0])
    for name, samples in {"empty": [], "nan": [np.nan], "silent": [0.0] * 100}.items():
        soundfile.write(f"{name}.wav", np.array(samples), RATE, "FLOAT")
    assert words in command(f"{line} -o out")
    assert not Path("out").exists()


@pytest.mark.parametrize("line", ["nmf data.npy", "separate mix.wav"])
def test_files_are_overwritten_only_when_forced(line):
    Path("out").mkdir()
    Path("out/factors.png").write_text("mine")
    assert "--force" in command(f"{line} -o out --components 2")
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]
    assert command(f"{line} -o out --components 2 --force") == 0
    assert Path("out/factors.png").read_bytes().startswith(b"\x89PNG")


def test_an_example_is_never_overwritten():
    soundfile.write("low.wav", LOW, RATE)
    assert "is an input" in command("separate mix.wav --example low.wav -o . --force")


def test_a_recording_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(audio, "MOST_SAMPLES", 1000)
    assert "the limit is 1,000" in command("separate mix.wav")


def test_the_spectrogram_is_that_of_scipy():
    samples = np.tile(np.column_stack([LOW, HIGH]), (10, 1))[:-3]
    wanted = signal.ShortTimeFFT.from_window("hann", RATE, 512, 384).spectrogram(samples.T / abs(samples).max())
    assert distance(power_spectrogram(np.float32(samples), 512), wanted.sum(axis=0).T) < 1e-5


def test_components_of_a_stereo_file_sum_to_it():
    soundfile.write("song.flac", np.column_stack([LOW, np.roll(HIGH, 5) - LOW])[:-3], 11025)
    assert command("separate song.flac --components 3") == 0
    parts, rates = zip(*map(soundfile.read, Path("song-separated").glob("component-*.wav")), strict=True)
    assert rates == (11025,) * 3
    np.testing.assert_allclose(sum(parts), soundfile.read("song.flac")[0], atol=1e-6)


@pytest.mark.parametrize(
    "samples",
    [0 * LOW, np.r_[np.zeros(9000), LOW], LOW[100:101], LOW[:300], 1e-25 * LOW, 1e25 * LOW, np.tile(LOW, 10)],
    ids=["silent", "gap", "one sample", "short", "quiet", "loud", "several blocks"],
)
def test_components_sum_to_any_recording(samples):
    result = separate(samples, RATE, 3, random_state=0)
    np.testing.assert_allclose(sum(map(result.source, range(3))), samples, atol=2e-6 * abs(samples).max())
    assert (np.diff(result.shares()) <= 1e-6).all()


@pytest.mark.parametrize(
    ("examples", "second"), [("--example low.wav --example high.ogg", "high"), ("--example low.wav", "rest")]
)
def test_examples_give_one_file_a_source(examples, second):
    soundfile.write("low.wav", notes([200, 260], 2), RATE)
    soundfile.write("high.ogg", np.column_stack([0.1 * notes([330, 450], 3, rate=22050)] * 2), 22050)
    assert command(f"separate mix.wav {examples} --components 3 -o out") == 0
    for name, source in ("low", LOW), (second, HIGH):
        assert distance(soundfile.read(f"out/{name}.wav")[0], source) < 0.3  # the mixture's is 1
