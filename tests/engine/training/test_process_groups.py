import socket
from types import SimpleNamespace

import psutil
import pytest
import torch

from yolov3.engine.training import process_groups

LAN = ["10.0.0.1", "10.0.0.2"]


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize(("own_name_is", "expected"), [("127.0.1.1", "eth0"), ("10.0.0.9", None)])
def test_gloo_is_given_the_interface_that_leads_to_the_other_machine(monkeypatch, rank, own_name_is, expected):
    """The first machine's name is the master's address, so on that machine it leads to loopback."""
    routes = {"first": ["127.0.0.1", LAN[1]][rank], LAN[1]: LAN[0]}
    interfaces = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth0": LAN[rank]}
    monkeypatch.setenv("MASTER_ADDR", "first")
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    monkeypatch.setattr(socket, "gethostbyname", lambda _: own_name_is)
    monkeypatch.setattr(process_groups, "_local_address_towards", routes.get)
    monkeypatch.setattr(
        psutil, "net_if_addrs", lambda: {name: [SimpleNamespace(address=ip)] for name, ip in interfaces.items()}
    )
    store = torch.distributed.HashStore()
    store.set("address/0", "127.0.0.1")
    store.set("address/1", LAN[1])
    assert process_groups.reachable_interface(store, rank, 2) == expected


def test_gpus_use_gloo_where_there_is_no_nccl(monkeypatch):
    for has_nccl, backend in ((True, "nccl"), (False, "gloo")):
        monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda has_nccl=has_nccl: has_nccl)
        assert process_groups.gradient_backend(torch.device("cuda", 0)) == backend
