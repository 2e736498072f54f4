import socket

import pytest

from tests.distributed.support import check_names, outcomes


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    return outcomes("replicas", folder, CPU_NUM_DEVICES="3", XLA_COLLECTIVE_TIMEOUT="120")


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return outcomes("sharded", tmp_path_factory.mktemp("sharded"), CPU_NUM_DEVICES="4")


@pytest.fixture(scope="module")
def two_hosts(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {port}"
    agents = [[*torchrun.split(), "--node-rank", host] for host in range(2)]
    # As on an accelerator, where a collective cuts the graph.
    return outcomes(
        "two_hosts", tmp_path_factory.mktemp("hosts"), agents, XLA_CPU_AS_ACCELERATOR="1"
    )


@pytest.mark.parametrize("name", check_names("two_hosts"))
def test_two_hosts(two_hosts, name):
    assert not two_hosts[name], two_hosts[name]


@pytest.mark.parametrize("name", check_names("replicas"))
def test_replicas(replicas, name):
    assert not replicas[name], replicas[name]


@pytest.mark.parametrize("name", check_names("sharded"))
def test_spmd(sharded, name):
    assert not sharded[name], sharded[name]
