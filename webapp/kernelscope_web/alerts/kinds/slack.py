"""A Slack channel posts each event to one of Slack's incoming webhooks."""

from collections.abc import Iterator

import msgspec

from kernelscope_analysis.formatting import duration, plural, size, speedup
from kernelscope_web.alerts.events import (
    AnyEvent,
    BenchmarkEvent,
    ChannelTest,
    Closure,
    FailedRun,
    Recovery,
    RegressionOpened,
)
from kernelscope_web.alerts.kinds import block_kit
from kernelscope_web.alerts.kinds.block_kit import SlackBlock, facts, heading, note, paragraph
from kernelscope_web.alerts.kinds.kind import ChannelKind
from kernelscope_web.alerts.outbound import ReceiverResponse
from kernelscope_web.ui.links import absolute_url

MAX_CULPRITS = 3
SHORT_COMMIT = 10
GONE_STATUSES = {403, 404, 410}
GONE_CODES = {"no_service", "invalid_token"}


def message(event: AnyEvent) -> SlackBlock:
    notification = event.title if isinstance(event, ChannelTest) else f"{event.project}: {event.title}"
    return {
        "text": block_kit.escaped(notification, block_kit.MAX_SECTION),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [block_kit.header(event.title), *_body(event)],
    }


def _body(event: AnyEvent) -> Iterator[SlackBlock]:
    match event:
        case RegressionOpened():
            yield from _regression(event)
        case Recovery():
            yield from _comparison(event, {"Commit": _commit(event.commit)})
            yield block_kit.link(absolute_url(event.path), "See the history")
        case Closure():
            yield note(_joined(event.project, event.gpu, event.run, _commit(event.first_bad_commit)))
            yield paragraph(event.summary)
            yield block_kit.link(absolute_url(event.path), "See the history")
        case FailedRun():
            yield from _failure(event)
        case ChannelTest():
            yield paragraph(f"The channel “{event.channel}” of {event.team} works. Its alerts will arrive here.")
            yield block_kit.link(absolute_url(event.path), "Open its settings")


def _regression(event: RegressionOpened) -> Iterator[SlackBlock]:
    good, bad = _commit(event.last_good_commit), _commit(event.first_bad_commit)
    yield from _comparison(event, {"Commits": f"{good} (good) → {bad} (bad)"} if good and bad else {"Commit": bad})
    if event.culprits:
        yield heading("Where the time went")
    for culprit in event.culprits[:MAX_CULPRITS]:
        yield paragraph(f"{'−' if culprit.delta_ms < 0 else '+'}{duration(abs(culprit.delta_ms))}  {culprit.name}")
        yield note(_joined(culprit.operator, _words(culprit.what)))
    if event.fix:
        yield heading("Suggested fix")
        gain = f" (about {speedup(event.fix_speedup)} faster)" if event.fix_speedup else ""
        yield paragraph(_words(event.fix).rstrip(".") + gain)
    more = " and the other culprits" if len(event.culprits) > MAX_CULPRITS else ""
    yield block_kit.link(absolute_url(event.path), f"See the comparison{more}")


def _comparison(event: BenchmarkEvent, commits: dict[str, str]) -> Iterator[SlackBlock]:
    yield note(_joined(event.project, event.gpu, event.run))
    if event.summary:
        yield paragraph(_words(event.summary))
    before, after = duration(event.before_ms), duration(event.after_ms)
    times = f"{before} → {after}" if isinstance(event, RegressionOpened) else f"{after}, against a baseline of {before}"
    peaks = " → ".join(size(each) for each in (event.before_bytes, event.after_bytes) if each)
    yield facts({event.measure: times, "Peak memory": peaks, **commits, "Branch": event.branch})


def _failure(event: FailedRun) -> Iterator[SlackBlock]:
    yield note(_joined(event.project, event.run, event.benchmark, event.branch, _commit(event.commit)))
    yield paragraph(_words(event.error))
    yield block_kit.link(absolute_url(event.path), "Open the run")
    if event.other_count:
        lines = [_joined(other.project, other.run) for other in event.others]
        if unnamed := event.other_count - len(lines):
            lines.append(f"and {plural(unnamed, 'other run')}")
        yield heading("Also failed")
        yield paragraph("\n".join(lines))


def _commit(commit: str) -> str:
    """Shorten the commit if it is a hash."""
    return commit if commit.strip("0123456789abcdef") else commit[:SHORT_COMMIT]


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _words(sentence: str) -> str:
    return sentence.replace("`", "")


def is_gone(answer: ReceiverResponse) -> bool:
    return answer.status in GONE_STATUSES or answer.text.strip() in GONE_CODES


KIND = ChannelKind(
    label="Slack",
    description="A message in the Slack channel of an incoming webhook.",
    compose=lambda delivery: (msgspec.json.encode(message(delivery.event)), {}),
    is_gone=is_gone,
    pause_seconds=1,
)
