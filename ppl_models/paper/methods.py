"""A paragraph that says how a fit was made, from its record alone."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ppl_models import zoo
from ppl_models.analysis.matching import MIN_SIMILARITY
from ppl_models.analysis.naming import naming
from ppl_models.analysis.remembering import remembered
from ppl_models.analysis.words import num_in_use
from ppl_models.corpus.options import Options
from ppl_models.corpus.vocabulary import min_count
from ppl_models.diagnostics import Diagnosis, diagnosing
from ppl_models.diagnostics.wording import listed
from ppl_models.errors import WordsWithheld
from ppl_models.record.record import Record, fields_with_topics
from ppl_models.record.schema import Kind
from ppl_models.record.settings import Method, restored
from ppl_models.text import short

_CITATION = re.compile(r'([A-Z][\w-]+(?:(?:, | and )[A-Z][\w-]+)*(?: \(\d{4}\))?), "([^"]+)"')
_MAX_FILES = 5
_READS = {"words": "all words", "post_words": "the words of posts", "comment_words": "the words of replies"}
_ROLES: dict[tuple[str, ...], str] = {
    ("thread", "topic"): " (each thread's topics)",
    ("author", "topic"): " (each author's topics)",
    ("topic", "author"): " (each topic's authors)",
}
_RARE_IN_FIELD = {
    "post_words": ("rare_in_posts_tokens", "posts"),
    "comment_words": ("rare_in_comments_tokens", "replies"),
}
_LEFT_OUT = {
    "deleted_bodies": "deleted texts",
    "bot_messages": "messages by bots",
    "repeated_messages": "repeated texts",
    "dropped_author_messages": "messages by excluded authors",
    "deleted_replies_and_descendants": "deleted replies with their answers",
}


def methods(fit: Record, per: str = "thread") -> str:
    """What `Fit.methods` gives. `per` is what counted once in the shares."""
    parts = _data, _preprocessing, _model, _priors, _inference, _diagnostics
    sentences = [sentence for part in parts for sentence in part(fit)]
    return " ".join([*sentences, *_reading(fit, per), *_versions(fit)])


def _some(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _data(fit: Record) -> Iterator[str]:
    sizes, dates = fit.corpus.sizes(), fit.corpus.table["created"].dt.date()
    replies = _some(sizes["replies"], "reply", "replies")
    text = f"The corpus consists of {_some(sizes['threads'], 'thread')} with {replies}"
    if sizes["named_authors"]:
        text += f" by {_some(sizes['named_authors'], 'named author')}"
    yield text + (f", dated from {dates.min()!s} to {dates.max()!s}." if dates.count() else ".")
    if sources := fit.sources:
        yield f"It was read from {listed(sources) if len(sources) <= _MAX_FILES else _some(len(sources), 'file')}."


def _preprocessing(fit: Record) -> Iterator[str]:
    encoder, counts, sizes = fit.corpus.encoder, fit.corpus.counts, fit.corpus.sizes()
    options = encoder.options
    if options.roots == "comments":
        yield "Each top-level comment was taken as a thread."
    if left_out := [f"{what} ({counts[rule]:,})" for rule, what in _LEFT_OUT.items() if counts.get(rule)]:
        yield f"We left out {listed(left_out)}."
    if needs := list(_needs_of_threads(options)):
        dropped = counts.get("messages_in_dropped_threads", 0)
        yield f"We kept threads with {listed(needs)}, which dropped {_some(dropped, 'message')}."
    steps = {
        f"read as {options.language.title()}, lower-cased and split into words": encoder.splitting
        == "built-in",
        "split by a custom tokenizer": encoder.splitting == "own",
        "given as lists of tokens": encoder.splitting == "spaces",
    }
    yield f"Texts were {next(step for step, taken in steps.items() if taken)}."
    rarity = _rarity(fit)
    steps = {
        f"removed {_some(len(options.stop_words), 'stop word')}": bool(options.stop_words),
        f"joined {_some(len(encoder.phrases), 'phrase')} into single terms": bool(encoder.phrases),
        "merged the forms of a word with the Snowball stemmer": options.stem,
        f"dropped {_some(counts.get('rare_words', 0), 'rare word')}{rarity}": bool(counts.get("rare_words")),
        f"dropped words found in more than {100 * options.max_share:g}% of the messages": options.max_share
        < 1,
        f"kept only the {options.max_vocabulary or 0:,} most frequent words": bool(
            counts.get("excess_words")
        ),
    }
    left = f"{_some(sizes['tokens'], 'token')} and a vocabulary of {_some(sizes['vocabulary'], 'word')}"
    taken = [step for step, is_taken in steps.items() if is_taken]
    yield f"We {listed(taken)}, which left {left}." if taken else f"There were {left}."
    for field, (rule, part) in _RARE_IN_FIELD.items():
        if field in fit.schema.fields and counts.get(rule):
            yield f"Of the {part}, we also dropped {_some(counts[rule], 'token')} whose words were rare there."


def _needs_of_threads(options: Options) -> Iterator[str]:
    if options.min_thread_size > 1:
        yield f"at least {options.min_thread_size} messages"
    if options.min_post_words:
        yield f"at least {_some(options.min_post_words, 'word')} in the post"
    if options.min_comment_words:
        yield f"at least {_some(options.min_comment_words, 'word')} in the replies"
    if options.reply_within_days is not None:
        yield f"a reply within {options.reply_within_days:g} days"


def _rarity(fit: Record) -> str:
    options, counts = fit.corpus.encoder.options, fit.corpus.counts
    pruned = sum(counts.get(rule, 0) for rule in ("rare_tokens", "common_tokens", "excess_tokens"))
    least = min_count(len(fit.corpus.words) + pruned, options)
    limits = [f"used fewer than {least} times"] * (least > 1)
    limits += [f"found in fewer than {options.min_messages} messages"] * (options.min_messages > 1)
    return f" ({' or '.join(limits)})" if limits else ""


def _model(fit: Record) -> Iterator[str]:
    in_zoo = fit.settings.in_zoo and fit.name in zoo.__all__
    function = getattr(zoo, fit.name) if in_zoo else fit.declared and fit.declared.function
    story = inspect.getdoc(function) or "" if hasattr(function, "__name__") else ""
    source = _citation(story, "") or (
        _citation(inspect.getmodule(function).__doc__ or "", "after ") if in_zoo else ""
    )
    text = f"We fitted {'the model' if in_zoo else 'our own model'} {fit.name}{source}"
    is_bound = fit.schema.learns_num_topics
    text += f" with {'at most ' * is_bound}{_some(fit.num_topics, 'topic')}" * bool(fit.num_topics)
    text += f" to {listed([_READS[field] for field in fit.schema.fields])}" if fit.schema.fields else ""
    yield text + (f", and it used {num_in_use(fit)}." if is_bound else ".")
    if first := " ".join(story.partition("\n\n")[0].replace("`", "").split()):
        yield f"In brief: {first.rstrip('.')}."
    keywords = restored(fit.settings.keywords).items()
    settings = [
        f"{name} = {_value(value)}" for name, value in keywords if name != "num_topics" and value is not None
    ]
    if settings:
        yield f"Its settings were {listed(settings)}."


def _citation(docstring: str, prefix: str) -> str:
    found = _CITATION.search(" ".join(docstring.split()))
    return f' ({prefix}{re.sub(r"[()]", "", found[1])}, "{found[2]}")' if found else ""


def _value(value: Any) -> str:
    return short(str(value.tolist() if hasattr(value, "tolist") else value), 200)


def _priors(fit: Record) -> Iterator[str]:
    words = {fit.schema.topics[field].source for field in fields_with_topics(fit)}
    sites: dict[str, list[str]] = defaultdict(list)
    for name, site in fit.schema.sites.items():
        if site.kind in (Kind.TABLE, Kind.CONTINUOUS) and site.family != "param":
            role = " (the topics' words)" if name in words else _ROLES.get(site.dims, "")
            sites[site.prior or site.family].append(name + role)
    priors = [f"{prior} on {listed(names)}" for prior, names in sites.items()]
    yield f"The priors were {'; '.join(priors)}." if priors else "Its parameters have no priors."


def _inference(fit: Record) -> Iterator[str]:
    settings, best = fit.settings, fit.chain()
    start = "a search among independent starts" if settings.search else "a single approximate start"
    start = settings.init.partition(" (")[0] if settings.init else start
    if fit.method is Method.EM:
        runs = f"{_some(fit.num_chains, 'run')} of expectation maximisation (EM), which gives point estimates"
        steps = _some(len(best.scores), "step")
        yield f"Inference was by {runs}, from {start} (seed {settings.seed}); the result took {steps}."
        return
    warmups = "-".join(
        dict.fromkeys(str(end(chain.num_warmup for chain in fit.chains)) for end in (min, max))
    )
    continuous = any(site.kind is Kind.CONTINUOUS for site in fit.schema.sites.values())
    yield (
        f"Inference was by Gibbs sampling{', with Hamiltonian steps for continuous parameters' * continuous}: "
        f"{_some(fit.num_chains, 'chain')} of {_some(fit.num_draws, 'draw')} after {warmups} warm-up sweeps, "
        f"from {start} (seed {settings.seed})."
    )
    if settings.maximize:
        yield f"We maximised {listed(settings.maximize)} instead of sampling."
    if settings.own_updates:
        yield "Some updates were our own."
    if fit.num_chains > 1:
        yield "We report the chain with the highest mean log joint density."


@remembered
def checked(fit: Record) -> Diagnosis:
    """The diagnosis that a paper reports. Predictive checks would take seconds, and never change its outcome."""
    return diagnosing.without_predictive_checks(fit)


def _diagnostics(fit: Record) -> Iterator[str]:
    try:
        diagnosis = checked(fit)
    except WordsWithheld:
        yield "No diagnostics were recorded."
        return
    if len(rhats := diagnosis.rhat.drop_nulls("rhat_max").sort("rhat_max", descending=True)):
        between = "between chains" if fit.num_chains > 1 else "between the halves of the chain"
        yield f"The largest split R-hat {between} was {rhats['rhat_max'][0]:.2f} ({rhats['quantity'][0]})."
    if (recurs := diagnosis.topics["recurs"]).count():
        witness = "the other runs" if fit.num_chains > 1 else "both independent finalists of the search"
        size = num_in_use(fit) if fit.schema.learns_num_topics else len(recurs)
        found = f"Of the {size} topics, {recurs.sum()} came back in {witness}"
        yield f"{found}, at a cosine similarity of at least {MIN_SIMILARITY}."
    yield f'The verdict of the diagnostics was "{diagnosis.outcome.headline(diagnosis.reason)}"'


def _reading(fit: Record, per: str) -> Iterator[str]:
    if not fields_with_topics(fit):
        return
    if fit.names:
        names = naming(fit)
        merged = fit.num_topics - len(names.shown) - len(names.aside)
        steps = [f"named {_some(sum(name is not None for name in fit.names.values()), 'topic')}"]
        steps += [f"merged {merged} into others of the same name"] * bool(merged)
        steps += [f"set {len(names.aside)} aside"] * bool(names.aside)
        yield f"We {listed(steps)}" + ("." if names.is_as_fitted else f", which leaves {len(names.shown)}.")
    share = "share of all words" if per == "word" else f"mean share of a {per}'s words"
    yield (
        f"A topic's prevalence is its {share}, and its intervals combine the "
        "posterior's variance with a jackknife over threads."
    )


def _versions(fit: Record) -> Iterator[str]:
    if versions := [f"{name} {version}" for name, version in fit.settings.versions.items()]:
        yield f"The software was {listed(versions)}."
    else:
        yield "The software was ppl-models, in a version that did not record its number."
