import pytest

from webhooks.transport import nameservers


@pytest.mark.parametrize(
    ("text", "hides"),
    [
        ("passwd: files\nhosts:      files dns myhostname\n", True),
        ("hosts: files mdns4_minimal [NOTFOUND=return] dns mymachines", True),
        ("hosts:\tdns [!UNAVAIL=return] files", True),
        ("hosts: files resolve myhostname", True),
        ("hosts: files myhostname dns\nnetworks: files\n", False),
        ("# hosts: dns myhostname\nhosts: files dns # myhostname", False),
        ("hosts: files mdns myhostname", False),
        (None, False),
    ],
)
def test_only_a_source_after_dns_can_hide_its_outage(monkeypatch, tmp_path, text, hides):
    monkeypatch.setattr(nameservers, "NSSWITCH", tmp_path / "nsswitch.conf")
    if text:
        nameservers.NSSWITCH.write_text(text)
    assert nameservers.outage_can_be_hidden() is hides
