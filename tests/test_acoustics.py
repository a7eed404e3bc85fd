"""Image sources and the rigid sphere, against plain versions of their physics."""

import itertools

import numpy as np
import pytest

from echofold.scenes import shoebox
from echofold.scenes.sphere import Sphere

SIZE, SOURCE, EAR = np.array([5.0, 4, 3]), np.array([1.0, 2.5, 0.7]), np.array([3.0, 1, 2])
HERTZ = np.array([0, 100, 1000, 4000, 8000])


def test_images_are_those_of_mirroring_wall_by_wall():
    walls = np.array([[0.9, 0.8], [0.7, 0.6], [0.5, 0.4]])
    expected = {tuple(SOURCE): (1.0, (1, 1, 1), 0)}
    for order in (1, 2, 3):
        for (place, (gain, mirror, _)), axis, far in itertools.product(
            list(expected.items()), range(3), (0, 1)
        ):
            if (place[axis] < SIZE[axis]) if far else (place[axis] > 0):
                image, flipped = list(place), list(mirror)
                image[axis] = round(2 * far * SIZE[axis] - place[axis], 6)
                flipped[axis] *= -1
                expected.setdefault(tuple(image), (gain * walls[axis, far], tuple(flipped), order))

    found = shoebox.images(SIZE, SOURCE, EAR, reflection=walls, reach_m=100, order=3)
    assert len(found.gains) == len(expected) == 63
    assert found.orders[0] == 0
    for place, gain, mirror, order in zip(*found, strict=True):
        wanted = expected[tuple(place.round(6))]
        assert (gain, tuple(mirror), order) == (pytest.approx(wanted[0]), *wanted[1:])


def test_reach_keeps_exactly_the_near_images():
    near, all_ = (shoebox.images(SIZE, SOURCE, EAR, reflection=0.8, reach_m=r) for r in (20, 40))
    inside = np.linalg.norm(all_.positions - EAR, axis=1) <= 20
    np.testing.assert_array_equal(near.positions, all_.positions[inside])


def test_no_air_flows_through_the_sphere():
    ways = np.random.default_rng(0).normal(size=(6, 3))
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)

    def slopes(radius_m):
        inner, outer = (Sphere(radius_m, ways * r, HERTZ[1:]) for r in (0.08, 0.080001))
        near = outer.near([[0.15, 0, 0]]) - inner.near([[0.15, 0, 0]])
        return np.abs([near, outer.far([[0, 1, 0]]) - inner.far([[0, 1, 0]])]).max((1, 2))

    assert (slopes(0.08) < 2e-3 * slopes(0)).all()


def test_a_distant_source_is_a_plane_wave_that_doubles_on_the_near_side():
    sphere = Sphere(0.09, [[0.09, 0, 0], [-0.09, 0, 0]], HERTZ)
    far = sphere.far([[1, 0, 0]])
    np.testing.assert_allclose(sphere.near([[1e4, 0, 0]]), far, atol=1e-3)
    assert np.abs(far[0, 0, [0, -1]]) == pytest.approx([1, 2], abs=0.06)
    assert np.angle(far[0, 0, 1]) > 0 > np.angle(far[0, 1, 1])
