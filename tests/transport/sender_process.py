"""Runs `post` in a process patched by gevent. Takes one JSON call a line and answers with one line."""

# ruff: noqa: E402

from gevent import monkey

monkey.patch_all()

import gc
import json
import os
import resource
import socket
import sys
from collections import Counter
from pathlib import Path

import gevent
import msgspec
from django.test import override_settings
from gevent.fileobject import FileObjectPosix

from webhooks.transport import client, nameservers, pacing, resolver
from webhooks.transport.exchange import Exchange
from webhooks.transport.tls import Identity
from webhooks.transport.urls import parse_url

blocking_sleep = monkey.get_original("time", "sleep")
names = {}
look_ups = Counter()
overrides = []


def getaddrinfo(name, *_, **__):
    """Stands in for DNS, and like the real one occupies a thread of the hub's pool."""
    look_ups[name] += 1
    answer = names.get(name, socket.EAI_NONAME)
    if answer == "slow":
        gevent.get_hub().threadpool.apply(blocking_sleep, (2,))
        answer = socket.EAI_AGAIN
    gevent.get_hub().threadpool.apply(blocking_sleep, (0.001,))
    if isinstance(answer, int):
        raise socket.gaierror(answer, "no answer")
    return [(0, socket.SOCK_STREAM, 6, "", (address, 0)) for address in answer]


def configure(dns, settings):
    client.close_idle(0)
    while overrides:
        overrides.pop().disable()
    overrides.append(override_settings(**settings))
    overrides[0].enable()
    names.clear()
    names.update(dns)
    look_ups.clear()
    resolver._recent.clear()


def post(url, headers=None, body="{}", timeout=5, hidden=(), tls=None):
    identity = tls and Identity(**tls)
    return client.post(url, headers or {}, body.encode(), timeout=timeout, hidden=hidden, identity=identity)


def post_together(urls, **options):
    greenlets = [gevent.spawn(post, url, **options) for url in urls]
    return [greenlet.get() for greenlet in greenlets]


def finishing_order(urls, **options):
    greenlets = {gevent.spawn(post, url, **options): url for url in urls}
    return [greenlets[greenlet] for greenlet in gevent.iwait(list(greenlets))]


def turn_order(urls):
    """In which order they are let to open a connection."""
    pacer, admitted = pacing.Pacer(), []

    def wait(url):
        pacer.wait_for_turn(parse_url(url))
        admitted.append(url)

    gevent.joinall([gevent.spawn(wait, url) for url in urls])
    return admitted


def post_without_descriptors(url):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        return post(url)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


CALLS = {
    "configure": configure,
    "post": post,
    "post_together": post_together,
    "finishing_order": finishing_order,
    "turn_order": turn_order,
    "post_without_descriptors": post_without_descriptors,
    "close_idle": client.close_idle,
    "exchanges": lambda: sum(type(one) is Exchange for one in gc.get_objects()),
    "look_ups": lambda: look_ups,
    "descriptors": lambda: len(os.listdir("/dev/fd")),
}

if __name__ == "__main__":
    gc.disable()  # A socket that only the collector would close counts as leaked.
    socket.getaddrinfo = getaddrinfo
    nameservers.NSSWITCH = Path(os.devnull)  # So that the machine's own nameservers are never asked.
    for line in FileObjectPosix(sys.stdin.fileno(), "rb"):
        name, arguments, options = json.loads(line)
        print(msgspec.json.encode(CALLS[name](*arguments, **options)).decode(), flush=True)
