"""Each rule, through the Python functions, and in the words of the REST API and the admin."""

import inspect
import pickle
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, models, transaction
from hypothesis import given
from hypothesis import strategies as st

import openplatform
from openplatform.api.subscription_fields import SubscriptionSerializer
from openplatform.models import App, EventType, Subscription
from openplatform.pages.subscription_forms import SubscriptionFields
from openplatform.subscriptions import rules
from openplatform.subscriptions.defaults import check_defaults
from webhooks.credentials import MASK
from webhooks.errors import Conflict, Invalid, NotFound
from webhooks.taskhooks.registrations import set_webhook
from webhooks.taskhooks.tasks import create_task
from webhooks.transport.tls import Identity
from webhooks.wording import camel_case, snake_case

pytestmark = pytest.mark.django_db

URL = "http://127.0.0.1:9/"
NAMES = [5, None, "", " ", "x" * 201, "a\0b", "\ud800", b"name"]
APP = {
    "name": NAMES,
    "owner_email": ["nobody", "a@example.com, b@example.com", f"{'a' * 250}@example.com", 5],
    "quota": [{"qps": -1}, {"daily": 10**15 + 1}, {"monthly": True}, {"qps": "1"}, {"day": 1}, 5, None],
    "site_ids": [[0], [2**63], [True], ["1"], "1", 1, None, range(1, 10**12)],
}
SUBSCRIPTION = {
    "name": NAMES,
    "url": [5, None, "", "ftp://127.0.0.1/", "http://a:b@127.0.0.1/", "http://127.0.0.1/\ud800"],
    "sign_mode": ["rsa", "", ["none"]],
    "events": ["app.test", ["app.tset"], ["*.test"], [5], ["\0"], None],
    "filter": [[], {"a..b": 1}, {"a": {}}, {1: 1}, {"a": float("nan")}, {"a": Decimal("NaN")}, {"a": "\0"}],
    "headers": [[], {"Host": "x"}, {"X-A": 1}, {1: "a"}, {"X-A": "a\nb"}, {"X-Never-Stored": MASK}],
    "status": ["deleted", None],
    "max_concurrency": [0, 10_001, 1.5, True, None],
    "rate_limit": [0, 100_001, "9"],
    "ordered": [1, "yes", None],
    "external_id": ["", "x" * 256, 1.5],
    "failure_policy": ["lax", 1],
    "body_template": ["{{", {1}, float("inf"), "\0"],
    "signature": ["x", {}, {"header": "X-A", "value": "{{signature}}", "content": "{{body}}"}],
    "auth": ["x", {}, {"type": "basic"}, {"type": "basic", "username": "a", "password": MASK}],
    "tls": ["x", {"client_key": 5}, {"ca_certificate": "x"}],
    "transport": ["poll", 1],
    "idle_seconds": [0, "60", 60],
}
SECRETS = ["short", "x" * 257, " " + "x" * 16, "x" * 16 + "\0", 10**16]
REFUSED = {
    "create_app": APP | {"client_id": ["", "a/b", ".a", "x" * 129, True, 1.5]},
    "update_app": APP | {"app": ["nobody", None, 1.5]},
    "delete_app": {"app": ["nobody", None]},
    "create_key": {
        "app": ["nobody", "", False],
        "name": [5, "x" * 201, "\0"],
        "scopes": ["shop:view", ["a b"], [5], ["open:app:manage"], ["open:x"], map(str, range(201))],
        "expires_at": [datetime(2000, 1, 1, tzinfo=UTC), datetime.fromisoformat("2999-01-01"), "soon", 5],
    },
    "delete_key": {"key": [2**62, 2**63, "1", None]},
    "put_event_type": {
        "code": ["", "a b", "a/../b", "x" * 129, 5],
        "label": [5, None, "x" * 201, "\0"],
        "description": [5, "x" * 10_001, "\ud800"],
        "schema": ["{}", {"type": "text"}, {"const": {1}}, {"title": "\0"}],
    },
    "delete_event": {"event_id": ["none", None]},
    "retry": {"delivery": [2**62, None]},
    "batch_retry": {"ids": [[], ["1"], 1, range(1, 102)]},
    "resend": {"delivery": [2**62, None]},
    "catch_up": {"subscription": [2**62], "since": ["soon", "2999-01-01T00:00Z"]},
    "progress_of": {"job": [2**62]},
    "usage_of": {"app": ["nobody"]},
    "delete_event_type": {"code": ["no.such", 5]},
    "create_subscription": SUBSCRIPTION | {"client_id": ["nobody", None], "secret": SECRETS},
    "update_subscription": SUBSCRIPTION | {"subscription": [2**62, "1", None, Subscription()]},
    "regenerate_secret": {"secret": SECRETS, "overlap_seconds": [-1, 31 * 86_400, "1", None]},
    "delete_subscription": {"subscription": [2**62, None]},
    "send_test": {"subscription": [2**62]},
    "acknowledge": {"subscription": [2**62], "receipts": ["1.a", ["x"], [5]]},
    "set_webhook": {
        "task": [None, "id"],
        "url": SUBSCRIPTION["url"],
        "secret": SECRETS,
        "token": [5, "a\nb"],
        "renderer": ["xml", None],
        "config_id": [5, "x" * 256],
        "authorization": [5, "\0"],
    },
}


