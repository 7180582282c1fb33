# Follows the README's example, on two ranks.
# ruff: noqa: F821


def whole(tensor):
    """By messages. A gloo collective that ends just before its process can abort that: its worker
    thread then frees a tensor while Python shuts down."""
    rank, own = mesh.get_rank(), tensor.detach().to_local()
    parts = [own if each == rank else torch.empty_like(own) for each in range(2)]
    sent = torch.distributed.isend(own, 1 - rank)
    torch.distributed.recv(parts[1 - rank], 1 - rank)
    sent.wait()
    return torch.cat(parts)


assert torch.equal(whole(rows), whole(table)[whole(ids)])
counts = whole(ids).flatten().bincount(minlength=len(table)).float()
assert torch.equal(whole(table.grad), counts[:, None].expand(table.shape))
print("checked")
