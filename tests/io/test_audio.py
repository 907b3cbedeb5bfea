import numpy as np
import pytest
import soundfile

from boltzkit.io import audio

TONE = 0.5 * np.sin(np.arange(2**17) / 10)


def piped_flac(path, samples):
    """The count of samples in its STREAMINFO block is 0, which means unknown."""
    soundfile.write(path, samples, 8000)
    content = bytearray(path.read_bytes())
    content[21:26] = bytes([content[21] & 0xF0, 0, 0, 0, 0])
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("length", [1000, 100_000, 2**17])
def test_flac_of_unknown_length(tmp_path, length):
    stereo = np.stack([TONE[:length], -TONE[:length]], axis=1)
    np.testing.assert_allclose(audio.read_audio(piped_flac(tmp_path / "x.flac", stereo)).samples, stereo, atol=2**-15)


def test_the_limit_holds_without_a_length(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "MOST_SAMPLES", 1000)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        audio.read_audio(piped_flac(tmp_path / "x.flac", TONE))


def test_gsm_coded_wav(tmp_path):
    soundfile.write(tmp_path / "x.wav", TONE[:6400], 8000, "GSM610")
    samples, rate = audio.read_audio(tmp_path / "x.wav")
    assert rate == 8000 and np.corrcoef(samples[:6400, 0], TONE[:6400])[0, 1] > 0.95