@pytest.fixture(autouse=True)
def hook(settings):
    settings.OPEN_WEBHOOK_ALLOWED_HOSTS = "127.0.0.1"
    openplatform.create_app(name="Shop", client_id="shop")
    return openplatform.create_subscription("shop", name="Hook", url=URL)


@pytest.fixture
def call(hook):
    """Calls a function by its name, with good values for the arguments that it needs and isn't given."""
    good = {"app": "shop", "client_id": "shop", "name": "Name", "url": URL, "code": "a.b", "receipts": []}
    good |= {"subscription": hook, "task": create_task(agent_id="agent", client_id="shop")}

    def run(name, arguments):
        parameters = inspect.signature(function_of(name)).parameters.values()
        needed = {one.name: good.get(one.name) for one in parameters if one.default is one.empty}
        needed |= {"url": URL, "client_id": "shop"} if name == "create_subscription" else {}
        return function_of(name)(**needed | arguments)

    return run


def function_of(name):
    return set_webhook if name == "set_webhook" else getattr(openplatform, name)


def everything_stored():
    ours = [model for model in apps.get_models() if model._meta.app_label in ("webhooks", "openplatform")]
    return [list(model._base_manager.values()) for model in ours if model._meta.managed]


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_argument_is_named_and_nothing_is_stored(call, name):
    before = everything_stored()

    for field, values in REFUSED[name].items():
        for value in values:
            with pytest.raises(Invalid) as refused:
                call(name, {field: value})
                pytest.fail(f"took {field}={value!r}")
            assert refused.value.field == field
            assert str(refused.value) == f"{field}{refused.value.path}: {refused.value.cause}"

    assert everything_stored() == before


def test_what_is_stored_reads_back_under_the_same_names():
    app = openplatform.create_app(name=" Café ", client_id=42, quota={"daily": 5}, site_ids={2, 1})
    fields = {
        "sign_mode": "standard",
        "events": ["app.*"],
        "filter": {"a": [1, 2]},
        "status": "disabled",
        "max_concurrency": 3,
        "rate_limit": 4,
        "ordered": True,
        "url": f"{URL}?token=hush",
    }
    made = openplatform.create_subscription(client_id=42, name="Hook", headers={"X-A": "b"}, **fields)

    app = openplatform.update_app(app, quota={"qps": 1}, owner_email="dev@example.com")
    changed = openplatform.update_subscription(made.id, name="New", url=made.masked_url)

    assert (app.name, app.site_ids, app.quota) == ("Café", [1, 2], {"qps": 1, "daily": 5, "monthly": 0})
    assert {name: getattr(changed, name) for name in fields} == fields
    assert (changed.name, changed.client_id, changed.headers) == ("New", "42", {"X-A": MASK})
    assert changed.secret == made.secret != openplatform.regenerate_secret(made)


def test_creating_stores_every_column_that_the_model_declares(monkeypatch):
    added = models.IntegerField(null=True)
    added.set_attributes_from_name("added")
    meta = Subscription._meta
    connection.check_constraints()  # PostgreSQL alters no table while some are pending.
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {meta.db_table} ADD COLUMN added integer")
        monkeypatch.setattr(Subscription, "added", 7, raising=False)
        monkeypatch.setattr(meta, "local_concrete_fields", (*meta.local_concrete_fields, added))

        made = openplatform.create_subscription("shop", name="Hook", url=URL)

        cursor.execute(f"SELECT added FROM {meta.db_table} WHERE endpoint_ptr_id = %s", [made.pk])
        assert cursor.fetchall() == [(7,)]


