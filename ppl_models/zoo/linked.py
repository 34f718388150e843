"""LDA whose assignments also explain something else: comments, an outcome or citations."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_inference import proportions
from ppl_models.corpus import Corpus


def correspondence_lda(corpus: Corpus, num_topics: int = 15, alpha: float = 0.1, eta: float = 0.01) -> None:
    """Each comment word takes the topic of one of the post's words, picked at random.

    Blei and Jordan (2003), "Modeling Annotated Data", with the post as the image and comments as its caption.
    """
    words, comments = corpus.post_words, corpus.comment_words
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        beta_comment = numpyro.sample("beta_comment", dist.Dirichlet(jnp.full(comments.vocab_size, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("post_word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
    used = proportions(z, words.thread, corpus.num_threads, num_topics)
    with numpyro.plate("comment_word", len(comments)):
        y = numpyro.sample("y", dist.Categorical(used[comments.thread]))
        numpyro.sample("w_comment", dist.Categorical(beta_comment[y]), obs=comments.id)


def supervised_lda(
    corpus: Corpus,
    num_topics: int = 15,
    outcome: str = "replies",
    family: str = "normal",
    alpha: float = 0.1,
    eta: float = 0.01,
) -> None:
    """A thread's outcome is a regression on the topics that its words used.

    Blei and McAuliffe (2007), "Supervised Topic Models". `family` is "normal" (of the standardised column),
    "bernoulli" (of 0 and 1, or yes and no) or "poisson" (of counts).
    """
    readers = {
        "normal": corpus.threads.numbers,
        "bernoulli": corpus.threads.binary,
        "poisson": corpus.threads.counts,
    }
    if family not in readers:
        raise ValueError(f"family must be normal, bernoulli or poisson, not {family!r}.")
    words, column = corpus.words, readers[family](outcome)
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        effect = numpyro.sample("effect", dist.Normal(0, 2))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
    linear = proportions(z, words.thread, corpus.num_threads, num_topics) @ effect
    if family == "normal":
        response, value = (
            dist.Normal(linear, numpyro.sample("sigma", dist.LogNormal(-0.5, 0.5))),
            column.standard,
        )
    else:
        families = {"bernoulli": dist.Bernoulli(logits=linear), "poisson": dist.Poisson(jnp.exp(linear))}
        response, value = families[family], column.value
    with numpyro.plate("outcome", corpus.num_threads):
        numpyro.sample("y", response.mask(column.known), obs=value)


def link_plsa_lda(
    corpus: Corpus, num_topics: int = 15, links: str = "links", alpha: float = 0.1, eta: float = 0.01
) -> None:
    """A thread's topics give its words and the threads it cites; a cited thread's own words say its topics.

    Nallapati and Cohen (2008), "Link-PLSA-LDA". `links` is a column of cited thread ids. As there, a word of a
    cited thread draws a topic from `pi`, and then both itself and its thread from that topic.
    """
    words, citations = corpus.words, corpus.threads.lists(links)
    home = citations.find(corpus.thread_ids)[words.thread]
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.ones(num_topics)))
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        omega = numpyro.sample("omega", dist.Dirichlet(jnp.full(citations.size, alpha)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("word", len(words)):
        z = numpyro.sample("z", dist.Categorical(jnp.where(home[:, None] >= 0, pi, theta[words.thread])))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
        numpyro.sample("home", dist.Categorical(omega[z]).mask(home >= 0), obs=home)
    with numpyro.plate("citation", len(citations)):
        y = numpyro.sample("y", dist.Categorical(theta[citations.row]))
        numpyro.sample("cited", dist.Categorical(omega[y]), obs=citations.id)
