"""Stands in for ONNX Runtime's script of this name, with its arguments and its need of flatbuffers."""

import argparse
from pathlib import Path

import flatbuffers

parser = argparse.ArgumentParser()
parser.add_argument("config_path", type=Path)
parser.add_argument("--cmake_build_dir", type=Path, required=True)
arguments = parser.parse_args()

operators = [line for line in arguments.config_path.read_text().splitlines() if not line.startswith("#")]
generated = arguments.cmake_build_dir / "op_reduction.generated"
generated.mkdir(parents=True, exist_ok=True)
(generated / "operators.h").write_text(f"#define OPERATORS {len(operators)}\n")