LOGIN = {"type": "basic", "username": "me", "password": "hush"}
SIGNED = {"header": "X-Sig", "value": "{{signature}}", "content": "{{body}}"}


@pytest.mark.parametrize(
    ("defaults", "fields", "left"),
    [
        ({"headers": {"authorization": "a", "X-A": "b"}}, {"auth": LOGIN}, {"X-A": MASK}),
        ({"headers": {"x-sig": "a"}}, {"sign_mode": "custom", "signature": SIGNED}, {}),
        ({"auth": LOGIN}, {"headers": {"Authorization": "a"}}, None),
        ({"transport": "pull", "idleSeconds": 60}, {}, "push"),
    ],
)
def test_a_default_gives_way_to_what_is_given(settings, defaults, fields, left):
    settings.OPEN_WEBHOOK_SUBSCRIPTION_DEFAULTS = defaults

    made = openplatform.create_subscription("shop", name="Hook", url=URL, **fields)

    assert getattr(made, next(iter(defaults))) == left


def test_defaults_that_clash_with_each_other_are_refused(settings):
    settings.OPEN_WEBHOOK_SUBSCRIPTION_DEFAULTS = {"headers": {"Authorization": "a"}, "auth": LOGIN}

    with pytest.raises(ImproperlyConfigured, match="authorization is set twice"):
        check_defaults()


def test_a_row_cannot_be_moved_to_another_app(hook):
    other = openplatform.create_app(name="Other")
    for moving in ({"client_id": other.client_id}, {"app": other}, {"tenant_id": other.pk}, {"queue_id": 9}):
        with pytest.raises(TypeError):
            openplatform.update_subscription(hook, **moving)

    hook.app, hook.tenant_id = other, other.pk
    changed = openplatform.update_subscription(hook, name="New")

    assert (changed.client_id, changed.tenant_id) == ("shop", App.objects.get(client_id="shop").pk)


def test_a_deleted_row_is_refused_though_its_name_is_in_use_again(hook):
    app = hook.app
    openplatform.delete_app("shop")
    openplatform.create_app(name="Heir", client_id="shop")

    for use in (lambda: openplatform.create_key(app), lambda: openplatform.delete_subscription(hook)):
        with pytest.raises(NotFound):
            use()


def test_a_key_works_until_it_is_deleted_and_stays_out_of_logs(client):
    issued = openplatform.create_key("shop", expires_at=datetime.now(UTC) + timedelta(hours=1))

    def status():
        return client.get("/api/app-webhooks", headers={"Authorization": f"Bearer {issued.key}"}).status_code

    assert (status(), openplatform.delete_key(issued.id), status()) == (200, None, 401)
    assert issued.key not in repr(issued)


def test_only_a_type_that_nothing_uses_is_deleted(hook):
    for code in ("named", "published", "name"):
        openplatform.put_event_type(code)
    openplatform.update_subscription(hook, events=["named"])
    openplatform.publish("published", 1, client_id="shop")

    for code in ("named", "published", "app.test"):
        with pytest.raises(Conflict):
            openplatform.delete_event_type(code)
    openplatform.delete_event_type("name")

    assert {kind.code for kind in EventType.objects.exclude(code__contains=".")} == {"named", "published"}


def test_a_conflict_leaves_the_transaction_usable_and_can_cross_processes():
    with transaction.atomic():
        with pytest.raises(Conflict) as refused:
            openplatform.create_app(name="Twin", client_id="shop")
        assert App.objects.count() == 1

    assert str(pickle.loads(pickle.dumps(refused.value))) == "client_id: shop is already in use"


def test_every_door_declares_each_field_that_has_a_rule():
    fields = set(rules.FIELDS)
    written = [name for name, field in SubscriptionSerializer().fields.items() if not field.read_only]

    assert set(inspect.signature(openplatform.update_subscription).parameters) == fields | {"subscription"}
    assert set(inspect.signature(openplatform.create_subscription).parameters) == fields | {
        "client_id",
        "all_apps",
        "secret",
    }
    assert set(map(snake_case, written)) == fields
    # The admin has buttons for the status and an input for each part of `tls`, and makes nothing temporary.
    assert set(SubscriptionFields.base_fields) == fields - {"status", "tls", "idle_seconds"} | {
        *Identity._fields
    }


