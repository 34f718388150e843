"""The analyses of Crawford and Sen, for any model with a MarkovTree over messages."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ppl_models import files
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

    def export(
        self, folder: str | PathLike[str], threshold: float = THRESHOLD, overwrite: bool = False
    ) -> None:
        """Write every table that the model has as CSV, every plot as PNG, and the network as GraphML.

        Nothing is written if one of their names is taken by a file of your own, unless you pass `overwrite`.
        """
        from ppl_models import plot_style
        from ppl_models.analysis.flow_plots import every_plot

        lacking = {"conversation", "users"} if self.tree.unit != "message" else set()
        lacking |= {"groups", "profiles"} if self.tree.author_groups is None else set()
        tables, plots = self.tables(threshold), every_plot(self.plot, threshold)
        frames = {Path(folder, f"{name}.csv"): make() for name, make in tables.items() if name not in lacking}
        figures = {Path(folder, f"{name}.png"): draw for name, draw in plots.items() if name not in lacking}
        network = Path(folder, "network.graphml")
        kinds = {path: files.table_starting(*frame.columns[:3]) for path, frame in frames.items()}
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, kind in (kinds | dict.fromkeys(figures, files.FIGURE) | {network: files.GRAPH}).items():
            files.check_replaceable(path, kind, overwrite)
        for path, frame in frames.items():
            export.write_csv(frame, path)
        self.export_graph(network, threshold)
        for path, draw in figures.items():
            plot_style.save(draw(), path)
