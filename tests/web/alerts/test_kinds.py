import json
import re
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st
from standardwebhooks.webhooks import WebhookVerificationError

from kernelscope_web.alerts import actions, events, periodic
from kernelscope_web.alerts.kinds import KINDS, slack, webhook
from kernelscope_web.alerts.models import Channel, Delivery
from kernelscope_web.alerts.outbox import announce
from tests.web.alerts.receiver import add_channel, send_all
from tests.web.alerts.samples import closure, failed_run, recovery, regression

DOCS = Path(__file__).parents[3] / "docs/history.md"
AWKWARD = ["<!channel>", "<https://a.test|b>", "*_~`", "&amp;", "&", "😀", '"\\', " ", "\0", "\ud800", "@here"]
TEXT = st.text() | st.builds(str.__mul__, st.sampled_from(AWKWARD), st.sampled_from([1, 37, 4000]))


def any_of(kind):
    def values(annotation):
        if annotation is str:
            return TEXT
        if getattr(annotation, "__origin__", None) is list:
            return st.builds(lambda item, count: [item] * count, any_of(annotation.__args__[0]), st.integers(0, 60))
        if annotation is bool:
            return st.booleans()
        return st.integers(0, 10**6) if annotation in (int, int | None) else st.floats()

    fields = {field.name: values(field.type) for field in msgspec.structs.fields(kind)}
    return st.builds(kind, **fields | ({"path": st.just("/runs/7/")} if "path" in fields else {}))


ANY_EVENT = st.one_of(*map(any_of, events.AnyEvent.__args__))


def as_stored(event):
    channel = Channel(secret=webhook.new_secret())
    return Delivery(channel=channel, encoded_event=events.encode(event), created_at=timezone.now())


def texts_of(message):
    """Each text object, with Slack's limit for its place."""
    for block in message["blocks"]:
        assert 1 <= len(block.get("fields") or block.get("elements") or [block["text"]]) <= 10
        if "text" in block:
            yield block["text"], 150 if block["type"] == "header" else 3000
        yield from ((text, 2000) for text in block.get("fields", []) + block.get("elements", []))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(ANY_EVENT)
def test_any_event_makes_a_message_within_slacks_limits_and_its_text_stays_text(event):
    message = json.loads(slack.KIND.compose(as_stored(event))[0])
    assert len(message["blocks"]) <= 50
    assert message["mrkdwn"] is False
    for text, limit in [*texts_of(message), ({"type": "plain_text", "text": message["text"]}, 3000)]:
        assert 0 < len(text["text"].encode("utf-16-le")) / 2 <= limit
        if text["type"] == "plain_text":
            assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", text["text"])
        else:
            assert re.fullmatch(r"\*([A-Za-z ]+|<http://[\d.:]+/runs/7/\|[A-Za-z ]+>)\*", text["text"])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(ANY_EVENT)
def test_any_event_makes_a_payload_under_20_kb(event):
    body, _ = webhook.compose(as_stored(event))
    assert len(body) < 20_000
    assert json.loads(body)["type"] == event.type


def test_a_regression_says_what_slowed_why_and_what_to_do(settings):
    settings.PUBLIC_URL = "https://kernelscope.example.com"
    message = slack.message(regression())
    assert message["text"] == "Decoder: train-step is 4.7% slower"
    assert [text["text"] for text, _ in texts_of(message)] == [
        "train-step is 4.7% slower",
        "Decoder · NVIDIA H200 · Nightly 412",
        "A new cast in aten::_to_copy adds 391 µs to each step.",
        "Step time: 8.32 ms → 8.71 ms",
        "Commits: 1f0c9a7e55 (good) → b83d41c09e (bad)",
        "Branch: main",
        "*Where the time went*",
        "+391 µs  copy_kernel&lt;float, c10::BFloat16&gt;",
        "aten::_to_copy · new",
        "*Suggested fix*",
        "Keep the activations in BF16 (about 1.05× faster)",
        "*<https://kernelscope.example.com/runs/7/|See the comparison>*",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_delivers_every_event(project, receiver, kind):
    channel = add_channel(project.team, kind, receiver.url())
    for event in (regression(), recovery(), closure(), failed_run()):
        announce(project, event)
    send_all()
    actions.send_test(channel)
    assert [delivery.state for delivery in Delivery.objects.all()] == ["delivered"] * 5
    assert [request.headers["content-type"] for request in receiver.requests] == ["application/json"] * 5


def test_a_webhook_is_signed_and_its_payload_is_the_documented_one(project, webhook, receiver, settings):
    settings.PUBLIC_URL = "https://kernelscope.example.com"
    announce(project, regression())
    send_all()
    documented = json.loads(re.search(r"```json\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    assert receiver.requests[0].verified(webhook.secret) | {"timestamp": documented["timestamp"]} == documented


def test_every_field_of_every_event_is_documented():
    kinds = [*events.AnyEvent.__args__, events.Culprit, events.OtherFailure]
    names = {name for kind in kinds for name in kind.__struct_fields__} - {"path"}
    assert {name for name in names if f"`{name}`" not in DOCS.read_text()} == set()


def test_an_old_secret_also_signs_for_a_day(webhook, receiver):
    old = webhook.secret
    for _ in ("a double", "click"):
        actions.rotate_secret(webhook)
    actions.send_test(webhook)
    assert receiver.requests[0].verified(old) == receiver.requests[0].verified(webhook.secret)

    Channel.objects.update(old_secret_expires_at=timezone.now() - timedelta(seconds=1))
    actions.send_test(Channel.objects.get())
    assert receiver.requests[1].verified(webhook.secret)
    with pytest.raises(WebhookVerificationError):
        receiver.requests[1].verified(old)
    periodic.prune()
    assert Channel.objects.get().old_secret == ""


def test_a_later_rotation_retires_the_oldest_secret(webhook):
    actions.rotate_secret(webhook)
    second = webhook.secret
    Channel.objects.update(old_secret_expires_at=webhook.old_secret_expires_at - timedelta(minutes=2))
    actions.rotate_secret(webhook)
    assert Channel.objects.get().signing_secrets == [webhook.secret, second]


def test_a_doubling_or_more_is_given_as_a_factor():
    assert regression(change=1.897).title.endswith(" is 2.9× slower")