@pytest.fixture
def post(client):
    headers = {"Authorization": f"Bearer {openplatform.create_key(None).key}"}
    return lambda path, body: client.post(path, body, "application/json", headers=headers).json()


@pytest.mark.parametrize(
    ("function", "path", "model", "arguments", "typed"),
    [
        ("create_app", "apps", "app", {"owner_email": "nobody"}, {"owner_email": "nobody"}),
        ("create_app", "apps", "app", {"quota": {"daily": -1}}, {"quota_daily": -1}),
        ("create_app", "apps", "app", {"client_id": "shop"}, {"client_id": "shop"}),
        ("create_key", "apps/shop/keys", "apikey", {"name": "x" * 201}, {"name": "x" * 201}),
        ("create_subscription", "app-webhooks", "subscription", {"rate_limit": 0}, {"rate_limit": 0}),
        ("create_subscription", "app-webhooks", "subscription", {"client_id": "x"}, {"client_id": "x"}),
        ("create_subscription", "app-webhooks", "subscription", {"headers": [1]}, {"headers": "[1]"}),
    ],
)
def test_each_door_words_the_same_refusal(call, post, admin_client, function, path, model, arguments, typed):
    with pytest.raises((Invalid, Conflict)) as refused:
        call(function, arguments)
    refusal = refused.value
    good = {"name": "Name"} | ({"client_id": "shop", "url": URL} if model == "subscription" else {})
    filled = {"quota_qps": 0, "quota_daily": 0, "quota_monthly": 0, "sign_mode": "none", "max_concurrency": 1}

    answer = post(f"/api/{path}", {camel_case(name): value for name, value in (good | arguments).items()})
    page = admin_client.post(f"/admin/openplatform/{model}/add/", good | filled | typed)

    assert answer["message"] == f"{camel_case(refusal.field)}{refusal.path}: {refusal.cause}"
    assert answer["code"] == (409 if isinstance(refusal, Conflict) else 400)
    assert page.context["form"].errors == {name: [refusal.cause] for name in typed}


def test_the_api_respells_arguments_but_not_what_the_caller_wrote(post):
    openplatform.put_event_type("a.b", schema={"properties": {"unit_price": {"type": "number"}}})

    def message(**event):
        return post("/api/events/batch", {"events": [{"type": "a.b", "data": {}, **event}]})["message"]

    assert message() == "events[0].clientId: give one of clientId, siteId and broadcast"
    assert message(siteId=0).startswith("events[0].siteId: ")
    assert message(siteId=1, data={"unit_price": ""}).startswith("events[0].data.unit_price: ")
    assert message(site_id=1).startswith("events[0].site_id: unknown field")
    with pytest.raises(Invalid, match=r"^client_id: give one of client_id, site_id and broadcast$"):
        openplatform.publish("a.b", {})


def test_the_api_reads_an_integer_that_is_sent_as_text(post):
    made = post("/api/apps", {"name": "A", "siteIds": [str(2**63 - 1)], "quota": {"qps": 5.0}})["data"]

    assert (made["siteIds"], made["quota"]["qps"]) == ([2**63 - 1], 5)


LOOP = []
LOOP.append(LOOP)
ODD = [10**5000, "\0", "\ud800", "x" * 5000, object(), int, LOOP, {"a": LOOP}, App(), Subscription(pk=2**70)]
HOSTILE = st.recursive(
    # Wrapped, since not all of them have a repr.
    st.builds(lambda index: ODD[index], st.integers(0, len(ODD) - 1))
    | st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary())
    | st.datetimes(timezones=st.none() | st.just(UTC))
    | st.decimals(allow_nan=False),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["qps", "a", "\ud800", 1, None, (1,)]), inner, max_size=2)
    ),
    max_leaves=3,
)


@given(value=HOSTILE)
def test_no_value_gives_any_error_but_a_refusal(call, value):
    for name in REFUSED:
        for field in inspect.signature(function_of(name)).parameters:
            with transaction.atomic():
                try:
                    call(name, {field: value})
                except (Invalid, Conflict) as refusal:
                    assert refusal.field == field
                    assert str(refusal).encode()
                transaction.set_rollback(True)
