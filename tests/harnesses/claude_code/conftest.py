import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.claude_code import HARNESS
from ctxdoctor.model.events import Block, Compaction, HistoryEdit, Item, Request, Setup


class Read:
    """A session's events by type, and the history that each request was sent with."""

    def __init__(self, session):
        self.header, self.events = session.header, session.events
        self.setups, self.items, self.requests, self.compactions, self.blocks, self.edits = (
            [event for event in session.events if isinstance(event, kind)]
            for kind in (Setup, Item, Request, Compaction, Block, HistoryEdit)
        )
        self.refused = [request for request in self.requests if request.refused]
        self.prompts = [request.usage.prompt for request in self.requests if request.usage]
        self.sent, live = [], []
        for event in session.events:
            if isinstance(event, Item):
                live.append(event.id)
            elif isinstance(event, HistoryEdit):
                live = [item for item in (live if event.live is None else event.live) if item not in event.dropped]
            elif isinstance(event, Request):
                self.sent.append([self.items[item] for item in live])

    def kinds(self, request=-1):
        return [item.kind for item in self.sent[request]]


@pytest.fixture
def sessions():
    def read_all(path):
        log = LogFile(path)
        assert HARNESS.claims(log)
        return [Read(session) for session in HARNESS.read(log)]

    return read_all


@pytest.fixture
def read(home, sessions):
    return lambda transcript, settings=None: sessions(transcript.save(home, settings))[0]
