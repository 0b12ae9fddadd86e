import pytest
import trustme

from leveret.client.connection import connect
from leveret.client.errors import ClientError
from leveret.client.url import parse_url


async def test_amqps_connects_only_to_a_broker_that_it_trusts(start_broker, tmp_path):
    authority = trustme.CA()
    trusted, certificate = tmp_path / "ca.pem", tmp_path / "broker.pem"
    authority.cert_pem.write_to_path(trusted)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    ports = ["--tls-port", 0, "--https-port", 0]
    broker = start_broker(*ports, "--tls-certificate", certificate, "--tls-key", certificate)
    url = f"amqps://127.0.0.1:{broker.port_of('amqps')}"

    async with connect(parse_url(f"{url}?cacertfile={trusted}"), "test") as connection:
        assert connection.product.startswith("Leveret")
    with pytest.raises(ClientError, match="cacertfile"):
        async with connect(parse_url(url), "test"):
            pass
