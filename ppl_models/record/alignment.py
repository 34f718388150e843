"""Relabelling chains to agree with one of them, along every axis that the graph ties together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppl_inference import Estimate, Labels
from ppl_models.record.schema import Schema

type Orders = Mapping[str, np.ndarray]


def orders(schema: Schema, estimates: Sequence[Estimate], reference: int) -> list[dict[str, np.ndarray]]:
    """For each chain and label dimension, the chain's own label for each of the reference's."""
    found = []
    for number, estimate in enumerate(estimates):
        if number == reference:
            found.append({dim: np.arange(len(labels.classes)) for dim, labels in schema.labels.items()})
            continue
        order_of: dict[str, np.ndarray] = {}
        for dim, labels in schema.labels.items():  # topics first, since groups differ in their topics
            current = relabelled(schema, replace(estimate, draws={}, traces={}), order_of)
            order_of[dim] = _best_order(labels, estimates[reference], current)
        found.append(order_of)
    return found


def _best_order(labels: Labels, reference: Estimate, other: Estimate) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment  # slow to import, and one chain has no use for it

    size = len(labels.classes)
    names = [name for name, _ in labels.axes]
    cost = np.zeros((size, size))
    for name, axis in labels.axes:
        if name in reference.means and names.count(name) == 1:
            first, second = (_profiles(e.means[name], axis, name in e.usage) for e in (reference, other))
            distance = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
            cost += np.log(first.shape[1] + 1) * distance / max(distance.mean(), 1e-30)
    classes = np.array(labels.classes)
    return linear_sum_assignment(np.where(classes[:, None] == classes, cost, np.inf))[1]


def _profiles(mean: np.ndarray, axis: int, is_table: bool) -> np.ndarray:
    rows = np.moveaxis(np.asarray(mean, float), axis, 0).reshape(mean.shape[axis], -1)
    return np.sqrt(rows) if is_table else rows


def relabelled(schema: Schema, estimate: Estimate, label_orders: Orders) -> Estimate:
    """Everything but the sampler's state."""
    label_orders = {
        dim: order for dim, order in label_orders.items() if (order != np.arange(len(order))).any()
    }

    def moved(name: str, array: np.ndarray, leading: int = 0) -> np.ndarray:
        for dim, order in label_orders.items():
            for axis in (axis + leading for site, axis in schema.labels[dim].axes if site == name):
                array = np.take(array, order, axis) if axis < array.ndim else array
        return array

    def rows(name: str, array: np.ndarray) -> np.ndarray:
        site = schema.sites[name]
        shape = site.shape if site.family == "Beta" else site.shape[:-1]
        return moved(name, array.reshape((*array.shape[:-1], *shape)), array.ndim - 1).reshape(array.shape)

    by_latent = {
        latent: order for dim, order in label_orders.items() for latent in schema.labels[dim].latents
    }
    return replace(
        estimate,
        means={name: moved(name, array) for name, array in estimate.means.items()},
        draws={name: moved(name, array, 1) for name, array in estimate.draws.items()},
        traces={name: moved(name, array, 1) for name, array in estimate.traces.items()},
        beliefs={
            n: array[:, by_latent[n]] if n in by_latent else array for n, array in estimate.beliefs.items()
        },
        recurrence={n: array[by_latent.get(n, ...)] for n, array in estimate.recurrence.items()},
        usage={name: rows(name, array) for name, array in estimate.usage.items()},
        usage_traces={name: rows(name, array) for name, array in estimate.usage_traces.items()},
    )


def inverse(label_orders: Orders) -> dict[str, np.ndarray]:
    return {dim: np.argsort(order) for dim, order in label_orders.items()}
