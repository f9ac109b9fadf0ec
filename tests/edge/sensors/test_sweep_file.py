import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.errors import InputError
from milliflow.radar import vtrig
from milliflow.sensors.sweep_file import read_sweeps

LAYOUT = vtrig.layout(np.linspace(62e9, 63e9, 9), range(1, 5), range(21, 24))
IQ = np.random.default_rng(0).normal(size=(5, 4, 3, 18)).view(complex)


def save(path, writer=np.savez, **changes):
    arrays = {"iq": IQ, **vars(LAYOUT), **changes}
    writer(path, **{name: value for name, value in arrays.items() if value is not None})
    return path


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"iq": IQ.astype(">c8")},
        {"iq": np.asfortranarray(IQ)},
        {"freqs_hz": LAYOUT.freqs_hz[None]},
        {"freqs_hz": LAYOUT.freqs_hz.astype(np.int64)},
        {"notes": np.array([{"never": "unpickled"}])},
    ],
)
def test_files_as_users_save_them_read_alike(tmp_path, writer, changes):
    sweeps = list(read_sweeps(save(tmp_path / "a.npz", writer, **changes)))
    np.testing.assert_allclose([sweep.iq for sweep in sweeps], IQ, rtol=1e-6)
    assert [(sweep.number, sweep.time_s) for sweep in sweeps] == [(n, None) for n in range(5)]
    assert all(sweep.layout is sweeps[0].layout for sweep in sweeps)
    for name, expected in vars(LAYOUT).items():
        np.testing.assert_array_equal(getattr(sweeps[0].layout, name), expected)


def test_fortran_order_is_read_in_place_and_checked(tmp_path, monkeypatch):
    monkeypatch.delattr("tempfile.TemporaryFile")
    monkeypatch.setattr("milliflow.sensors.npy._BLOCK_BYTES", 2 * IQ[0].nbytes)
    monkeypatch.setattr("milliflow.sensors.npy._TRANSPOSE_BYTES", 999)
    path = save(tmp_path / "a.npz", iq=np.asfortranarray(IQ))
    np.testing.assert_array_equal([sweep.iq for sweep in read_sweeps(path)], IQ)
    path.write_bytes(path.read_bytes().replace(IQ[4, 3, 2, 7].tobytes(), bytes(16)))
    with pytest.raises(InputError, match="damaged"):
        list(read_sweeps(path))


def test_times_are_read_where_there_are_some(tmp_path):
    times = 1.7e9 + np.arange(5) / 4
    path = save(tmp_path / "a.npz", time_s=times)
    assert [sweep.time_s for sweep in read_sweeps(path)] == times.tolist()


def test_a_long_file_is_not_loaded_whole(tmp_path):
    iq = np.full((100, 20, 16, 151), 1j, np.complex64)
    path = save(tmp_path / "a.npz", iq=iq, **vars(vtrig.paper_layout()))
    tracemalloc.start()
    count = sum(1 for _ in read_sweeps(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100
    assert peak < iq.nbytes / 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"iq": None}, "has no iq"),
        ({"iq": IQ[0]}, r"\(frames, tx, rx, tones\)"),
        ({"iq": IQ.swapaxes(1, 2)}, "order of the axes"),
        ({"iq": IQ.real}, "real-valued"),
        ({"iq": np.abs(IQ).astype(complex)}, "real-valued"),
        ({"iq": np.stack([IQ.real, IQ.imag], -1)}, r"not \(5, 4, 3, 9, 2\)"),
        ({"iq": IQ.astype(object)}, "must be complex"),
        ({"iq": IQ[:0]}, "no sweeps"),
        ({"freqs_hz": LAYOUT.freqs_hz / 1e6}, "MHz"),
        ({"freqs_hz": LAYOUT.freqs_hz.astype(object)}, "real numbers"),
        ({"time_s": np.arange(4)}, "each of the 5 sweeps"),
        ({"time_s": np.full(5, np.nan)}, "finite"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"a.npz.*{message}"):
        next(read_sweeps(save(tmp_path / "a.npz", **changes)))


@pytest.mark.parametrize("value", [np.nan, 0.0])
def test_ruined_sweeps_are_read_unless_all_are(tmp_path, value):
    iq = IQ.copy()
    iq[:4] = value
    np.testing.assert_array_equal([s.iq for s in read_sweeps(save(tmp_path / "a.npz", iq=iq))], iq)
    with pytest.raises(InputError, match="every sample in iq is NaN"):
        list(read_sweeps(save(tmp_path / "b.npz", iq=iq[:4])))


@given(st.floats(0, 0.999), st.integers(1, 255), st.booleans(), st.booleans())
def test_damage_gives_a_message_or_the_same_sweeps(tmp_path_factory, at, flip, cut, packed):
    writer = np.savez_compressed if packed else np.savez
    path = save(tmp_path_factory.mktemp("damage") / "a.npz", writer)
    content = bytearray(path.read_bytes())
    content[int(at * len(content))] ^= flip
    path.write_bytes(content[: int(at * len(content))] if cut else content)
    try:
        sweeps = list(read_sweeps(path))
    except InputError as error:
        assert str(path) in str(error)
    else:
        np.testing.assert_array_equal([sweep.iq for sweep in sweeps], IQ)


def test_a_real_recording(data):
    sweeps = list(read_sweeps(data / "vayyar/52_repaired.npz"))
    assert [sweep.iq.shape for sweep in sweeps] == [(20, 20, 75)] * 2
