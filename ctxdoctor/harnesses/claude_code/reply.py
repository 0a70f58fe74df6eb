"""One reply, which a transcript spreads over a row for each block."""

from ctxdoctor.harnesses.builder import SessionBuilder
from ctxdoctor.harnesses.claude_code.content import thinking_size
from ctxdoctor.harnesses.claude_code.history import History
from ctxdoctor.harnesses.claude_code.records import ContentBlock, Message, Record, Tokens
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
    where: Where
    model: str
    timestamp: str | None
    blocks: list[tuple[Where, ContentBlock]]
    tokens: Tokens | None = None
    stop_reason: str | None = None
    streaming: bool = True  # when `tokens` was written

    def extend(self, message: Message, where: Where) -> None:
        """Takes one more row. The later a row, the more of the count it knows."""
        content, tokens = message.content, message.usage
        if isinstance(content, list):
            for block in content:
                self.blocks.append((where, block))
        elif content:
            self.blocks.append((where, ContentBlock("text", content)))
        if tokens and (tokens.input_tokens or tokens.prompt):
            self.tokens, self.streaming = tokens, message.stop_reason is None
        self.stop_reason = message.stop_reason or self.stop_reason

    def outcome(self) -> tuple[Usage | None, Finish]:
        finish = _FINISHES.get(self.stop_reason, "unknown")
        if self.stop_reason is None and self.blocks and self.blocks[-1][1].type == "tool_use":
            finish = "tool-call"
        if self.tokens is None:
            return None, finish
        output = self.tokens.output_tokens or 0
        if self.streaming and (output <= LARGEST_PLACEHOLDER or output * MOST_BYTES_PER_TOKEN < self._length()):
            output = 0
        return usage_of(self.tokens.prompt, output), finish

    def add_items(self, builder: SessionBuilder, history: History) -> None:
        joins = False
        for where, block in self.blocks:
            if block.type == "tool_use":
                size = plain_size(len(block.input))
                item = builder.item("tool-call", "", where, size, joins, block.id, block.name)
            elif block.type in ("thinking", "redacted_thinking"):
                item = builder.item("reasoning", "", where, thinking_size(block), joins)
                history.reasoning.append(item)
            else:
                item = builder.item("assistant", block.text or "", where, None, joins)
            history.items.append(item)
            joins = True

    def _length(self) -> int:
        return sum(len(block.input) + len(block.thinking) + len(block.text or "") for _, block in self.blocks)
