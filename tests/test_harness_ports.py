import socket

from harness.processes import free_port


def port_for_a_client():
    with socket.socket() as client:
        client.bind(("127.0.0.1", 0))
        return client.getsockname()[1]


def test_no_client_can_be_given_a_stopped_servers_port():
    ports = [port + step for port in (free_port() for _ in range(200)) for step in (0, 1)]
    assert max(ports) < min(port_for_a_client() for _ in range(200))
    assert len(set(ports)) == len(ports)
