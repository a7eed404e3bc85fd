"""The compiled filter against its equations, written plainly in float64."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from echofold.compiled import lanes
from echofold.filters import history, reach, volume
from echofold.filters import kalman as k

BINS = 288


class Plain:
    """Letters: f bins, m microphones, i and j weights."""

    def __init__(self, profile, prior, mics, speakers):
        self.used = np.ones((BINS, len(profile)), bool)
        self.usual = 0
        self.every, self.doubt = np.ones(BINS, int), 0
        self.profile, self.prior, self.speakers = profile, prior, speakers
        self.w = np.zeros((BINS, mics, len(profile)), complex)
        self.p = np.tile(np.diag(prior * profile).astype(complex), (BINS, 1, 1))
        self.blocks = block_diag(*[np.ones((k.BLOCK, k.BLOCK))] * (len(profile) // k.BLOCK))
        self.noise, self.lean, self.chance = 1e-24, 0, 0
        self.frames = self.unaged = self.owed = self.owed_in_group = 0
        self.excess = self.variance = self.moves = self.mic_power = 0

    def step(self, y, x):
        group = np.arange(BINS) // lanes.WIDTH
        whole, x, learns = x, x * self.used, (self.frames + group) % self.every == 0
        gain = np.einsum("fij,fj->fi", self.p, x.conj())
        doubt = self.doubt = np.where(learns, np.einsum("fi,fi->f", x, gain).real, self.doubt)
        echo = np.einsum("fmi,fi->fm", self.w, x)
        error = y - (1 + self.excess) * echo
        echo_power, error_power = (np.mean(np.abs(v) ** 2, axis=1) for v in (echo, error))

        rate = k._NOISE_RATE if self.frames else 1
        unexplained = 1 - k._NOISE_EXPLAINED * doubt / (doubt + self.noise)
        self.noise = (1 - rate) * self.noise + rate * error_power * unexplained**2
        noise = self.noise + k._NOISE_NOW * error_power + k._LEAKAGE * self.mic_power
        self.mic_power = np.mean(np.abs(y) ** 2, axis=1).sum()
        precision = 1 / (doubt + noise)
        pace = learns * precision * (self.every - doubt * precision * (self.every - 1))
        self.w += k._STEP * np.einsum("f,fm,fi->fmi", pace, error, gain)
        self.p -= k._SHRINK * self.blocks * np.einsum("f,fi,fj->fij", pace, gain, gain.conj())
        steady = (doubt * precision).reshape(-1, lanes.WIDTH).mean(1)[group] < k._STEADY
        every = np.where(
            steady & (self.frames > k._WHOLE_HOPS), np.where(group < 2 * k.SPEECH_GROUPS, 2, 4), 1
        )
        self.every = np.where(learns, every, self.every)

        counts = echo_power / (echo_power + k._LEAN_NOISE * noise)
        unit = counts / (np.sqrt(echo_power * error_power) + 1e-24)
        self.lean = (1 - k._LEAN_RATE) * self.lean + error * echo.conj() * unit[:, None]
        self.chance = (1 - k._LEAN_RATE) ** 2 * self.chance + counts**2
        terms = np.array(
            [np.mean(np.abs(self.lean) ** 2, 1), self.chance, counts, echo_power * precision]
        )
        self.change = self._change(terms.sum(1), k._LEAN_CHANCE)
        in_group = self._change(terms.reshape(4, -1, lanes.WIDTH).sum(2), k._LEAN_CHANCE_GROUP)
        self.owed_in_group += k._WALK_CHANGED_GROUP * np.repeat(in_group, lanes.WIDTH)
        first = k._WALK_FIRST / (1 + self.frames / k._WALK_FIRST_HOPS) ** 2
        self.owed += k._WALK + first + k._WALK_CHANGED * self.change

        pull = np.sum(np.mean(error * echo.conj(), axis=1).real * precision)
        error -= self._volume_step(pull, terms[3].sum()) * echo
        self.frames, self.unaged = self.frames + 1, self.unaged + 1
        if self.unaged >= k._AGE_HOPS or self.owed > 0.02 or self.excess > 0.3:
            self._age()
        if self.frames > k._WHOLE_HOPS and not self.frames % reach.EVERY_HOPS:
            self._trim(whole)
        return error * (1 - k._POSTERIOR * doubt * precision)[:, None]

    def _trim(self, x):
        present = np.mean(np.abs(x) ** 2, 1)
        usual = self.usual + (present - self.usual) * reach.USUAL_RATE
        self.usual = np.maximum(usual, reach.SUDDEN * present)
        expected = np.mean(np.abs(self.w) ** 2, 1) + np.einsum("fii->fi", self.p).real
        blocks = (expected * self.usual[:, None]).reshape(BINS // 16, 16, -1, k.BLOCK).sum((1, 3))
        needed = blocks[:, ::-1].cumsum(1)[:, ::-1] >= reach.ECHO_SHARE * blocks.sum()
        needed[: k.SPEECH_GROUPS] = needed[:, : self.speakers] = True
        self.used = needed.repeat(16, 0).repeat(k.BLOCK, 1)

    def _change(self, sums, limit):
        leaning, chance, counted, weight = sums
        size = np.minimum(k._LEAN_NOISE * counted / (weight + 1e-6), 1)
        return np.maximum(leaning / (chance + k._LEAN_PRIOR) - limit, 0) * size

    def _volume_step(self, pull, weight):
        precision, pull = volume._TRUST * weight + 1e-9, volume._TRUST * pull
        variance = self.variance + volume._WALK + volume._RESTLESS * self.moves
        variance = min(max(variance, (pull / precision) ** 2 - volume._SURPRISE / precision), 1)
        variance = 1 / (1 / variance + precision)
        self.moves += volume._RESTLESS_RATE * ((variance * pull) ** 2 - self.moves)
        self.variance = variance * (1 - volume._RETURN) ** 2
        self.excess += variance * pull
        return variance * pull

    def _age(self):
        part = self.excess * (1 if self.excess > 0 else volume._RETURN * self.unaged)
        self.w *= 1 + part * (1 if self.excess > 0 else volume._KEPT) * self.used[:, None]
        self.excess -= part
        own = np.mean(np.abs(self.w) ** 2, axis=1) * self.used
        energy = own.sum(1) / self.speakers
        nearby = np.repeat(energy.reshape(-1, lanes.WIDTH).mean(1), lanes.WIDTH)
        spread = k._SPREAD_TAPS * energy + k._SPREAD_BINS * nearby + k._SPREAD_PRIOR * self.prior
        ceiling = own + np.outer(spread, self.profile)
        variance = np.einsum("fii->fi", self.p)
        rate = np.minimum(self.owed + self.owed_in_group, 1)[:, None]
        variance += np.clip(ceiling - variance.real, 0, ceiling * rate) * self.used
        self.unaged = self.owed = self.owed_in_group = 0


@numba.njit
def compiled_step(f, mic, ref, first, power):
    if first:
        k.restart(f, power, power)
    history.push(f.history, ref)
    k.step(f, mic, 1.0)


@pytest.mark.parametrize(("mics", "speakers"), [(1, 1), (3, 2)])
def test_matches_the_plain_equations_through_a_change_of_path(mics, speakers):
    rng = np.random.default_rng(0)

    def noise(*shape):
        return rng.normal(size=shape) + 1j * rng.normal(size=shape)

    f = k.new_kalman(lanes.pack(np.arange(BINS)), mics, speakers, taps=16)
    plain = Plain(f.profile.astype(float), k._PRIOR, mics, speakers)
    x, changes = np.zeros((BINS, 16 * speakers), complex), []
    skipped = False
    for frame in range(260):
        if frame in (0, 70):
            path = noise(BINS, mics, 16 * speakers) * np.sqrt(f.profile / 2)
        elif frame == 40:
            path = path * np.exp(0.5j)
        ref = noise(BINS, speakers) * np.geomspace(1, 0.01, BINS)[:, None]
        x = np.hstack([ref, x[:, :-speakers]])
        mic = np.einsum("fmi,fi->fm", path, x) + 0.002 * noise(BINS, mics)
        compiled_step(f, lanes.pack(mic.T), lanes.pack(ref.T), not frame, lanes.pack(np.ones(BINS)))
        expected = plain.step(mic, x)
        assert_allclose((lanes.unpack(f.error) * lanes.unpack(f.kept)).T, expected, atol=2e-3)
        skipped |= plain.every.max() == 4
        changes.append(plain.change)
    assert f.reach.used[0] > f.reach.used[-1] and skipped
    assert max(changes[40:]) > 0.05
    assert_allclose(
        lanes.unpack(f.weights.transpose(1, 2, 0)), plain.w.transpose(1, 2, 0), atol=2e-3
    )
