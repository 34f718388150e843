"""One fit on several processes, each with a share of the data and one device.

Given the tables, the shares are independent. So each sweep sums the counts of the shared tables, and every
process makes the same draw from them: no count is ever stale, and the sampler stays exact.
"""

import io
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ppl_inference.runtime.disk_cache import kernel_cache, settings

_AXIS = "process"
_HEARTBEAT_SECONDS = 30
_MIN_NUMBERS = 32
_HEADER_BYTES, _HEAD_BYTES, _PIECE_BYTES = 8, 2**13, 2**20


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
        gathered = jax.shard_map(
            lambda x: jax.lax.all_gather(x[0], _AXIS), mesh=mesh, in_specs=split, out_specs=split
        )
        self._sum, self._gather = jax.jit(summed), jax.jit(gathered)
        self.wait()  # the transport waits only half a minute for its first exchange

    def wait(self) -> None:
        """Until all processes have come this far."""
        self.each(0)

    def total(self, array: Any) -> jax.Array:
        """The sum over processes, which must all ask in the same order."""
        return self._together(self._sum, array)

    def _together(self, collective: Any, array: Any) -> jax.Array:
        on_device = jax.device_put(array[None], jax.local_devices()[0])
        stacked = jax.make_array_from_single_device_arrays(
            (self.size, *array.shape), self._sharding, [on_device]
        )
        try:
            with kernel_cache():
                return collective(stacked).addressable_data(0).block_until_ready()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            raise ClusterError(
                "another process of this fit has stopped or cannot be reached. Start all of them again."
            ) from error

    def each(self, numbers: Any) -> np.ndarray:
        """(process, ...): everyone's numbers, in full precision."""
        values = np.asarray(numbers, np.float64)
        # Every length of message compiles an exchange of its own.
        padded = np.zeros(max(2 ** (values.size - 1).bit_length(), _MIN_NUMBERS))
        padded[: values.size] = values.ravel()
        return self.stacked(padded)[:, : values.size].reshape(self.size, *values.shape).copy()

    def stacked(self, array: np.ndarray) -> np.ndarray:
        """(process, ...): everyone's array, bit for bit. All have one shape, and a whole number of 32-bit words."""
        words = np.asarray(self._together(self._gather, array.ravel().view(np.int32)))
        return words.view(array.dtype).reshape(self.size, *array.shape)

    def send(self, message: bytes, sender: int, receiver: int | None = None) -> bytes:
        """The sender's message on the receiver, or on all. Others take part a piece at a time, and keep nothing."""
        return self.exchange(message if self.index == sender else b"", receiver)[sender]

    def exchange(self, message: bytes, receiver: int | None = None) -> list[bytes]:
        """Everyone's message, on the receiver or on all. Short ones take a single exchange."""
        head = len(message).to_bytes(_HEADER_BYTES) + message[:_HEAD_BYTES].ljust(_HEAD_BYTES, b"\0")
        messages = []
        for sender, row in enumerate(self.stacked(np.frombuffer(head, np.uint8))):
            head, keeps = row.tobytes(), sender != self.index and receiver in (None, self.index)
            size, pieces = int.from_bytes(head[:_HEADER_BYTES]), [head[_HEADER_BYTES:]]
            for start in range(_HEAD_BYTES, size, _PIECE_BYTES):
                own = message[start : start + _PIECE_BYTES] if sender == self.index else b""
                piece = self.total(np.frombuffer(own.ljust(_PIECE_BYTES, b"\0"), np.int32))
                pieces += [np.asarray(piece).tobytes()] if keeps else []
            messages.append(b"".join(pieces)[:size] if keeps else message if sender == self.index else b"")
        return messages


@dataclass(frozen=True)
class Sharing:
    """The `sites` that all processes have in common, and the `tables` whose counts they add up.

    By default there is one process, and nothing to do.
    """

    cluster: Cluster | None = None
    tables: Collection[str] = ()
    sites: Collection[str] = ()

    @property
    def index(self) -> int:
        return self.cluster.index if self.cluster else 0

    @property
    def size(self) -> int:
        return self.cluster.size if self.cluster else 1

    def counts(self, counts: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **counts,
            **{name: self.summed(counts[name]) for name in sorted(counts) if name in self.tables},
        }

    def summed(self, array: Any) -> Any:
        return array if self.cluster is None else self.cluster.total(array)

    def each(self, numbers: Any) -> np.ndarray:
        """(process, ...)."""
        return np.asarray(numbers, np.float64)[None] if self.cluster is None else self.cluster.each(numbers)

    def total(self, number: float) -> float:
        """The sum over processes."""
        return number if self.cluster is None else float(self.cluster.each(number).sum())

    def numbers(self, parts: Mapping[str, float]) -> dict[str, float]:
        """Sums over processes, but of a shared site's part, which each has whole."""
        if self.cluster is None:
            return dict(parts)
        table = self.cluster.each([parts[name] for name in sorted(parts)])
        return {
            name: float(by_process[0] if name in self.sites else by_process.sum())
            for name, by_process in zip(sorted(parts), table.T)
        }

    def is_common(self, fact: object) -> bool:
        """Whether it prints alike on all processes."""
        return not np.ptp(self.each(zlib.crc32(repr(fact).encode())))

    def agreed(self, array: Any, sender: int = 0) -> Any:
        """The sender's array, on all processes."""
        if self.cluster is None:
            return array
        message = io.BytesIO()
        if self.index == sender:
            np.save(message, array)
        return np.load(io.BytesIO(self.cluster.send(message.getvalue(), sender)))

    def in_step(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """With the first process's values of the shared sites."""
        return {n: jax.device_put(self.agreed(v)) if n in self.sites else v for n, v in values.items()}

    def joined(self, array: np.ndarray) -> np.ndarray:
        """The processes' rows, in their order."""
        if self.cluster is None:
            return array
        return np.concatenate([self.agreed(array, sender) for sender in range(self.cluster.size)])

    def place(self, size: int) -> tuple[int, int]:
        """Where this process's `size` rows begin among all, and how many there are in all."""
        sizes = self.each(size).astype(int)
        return int(sizes[: self.index].sum()), int(sizes.sum())


ALONE = Sharing()
