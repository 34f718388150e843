"""What the page calls the tables of a diagnosis and their columns, and what it says that they mean.

A column that is not here is only in the table's CSV.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    title: str
    about: str
    columns: dict[str, tuple[str, str]]  # a heading and a meaning


_COHERENCE = (
    "Coherence",
    "how often a topic’s top words share a message, from −1 (never) to 1 (always); NPMI",
)
_EXCLUSIVITY = ("Exclusivity", "how far its top words are its own, from 0 to 1")
_RANGE = {
    "best": ("Here", "in the run that this page shows"),
    "low": ("Lowest", "in any run"),
    "high": ("Highest", "in any run"),
}
_SITE = ("Part", "a part of the model, under its name in the model’s diagram")
_RHAT = "R-hat, which is 1 if the runs agree; from 1.05 up they differ"

TABLES = {
    "topics": Entry(
        "Which topics can be reported?",
        "A topic that is in the data comes back when the model is run again from another random start.",
        {
            "topic": ("Topic", ""),
            "called": ("Name", ""),
            "trusted": ("Trusted", "yes if another run found it, and nothing else is wrong with it"),
            "note": ("Caution", "its card says more"),
            "similarity": (
                "Match",
                "its likeness to its match in other runs; from 0.9 up it is the same topic",
            ),
            "npmi": _COHERENCE,
            "exclusivity": _EXCLUSIVITY,
        },
    ),
    "sites": Entry(
        "Which of the model’s own estimates can be quoted?",
        "These are the model’s parameters. The shares on this page have intervals of their own, over threads.",
        {
            "site": _SITE,
            "quote": ("Quote", "what holds up"),
            "except_topics": ("Except for", "topics that another run did not find"),
            "reason": ("Why no more", ""),
        },
    ),
    "disagreements": Entry(
        "Where do the runs disagree?",
        "Entries whose values depend on the run.",
        {"site": _SITE, "entry": ("Entry", "its place in that part"), **_RANGE, "rhat": ("Agreement", _RHAT)},
    ),
    "chains": Entry(
        "Did it run long enough?",
        "A run, or chain, starts at random and improves until it only wanders round one answer.",
        {
            "chain": ("Run", ""),
            "status": (
                "State",
                "settled is good, creeping is good enough for estimates, and the rest are not",
            ),
            "best": ("Shown", "whether this page is of this run"),
            "draws": ("Draws", "the answers that it kept"),
            "log_joint": ("Score", "the log probability of data and answer together; higher is better"),
            "drift": (
                "Still gaining",
                "the rise in that score for each word, while it kept draws; 0 is best",
            ),
            "share_drift": (
                "Topics moved",
                "how far the topics’ sizes shifted meanwhile, as a part of all words",
            ),
            "ess": ("Worth", "the number of independent draws that would tell as much"),
            "frozen": ("Frozen", "parts of the model that never moved"),
        },
    ),
    "rhat": Entry(
        "Do the runs agree in every detail?",
        "On real text they seldom do, even where they find the same topics. A lone run’s halves are compared.",
        {
            "quantity": ("Quantity", "a part of the model, or a summary of a run"),
            "status": ("Finding", ""),
            "rhat": ("Typical", f"the median {_RHAT}"),
            "rhat_max": ("Worst", "the largest R-hat"),
            "entries": ("Entries", "how many were examined"),
            "ess": ("Worth", "the number of independent draws that would tell as much"),
        },
    ),
    "ranges": Entry(
        "How much depends on the run?",
        "Where runs differ, quote this range. A topic’s own figures range over the runs that found that topic.",
        {"quantity": ("Quantity", "a summary of a run, or one entry of a part of the model"), **_RANGE},
    ),
    "predictive": Entry(
        "Does the model imitate the forum?",
        "The model wrote forums of its own, and they were measured like the real one. People repeat their words "
        "more than such models expect; that is usual, and does not fail a fit.",
        {
            "check": ("Measure", ""),
            "status": ("Finding", "whether the real forum is clearly higher or lower"),
            "observed": ("Real", "in the forum"),
            "replicated": ("Imitated", "the mean in the model’s own forums"),
            "low": ("Lowest", "in any of them"),
            "high": ("Highest", "in any of them"),
        },
    ),
    "moves": Entry(
        "Did the labels keep moving?",
        "A healthy run keeps trying other labels, such as topics, wherever the text leaves room for doubt.",
        {
            "latent": ("Label", "under its name in the model’s diagram"),
            "length": ("Words", "the length of the messages in this row"),
            "elements": ("Labels", "how many there are"),
            "move_rate": ("Moving", "the part that changes in one pass over the data"),
            "never_moved": (
                "Never moved",
                "the part that never did, which is no fault where the text is clear",
            ),
            "stuck": (
                "Stuck",
                "the part that never moved although another label fits better; over 0.01 is a fault",
            ),
        },
    ),
}

VARIANTS = {
    "fit": ("Fit", "the first is the one on this page"),
    "outcome": ("Checks", "whether it passed them"),
    "num_topics": ("Topics", ""),
    "trusted": ("Trusted", "topics that another run found too, with nothing else wrong"),
    "npmi": _COHERENCE,
    "exclusivity": _EXCLUSIVITY,
    "elpd_diff": ("Behind the best", "in the log probability of threads that were left out; 0 is the best"),
    "elpd_se": ("Error", "the standard error of that gap, which is clear from twice this"),
    "next_step": ("What to do next", ""),
}
MATCHES = {
    "topic": ("Topic here", ""),
    "called": ("Name", ""),
    "other_fit": ("Other fit", ""),
    "other_topic": ("Its number", "each fit numbers its topics in its own way"),
    "other_name": ("Its name", ""),
    "similarity": ("Match", "how alike their words are; from 0.9 up they are the same topic"),
}
