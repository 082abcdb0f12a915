"""Settings that guard the server, before it starts."""

import os
import socket
from unittest.mock import patch

import pytest
from vllm.multimodal.media.connector import MediaConnector

from editors.errors import InputError
from server.engine import arguments
from server.grants import read_keys
from server.settings import Settings

KEY = "0123456789/abcdef=="


def test_limited_key_collects_names_and_prefixes(monkeypatch):
    monkeypatch.setenv("TRUTHSERVE_LIMITED_KEY", f"sam={KEY}, team-*={KEY},a%2Cb%2A={KEY}")
    settings = Settings()
    keys = read_keys(["a=b"], settings.limited_key)
    assert keys.keys() == {"a=b", KEY} and keys["a=b"] is None
    assert all(map(keys[KEY].covers, ["sam", "team-", "team-red", "a,b*"]))
    assert not any(map(keys[KEY].covers, ["sammy", "Sam", "team", "a,bc", "default"]))
    assert KEY not in repr(settings)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        *((one, "write NAMESPACE=KEY") for one in (KEY, f"={KEY}", f"{KEY}=sam", f"a/b={KEY}")),
        (f"sam={KEY}", "also an --api-key"),
    ],
)
def test_bad_limited_key_is_refused_without_quoting_it(entry, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_keys([KEY], [entry])
    assert "abcdef" not in str(refusal.value)


def test_model_that_takes_images_would_fetch_and_read_none(tmp_path):
    with patch.dict(os.environ):
        args = arguments.parse(Settings(), [])
    connector = MediaConnector(
        allowed_local_media_path=args.allowed_local_media_path,
        allowed_media_domains=args.allowed_media_domains,
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url, cause in (
            (f"http://127.0.0.1:{listener.getsockname()[1]}/a.png", "allowed domains"),
            (tmp_path.as_uri(), "local"),
        ):
            with pytest.raises(Exception, match=cause):
                connector.fetch_image(url)
