"""One reply, which a transcript spreads over a row for each block."""

from ctxdoctor.harnesses.builder import SessionBuilder, usage_of
from ctxdoctor.harnesses.claude_code.content import call_size, thinking_size
from ctxdoctor.harnesses.claude_code.history import History
from ctxdoctor.harnesses.claude_code.records import ContentBlock, Message, Record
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
    line: int
    model: str
    timestamp: str | None
    rows: list[tuple[int, Message]]
    finish: Finish = "unknown"

    def outcome(self) -> tuple[Usage | None, Finish]:
        """The count and the ending, from the last rows that have them."""
        tokens = stop_reason = None
        for _, message in reversed(self.rows):
            stop_reason = stop_reason or message.stop_reason
            if message.usage and (prompt := message.usage.prompt):
                tokens = message.usage
                break
        finish = _FINISHES.get(stop_reason, "unknown") if self.finish == "unknown" else self.finish
        output = (tokens and tokens.output_tokens) or 0
        if stop_reason is None:  # written while the reply was still streaming
            blocks = [block for _, message in self.rows for block in _blocks(message)]
            length = sum([len(block.input) + len(block.thinking) + len(block.text or "") for block in blocks])
            if output <= LARGEST_PLACEHOLDER or output * MOST_BYTES_PER_TOKEN < length:
                output = 0
            if finish == "unknown" and blocks and blocks[-1].type == "tool_use":
                finish = "tool-call"
        return usage_of(prompt, output) if tokens else None, finish

    def add_items(self, builder: SessionBuilder, history: History) -> None:
        joins = False
        for number, message in self.rows:
            where = Where(number)
            for block in _blocks(message):
                if block.type == "tool_use":
                    size = call_size(block)
                    item = builder.item("tool-call", "", where, tool=block.name, call=block.id, joins=joins, size=size)
                elif block.type == "thinking" or block.type == "redacted_thinking":
                    item = builder.item("reasoning", "", where, joins=joins, size=thinking_size(block))
                    history.reasoning.append(item)
                else:
                    text = block.text or ""
                    item = builder.item("assistant", text, where, joins=joins)
                history.items.append(item)
                joins = True


def _blocks(message: Message) -> list[ContentBlock]:
    content = message.content
    return [ContentBlock("text", content)] if isinstance(content, str) else content or []
