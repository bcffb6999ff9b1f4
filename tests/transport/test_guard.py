"""No test here connects anywhere: addresses are only classified, and DNS is a stand-in."""

import os
import socket
import threading
from ipaddress import IPv6Address, ip_address
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from hypothesis import given
from hypothesis import strategies as st

from webhooks.transport import guard, nameservers
from webhooks.transport.guard import check_url, exemptions, is_public, permitted
from webhooks.transport.urls import InvalidUrl, parse_url

INTERNAL = """
    0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.8.8.8 169.254.0.1 172.31.255.255 192.0.0.8 192.168.1.1
    198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1
    64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1:: fc00::1 fe80::1 fec0::1 ff02::1
"""
PUBLIC = "1.1.1.1 100.128.0.0 172.32.0.0 223.255.255.255 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1"


@pytest.fixture(autouse=True)
def dns(monkeypatch, settings):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS = ""
    answers = {}

    def getaddrinfo(name, *_, **__):
        answer = answers.get(name, socket.EAI_NONAME)
        if isinstance(answer, threading.Event):
            answer.wait(10)
            answer = socket.EAI_NONAME
        if isinstance(answer, int):
            raise socket.gaierror(answer, "no answer")
        return [(0, socket.SOCK_STREAM, 6, "", (answer, 0))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(nameservers, "NSSWITCH", Path(os.devnull))  # Or the real ones might be asked.
    return answers


def test_only_addresses_on_the_public_internet_are_public():
    assert [text for text in f"{INTERNAL} {PUBLIC}".split() if is_public(ip_address(text))] == PUBLIC.split()


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_never_makes_it_public(address):
    for prefix in ("::", "::ffff:", "::ffff:0:", "64:ff9b::"):
        assert is_public(IPv6Address(f"{prefix}{address}")) <= is_public(address)


def test_only_the_public_addresses_of_a_mixed_answer_are_permitted():
    addresses = [ip_address("10.0.0.1"), ip_address("1.1.1.1")]
    assert permitted(parse_url("http://mixed.test").origin, addresses) == addresses[1:]


@pytest.mark.parametrize(
    ("allowed", "covered", "not_covered"),
    [
        (" App.Test ", "app.test.", "sub.app.test"),
        ("app.test : 8080", "APP.test:8080", "app.test"),
        ("*.app.test", "sub.app.test", "app.test"),
        ("*.app.test", "sub.app.test", "myapp.test"),
        ("10.0.0.1", "app.test", "10.0.0.2"),
        ("10.0.0.1:80", "10.0.0.1", "10.0.0.1:81"),
        ("other.test, 10.0.0.0/24", "[::ffff:10.0.0.9]", "10.0.1.9"),
        ("::1", "[::1]:9", "127.0.0.1"),
        ("[::1]:9", "[::1]:9", "[::1]:10"),
        ("FD00::/8", "[fd00::5]", "[fc00::5]"),
    ],
)
def test_an_exemption_covers_what_it_names_and_no_more(settings, dns, allowed, covered, not_covered):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS = allowed
    dns.update(dict.fromkeys(["app.test", "app.test.", "sub.app.test", "myapp.test"], "10.0.0.1"))
    check_url(f"http://{covered}/")
    with pytest.raises(InvalidUrl, match="OPEN_WEBHOOK_ALLOWED_HOSTS"):
        check_url(f"http://{not_covered}/")


@pytest.mark.parametrize("entry", ["*", "*.", "a.*.b", "http://a.test", "10.0.0.0/33", "a:0", "*.10.0.0.1"])
def test_a_bad_exemption_names_the_setting(settings, entry):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS = entry
    with pytest.raises(ImproperlyConfigured, match="OPEN_WEBHOOK_ALLOWED_HOSTS"):
        exemptions()


def test_a_name_is_refused_only_when_dns_says_that_it_does_not_exist(dns, monkeypatch):
    dns.update({"public.test": "1.1.1.1", "down.test": socket.EAI_AGAIN, "slow.test": threading.Event()})
    with pytest.raises(InvalidUrl, match="does not exist"):
        check_url("http://missing.test")
    check_url("http://public.test")
    check_url("http://down.test")
    monkeypatch.setattr(guard, "SAVE_LOOK_UP_SECONDS", 0.05)
    check_url("http://slow.test")
    dns["slow.test"].set()
