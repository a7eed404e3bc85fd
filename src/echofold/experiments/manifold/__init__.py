"""The experiments of the manifold paper, by Hardenbicker, Hahn and Jax."""
