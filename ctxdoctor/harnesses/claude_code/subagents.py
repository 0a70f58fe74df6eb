"""Subagents whose rows lie inside their parent's log."""

from collections.abc import Callable, Iterator

import msgspec

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.containers.records import Tally
from ctxdoctor.harnesses.claude_code.content import flatten, result_of
from ctxdoctor.harnesses.claude_code.conversation import Conversation
from ctxdoctor.harnesses.claude_code.failures import TOO_LARGE, TOO_LONG
from ctxdoctor.harnesses.claude_code.records import AgentResult, Message, Progress, Row
from ctxdoctor.harnesses.claude_code.setups import Setups
from ctxdoctor.model.session import Header, Session

ECHOED = "This subagent is known only from its parent's log, which leaves out most of what it said and thought."
_RESULTS: "msgspec.json.Decoder[AgentResult | str | list[msgspec.Raw] | None]" = msgspec.json.Decoder(
    AgentResult | str | list[msgspec.Raw] | None
)


class Subagents:
    def __init__(self, log: LogFile, setups: Setups, has_own_file: Callable[[str], bool]) -> None:
        self.running: dict[str | None, Conversation] = {}  # by the id of the call that started each
        self._log = log
        self._setups = setups
        self._has_own_file = has_own_file
        self._agents: dict[str, Conversation | None] = {}
        self._owners: dict[str | None, str] = {}  # by a row's uuid

    def progress(self, row: Row, progress: Progress, number: int) -> None:
        if progress.agentId and isinstance(progress.message, Row):
            self.take(progress.agentId, progress.message, number, row.parentToolUseID)

    def inline(self, row: Row, number: int) -> None:
        """The oldest versions write a subagent's rows among its parent's, told apart by their chain alone."""
        agent = row.agentId or self._owners.get(row.parentUuid) or (row.uuid or "unnamed")[:8]
        if row.uuid:
            self._owners[row.uuid] = agent
        self.take(agent, row, number, None)

    def take(self, agent: str, row: Row, number: int, call: str | None) -> None:
        if agent not in self._agents:
            setups = self._setups.of_subagent()
            self._agents[agent] = None if self._has_own_file(agent) else Conversation(self._log, setups, echo=True)
        conversation = self._agents[agent]
        if conversation and conversation.take(row, number) and call:
            self.running[call] = conversation

    def returned(self, row: Row, number: int) -> None:
        """A subagent's last reply, or the error that ended it, shows only in the result that its parent got."""
        content = row.message.content if row.message else None
        for block in content if isinstance(content, list) else ():
            if conversation := self.running.pop(block.tool_use_id, None):
                said = result_of(block, Tally())  # the parent's own reading counts any damage
                text, _ = flatten(said[:1] if isinstance(said, list) else said)
                result = self._log.tally.parse(row.toolUseResult, _RESULTS, number) if row.toolUseResult else None
                usage = result.usage if isinstance(result, AgentResult) else None
                answered = usage is not None and usage.prompt > 0
                if answered or text.startswith((TOO_LONG, TOO_LARGE, "API Error")):
                    last = Message(content=text, stop_reason="end_turn", usage=usage)
                    ending = Row(
                        type="assistant", message=last, timestamp=row.timestamp, isApiErrorMessage=not answered
                    )
                    if not conversation.ends_with(usage.prompt if usage else 0):
                        conversation.take(ending, number)

    def finish(self, parent: Header) -> Iterator[Session]:
        for agent, conversation in self._agents.items():
            if conversation:
                header = Header(parent.harness, f"agent-{agent}", "subagent", parent.id, parent.folder, parent.version)
                blind_spots = (*parent.blind_spots, ECHOED)
                yield conversation.finish(
                    msgspec.structs.replace(header, version_note=parent.version_note, blind_spots=blind_spots)
                )
