"""Trying the credentials once. kafka-python would retry until it timed out, and not say why."""

import asyncio
import ssl

from aiokafka.conn import create_conn
from aiokafka.errors import (
    KafkaError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.security import Security

HANDSHAKE_SECONDS = 3


def check_handshake(address: str, security: Security) -> None:
    """Raise if this broker refuses us. One that can't be reached is left to the clients."""
    if tokens := security.tokens():
        tokens.token()
        if tokens.failure:
            raise tokens.failure
    elif not security.uses_tls and security.username is None:
        return
    mechanism = security.client_options().get("sasl_mechanism")
    try:
        asyncio.run(asyncio.wait_for(_shake_hands(address, security), HANDSHAKE_SECONDS))
    except ssl.SSLCertVerificationError as error:
        raise PipelineError(
            f"Kafka at {address} has a certificate that is not trusted ({error.verify_message}). "
            "Name its authority in security.ca_file, and use a host name that it was issued for."
        ) from None
    except SaslAuthenticationFailed:
        proof = "token" if tokens else "user name or password"
        raise PipelineError(f"Kafka at {address} refused the {proof}, for {mechanism}.") from None
    except UnsupportedSaslMechanismError:
        raise PipelineError(
            f"Kafka at {address} does not offer {mechanism}. Set security.mechanism."
        ) from None
    except (ssl.SSLError, ConnectionResetError, KafkaError):
        raise PipelineError(
            f"Kafka at {address} broke off the handshake. Check that this listener uses TLS and "
            "SASL as the security settings do, and whether it needs a client certificate."
        ) from None
    except OSError:
        return


async def _shake_hands(address: str, security: Security) -> None:
    host, _, port = address.rpartition(":")
    connection = await create_conn(host.strip("[]"), int(port), **security.async_client_options())
    connection.close()
