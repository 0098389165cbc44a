"""When a token for Kafka is fetched, kept and given up."""

from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from tests.doctor.kafka_rig import CLIENT_SECRET, TOKEN_SECONDS, TokenEndpoint
from tidegate.errors import Unavailable
from tidegate.settings import Settings
from tidegate.topics import oauth


def test_a_token_is_shared_renewed_at_half_its_life_and_outlasts_a_short_outage(monkeypatch):
    monkeypatch.setattr(oauth, "_logins", {})

    def token_at(fraction):
        monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda: fraction * TOKEN_SECONDS))
        return oauth.current_token(settings).value

    with TokenEndpoint() as endpoint:
        settings = Settings.model_construct(
            kafka_oauth_token_url=SecretStr(endpoint.url),
            kafka_oauth_scope="kafka",
            kafka_sasl_username="tidegate",
            kafka_sasl_password=SecretStr(CLIENT_SECRET),
        )
        first = token_at(0)
        assert (token_at(0.49), len(endpoint.granted)) == (first, 1)
        second = token_at(0.5)
        assert second != first
        endpoint.broken = True
        assert token_at(1.49) == second
        with pytest.raises(Unavailable, match=r"TIDEGATE_KAFKA_OAUTH_TOKEN_URL.* 503"):
            token_at(1.5)
        endpoint.broken = False
        with pytest.raises(Unavailable):  # It leaves an endpoint in trouble alone for a while.
            token_at(1.6)
        assert token_at(2) not in (first, second)
