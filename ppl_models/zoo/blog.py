"""Who will comment on a post?

Yano, Cohen and Smith (2009), "Predicting Response to Political Blog Posts with Topic Models". `count_by` gives a
commenter one draw for each word written ("verbosity"), thread answered ("response") or "comment".
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ppl_models.corpus import Corpus


def link_lda(
    corpus: Corpus, num_topics: int = 15, count_by: str = "response", alpha: float = 0.1, eta: float = 0.01
) -> None:
    """A post's topics give its words and its commenters."""
    words, replies = corpus.post_words, corpus.replies(count_by)
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        gamma = numpyro.sample("gamma", dist.Dirichlet(jnp.full(corpus.num_authors, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("post_word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
    with numpyro.plate("reply", len(replies)):
        y = numpyro.sample("y", dist.Categorical(theta[replies.thread]))
        numpyro.sample("u", dist.Categorical(gamma[y]).mask(replies.known), obs=replies.author)


def comment_lda(
    corpus: Corpus, num_topics: int = 15, count_by: str = "response", alpha: float = 0.1, eta: float = 0.1
) -> None:
    """A post's topics give its words, its commenters, and the words of their comments.

    A whole comment takes one topic, so under an `eta` as sparse as LDA's, one topic gets most of the comments.
    """
    words, comments, replies = corpus.post_words, corpus.comment_words, corpus.replies(count_by)
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        beta_comment = numpyro.sample("beta_comment", dist.Dirichlet(jnp.full(comments.vocab_size, eta)))
        gamma = numpyro.sample("gamma", dist.Dirichlet(jnp.full(corpus.num_authors, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("post_word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
    with numpyro.plate("reply", len(replies)):
        y = numpyro.sample("y", dist.Categorical(theta[replies.thread]))
        numpyro.sample("u", dist.Categorical(gamma[y]).mask(replies.known), obs=replies.author)
    with numpyro.plate("comment_word", len(comments)):
        numpyro.sample("w_comment", dist.Categorical(beta_comment[y[replies.of_word]]), obs=comments.id)


def background_comment_lda(
    corpus: Corpus, num_topics: int = 15, count_by: str = "response", alpha: float = 0.1, eta: float = 0.1
) -> None:
    """CommentLDA in which a learned share of the comment words is topical, and the rest is background.

    The paper's closing wish: `topical` is how much this site's comment words should count.
    """
    words, comments, replies = corpus.post_words, corpus.comment_words, corpus.replies(count_by)
    topical = numpyro.sample("topical", dist.Beta(1.0, 1.0))
    background = numpyro.sample("background", dist.Dirichlet(jnp.full(comments.vocab_size, 0.1)))
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        beta_comment = numpyro.sample("beta_comment", dist.Dirichlet(jnp.full(comments.vocab_size, eta)))
        gamma = numpyro.sample("gamma", dist.Dirichlet(jnp.full(corpus.num_authors, eta)))
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("post_word", len(words)):
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        numpyro.sample("w", dist.Categorical(beta[z]), obs=words.id)
    with numpyro.plate("reply", len(replies)):
        y = numpyro.sample("y", dist.Categorical(theta[replies.thread]))
        numpyro.sample("u", dist.Categorical(gamma[y]).mask(replies.known), obs=replies.author)
    with numpyro.plate("comment_word", len(comments)):
        x = numpyro.sample("x", dist.Bernoulli(topical))
        source = jnp.where(x[:, None] == 1, beta_comment[y[replies.of_word]], background)
        numpyro.sample("w_comment", dist.Categorical(source), obs=comments.id)


def cross_site_comment_lda(
    corpus: Corpus,
    num_topics: int = 15,
    sites: str = "site",
    count_by: str = "response",
    alpha: float = 0.1,
    eta: float = 0.1,
) -> None:
    """CommentLDA on several sites, which share their topics, while each has its own words and commenters.

    It follows the paper's closing suggestion to model sites together. `sites` is the column that names each thread's
    site. A learned share of a site's words is `topical`, and the rest are from its `own` table.
    """
    words, comments, replies = corpus.post_words, corpus.comment_words, corpus.replies(count_by)
    site = corpus.threads.labels(sites)
    with numpyro.plate("topic", num_topics):
        beta = numpyro.sample("beta", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        beta_comment = numpyro.sample("beta_comment", dist.Dirichlet(jnp.full(comments.vocab_size, eta)))
    with numpyro.plate("site", site.size):
        topical = numpyro.sample("topical", dist.Beta(2.0, 1.0))
        topical_comment = numpyro.sample("topical_comment", dist.Beta(2.0, 1.0))
        own = numpyro.sample("own", dist.Dirichlet(jnp.full(words.vocab_size, eta)))
        own_comment = numpyro.sample("own_comment", dist.Dirichlet(jnp.full(comments.vocab_size, eta)))
        gamma = numpyro.sample(
            "gamma", dist.Dirichlet(jnp.full((num_topics, corpus.num_authors), eta)).to_event(1)
        )
    with numpyro.plate("thread", corpus.num_threads):
        theta = numpyro.sample("theta", dist.Dirichlet(jnp.full(num_topics, alpha)))
    with numpyro.plate("post_word", len(words)):
        home = site.id[words.thread]
        z = numpyro.sample("z", dist.Categorical(theta[words.thread]))
        x = numpyro.sample("x", dist.Bernoulli(topical[home]))
        numpyro.sample("w", dist.Categorical(jnp.where(x[:, None] == 1, beta[z], own[home])), obs=words.id)
    with numpyro.plate("reply", len(replies)):
        y = numpyro.sample("y", dist.Categorical(theta[replies.thread]))
        commenter = dist.Categorical(gamma[site.id[replies.thread], y])
        numpyro.sample("u", commenter.mask(replies.known), obs=replies.author)
    with numpyro.plate("comment_word", len(comments)):
        home = site.id[comments.thread]
        x = numpyro.sample("x_comment", dist.Bernoulli(topical_comment[home]))
        source = jnp.where(x[:, None] == 1, beta_comment[y[replies.of_word]], own_comment[home])
        numpyro.sample("w_comment", dist.Categorical(source), obs=comments.id)
