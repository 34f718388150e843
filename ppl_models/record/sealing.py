"""Arrays that only somebody who has the training messages can read.

To go on exactly, a chain needs the topic of every token and its unrounded means, and those tell of the words. So
they are encrypted, under a key that is a hash of all the tokens. The cipher is the output of SHAKE-256 on that key
and a random nonce, used as a key stream.
"""

import hashlib
import io
import secrets
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ppl_models.corpus import Corpus

_NONCE_BYTES = 16


def seal(arrays: Sequence[np.ndarray], corpus: Corpus) -> np.ndarray:
    plain = pa.BufferOutputStream()
    with pa.CompressedOutputStream(plain, "zstd") as stream:
        for array in (np.array(len(arrays)), *arrays):
            np.save(stream, array, allow_pickle=False)
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return np.concatenate([np.frombuffer(nonce, np.uint8), _masked(plain.getvalue(), nonce, corpus)])


def unseal(sealed: np.ndarray, corpus: Corpus) -> list[np.ndarray]:
    plain = _masked(sealed[_NONCE_BYTES:], sealed[:_NONCE_BYTES].tobytes(), corpus)
    stream = io.BytesIO(pa.CompressedInputStream(pa.BufferReader(plain), "zstd").read())
    return [np.load(stream) for _ in range(int(np.load(stream)))]


def _masked(content: np.ndarray, nonce: bytes, corpus: Corpus) -> np.ndarray:
    key_stream = hashlib.shake_256(b"ppl-models seal" + nonce)
    for array in (corpus.contents.word, corpus.contents.message):
        key_stream.update(np.ascontiguousarray(array, "<i4"))
    return np.frombuffer(content, np.uint8) ^ np.frombuffer(key_stream.digest(len(content)), np.uint8)
