import numpy as np


def assert_keeps(loaded, stored):
    """Every stored value is there. A later release may add keys."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"format_version"}:
            assert_keeps(loaded[key], stored[key])
    elif isinstance(stored, list):
        for pair in zip(loaded, stored, strict=True):
            assert_keeps(*pair)
    else:
        assert loaded == stored


def assert_keeps_arrays(sequence, folder):
    with np.load(folder / f"{sequence.info.name}.npz") as arrays:
        for name, stored in arrays.items():
            if name == "flow":
                stored = np.where(arrays["valid"][:, None], stored, np.nan)
            np.testing.assert_array_equal(getattr(sequence, name), stored)
