"""Random meshes and shardings."""

# Each rank may need code of its own, so small meshes give the most programs in a given time.
MESHES = [(1,), *[(2,)] * 4, *[(3,)] * 3, (4,), (5,), *[(2, 2)] * 3, (1, 3), (2, 1, 2)]
LARGE_MESHES = [(2, 3), (3, 2), (2, 2, 2), (6,), (7,)]


def random_mesh(choices):
    return choices.among(*MESHES * 2, *LARGE_MESHES)


def random_sharding(choices, mesh, shape):
    axes = list(range(len(mesh)))
    order = choices.shuffled(axes) if choices.chance(0.3) else axes
    kinds = ["replicate"] * 3 + ["root", "partial"]
    kinds += (["shard"] * 6 + ["sizes"] * 2 + ["zigzag", "hashed"]) * bool(shape)
    reduction = choices.among("sum", "sum", "max", "min")
    placements, cut = {}, set()
    for axis in order:
        kind = choices.among(*kinds)
        if kind == "replicate":
            placements[axis] = kind
        elif kind in ("root", "partial"):
            placements[axis] = (
                f"{kind}({choices.below(mesh[axis]) if kind == 'root' else reduction})"
            )
        else:
            dim = choices.among(0, *range(len(shape)))
            sizes = ""
            if kind == "sizes" and dim not in cut:
                sizes = f", sizes = {choices.sizes(shape[dim], mesh[axis])}"
            placements[axis] = f"{'shard' if kind == 'sizes' else kind}({dim}{sizes})"
            cut.add(dim)
    text = ", ".join(placements[axis] for axis in axes)
    return text if order == axes else f"{text}, order = {order}"
