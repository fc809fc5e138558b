"""Load a pickle that holds only dictionaries, lists, text and numbers, without ever importing or calling anything.

Every opcode is checked before Python's unpickler sees any. The check is one regular expression, since a loop in
Python over a million events would take a minute. It also refuses the plain data with which a small file can exhaust
the unpickler: a huge memo index, and nested tuples, whose hash takes exponential time.
"""

import gc
import io
import pickle
import re
from functools import cache
from typing import Any, NoReturn

from kernelscope_analysis.errors import InputError

# The opcodes that import or call: GLOBAL, STACK_GLOBAL, REDUCE, BUILD, INST, OBJ, both NEWOBJs and the three EXTs.
_CODE = b"c\x93Rbio\x81\x92\x82\x83\x84"
_LENGTH_BYTES = {pickle.SHORT_BINUNICODE: 1, pickle.BINUNICODE: 4}
_SHORT_TEXT = 12  # longer text is rare, since a pickle repeats it by reference


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError


def is_pickle(head: bytes) -> bool:
    return re.match(rb"\x80[\x02-\x05]", head) is not None


def load(content: bytes, name: str) -> Any:
    _check(content, name)
    was_collecting = gc.isenabled()
    gc.disable()  # the collector would walk the growing result again and again, which triples the time
    try:
        return _DataUnpickler(io.BytesIO(content)).load()
    except (pickle.UnpicklingError, EOFError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise _damaged(name) from error
    finally:
        if was_collecting:
            gc.enable()


def _check(content: bytes, name: str) -> None:
    plain, at = _plain_opcodes(), 0
    while True:
        run = plain.match(content, at)
        at = run.end() if run else at
        opcode = content[at : at + 1]
        if opcode == pickle.STOP:
            return
        if width := _LENGTH_BYTES.get(opcode):
            at += 1 + width + int.from_bytes(content[at + 1 : at + 1 + width], "little")
        elif opcode and opcode in _CODE:
            raise InputError(
                f"{name} is a pickle that asks to import or call Python code, which no memory snapshot does. "
                "Nothing in it was run. Save it with `torch.cuda.memory._dump_snapshot`."
            )
        else:
            raise _damaged(name)


def _damaged(name: str) -> InputError:
    return InputError(f"{name} is cut off or damaged, or holds more than plain data. Copy or save the snapshot again.")


@cache
def _plain_opcodes() -> re.Pattern[bytes]:
    """Return the pattern of any run of harmless opcodes. A tuple may hold integers only."""

    def counted(most: int, padding: bytes = b"") -> bytes:
        return b"(?:%s)" % b"|".join(b"\\x%02x%s.{%d}" % (count, padding, count) for count in range(most + 1))

    frame = rb"(?:\x95.{4}\0{4})"  # may fall between any two opcodes
    integer = rb"(?:K.|M..|J....|\x8a%s)%s?" % (counted(9), frame)
    opcodes = [
        rb"h.(?:h.)*+",  # BINGET, which is most of a snapshot
        rb"[\x94}\]uesaN\x88\x89)]",  # MEMOIZE, dictionaries, lists, None, booleans and the empty tuple
        rb"j....",  # LONG_BINGET
        rb"\((?:%s?(?:%s)++t)?" % (frame, integer),  # MARK, perhaps of a tuple
        rb"%s(?:\x85|%s(?:\x86|%s\x87))?" % (integer, integer, integer),
        rb"\x8c" + counted(_SHORT_TEXT),
        rb"q.|r...[\0\x01]",  # BINPUT, up to 2**25
        rb"G.{8}|\x80[\x02-\x05]",  # a float; the protocol
        frame,
    ]
    return re.compile(b"(?:%s)*+" % b"|".join(opcodes), re.DOTALL)
