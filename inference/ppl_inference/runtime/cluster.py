"""One chain on several processes, each with a share of the data and one device.

Given the tables, the shares are independent. So each sweep sums the counts of the shared tables, and every
process makes the same draw from them: no count is ever stale, and the sampler stays exact.
"""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ppl_inference.runtime.disk_cache import kernel_cache, settings

_AXIS = "process"
_HEARTBEAT_SECONDS = 30
_MESSAGE_BYTES = 2**20


class ClusterError(OSError):
    """Another process has gone."""


class Cluster:
    """Joins the other processes. Make it before any other use of JAX; process 0 listens at `coordinator`."""

    def __init__(self, coordinator: str, num_processes: int, index: int) -> None:
        if not 0 <= index < num_processes:
            raise ValueError(f"the process index must be from 0 to {num_processes - 1}, not {index}.")
        if not coordinator.rpartition(":")[2].isdigit() or not coordinator.rpartition(":")[0]:
            raise ValueError(f"write the coordinator as HOST:PORT, not {coordinator!r}.")
        self.size, self.index = num_processes, index
        # JAX's preemption service would take SIGTERM for a notice, and let the process run on.
        with settings({"jax_enable_preemption_service": False}):
            jax.distributed.initialize(
                coordinator,
                num_processes,
                index,
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator,  # the default is every interface
                heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            )
        devices = [jax.local_devices(process_index=process)[0] for process in range(num_processes)]
        mesh, split = Mesh(np.array(devices), (_AXIS,)), PartitionSpec(_AXIS)
        self._sharding = NamedSharding(mesh, split)
        summed = jax.shard_map(
            lambda x: jax.lax.psum(x[0], _AXIS), mesh=mesh, in_specs=split, out_specs=PartitionSpec()
        )
        self._sum = jax.jit(summed)
        self.each(0)  # the transport waits only half a minute for its first exchange

    def total(self, array: Any) -> jax.Array:
        """The sum over processes, which must all ask in the same order."""
        on_device = jax.device_put(array[None], jax.local_devices()[0])
        stacked = jax.make_array_from_single_device_arrays(
            (self.size, *array.shape), self._sharding, [on_device]
        )
        try:
            with kernel_cache():
                return self._sum(stacked).addressable_data(0).block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            raise ClusterError(
                "another process of this fit has stopped or cannot be reached. Start all of them again."
            ) from error

    def each(self, numbers: Any) -> np.ndarray:
        """(process, ...): everyone's numbers, in full precision."""
        values = np.asarray(numbers, np.float64)
        table = np.zeros((self.size, *values.shape, 1))
        table[self.index] = values[..., None]
        return np.asarray(self.total(table.view(np.int32))).copy().view(np.float64)[..., 0]

    def send(
        self, arrays: Sequence[np.ndarray], sender: int, receiver: int | None = None
    ) -> list[np.ndarray]:
        """The sender's arrays on the receiver, or on all. Others take part a piece at a time, and keep nothing."""
        outgoing, incoming = io.BytesIO(), io.BytesIO()
        if self.index == sender:
            np.savez(outgoing, *arrays)
        size, receives = int(self.each(len(outgoing.getbuffer()))[sender]), receiver in (None, self.index)
        outgoing.seek(0)
        for start in range(0, size, _MESSAGE_BYTES):
            piece = self.total(
                np.frombuffer(outgoing.read(_MESSAGE_BYTES).ljust(_MESSAGE_BYTES, b"\0"), np.int32)
            )
            if receives:
                incoming.write(np.asarray(piece).tobytes()[: size - start])
        incoming.seek(0)
        return list(np.load(incoming).values()) if receives else []


@dataclass(frozen=True)
class Sharing:
    """The tables that all processes have in common. By default there is one process, and nothing to do."""

    cluster: Cluster | None = None
    tables: Collection[str] = ()

    @property
    def index(self) -> int:
        return self.cluster.index if self.cluster else 0

    def counts(self, counts: Mapping[str, Any]) -> dict[str, Any]:
        if self.cluster is None:
            return dict(counts)
        return {
            **counts,
            **{name: self.cluster.total(counts[name]) for name in sorted(counts) if name in self.tables},
        }

    def total(self, number: float) -> float:
        """The sum over processes."""
        return number if self.cluster is None else float(self.cluster.each(number).sum())

    def numbers(self, parts: Mapping[str, float]) -> dict[str, float]:
        """Sums over processes, but of a shared table's part, which each has whole."""
        if self.cluster is None:
            return dict(parts)
        table = self.cluster.each([parts[name] for name in sorted(parts)])
        return {
            name: float(by_process[0] if name in self.tables else by_process.sum())
            for name, by_process in zip(sorted(parts), table.T)
        }
