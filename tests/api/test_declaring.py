import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pytest

import ppl_models as ppl
from tests.analysis.planted import forum


@pytest.mark.parametrize(("view", "names"), [("messages", ["cy"] * 8 + [None, "cy"]), ("threads", None)])
def test_simulated_authors_take_the_place_of_the_real_ones(view, names, caplog):
    def model(corpus):
        rows = getattr(corpus, view)
        share = numpyro.sample("share", dist.Dirichlet(jnp.ones(corpus.num_authors)))
        with numpyro.plate("row", len(rows)):
            numpyro.sample("u", dist.Categorical(share).mask(rows.known), obs=rows.author)

    real = forum()
    drawn = ppl.simulate(model, real, given={"share": [name == "cy" for name in real.authors]})
    names = names or real.table["author"].clone().scatter(real.threads.post, "cy").to_list()
    assert drawn.table["author"].to_list() == [drawn.authors[n] for n in drawn.messages.author] == names
    assert getattr(drawn, view).author.tolist() == drawn.truth["u"].tolist() and not caplog.text
