"""One edit under `--source`, beside Ninja in a build directory of its own."""

from measure import Row, Side

LIBRARY = """
needs = {needs}
source.path = "../{name}"
build.cmake.defines = {{ BUILD_SHARED_LIBS = true, {defines} }}
"""
SPDLOG = {"SPDLOG_FMT_EXTERNAL": "true", "SPDLOG_BUILD_EXAMPLE": "false"}

# ONNX Runtime's files, with a build of one of them that takes no time.
TINY = """cmake_minimum_required(VERSION 3.21)
project(ort C)
add_library(ort SHARED edited.c)
install(TARGETS ort)
"""


def row(title: str, name: str, edited: str, setup: str, files: dict[str, str]) -> Row:
    """Each side has a checkout, so that each edit is the only one since its last build."""
    build = f"forge build -v {name} --source {name}=checkout"

    def side(tool: str, command: str, checkout: str) -> Side:
        edit = f'echo "int edit_$(date +%s%N);" >>{checkout}/{edited}; sleep 0.1'
        return Side(tool, command, edit, "test $(grep -c '] Building C' log) = 1")

    checkouts = f"cp -r {name} checkout; (cd checkout; git init -q; git add .); {build}"
    sides = [side("forge", build, "checkout"), side("ninja", "ninja -C build", name)]
    return Row(title, setup.format(checkouts), sides, writes=False, repeats=2, files=files)


def editing() -> list[Row]:
    defines = ", ".join(f"{name} = {value}" for name, value in SPDLOG.items())
    recipes = {
        "recipes/fmt.toml": LIBRARY.format(name="fmt", needs=[], defines="FMT_TEST = false, FMT_DOC = false"),
        "recipes/spdlog.toml": LIBRARY.format(name="spdlog", needs=["fmt"], defines=defines),
    }
    flags = " ".join(f"-D{name}={value}" for name, value in SPDLOG.items())
    configure = "cmake -GNinja -B build -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON"
    spdlog = f"""cp -r "$C"/sources/fmtlib fmt; cp -r "$C"/sources/spdlog .; {{}}
        {configure} -S spdlog {flags} --toolchain "$(forge build fmt)/forge/toolchain.cmake"; ninja -C build"""
    large = f'cp -r "$C"/ort/. ort; {{}}; {configure} -S ort; ninja -C build'
    tiny = {"recipes/ort.toml": "source.path = '../ort'\n[build.cmake]", "ort/CMakeLists.txt": TINY, "ort/edited.c": ""}
    return [
        row("One edit: spdlog", "spdlog", "src/cfg.cpp", spdlog, recipes),
        row("One edit: among ONNX Runtime's files", "ort", "edited.c", large, tiny),
    ]
