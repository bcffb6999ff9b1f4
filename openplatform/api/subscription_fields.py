"""A subscription as the API reads and shows it."""

from typing import Any

from rest_framework import serializers

from openplatform.events.catalogue import MAX_TOPICS
from openplatform.models import Subscription
from openplatform.subscriptions import receivers
from openplatform.subscriptions.rules import STATUSES
from webhooks.api.fields import Body, EndpointUrl, Time
from webhooks.credentials import MASK
from webhooks.transport.signing import ENCODINGS
from webhooks.validation import LONGEST_NAME

OPTIONAL: dict[str, Any] = {"required": False, "allow_null": True}


class SignatureSerializer(Body):
    header = serializers.CharField()
    value = serializers.CharField(help_text="From {{signature}} and {{timestamp}}.")
    content = serializers.CharField(help_text="From {{body}}, {{timestamp}} and {{eventId}}.")
    algorithm = serializers.ChoiceField(receivers.ALGORITHMS, required=False)
    encoding = serializers.ChoiceField(list(ENCODINGS), required=False)
    timestampHeader = serializers.CharField(required=False)


class AuthSerializer(Body):
    type = serializers.ChoiceField(receivers.AUTH_TYPES)
    username = serializers.CharField(required=False, allow_blank=True)
    password = serializers.CharField(required=False, allow_blank=True)
    tokenUrl = serializers.CharField(required=False)
    clientId = serializers.CharField(required=False)
    clientSecret = serializers.CharField(required=False)
    scope = serializers.CharField(required=False, allow_blank=True)
    audience = serializers.CharField(required=False, allow_blank=True)
    clientAuth = serializers.ChoiceField(receivers.CLIENT_AUTHS, required=False)


class TlsSerializer(Body):
    clientCertificate = serializers.CharField(required=False)
    clientKey = serializers.CharField(required=False)
    caCertificate = serializers.CharField(required=False)


class SubscriptionSerializer(Body):
    id = serializers.IntegerField(read_only=True)
    clientId = serializers.CharField(read_only=True, allow_null=True)
    allApps = serializers.BooleanField(read_only=True)
    externalId = serializers.CharField(**OPTIONAL, help_text="The platform's own name for it.")
    name = serializers.CharField(max_length=LONGEST_NAME)
    url = EndpointUrl(required=False, allow_null=True, help_text="Required, unless its transport is pull.")
    signMode = serializers.ChoiceField(Subscription.SignMode.values, **OPTIONAL)
    events = serializers.ListField(child=serializers.CharField(), max_length=MAX_TOPICS, required=False)
    filter = serializers.DictField(required=False, allow_null=True)
    headers = serializers.DictField(
        child=serializers.CharField(allow_blank=True), required=False, allow_null=True
    )
    status = serializers.ChoiceField(STATUSES, required=False)
    maxConcurrency = serializers.IntegerField(required=False)
    rateLimit = serializers.IntegerField(required=False, allow_null=True)
    ordered = serializers.BooleanField(required=False)
    failurePolicy = serializers.ChoiceField(Subscription.FailurePolicy.values, **OPTIONAL)
    bodyTemplate = serializers.JSONField(**OPTIONAL, help_text="Sent in place of the envelope.")
    signature = SignatureSerializer(**OPTIONAL)
    auth = AuthSerializer(**OPTIONAL)
    tls = TlsSerializer(**OPTIONAL)
    transport = serializers.ChoiceField(Subscription.Transport.values, **OPTIONAL)
    idleSeconds = serializers.IntegerField(**OPTIONAL, help_text="It is deleted if not pulled for so long.")
    publicKey = serializers.CharField(read_only=True, allow_null=True)
    hasSecret = serializers.BooleanField(default=True, read_only=True)
    secretMasked = serializers.CharField(default=MASK, read_only=True)
    lastDeliveryAt = Time(read_only=True, allow_null=True)
    consecutiveFailures = serializers.IntegerField(read_only=True)
    autoDisabledAt = Time(read_only=True, allow_null=True)
    createdAt = Time(read_only=True)
    updatedAt = Time(read_only=True)


class NewSubscriptionSerializer(SubscriptionSerializer):
    clientId = serializers.CharField(required=False)
    allApps = serializers.BooleanField(required=False, help_text="In place of clientId, with a platform key.")
    secret = serializers.CharField(required=False)


class CreatedSubscriptionSerializer(SubscriptionSerializer):
    secret = serializers.CharField()
