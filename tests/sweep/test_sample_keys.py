import numpy as np

from randsat_ray.sweep.points import KeySource
from randsat_ray.sweep.reader import read_sweep


def make_point(seed=0, **overrides):
    study = {"experiment": "xorsat.bpgd", "method": "instances", "k": 3, "d": 1.5, "n": 100} | overrides
    study = {key: value for key, value in study.items() if value is not None}
    (request,) = read_sweep({"seed": seed, "study": [study]}).requests.values()
    return request.point


def take_toy_keys(experiment, **keys):
    return KeySource(make_point(experiment=experiment, k=None, n=None, **keys), 0).take_keys(5)


def test_keys_do_not_depend_on_batch_boundaries():
    all_keys, source = KeySource(make_point(), 0).take_keys(100), KeySource(make_point(), 37)
    batches = [source.take_keys(1), source.take_keys(62)]
    assert np.array_equal(np.concatenate(batches, axis=1), np.array(all_keys)[:, 37:])


def test_keys_differ_between_seeds_points_and_streams():
    points = [
        make_point(),
        make_point(seed=1),
        make_point(seed=2),
        make_point(d=1.5001),
        make_point(n=101),
        make_point(k=4),
    ]
    words = np.array([KeySource(point, 0).take_keys(1000) for point in points])
    assert len(np.unique(words)) == words.size


def test_methods_and_options_share_only_formula_keys():
    first, *others = (
        take_toy_keys("toy.coin"),
        take_toy_keys("toy.coin", seconds=1),
        take_toy_keys("toy.ramp"),
    )
    for other in others:
        assert np.array_equal(first.formula, other.formula)
        assert not np.isin(first.other, other.other).any()


def test_curve_axis_does_not_affect_keys():
    assert np.array_equal(take_toy_keys("toy.ramp", theta=0.1), take_toy_keys("toy.ramp", theta=0.2))
