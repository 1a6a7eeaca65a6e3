import numpy as np

from stream_learner.archive.number_codes import decode_numbers, encode_numbers


def test_every_float_survives_encoding():
    rng = np.random.default_rng(1)
    limits = [2.0**exponent + offset for exponent in (25, 26, 27, 31, 53) for offset in (-1, -0.5, 0, 1)]
    values = np.concatenate(
        [
            rng.integers(0, 2**64, 20_000, np.uint64).view(np.float64),
            rng.integers(0, 10**8, 20_000) / 10.0 ** rng.integers(0, 25, 20_000),
            [0, np.inf, np.nan, 5e-324, 1e308, *limits, *10.0 ** np.arange(-30, 30)],
        ]
    )
    values = np.array([values, -values])
    np.testing.assert_array_equal(decode_numbers(*encode_numbers(values)), values)


def test_rounded_features_and_amounts_need_almost_no_exceptions():
    rng = np.random.default_rng(2)
    features = [float(f"{value:.6g}") for value in 10.0 ** rng.uniform(-16, 4, 10_000)]
    values = np.append(features, rng.integers(0, 10**7, 10_000) / 100)
    assert len(encode_numbers(values)[1]) < 5
