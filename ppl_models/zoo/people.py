"""Who writes to whom, and about what."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ppl_inference import MarkovTree
from ppl_models.corpus import Corpus


def author_recipient(corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.01) -> None:
    """Each pair of an author and the user whom they answer mixes topics, and their words come from those.

    McCallum, Corrada-Emmanuel and Wang (2005), "Topic and Role Discovery in Social Networks". A reply's one recipient
    is the author of its parent, and a post has none. Only the pairs that occur get a row of `theta`.
    """
    words, messages = corpus.words, corpus.messages
    recipient = np.where(messages.parent >= 0, messages.author[messages.parent], -1)
    pairs, pair = np.unique(np.stack([messages.author, recipient], 1), axis=0, return_inverse=True)
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("pair", len(pairs)):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[pair[words.message]]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)


def blockmodel(corpus: Corpus, num_topics: int = 8, alpha: float = 1.0, eta: float = 0.1) -> None:
    """Each message is written by a member of one block, which depends on the block of the message that it answers.

    After Airoldi, Blei, Fienberg and Xing (2008), "Mixed Membership Stochastic Blockmodels". As there, a user may
    act in another block each time, and `B` says which blocks answer which. They toss a coin for every pair of users.
    Here a block draws its author from `gamma`, so the cost follows the messages, and a user may be busy or quiet in
    any block. The blocks take the place of topics, and no words are read.
    """
    threads, replies = corpus.threads, corpus.replies("comment")
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("topic", num_topics):
        B = numpyro.sample("B", dist.Dirichlet(jnp.full(num_topics, alpha)))
        gamma = numpyro.sample("gamma", dist.Dirichlet(jnp.full(corpus.num_authors, eta)))
    z = numpyro.sample("z", MarkovTree(pi, B, corpus.messages.parent))
    with numpyro.plate("thread", corpus.num_threads):
        poster = dist.Categorical(gamma[z[threads.post]])
        numpyro.sample("u_post", poster.mask(threads.known), obs=threads.author)
    with numpyro.plate("reply", len(replies)):
        replier = dist.Categorical(gamma[z[replies.message]])
        numpyro.sample("u", replier.mask(replies.known), obs=replies.author)
