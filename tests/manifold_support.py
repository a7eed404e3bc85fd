"""Small listeners' scenes and priors that the manifold tests share."""

import functools

import numpy as np
from support import RATE, speech

from echofold.filters.manifold import Manifold
from echofold.filters.protocol import Setup
from echofold.priors.decoder import Decoder, Layer
from echofold.priors.examples import Examples
from echofold.priors.pca import fit_pca
from echofold.priors.prior import Prior
from echofold.priors.spectra import power
from echofold.scenes import listeners
from echofold.scenes.binaural import Listening, Studio
from echofold.scenes.harmonics import HarmonicHead, turn_weights

TAPS, ORDER = 512, 5
DRY = Studio(rt60_s=0.06)


@functools.cache
def listening(studio=DRY):
    return Listening(studio, HarmonicHead.sphere(RATE, ORDER), TAPS)


@functools.cache
def examples():
    parts = [listening().parts(place) for place in listeners.training_places(80, 0)]
    return Examples(np.stack(parts), turn_weights(listeners.training_yaws(36), ORDER))


@functools.cache
def pca(dim):
    return fit_pca(examples(), RATE, dim, emphasis="speech")


def scene(seconds, yaw_deg=(0, 0), enr_db=30, studio=DRY):
    ref = listeners.far_end(speech(seconds)[:, 0], RATE, [listeners.FarPlace(20)])
    return listeners.listen(ref, listening(studio).parts(np.zeros(3)), RATE, yaw_deg, enr_db, 0)


def manifold(prior, **settings):
    return Manifold(Setup(prior.rate, *prior.shape, prior), **settings)


def random_prior(variant, mics=2, speakers=3, taps=40, dim=3, seed=0):
    """A VAE with random weights, a bypass and a latent that is neither centred nor white."""
    rng, width = np.random.default_rng(seed), 5

    def normal(*shape):
        return rng.normal(0, 0.4, shape).astype(np.float32)

    heads = variant.heads(mics, speakers)
    count = heads[0] * heads[1]
    copies = 1 if variant.shared else count
    layers = (
        Layer(normal(1, 4 * count, dim), normal(1, 4 * count), 1, True),
        Layer(normal(copies, width, 4), normal(copies, width), count, True),
    )
    paths = (mics // heads[0], speakers // heads[1]) if variant.shared else (mics, speakers)
    offset = normal(mics, speakers, taps)
    decoder = Decoder(
        normal(*paths, width, taps), offset, heads, layers, normal(count * width, dim)
    )
    root = normal(dim, dim) + np.eye(dim, dtype=np.float32)
    return Prior(RATE, decoder, normal(dim), root @ root.T, 1e-4 * power(offset[None]))
