"""One reply, which a transcript spreads over a row for each block."""

from ctxdoctor.harnesses.builder import SessionBuilder
from ctxdoctor.harnesses.claude_code.content import thinking_size
from ctxdoctor.harnesses.claude_code.history import History
from ctxdoctor.harnesses.claude_code.records import ContentBlock, Message, Record
from ctxdoctor.harnesses.values import plain_size, usage_of
from ctxdoctor.model.events import Finish, Usage, Where

LARGEST_PLACEHOLDER = 40  # output_tokens as a stream opens; no tool call is that short
MOST_BYTES_PER_TOKEN = 8

_FINISHES: dict[str | None, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "refusal": "stop",
    "tool_use": "tool-call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


class Reply(Record):
    id: str
    model: str
    timestamp: str | None
    rows: list[tuple[Where, Message]]
    cut_off: bool = False  # as a later row says

    def outcome(self) -> tuple[Usage | None, Finish]:
        """The later a row, the more of the count it knows."""
        stop_reason = counted = None
        for _, message in self.rows:
            stop_reason = message.stop_reason or stop_reason
            if message.usage and (message.usage.input_tokens or message.usage.prompt):
                counted = message
        finish = "length" if self.cut_off else _FINISHES.get(stop_reason, "unknown")
        if stop_reason is None and not self.cut_off and self._ends_in_a_call():
            finish = "tool-call"
        if counted is None or counted.usage is None:
            return None, finish
        output = counted.usage.output_tokens or 0
        streaming = counted.stop_reason is None
        if streaming and (output <= LARGEST_PLACEHOLDER or output * MOST_BYTES_PER_TOKEN < self._length()):
            output = 0
        return usage_of(counted.usage.prompt, output), finish

    def add_items(self, builder: SessionBuilder, history: History) -> None:
        joins = False
        for where, message in self.rows:
            for block in _blocks(message):
                if block.type == "tool_use":
                    item = builder.item(
                        "tool-call", "", where, plain_size(len(block.input)), joins, block.id, block.name
                    )
                elif block.type in ("thinking", "redacted_thinking"):
                    item = builder.item("reasoning", "", where, thinking_size(block), joins)
                    history.reasoning.append(item)
                else:
                    item = builder.item("assistant", block.text or "", where, None, joins)
                history.items.append(item)
                joins = True

    def _ends_in_a_call(self) -> bool:
        for _, message in reversed(self.rows):
            if message.content:
                return _blocks(message)[-1].type == "tool_use"
        return False

    def _length(self) -> int:
        length = 0
        for _, message in self.rows:
            for block in _blocks(message):
                length += len(block.input) + len(block.thinking) + len(block.text or "")
        return length


def _blocks(message: Message) -> list[ContentBlock]:
    content = message.content
    return content if isinstance(content, list) else [ContentBlock("text", content)] if content else []
