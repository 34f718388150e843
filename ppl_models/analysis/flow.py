"""The analyses of Crawford and Sen, for any model with a MarkovTree over messages."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ppl_models.analysis import export
from ppl_models.analysis.flow_tables import THRESHOLD, FlowTables

if TYPE_CHECKING:
    from ppl_models.analysis.flow_plots import FlowPlots


class Flow(FlowTables):
    """How topics pass from a message to its replies. Frames call any tree's states `topic`.

    Args:
        tree: the MarkovTree's site, if there are several. By default, the one over topics.
        chain: by default, the best.
        labels: count over labellings "drawn" from the posterior, or over the "most_probable" one.
        seed: for those draws, the shuffles, and the conversations sampled for each user.
    """

    @cached_property
    def plot(self) -> "FlowPlots":
        """These analyses as Matplotlib figures."""
        from ppl_models.analysis.flow_plots import FlowPlots

        return FlowPlots(self)

    def export(self, folder: str | PathLike[str], threshold: float = THRESHOLD) -> None:
        """Write every table that the model has as CSV, every plot as PNG, and the network as GraphML."""
        from ppl_models.analysis.flow_plots import save_plots

        lacking = {"conversation", "users"} if self.tree.unit != "message" else set()
        lacking |= {"groups"} if self.tree.author_groups is None else set()
        frames = {name: make() for name, make in self.tables(threshold).items() if name not in lacking}
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, frame in frames.items():
            export.write_csv(frame, Path(folder, f"{name}.csv"))
        self.export_graph(Path(folder, "network.graphml"), threshold)
        save_plots(self.plot, Path(folder), threshold, lacking)
