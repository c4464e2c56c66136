import socket

from wardcast.orchestration.access import LOOPBACK, open_listener


def test_open_listener_accepts_connections_without_nagles_algorithm():
    with open_listener(LOOPBACK, 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
