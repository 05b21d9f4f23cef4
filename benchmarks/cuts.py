"""The catalog's CUDA, cuDNN and TensorRT, cut out of an image that is shaped like NVIDIA's."""

from measure import Row, Side
from rows import FRESH

HAS_CUTS = "test -x {0}/bin/nvcc; test -s {0}/lib/libcudnn_ops.so.9"
# The registry's log has each answer's size in its tenth field.
SERVED = """awk '{ sum += $10 } END { printf "%.0f MB", sum / 1e6 }' "$C/registry.log" """


def row(registry: str) -> Row:
    def side(name: str, command: str, reset: str, check: str) -> Side:
        return Side(name, command, f'{reset}; : >"$C/registry.log"', f"{check}; {SERVED} >'served/{name}'")

    cuts = HAS_CUTS.format(".forge/nvidia")
    pull = (
        f"skopeo --insecure-policy copy --src-tls-verify=false docker://{registry}/nvidia/tensorrt:25.03-py3"
        " oci:layout:v\numoci unpack --rootless --image layout:v o"
    )
    return Row(
        "Cut an image of 90 layers",
        "mkdir served; FORGE_CACHE=cache forge build nvidia --push",
        [
            side("forge, public cache", "FORGE_CACHE=cache forge build nvidia", FRESH, cuts),
            side("forge, no cache", "forge build nvidia", FRESH, cuts),
            side("forge, whole image", "forge build ngc-tensorrt nvidia", FRESH, cuts),
            side("skopeo, umoci", pull, "rm -rf layout o", "test -x o/rootfs/usr/local/cuda-12.8/bin/nvcc"),
        ],
        files={
            "forge.toml": f"[mirrors]\n'nvcr.io' = 'http://{registry}'\n",
            "recipes/nvidia.toml": "needs = ['cuda', 'cudnn', 'tensorrt']",
        },
        remark="""echo "the prefix is $(du -s -BMB .forge/nvidia | cut -f1), and the cache $(cat cache/* | wc -c) bytes"
            cd served; for side in *; do echo "  $side: $(cat "$side") from the registry"; done""",
    )
