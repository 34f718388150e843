"""The part of a fit that only somebody who has the training messages can read.

To go on exactly, a chain needs the topic of every token and its unrounded means, and those tell of the words. So
they are encrypted, under a key that is a hash of all the tokens. The cipher is the output of SHAKE-256 on that key
and a random nonce, used as a key stream.
"""

import hashlib
import io
import json
import secrets
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ppl_inference import Estimate, State
from ppl_models.corpus import Corpus
from ppl_models.record.packing import Packer, unpack
from ppl_models.record.record import Record

_NONCE_BYTES = 16


def with_sealed_chains(public: Record, whole: Record) -> Record:
    """`public`, which is `whole` without its words, with all that its chains lack in its digest."""
    assert public.digest is not None
    if whole.chains[0].state is None:  # EM has no chain to go on with
        return public
    lacking = [(_lacking(*pair), pair[1].state) for pair in zip(public.chains, whole.chains)]
    return replace(public, digest=replace(public.digest, sealed=seal(lacking, whole.corpus)))


def unsealed(public: Record, corpus: Corpus) -> Record:
    """The inverse of `with_sealed_chains`, given the corpus that was fitted."""
    assert public.digest is not None and public.digest.sealed is not None
    chains = [
        replace(
            chain, state=State(*state), **{part: getattr(chain, part) | more for part, more in parts.items()}
        )
        for chain, (parts, state) in zip(public.chains, unseal(public.digest.sealed, corpus))
    ]
    return replace(public, corpus=corpus, chains=chains, digest=None)


def _lacking(public: Estimate, whole: Estimate) -> dict[str, dict[str, np.ndarray]]:
    return {
        part: {name: array for name, array in arrays.items() if getattr(public, part).get(name) is not array}
        for part, arrays in vars(whole).items()
        if isinstance(arrays, dict)
    }


def seal(value: Any, corpus: Corpus) -> np.ndarray:
    """Of anything that a `Packer` takes."""
    packer, plain = Packer(), pa.BufferOutputStream()
    header = json.dumps([packer.pack(value), len(packer.arrays)])
    with pa.CompressedOutputStream(plain, "zstd") as stream:
        stream.write(f"{header}\n".encode())
        for array in packer.arrays:
            np.save(stream, array, allow_pickle=False)
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return np.concatenate([np.frombuffer(nonce, np.uint8), _masked(plain.getvalue(), nonce, corpus)])


def unseal(sealed: np.ndarray, corpus: Corpus) -> Any:
    plain = _masked(sealed[_NONCE_BYTES:], sealed[:_NONCE_BYTES].tobytes(), corpus)
    stream = io.BytesIO(pa.CompressedInputStream(pa.BufferReader(plain), "zstd").read())
    packed, count = json.loads(stream.readline())
    return unpack(packed, [np.load(stream) for _ in range(count)].__getitem__)


def _masked(content: np.ndarray, nonce: bytes, corpus: Corpus) -> np.ndarray:
    key_stream = hashlib.shake_256(b"ppl-models seal" + nonce)
    for array in (corpus.contents.word, corpus.contents.message):
        key_stream.update(np.ascontiguousarray(array, "<i4"))
    return np.frombuffer(content, np.uint8) ^ np.frombuffer(key_stream.digest(len(content)), np.uint8)
