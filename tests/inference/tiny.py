"""Models small enough to enumerate. Most are not in the zoo."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers, plate, sample

from ppl_inference.declare.markov_tree import MarkovTree
from ppl_inference.declare.proportions import proportions

DOC = np.array([0, 0, 0, 1, 1])
WORD = np.array([0, 0, 1, 2, 1])
MESSAGE = np.array([0, 0, 0, 1, 1, 3, 3, 3, 3])  # message 2 is empty
TOKEN = np.array([0, 0, 1, 2, 0, 1, 1, 1, 2])
PARENTS = np.array([-1, 0, 0, 2])


def table(name, *shape, prior=0.5):
    return sample(name, dist.Dirichlet(jnp.full(shape, prior)).to_event(len(shape) - 1))


def lda():
    theta, beta = table("theta", 2, 2, prior=jnp.array([0.3, 0.9])), table("beta", 2, 3)
    with plate("token", 5):
        z = sample("z", dist.Categorical(theta[DOC]))
        sample("w", dist.Categorical(beta[z]), obs=WORD)


def mixture():
    pi, beta = table("pi", 3, prior=jnp.array([0.5, 1.0, 2.0])), table("beta", 3, 3, prior=0.2)
    z = sample("z", dist.Categorical(pi).expand([4]))
    sample("w", dist.Categorical(beta[z[MESSAGE]]), obs=TOKEN)


def two_emissions():
    """One table read by two sites, another by a masked one, and a prior with a structural zero."""
    theta, beta = table("theta", 2, 2), table("beta", 2, 3)
    gamma = table("gamma", 2, 2, prior=jnp.array([[1.0, 0.0], [0.4, 0.7]]))
    y = sample("y", dist.Categorical(theta[np.array([0, 0, 1, 1])]))
    sample(
        "u", dist.Categorical(gamma[y]).mask(np.array([True, False, True, True])), obs=np.array([0, 0, 1, 0])
    )
    sample("w", dist.Categorical(beta[y[MESSAGE]]), obs=TOKEN)
    sample("title", dist.Categorical(beta[y]), obs=np.array([0, 2, 2, 1]))


def switch():
    share, beta, background = (
        sample("share", dist.Beta(2.0, 1.0)),
        table("beta", 2, 3),
        table("background", 3),
    )
    z = sample("z", dist.Categorical(jnp.array([0.3, 0.7])).expand([2]))
    x = sample("x", dist.Bernoulli(share).expand([5]))
    sample("w", dist.Categorical(jnp.where(x[:, None] == 1, beta[z[DOC]], background)), obs=WORD)


def two_indices():
    """A row picked by two latents at once, and a latent whose prior another one picks."""
    theta, beta = table("theta", 2, 2), table("beta", 2, 2, 3)
    c = sample("c", dist.Categorical(jnp.array([0.6, 0.4])).expand([2]))
    z = sample("z", dist.Categorical(theta[c[DOC]]))
    sample("w", dist.Categorical(beta[c[DOC], z]), obs=WORD)


def sliced():
    """A table for each collection, beside one that all of them share."""
    theta, special, beta = table("theta", 2, 2), table("special", 2, 2, 3), table("beta", 2, 3)
    z = sample("z", dist.Categorical(theta[DOC]))
    sample("w", dist.Categorical(special[DOC, z]), obs=WORD)
    sample("v", dist.Categorical(beta[z]), obs=WORD[::-1])


def weighted():
    pi, beta = table("pi", 2, prior=jnp.array([1.0, 2.0])), table("beta", 2, 3)
    z = sample("z", dist.Categorical(pi).expand([4]))
    with handlers.scale(scale=np.linspace(0.5, 2.5, 9)):
        sample("w", dist.Categorical(beta[z[MESSAGE]]), obs=TOKEN)


def bags():
    pi, beta = table("pi", 2, prior=jnp.array([1.0, 2.0])), table("beta", 2, 3)
    coin = sample("coin", dist.Beta(1.0, 2.0).expand([2]))
    counts = np.array([[3, 0, 1], [0, 2, 0], [1, 1, 2], [2, 0, 0]])
    z = sample("z", dist.Categorical(pi).expand([4]))
    sample("w", dist.Multinomial(counts.sum(axis=1), beta[z]), obs=counts)
    sample("heads", dist.Binomial(3, coin[z]), obs=np.array([0, 3, 1, 1]))


def outcomes():
    pi = table("pi", 3)
    z = sample("z", dist.Categorical(pi).expand([3]))
    sample("y", dist.Normal(jnp.array([-1.0, 0.0, 2.0])[z], 1.0), obs=np.array([0.5, -1.0, 1.5]))
    rates = jnp.array([0.5, 2.0, 4.0])[z[np.array([0, 0, 2])]]
    sample("n", dist.Poisson(rates * np.array([1.0, 2.0, 0.5])), obs=np.array([1, 4, 0]))


def tree():
    pi, A, beta = table("pi", 2, prior=jnp.array([0.5, 2.0])), table("A", 2, 2), table("beta", 2, 3)
    z = sample("z", MarkovTree(pi, A, PARENTS))
    sample("w", dist.Categorical(beta[z[MESSAGE]]), obs=TOKEN)


def grouped_tree():
    pi, beta = table("pi", 2, 2), table("beta", 2, 3)
    A = table("A", 2, 2, 2, prior=jnp.array([[[2.0, 0.3], [0.3, 2.0]], [[0.5, 0.5], [1.0, 0.2]]]))
    g = sample("g", dist.Categorical(jnp.array([0.4, 0.6])).expand([2]))
    z = sample("z", MarkovTree(pi, A, PARENTS, group=g[np.array([0, 1, 0, 1])]))
    sample("w", dist.Categorical(beta[z[MESSAGE]]), obs=TOKEN)


def tree_by_data():
    pi, A = table("pi", 3), table("A", 2, 3, 3)
    z = sample("z", MarkovTree(pi, A, np.array([2, -1, 1, 1]), group=np.array([0, 1, 0, 1])))
    sample("y", dist.Normal(1.0 * z, 0.8), obs=np.array([0.1, 2.0, 1.2, 0.3]))


def supervised():
    theta, beta = table("theta", 2, 2), table("beta", 2, 3)
    z = sample("z", dist.Categorical(theta[DOC]))
    sample("w", dist.Categorical(beta[z]), obs=WORD)
    sample(
        "y", dist.Normal(proportions(z, DOC, 2, 2) @ jnp.array([-1.0, 1.0]), 0.6), obs=np.array([0.4, -0.7])
    )
