"""Who will reply, on a forum whose members come and go?

The LinkLDA of Yano, Cohen and Smith (2009), "Predicting Response to Political Blog Posts with Topic Models", with two
of the cues that their paper leaves out: who posted, and when.
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus


def forum_lda(
    corpus: Corpus,
    num_topics: int = 15,
    count_by: str = "response",
    num_eras: int = 4,
    half_life: float | None = None,
    alpha: float = 0.1,
    eta: float = 0.01,
) -> None:
    """A reply comes from the post's own author, a recently active user, or someone drawn to its topics.

    Each era has its own `shares` of the three, and its own commenters for each topic; new posts belong to the
    last. Activity fades with `half_life`, in days, which by default is chosen on the training data.
    """
    words, replies, threads = corpus.post_words, corpus.replies(count_by), corpus.threads
    era = corpus.eras(num_eras)[replies.thread]
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
    with numpyro.plate("era", num_eras):
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(3)))
        gamma = numpyro.sample(
            "gamma", dist.Dirichlet(jnp.full((num_topics, corpus.num_authors), eta)).to_event(1)
        )
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("post_word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
    with numpyro.plate("reply", len(replies)):
        s = numpyro.sample("s", dist.Categorical(shares[era]))
        y = numpyro.sample("y", dist.Categorical(theta[replies.thread]))
        poster, recent = dist.Delta(threads.author[replies.thread]), corpus.recent(replies.thread, half_life)
        numpyro.sample("u_own", poster.mask(replies.known & (s == 0)), obs=replies.author)
        numpyro.sample("u_recent", recent.mask(replies.known & (s == 1)), obs=replies.author)
        numpyro.sample(
            "u", dist.Categorical(gamma[era, y]).mask(replies.known & (s == 2)), obs=replies.author
        )
