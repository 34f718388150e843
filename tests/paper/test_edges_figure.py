import numpy as np

from tests.analysis.planted import flow_fit


def test_each_change_is_drawn_at_its_counted_share_beside_its_shuffled_one():
    edges = flow_fit().flow.edges().drop_nulls("counted")
    (axes,) = flow_fit().plot.edges().axes
    (ticks,), dots = axes.lines, axes.collections[-1].get_offsets()
    assert edges["counted"].max() > 0
    np.testing.assert_allclose(dots[:, 0], edges["counted"])
    np.testing.assert_allclose(ticks.get_xdata(), edges["shuffled"].to_numpy())
