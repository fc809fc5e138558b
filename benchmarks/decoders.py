"""Prefill and per-token times, and the first fix's gain, against measurements. Usage: decoders.py FOLDER

FOLDER holds what `python -m programs FOLDER decoders` wrote in benchmarks/gpu.
"""

import json
import sys
from pathlib import Path

from kernelscope_analysis import Options, analyze


def compared(found: float, measured: float, unit: str) -> str:
    return f"{found:.3g}{unit} against {measured:.3g}{unit} ({found / measured - 1:+.0%})"


def main(folder: Path) -> None:
    print("| Decoder | Prefill | Per token | First finding | Its gain |\n" + "|---" * 5 + "|")
    for program in sorted(path.parent for path in folder.glob("*_decoder/measured.json")):
        ms = {name: each["step_ms"] for name, each in json.loads((program / "measured.json").read_text()).items()}
        report = analyze(next(program.glob("original.*")), Options(step_ms=ms["original"])).report
        (prefill, decode), first = report.step_kinds, report.findings[0]
        token_ms = (ms["original"] - ms["first_token"]) * prefill.count / decode.count
        cells = [
            program.name.removesuffix("_decoder"),
            compared(prefill.real_ms, ms["first_token"], " ms"),
            compared(decode.real_ms, token_ms, " ms"),
            f"`{first.cause}`",
            compared(first.speedup, ms["original"] / ms[first.cause], "×"),
        ]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
