"""What a message's content and an attachment add to the prompt."""

from collections.abc import Iterable

from ctxdoctor.harnesses.builder import measure
from ctxdoctor.harnesses.claude_code.records import Attachment, ContentBlock, Part, Source
from ctxdoctor.model.events import Size

# What the provider or Claude Code wraps around a text, in bytes of ordinary text that cost as many tokens.
CALL_FRAME = 150
RESULT_FRAME = 70
REMINDER_FRAME = 200
TASK_REMINDER = 450
TASK_LINE = 50
LOADED_SCHEMA = 3_000  # the log names a tool that a search loaded, and leaves out its schema
SIGNATURE_HEADER = 175

_TASK_REMINDERS = frozenset({"task_reminder", "todo_reminder"})
_FOR_THE_USER = frozenset({"hook_system_message", "hook_cancelled", "hook_non_blocking_error", "hook_success"})


def flatten(content: str | Iterable[Part | ContentBlock] | Part | None, frame: int = 0) -> tuple[str, Size]:
    """The text of a prompt or tool result, and its size with any images."""
    images = image_bytes = 0
    if isinstance(content, str):
        text = content
    elif content is None or isinstance(content, Part):
        text = ""
    else:
        text = "\n".join([part.text for part in content if part.text])
        for part in content:
            if part.type == "tool_reference":
                frame += LOADED_SCHEMA
            elif isinstance(part.source, Source):
                images += 1
                image_bytes += len(part.source.data)
    size = measure(text)
    return text, Size(size.bytes + frame, size.chars, None, images, image_bytes)


def call_size(block: ContentBlock) -> Size:
    length = len(block.input)
    return Size(length + CALL_FRAME, length)


def thinking_size(block: ContentBlock) -> Size:
    """The text is often a summary or left out, but the signature is all of it, encrypted and in base64."""
    shown = len(block.thinking)
    return Size(max(shown, (len(block.signature) + len(block.data)) * 3 // 4 - SIGNATURE_HEADER), shown)


def unrendered_size(attachment: Attachment) -> Size | None:
    """For versions that log an attachment's data and not the reminder made of it. None if nothing is sent."""
    if attachment.type in _FOR_THE_USER:
        return None
    if attachment.type in _TASK_REMINDERS:
        length = TASK_REMINDER + TASK_LINE * min(max(attachment.itemCount or 0, 0), len(attachment.content))
        return Size(length, length)
    texts = (attachment.content, attachment.snippet, attachment.prompt, attachment.planContent)
    length = sum(map(len, (*texts, attachment.addedLines, attachment.addedBlocks, attachment.skills)))
    if not length:
        return None
    if images := sum(bytes(raw).count(b'"base64"') for raw in texts):
        return Size(REMINDER_FRAME, REMINDER_FRAME, None, images, length)
    return Size(length + REMINDER_FRAME, length + REMINDER_FRAME)
