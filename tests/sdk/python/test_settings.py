"""Which installation and key a client finds."""

import json
import re
from pathlib import Path

import pytest
from bulkhead import Client, _settings, errors

import certifi

OFFICE, HOME, OTHER = "https://office.test", "http://127.0.0.1:9", "https://other.test"


@pytest.fixture
def find(home, monkeypatch):
    contexts = {
        "office": {"BULKHEAD_URL": OFFICE, "BULKHEAD_API_KEY": "o", "BULKHEAD_SEAL_KEY": "seal"},
        "home": {"BULKHEAD_URL": HOME + "/", "BULKHEAD_API_KEY": "h", "BULKHEAD_CA_CERT": ""},
        "left": {"BULKHEAD_URL": "https://left.test", "BULKHEAD_API_KEY": ""},
    }
    saved = json.dumps({"format": 1, "current": "office", "contexts": contexts})
    (home / ".config/bulkhead/contexts.json").write_text(saved, "utf-8-sig")

    def call(variables, **given):
        for name, value in variables.items():
            monkeypatch.setenv(f"BULKHEAD_{name}", value)
        return _settings.find(**given)

    return call


@pytest.mark.parametrize(
    ("variables", "given", "expected"),
    [
        ({}, {}, (OFFICE, "o", "seal")),
        ({"URL": "", "API_KEY": ""}, {}, (OFFICE, "o", "seal")),
        ({"URL": OTHER, "API_KEY": "k"}, {}, (OTHER, "k", None)),
        ({"URL": HOME}, {}, (HOME, "h", None)),
        ({"CONTEXT": "home", "URL": OTHER, "API_KEY": "k", "SEAL_KEY": "s"}, {}, (HOME, "h", None)),
        ({"CONTEXT": "home"}, {"context": "office"}, (OFFICE, "o", "seal")),
        ({"CONTEXT": "home"}, {"url": OFFICE}, (OFFICE, "o", "seal")),
        ({"URL": OTHER, "API_KEY": "k"}, {"url": HOME}, (HOME, "h", None)),
        ({"URL": OTHER, "API_KEY": "k", "SEAL_KEY": "s"}, {"api_key": "x"}, (OTHER, "x", "s")),
        ({}, {"api_key": "x", "context": "office"}, (OFFICE, "x", "seal")),
    ],
)
def test_the_order_is_that_of_the_cli(find, variables, given, expected):
    found = find(variables, **given)
    assert (found.url, found.api_key, found.seal_key) == expected


@pytest.mark.parametrize(
    ("variables", "given"),
    [
        ({"URL": OTHER}, {}),
        ({"URL": HOME, "API_KEY": "k"}, {"url": OTHER}),
        ({"API_KEY": "k"}, {}),
        ({}, {"api_key": "k"}),
        ({}, {"context": "office", "url": OTHER}),
        ({"STATE_DIR": "/state"}, {}),
        ({"CONTEXT": "none"}, {}),
        ({"CONTEXT": "left"}, {}),
    ],
)
def test_a_key_of_one_installation_never_goes_to_another(find, variables, given):
    with pytest.raises(errors.Unauthenticated, match="bulkhead login"):
        find(variables, **given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"url": "host:8470"}, "must be like http"),
        ({"url": "http://127.0.0.1:99999"}, "must be like http"),
        ({"url": "http://127.0.0.999"}, "must be like http"),
        ({"url": "http://[:::]"}, "must be like http"),
        ({"url": OTHER + "?x="}, "must be like http"),
        ({"api_key": "key\r\nX-Other: 1"}, "no key has"),
        ({"project": "a\nb"}, "not the name of a project"),
        ({"ca_cert": "/etc/root.pem"}, "in PEM, not a path"),
        ({"context": "absent"}, "no context 'absent'"),
    ],
)
def test_a_bad_setting_is_named(given, message):
    with pytest.raises(errors.BulkheadError, match=message):
        Client(**{"url": OTHER, "api_key": "key"} | given)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "contexts": [1]}'])
def test_a_damaged_file_of_contexts_is_named(home, text):
    (home / ".config/bulkhead/contexts.json").write_text(text)
    with pytest.raises(errors.InvalidArgument, match=r"contexts\.json"):
        Client()


def test_a_proxy_is_not_used_for_the_loopback(find, monkeypatch):
    monkeypatch.setenv("all_proxy", "http://proxy.test:3128")
    assert find({}, context="home").proxy() is None
    assert find({}, context="office").proxy() == "http://proxy.test:3128"


def test_the_key_is_not_shown():
    assert "the-key" not in repr(_settings.find(url=OTHER, api_key="the-key"))


@pytest.mark.parametrize("start", ["\ufeff", "# Zürich\n"])
def test_a_root_is_read_as_an_editor_has_saved_it(start):
    roots = Path(certifi.where()).read_text("utf-8")
    pem = re.search(r"-----BEGIN.*?END CERTIFICATE-----\n", roots, re.DOTALL)[0]
    settings = _settings.find(url=OTHER, api_key="k", ca_cert=start + pem.replace("\n", "\r\n"))
    assert settings.tls().cert_store_stats()["x509"] == 1


@pytest.mark.parametrize("url", ["the_key", "https://me:the_key@other.test"])
def test_a_key_in_the_place_of_the_address_is_not_shown(url):
    with pytest.raises(errors.InvalidArgument, match="must be like http") as caught:
        Client(url)
    assert "the_key" not in str(caught.value)
